"""`fewshot covariance`: what training did to the correlation between channels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from episodes.catalog import choose_one_benchmark, open_closed_set, open_dataset, pack_notice
from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from fewshot.checkpoints.file import Checkpoint
from fewshot.closed_set.ensemble import Ensemble
from fewshot.closed_set.network import create_model, load_model
from fewshot.models.architecture import refuse_conflicts
from fewshot.models.build import build_model
from fewshot.runs.console import say
from fewshot.runs.single_file import refuse_existing
from fewshot.settings import CovarianceSettings, ModelSettings
from hypercorr.compute import Compute
from hypercorr.normalizers import Covariances, covariances

DARKEST = 0.5  # Few pairs of channels correlate more, and a wider scale would hide the rest.


def plot_covariance(settings: CovarianceSettings) -> list[Covariances]:
    refuse_existing(settings.out, settings.overwrite, [settings.load])
    if settings.out.suffix.lower() not in (".png", ".jpg", ".pdf", ".svg"):
        raise InputError(f"{settings.out} must end in .png, .jpg, .pdf or .svg.")
    checkpoint = Checkpoint.read(settings.load)
    normalizer = checkpoint.architecture.options.get("normalizer")
    if not normalizer:
        raise InputError(f"{settings.load} has no normalizer. Train with one, such as --normalizer isw.")
    measure = measure_closed_set if checkpoint.architecture.closed_set else measure_episodic
    trained = ModelSettings(
        load=settings.load,
        backbone=settings.backbone,
        backbone_weights=settings.backbone_weights,
        normalizer=settings.normalizer,
        precision=settings.precision,
        device=settings.device,
    )
    places = measure(settings, trained, checkpoint)
    draw(places, f"{normalizer} on {checkpoint.architecture.backbone}", settings.out)
    say(f"Wrote {settings.out}")
    return places


def measure_episodic(settings: CovarianceSettings, trained: ModelSettings, checkpoint: Checkpoint) -> list[Covariances]:
    """The last tap of each level: the backbone's own, and after the adapter and the normalizer."""
    model = build_model(trained, checkpoint=checkpoint)
    benchmark = settings.benchmark or choose_one_benchmark(settings.datapath, "pascal")
    samples = pick_samples(open_dataset(benchmark, settings.datapath, options=settings.label_options), settings)
    images = (torch.tensor(each.read(model.architecture.size)[0]).permute(2, 0, 1)[None] for each in samples)
    taps = covariances(model.method, model.method.run_normalizers, images, standardize=True)
    last = np.cumsum(model.architecture.options["levels"]) - 1
    return [
        replace(taps[tap], name=f"{name} level") for tap, name in zip(last, ("fine", "middle", "coarse"), strict=True)
    ]


def measure_closed_set(
    settings: CovarianceSettings, trained: ModelSettings, checkpoint: Checkpoint
) -> list[Covariances]:
    """Each place in the encoder as it was before training, and as it is."""
    saved = checkpoint.architecture
    refuse_conflicts(trained, saved, own_module=False)
    model = load_model(
        checkpoint, settings.load, Compute.choose(settings.device, settings.precision), settings.normalizer
    )
    fresh = replace(
        trained,
        method=saved.method,
        backbone=saved.backbone,
        size=saved.size,
        normalizer=settings.normalizer or saved.options["normalizer"],
        pretrained=bool(checkpoint.ancestry.encoder),
    )
    untrained, _ = create_model(fresh, model.table, [], saved.options["chosen"], seed=0)
    source = open_closed_set(settings.datapath, "test", settings.benchmark, settings.label_options, model.table)
    views = [Ensemble([model]).view(sample.read(None)[0]) for sample in pick_samples(source, settings)]
    before = covariances(untrained.network, untrained.logits, views, standardize=True)
    after = covariances(model.network, model.logits, views, standardize=True)
    return [replace(new, before=old.before) for old, new in zip(before, after, strict=True)]


def pick_samples(dataset: Dataset, settings: CovarianceSettings) -> Sequence[Sample]:
    """As many as are asked for, evenly spread."""
    if dataset.stored_size:
        say(pack_notice(dataset, settings.datapath))
    return dataset.samples[:: max(1, len(dataset.samples) // settings.images)][: settings.images]


def draw(places: list[Covariances], title: str, path: Path) -> None:
    """A row for each place. Of a wide tap it shows the first block of channels."""
    columns = 2 + any(place.mask is not None for place in places)
    figure = Figure((3.3 * columns + 1, 3.2 * len(places)), layout="constrained")
    grid = figure.subplots(len(places), columns, squeeze=False)
    for axes, place in zip(grid, places, strict=True):
        pairs = ~torch.eye(place.before.shape[-1], dtype=torch.bool)
        for axis, when, blocks in zip(axes, ("before", "after"), (place.before, place.after), strict=False):
            shading = axis.imshow(blocks[0].numpy(), cmap="Blues", vmin=0, vmax=DARKEST)
            axis.set_title(f"{when}: mean {blocks[:, pairs].mean():.3f}")
        if place.mask is not None:
            axes[2].imshow((place.mask[0] | place.mask[0].T).numpy(), cmap="Greys", vmin=0, vmax=1)
            axes[2].set_title(f"ISW's mask: {2 * place.mask[:, pairs].float().mean():.1%} of pairs")
        axes[0].set_ylabel(place.name, parse_math=False)
    figure.colorbar(shading, ax=grid, shrink=0.5, extend="max", label="|covariance| of standardized channels")
    figure.suptitle(title, parse_math=False)
    with atomic_write(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=110)
