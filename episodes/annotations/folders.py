"""Images that each have a mask file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.annotations import pairing
from episodes.annotations.base import Annotated, AnnotatedSample, Options, build_dataset, sample_id
from episodes.dataset import IGNORE, Skipped
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.masks import check_same_shape
from episodes.masks.class_names import Names, is_class, read_names
from episodes.masks.encoding import number_classes
from episodes.masks.lookup import Lookup
from episodes.masks.meaning import Meaning, understand
from episodes.masks.survey import survey_files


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


def read(path: Path, options: Options) -> Annotated:
    image_folder, pairs, spare_masks = pairing.list_pairs(path)
    options.check_count(len(pairs), path)
    names_file = pairing.find_names_file(path)
    names = read_names(names_file) if names_file else Names()
    list(in_threads(_check_sizes, list(pairs.items()), "Checking sizes"))
    meaning = understand(survey_files(list(pairs.values()), options.labels), options.labels, names)
    encoding = number_classes(meaning)

    samples = []
    for (image, mask), lookup in zip(pairs.items(), encoding.lookups, strict=True):
        # A sample numbers only the classes that it shows.
        shown = sorted(set(lookup.table.values()) - {0, IGNORE})
        own = lookup.relabelled({label: position for position, label in enumerate(shown, start=1)})
        classes = tuple(encoding.classes[label - 1] for label in shown)
        samples.append(
            MaskSample(id=sample_id(image, image_folder), classes=classes, image=image, mask=mask, lookup=own)
        )
    skipped = [Skipped(str(mask), pairing.SPARE_MASK) for mask in spare_masks]
    files = (*pairs, *pairs.values(), *spare_masks, *([names_file] if names_file else []))
    dataset = build_dataset(path, encoding.classes, samples, skipped)
    unshown = _list_unshown(meaning, dataset.classes)
    return Annotated(
        dataset, encoding.values, encoding.colours, files, unshown, encoding.notes, background=encoding.background
    )


def _check_sizes(pair: tuple[Path, Path]) -> None:
    image, mask = pair
    check_same_shape(image_shape(image), image_shape(mask), image, mask)


def _list_unshown(meaning: Meaning, classes: tuple[str, ...]) -> tuple[str, ...]:
    named = [name for value, name in meaning.named.items() if value not in {meaning.background, *meaning.ignored}]
    return tuple(name for name in dict.fromkeys(named) if is_class(name) and name not in classes)
