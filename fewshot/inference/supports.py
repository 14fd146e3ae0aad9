"""A user's labelled images, from arrays or files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from episodes.annotations import Annotated, describe_shares, read_annotated
from episodes.dataset import IGNORE, Skipped
from episodes.errors import InputError
from episodes.images import IntensityScale, read_image, shared_scale
from episodes.images.decoding import describe
from episodes.label_options import LabelOptions
from episodes.masks import check_same_shape, read_label_maps
from episodes.masks.class_names import is_class
from episodes.option_names import spell_option
from episodes.sampling.sampler import MAX_SHOTS
from fewshot.inference.legend import Legend
from fewshot.inference.originals import Original
from fewshot.inference.queries import as_many, is_one_image
from fewshot.inference.tiling import is_panorama
from fewshot.inference.views import ViewCollector, Views, count_labels
from fewshot.runs.console import say
from fewshot.settings.segment import SMALLEST_TILE, Drawing

Names = Mapping[int, str] | Sequence[str]

# Enough of the skipped images to recognise them by.
SKIPPED_NAMED = 3


@dataclass(frozen=True)
class LabelledImages:
    """Supports that are checked, but whose pixels are not yet read."""

    count: int
    read: Callable[[int], tuple[np.ndarray, np.ndarray]]
    """A support's H×W×3 image and H×W labels, by its number from 0."""
    legend: Legend
    intensity_scale: IntensityScale | None


@dataclass(frozen=True)
class Supports:
    """All that a segmenter keeps of its labelled images."""

    legend: Legend
    intensity_scale: IntensityScale | None
    views: Views
    originals: Sequence[Original]
    """There are none in checkpoints of formats 1 and 2."""
    drawing: Drawing | None = None
    """What the labels are if they are partial. Their 0 then means undrawn."""

    @classmethod
    def read(cls, labelled: LabelledImages, size: int, tile: int | None, most_pixels: int | None) -> "Supports":
        views = ViewCollector(size, labelled.count, most_pixels)
        originals = []
        for number in range(labelled.count):
            image, labels = labelled.read(number)
            originals.append(Original.of(image, labels))
            # Squashed whole, a panorama teaches far less than in pieces, even for queries of its own shape.
            is_cut = tile is None and is_panorama(labels.shape)
            views.add(image, labels, max(SMALLEST_TILE, min(labels.shape)) if is_cut else tile)
            del image, labels  # Or they would stay in memory while the next is read.

        for label, name in enumerate(labelled.legend.names, start=1):
            if not views.shown[label]:
                raise unseen_class(name)
        return cls(labelled.legend, labelled.intensity_scale, views.finish(), originals)

    def describe(self) -> list[str]:
        """How many there are, and each class's share of their pixels."""
        if self.originals:
            counts = [count_labels(original.unpack_labels()) for original in self.originals]
        else:
            counts = [count_labels(labels) for labels in self.views.labels.numpy()]
        pixels, names = np.sum(counts, axis=0).tolist(), self.legend.names
        shares = describe_shares(names, pixels[1 : len(names) + 1], pixels[0], pixels[IGNORE])
        heading = "1 support shows:" if len(counts) == 1 else f"{len(counts)} supports show:"
        if not self.drawing:
            return [heading, *(f"  {share}" for share in shares)]
        shares[len(names)] = shares[len(names)].replace("background", "not drawn")
        return [heading, *(f"  {share}" for share in shares), describe_drawing(self.drawing, len(names))]


def describe_drawing(drawing: Drawing, classes: int) -> str:
    if drawing == "outlines":
        meaning = "what lies just outside them is background"
        other = f"If they are scribbles or patches, give {spell_option('drawn', 'samples')}."
    else:
        meaning = "every pixel gets a class" if classes > 1 else "what looks least like them is background"
        other = f"If they are whole objects, give {spell_option('drawn', 'outlines')}."
    return f"The partial labels are read as {drawing}: {meaning}. {other}"


def from_pairs(images: Any, masks: Any, names: Names | None, options: LabelOptions) -> LabelledImages:
    images = list(as_many(images))
    is_stack = getattr(masks, "ndim", 0) == 3 and len(masks) == len(images)
    masks = [masks] if is_one_image(masks) and not is_stack else list(masks)
    if len(images) != len(masks):
        raise InputError(f"Got {len(images)} support image(s) and {len(masks)} mask(s). Give one mask for each image.")
    require_shots(len(images), "The supports")

    maps = read_label_maps(masks, options, [names] if isinstance(names, str) else names)
    if not maps.classes:
        shown = ", ".join(describe(mask, f"mask {number}") for number, mask in enumerate(masks, start=1))
        raise InputError(f"No support shows a class: {shown} hold(s) only background. Mark the object in a mask.")
    if isinstance(names, Mapping):
        require_named_classes(names, maps.classes, options)
    for note in maps.notes:
        say(note)
    scale = shared_scale(images)

    def read(number: int) -> tuple[np.ndarray, np.ndarray]:
        labels = maps.labels[number]
        image = read_image(images[number], scale=scale)
        image_name = describe(images[number], f"image {number + 1}")
        check_same_shape(image.shape, labels.shape, image_name, describe(masks[number], f"Mask {number + 1}"))
        return image, labels

    legend = Legend.of(maps.classes, maps.values, maps.colours, background=maps.background)
    return LabelledImages(len(images), read, legend, scale)


def from_annotated(annotated: Annotated) -> LabelledImages:
    dataset = annotated.dataset
    require_shots(len(dataset.samples), dataset.name)
    for note in (*annotated.notes, *describe_skipped(dataset.skipped)):
        say(note)
    if annotated.unshown:
        say(f"No support shows {', '.join(map(repr, annotated.unshown))} of classes.txt, so no mask will.")

    def read(number: int) -> tuple[np.ndarray, np.ndarray]:
        sample = dataset.samples[number]
        image, labels = sample.read(None)
        # A sample numbers only the classes that it shows.
        positions = np.zeros(256, np.uint8)
        positions[1 : len(sample.classes) + 1] = [dataset.classes.index(name) + 1 for name in sample.classes]
        positions[IGNORE] = IGNORE
        return image, positions[labels]

    legend = Legend.of(dataset.classes, annotated.values, annotated.colours, background=annotated.background)
    return LabelledImages(len(dataset.samples), read, legend, annotated.scale)


def read_supports(path: Path, options: LabelOptions) -> Annotated:
    return read_annotated(path.expanduser(), options, max_images=MAX_SHOTS)


def describe_skipped(skipped: Sequence[Skipped]) -> list[str]:
    """One line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for each in skipped:
        by_reason.setdefault(each.why, []).append(str(each.what))
    lines = []
    for why, images in by_reason.items():
        more = f" and {len(images) - SKIPPED_NAMED} more" if len(images) > SKIPPED_NAMED else ""
        lines.append(f"Not used as a support: {', '.join(images[:SKIPPED_NAMED])}{more} ({why}).")
    return lines


def require_named_classes(names: Mapping[int, str], shown: Sequence[str], options: LabelOptions) -> None:
    for value, name in names.items():
        may_be_no_class = value in (0, options.ignore_index) or str(value) == options.background
        if is_class(name) and name not in shown and not may_be_no_class:
            raise unseen_class(name)


def unseen_class(name: str) -> InputError:
    return InputError(f"No support shows the class {name!r}. Label it in one of them, or leave it out.")


def require_shots(count: int, what: str) -> None:
    if not 1 <= count <= MAX_SHOTS:
        raise InputError(f"{what}: found {count} labelled images. Give from 1 to {MAX_SHOTS}; five is usually enough.")
