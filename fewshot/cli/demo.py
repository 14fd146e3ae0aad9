"""`fewshot demo`: the whole cross-domain loop, on generated images."""

from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageDraw

from episodes.synthetic import SIZE, write_domain
from fewshot.evaluation.command import evaluate
from fewshot.evaluation.examples import THUMBNAIL, Example, open_picture
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.runs.run_folder import open_run_folder
from fewshot.settings import DemoSettings, EvaluateSettings, TrainSettings
from fewshot.training.command import train
from fewshot.training.loop import BEST

EPISODES = 60


def demo(settings: DemoSettings) -> None:
    with open_run_folder(kinds.DEMO, settings.logpath) as folder:
        train_and_evaluate(folder.path, settings)


def train_and_evaluate(folder: Path, settings: DemoSettings) -> None:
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
    print(
        f"\nmIoU on the target domain: untrained {before[0].result.miou:.1f}, "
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
