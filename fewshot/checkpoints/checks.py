"""Whether a checkpoint's header and tensors agree, before anything is built from them. Each fault is a ValueError."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from episodes.dataset import IGNORE
from episodes.images import MAX_PIXELS
from episodes.masks.encoding import MAX_CLASSES
from episodes.sampling.sampler import MAX_SHOTS
from fewshot.checkpoints import header
from fewshot.checkpoints.ancestry import Ancestry
from fewshot.checkpoints.header import Architecture, convert, require
from fewshot.checkpoints.tensor_files import under
from fewshot.settings.segment import SMALLEST_TILE, TILES_PER_SUPPORT
from hypercorr.adaptation import ADAPTATIONS
from hypercorr.backbone.zoo import full_name, parameter_count
from hypercorr.methods import METHODS
from hypercorr.methods.correlation.pyramid import group_taps

# Room for a classifier, which a checkpoint leaves out; VGG's is the largest.
SPARE_PARAMETERS = 150_000_000


def check_contents(architecture: Architecture, tensors: dict[str, Tensor], sections: dict[str, Any]) -> None:
    if architecture.closed_set:
        check_closed_set(architecture)
    else:
        check_episodic(architecture)
    if not architecture.own_module:
        check_backbone(architecture, tensors)
    if "lineage" in sections:
        convert(sections["lineage"], Ancestry, "lineage")
    if "merge" in sections:
        convert(sections["merge"], header.Merge, "merge")
    if "training" in sections:
        check_training(convert(sections["training"], header.Training, "training"), architecture, tensors)
    if "segmenter" in sections:
        check_supports(convert(sections["segmenter"], header.SavedSupports, "segmenter"), tensors, architecture.size)


def check_episodic(architecture: Architecture) -> None:
    options, taps = convert(architecture.options, header.EpisodicOptions, "options"), len(architecture.taps)
    require(architecture.method in METHODS, f"its method is none of {', '.join(METHODS)}")
    require(architecture.tfi in (None, *ADAPTATIONS), f"its tfi is none of {', '.join(ADAPTATIONS)}")
    require(architecture.taps == sorted(set(architecture.taps)), "its taps are out of order")
    require(len(options.tap_anchors) in (0, taps), "its tap_anchors are not one for each tap")
    if options.levels:
        group_taps(options.levels, taps)


def check_closed_set(architecture: Architecture) -> None:
    options = convert(architecture.options, header.ClosedSetOptions, "options")
    classes = options.classes
    check_subset(options.scored, len(classes.names), "options.scored")
    if options.normalizer:
        check_subset(options.chosen, len(classes.names), "options.chosen")


def check_subset(listed: list[int], classes: int, where: str) -> None:
    among = set(listed) & set(range(classes))
    require(0 < len(among) == len(listed), f"{where} must be some of its classes, each once")


def check_backbone(architecture: Architecture, tensors: dict[str, Tensor]) -> None:
    """Only timm's own list is consulted, never a hub or a folder. A small file must not build a huge network."""
    name = full_name(architecture.backbone)
    if architecture.closed_set or under("backbone", tensors):
        held = sum(tensor.numel() for tensor in tensors.values())
        require(parameter_count(name) < 2 * held + SPARE_PARAMETERS, f"it holds too few weights for {name}")


def check_training(training: header.Training, architecture: Architecture, tensors: dict[str, Tensor]) -> None:
    kind = header.ClosedSetSource if architecture.closed_set else header.EpisodicSource
    convert(training.settings, kind, "training.settings")
    optimizer = training.settings["optimizer"] if architecture.closed_set else None
    check_optimizer(under("optimizer", tensors), under(architecture.prefix, tensors), optimizer)


def check_optimizer(state: dict[str, Tensor], weights: dict[str, Tensor], optimizer: str | None) -> None:
    shapes: dict[str, dict[str, torch.Size]] = defaultdict(dict)
    for key, value in state.items():
        name, _, field = key.rpartition(".")
        shapes[name][field] = value.shape
        require(value.is_floating_point(), f"its optimizer.{key} is {value.dtype}")
        require(field not in ("step", "exp_avg_sq") or (value >= 0).all(), f"its optimizer.{key} is negative")
    for name, found in shapes.items():
        shape = weights[name].shape if name in weights else None
        adam = {"step": (), "exp_avg": shape, "exp_avg_sq": shape}
        expected = {"momentum_buffer": shape} if optimizer == "sgd" else adam
        require(found == expected, f"its optimizer.{name} does not fit its weights")


def check_supports(saved: header.SavedSupports, tensors: dict[str, Tensor], size: int) -> None:
    legend, classes = saved.legend, len(saved.legend.names)
    counts = {len(set(legend.names)), len(legend.values), len(set(legend.values)), len(legend.colours)}
    require(
        counts == {classes} and 1 <= classes <= MAX_CLASSES,
        f"its legend needs 1 to {MAX_CLASSES} distinct names, and as many colours and distinct values",
    )
    require(saved.background not in legend.values, "its legend's values include that of the background")
    require(not saved.tile or saved.tile >= SMALLEST_TILE, f"its tile is under {SMALLEST_TILE} pixels")
    check_views(under("support", tensors), classes, size)
    check_pictures(saved, tensors, classes)
    require(len(saved.originals) <= MAX_SHOTS, f"it has over {MAX_SHOTS} originals")
    for number, original in enumerate(saved.originals):
        packed = tensors.get(f"originals.{number}")
        require(packed is not None and packed.dtype == torch.uint8, f"its originals.{number} must be uint8")
        require(math.prod(original.shape) <= MAX_PIXELS, f"its originals.{number} has over {MAX_PIXELS} pixels")


def check_pictures(saved: header.SavedSupports, tensors: dict[str, Tensor], classes: int) -> None:
    views, owners, pictures = len(tensors["support.labels"]), saved.owners, under("pictures", tensors)
    are_numbered = len(owners) == views and set(owners) == set(range(len(set(owners))))
    require(not owners or are_numbered, "its owners must number the support of each view")
    for view in range(views if pictures else 0):
        image, labels = (pictures.get(f"{view}.{part}", torch.empty(0)) for part in ("images", "labels"))
        fits = image.dtype == labels.dtype == torch.uint8 and labels.ndim == 2 and image.shape == (3, *labels.shape)
        require(fits and labels.numel(), f"its pictures.{view} must be a uint8 image and labels of one size")
        require(((labels <= classes) | (labels == IGNORE)).all(), f"its pictures.{view} shows classes of no legend")


def check_views(views: dict[str, Tensor], classes: int, size: int) -> None:
    shots = views["labels"].shape[:1] if "labels" in views else ()
    for name, shape in {"labels": (*shots, size, size), "images": (*shots, 3, size, size)}.items():
        fits = name in views and views[name].shape == shape and views[name].dtype == torch.uint8
        require(fits, f"its support.{name} must be uint8 of shape {list(shape)}")
    require(len(views["labels"]) <= MAX_SHOTS * (TILES_PER_SUPPORT + classes), f"it has over {MAX_SHOTS} supports")
    shown = set(torch.bincount(views["labels"].flatten()).nonzero()[:, 0].tolist()) - {0, IGNORE}
    require(shown == set(range(1, classes + 1)), "its support.labels show other classes than its legend")
