"""`fewshot diagnose`."""

from dataclasses import asdict, replace

import numpy as np

from episodes.errors import InputError
from fewshot.diagnosis.domains import find_domains, name_domains
from fewshot.diagnosis.features import observe
from fewshot.diagnosis.measures import compare, frechet_distance, lower_bound, mean_of
from fewshot.diagnosis.plot import write_plot
from fewshot.diagnosis.results import DIAGNOSIS_FORMAT, Diagnosis, DomainScores, format_table
from fewshot.models.build import build_model
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.runs.resuming import as_json
from fewshot.runs.run_folder import RunFolder, open_run_folder
from fewshot.settings import DiagnoseSettings, ModelSettings
from fewshot.settings.diagnose import FEWEST_FID_IMAGES

RESULTS_FILE, PLOT_FILE = "diagnosis.json", "diagnosis.png"


def diagnose(settings: DiagnoseSettings) -> Diagnosis:
    """Measure each set, write the JSON and the plot, and print the table."""
    with open_run_folder(kinds.DIAGNOSE, settings.logpath, overwrite=settings.overwrite) as folder:
        folder.refuse_foreign([RESULTS_FILE, PLOT_FILE])
        return diagnose_in(folder, settings)


def diagnose_in(folder: RunFolder, settings: DiagnoseSettings) -> Diagnosis:
    source, targets = find_domains(settings)
    names = name_domains([source, *targets] if source else targets)
    sets = {domain: domain.samples("train" if domain == source else "test", settings.label_options) for domain in names}
    count = None
    if source:
        sizes = {names[domain]: len(sets[domain]) for domain in targets}
        count = choose_fid_count(names[source], len(sets[source]), sizes, settings.images)
    elif not any(domain.labelled for domain in targets):
        raise InputError("DisFB needs masks, and --datapath holds none. Give FID a --source to compare with.")
    model = build_model(
        ModelSettings(
            backbone=settings.backbone,
            backbone_weights=settings.backbone_weights,
            size=settings.size,
            precision=settings.precision,
            device=settings.device,
        )
    )

    rows = []
    for domain, samples in sets.items():
        wanted = (count or settings.images) * (2 if domain == source else 1)
        drawn = [samples[index] for index in np.random.default_rng(settings.seed).permutation(len(samples))[:wanted]]
        pooled, divergences = observe(model.method.backbone, drawn, names[domain], settings)
        if domain == source:
            reference, pooled = pooled.chunk(2)
        has_fid = len(pooled) == count
        notes = {
            f"no FID, which needs {FEWEST_FID_IMAGES} images": source and not has_fid,
            f"its size holds every FID to {count} images": len(samples) == count and count < settings.images,
            "no DisFB, as no masks were found": not domain.labelled,
            "no DisFB, as no image shows enough of a class and its background": domain.labelled and not divergences,
        }
        rows.append(
            DomainScores(
                name=names[domain],
                path=str(domain.path),
                is_source=domain == source,
                images=len(pooled),
                fid=compare(frechet_distance, reference, pooled) if has_fid else None,
                fid_lower_bound=compare(lower_bound, reference, pooled) if has_fid else None,
                disfb=mean_of(divergences) if divergences else None,
                disfb_images=len(divergences),
                notes=[note for note, applies in notes.items() if applies],
            )
        )
    if not any(row.fid or row.disfb for row in rows):
        raise InputError("No mask shows both a class and its background, so there is no DisFB. Check the masks.")

    diagnosis = Diagnosis(
        backbone=model.architecture.backbone + (f" ({path.name})" if (path := settings.backbone_weights) else ""),
        backbone_checksum=model.method.backbone.checksum,
        source=names[source] if source else None,
        fid_images=count,
        results=rows,
    )
    used = as_json(replace(settings, logpath=folder.path, device=str(model.compute.device)))
    header = DIAGNOSIS_FORMAT.header() | {"settings": used | {"precision": model.compute.precision}}
    folder.begin(settings, made_with={})
    folder.write_json(RESULTS_FILE, header | asdict(diagnosis))
    with folder.write(PLOT_FILE) as partial:
        write_plot(partial, diagnosis)
    print(format_table(diagnosis))
    say(f"Wrote {RESULTS_FILE} and {PLOT_FILE} in {folder.path}")
    return diagnosis


def choose_fid_count(source: str, source_size: int, sizes: dict[str, int], most: int) -> int:
    """The images on each side of every FID. A set with too few for one does not lower it."""
    if source_size < 2 * FEWEST_FID_IMAGES:
        raise InputError(
            f"The source {source} has {source_size} images, and needs {2 * FEWEST_FID_IMAGES} to be compared with "
            "itself. Give a larger --source, or --source none for DisFB alone."
        )
    enough = [size for size in sizes.values() if size >= FEWEST_FID_IMAGES]
    if sizes and not enough:
        held = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise InputError(
            f"FID needs at least {FEWEST_FID_IMAGES} images, and {held}. Add images, which need no masks, or give "
            "--source none for DisFB alone."
        )
    return min(most, source_size // 2, *enough)
