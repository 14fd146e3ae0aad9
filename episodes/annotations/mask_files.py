"""A mask file for each image."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.annotations import pairing
from episodes.annotations.base import (
    Annotated,
    AnnotatedSample,
    ReadingOptions,
    build_dataset,
    sample_id,
    skip_unannotated,
)
from episodes.dataset import IGNORE, Skipped
from episodes.errors import InputError
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.masks import check_same_shape
from episodes.masks.class_names import Names, is_class, read_names
from episodes.masks.encoding import Encoding, number_classes
from episodes.masks.lookup import Lookup
from episodes.masks.meaning import Meaning, understand
from episodes.masks.survey import survey_files

LAYOUTS = (
    pairing.LAYOUT,
    "VOC:      JPEGImages/<name>.jpg and SegmentationClass/<name>.png, with labelmap.txt",
    "beside:   <name>_mask.png beside each <name>.jpg, with _classes.csv",
)


@dataclass(frozen=True, kw_only=True)
class MaskSample(AnnotatedSample):
    mask: Path
    lookup: Lookup

    def read_labels(self) -> np.ndarray:
        return self.lookup.read_labels(self.mask)

    def read_objects(self) -> np.ndarray | None:
        if not self.lookup.objects:
            return None
        return self.lookup.number_objects(self.lookup.decode(self.mask, str(self.mask)))


@dataclass(frozen=True, kw_only=True)
class BackgroundSample(AnnotatedSample):
    def read_labels(self) -> np.ndarray:
        return np.zeros(image_shape(self.image), np.uint8)


def matches(path: Path) -> bool:
    return pairing.matches(path)


def read(path: Path, options: ReadingOptions) -> Annotated:
    found = pairing.pair_files(path)
    as_background = found.unannotated if options.labels.unannotated_as_background else []
    options.check_count(len(found.pairs) + len(as_background), path)
    names_file = pairing.find_names_file(path)
    names = read_names(names_file) if names_file else Names()
    list(in_threads(_check_sizes, list(found.pairs.items()), "Checking sizes"))
    meaning = understand(survey_files(list(found.pairs.values()), options.labels), options.labels, names)
    encoding = number_classes(meaning)
    if not encoding.classes:
        _refuse_no_data_alone(meaning, path)

    samples = [*_make_samples(found, encoding)]
    samples += [
        BackgroundSample(id=sample_id(image, found.image_folder), classes=(), image=image) for image in as_background
    ]
    skipped = [Skipped(str(mask), pairing.SPARE_MASK) for mask in found.spare_masks]
    if not as_background:
        skipped += map(skip_unannotated, found.unannotated)
    files = [*found.pairs, *found.pairs.values(), *found.spare_masks, *found.unannotated]
    return Annotated(
        build_dataset(path, encoding.classes, samples, skipped),
        encoding.values,
        encoding.colours,
        files=(*files, names_file) if names_file else tuple(files),
        unshown=_list_unshown(meaning, encoding.classes),
        notes=encoding.notes,
        background=encoding.background,
    )


def _make_samples(found: pairing.Pairing, encoding: Encoding) -> Iterator[AnnotatedSample]:
    for (image, mask), lookup in zip(found.pairs.items(), encoding.lookups, strict=True):
        # A sample numbers only the classes that it shows.
        shown = sorted(set(lookup.table.values()) - {0, IGNORE})
        own = lookup.relabelled({label: position for position, label in enumerate(shown, start=1)})
        classes = tuple(encoding.classes[label - 1] for label in shown)
        yield MaskSample(id=sample_id(image, found.image_folder), classes=classes, image=image, mask=mask, lookup=own)


def _refuse_no_data_alone(meaning: Meaning, path: Path) -> None:
    """GIS tools often declare 255 as no-data, also in a mask whose object is 255."""
    if holders := [survey.name for survey in meaning.masks.surveys if survey.no_data_pixels]:
        raise InputError(
            f"Nothing is labelled in {path}: all but the background is declared as no-data, as in {holders[0]}. "
            "If those pixels are the object, save the masks without their no-data tag, or as PNG."
        )


def _check_sizes(pair: tuple[Path, Path]) -> None:
    image, mask = pair
    check_same_shape(image_shape(image), image_shape(mask), image, mask)


def _list_unshown(meaning: Meaning, classes: tuple[str, ...]) -> tuple[str, ...]:
    named = [name for value, name in meaning.named.items() if value not in {meaning.background, *meaning.ignored}]
    return tuple(name for name in dict.fromkeys(named) if is_class(name) and name not in classes)
