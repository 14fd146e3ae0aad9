"""`fewshot demo`: segment a folder from one example, then train and evaluate across domains, on generated images."""

from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageDraw

from episodes import smears
from episodes.synthetic import SIZE, write_domain
from fewshot.checkpoints.file import BEST
from fewshot.cli.segment import segment
from fewshot.evaluation.command import evaluate
from fewshot.evaluation.examples import THUMBNAIL, Example, open_picture
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.runs.run_folder import open_run_folder
from fewshot.settings import DemoSettings, EvaluateSettings, SegmentSettings, TrainSettings
from fewshot.training.command import train
from hypercorr.errors import DownloadError, ModelError

SCANS = 8
EPISODES = 60


def demo(settings: DemoSettings) -> None:
    with open_run_folder(kinds.DEMO, settings.logpath) as folder:
        segmented = segment_smears(folder.path, settings.device)
        say(f"\n{segmented}\n")
        trained = train_and_evaluate(folder.path, settings)
    print(f"\n{segmented}\n\n{trained}")


def segment_smears(folder: Path, device: str) -> str:
    """Returns what was done, and where to look."""
    say("Part 1 of 2: segmenting blood smears from one labelled image, with no training.\n")
    labelled, scans, results = folder / "labelled", folder / "scans", folder / "results"
    write_smears(labelled, scans)
    settings = SegmentSettings(support=labelled, query=(scans,), out=results, device=device)
    try:
        segment(settings)
    except ModelError as error:
        if not isinstance(error.__cause__, DownloadError):
            raise
        say("The default backbone cannot be downloaded. A random one stands in, so the masks will be rougher.")
        segment(replace(settings, backbone="resnet18", pretrained=False))
    return (
        f"Segmented the {SCANS} images in {scans} from the one example in {labelled}.\n"
        f"Overlays: {results / 'overlays'}\nMasks:    {results / 'masks'}\nAreas:    {results / 'areas.csv'}"
    )


def write_smears(labelled: Path, scans: Path) -> None:
    for folder in (labelled / "images", labelled / "masks", scans):
        folder.mkdir(parents=True, exist_ok=True)
    image, labels = smears.draw_smear(0)
    Image.fromarray(image).save(labelled / "images" / "000.png")
    Image.fromarray(labels).save(labelled / "masks" / "000.png")
    (labelled / "classes.txt").write_text("\n".join(smears.CLASSES) + "\n")
    for number in range(1, SCANS + 1):
        Image.fromarray(smears.draw_smear(number)[0]).save(scans / f"{number:03}.png")


def train_and_evaluate(folder: Path, settings: DemoSettings) -> str:
    """Returns the scores, and where to look."""
    say("Part 2 of 2: training PATNet on one domain, and scoring it on another.")
    training = TrainSettings(
        datapath=write_domain("shapes", folder / "source", 200),
        backbone="resnet18",
        pretrained=False,
        size=SIZE,
        bsz=4,
        val_episodes=30,
        device=settings.device,
    )
    scoring = EvaluateSettings(
        datapath=write_domain("cells", folder / "target", 40),
        nshot=(1, 5),
        episodes=EPISODES,
        size=SIZE,
        score_size=SIZE,
        tfi="none",  # It would segment these images even with an untrained head.
        cache_gb=0,
        device=settings.device,
    )
    say("Source domain: coloured polygons. Target domain: cells on a stained slide. The backbone is random.\n")
    untrained = train(replace(training, steps=0, logpath=folder / "untrained")) / BEST
    before = evaluate(replace(scoring, nshot=(1,), load=untrained, logpath=folder / "untrained" / "evaluation"))
    trained = train(replace(training, steps=settings.steps, logpath=folder / "trained")) / BEST
    after = evaluate(replace(scoring, load=trained, logpath=folder / "evaluation"))
    write_overlays(after[0].examples, folder / "overlays.png")
    return (
        "Trained PATNet on polygons, and scored it on cells.\n"
        f"mIoU on the target domain: untrained {before[0].result.miou:.1f}, "
        f"trained {after[0].result.miou:.1f} with 1 shot and {after[1].result.miou:.1f} with 5.\n"
        f"Overlays: {folder / 'overlays.png'}\nReport:   {folder / 'evaluation' / 'report.html'}"
    )


def write_overlays(examples: list[Example], path: Path) -> None:
    cell = THUMBNAIL + 24
    sheet = Image.new("RGB", (3 * cell, len(examples) * cell), "white")
    for row, example in enumerate(examples):
        for column, (caption, picture) in enumerate(example.pictures.items()):
            ImageDraw.Draw(sheet).text((column * cell + 12, row * cell + 4), f"{example.rank}: {caption}", "black")
            sheet.paste(open_picture(picture), (column * cell + 12, row * cell + 20))
    sheet.save(path)
