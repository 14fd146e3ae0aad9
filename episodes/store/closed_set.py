"""A packed file as data for a closed-set network."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from episodes.dataset import IGNORE, Dataset, Split
from episodes.errors import InputError
from episodes.images import resize_image
from episodes.masks import resize_labels
from episodes.masks.class_names import is_background
from episodes.masks.colours import default_colours
from episodes.readers.closed_set.dataset import ClosedSet
from episodes.readers.closed_set.table import ClassTable, class_key, is_made_up
from episodes.readers.custom import CUSTOM
from episodes.readers.reader import DEFAULT_FOLD, MissingSplitError
from episodes.readers.streets.table import STREETS
from episodes.store.reading import Store, StoredSample


@dataclass(frozen=True, kw_only=True)
class RelabelledSample(StoredSample):
    labels: tuple[int, ...]
    """The network's label for each stored one, from 0."""

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        """With no `size`, the square gets its proportions back, as the network will see such images unsquashed."""
        image, stored = self.read_stored()
        lookup = np.full(256, IGNORE, np.uint8)
        lookup[: len(self.labels)] = self.labels
        shape = (size, size) if size else self._unsquashed_shape
        return resize_image(image, shape), resize_labels(lookup.take(stored), shape)

    @property
    def _unsquashed_shape(self) -> tuple[int, int]:
        height, width = self.original_shape or (self.arrays.size, self.arrays.size)
        shrink = min(1, self.arrays.size / math.sqrt(height * width))  # To no more pixels than are stored.
        return max(1, round(height * shrink)), max(1, round(width * shrink))


def open_packed_set(store: Store, split: Split, table: ClassTable | None) -> ClosedSet:
    """Without a `table`, the classes are those of the packed masks."""
    if store.name not in (CUSTOM, *STREETS):
        raise InputError(f"{store.path} holds {store.name}, a few-shot benchmark. Pack your own data or street scenes.")
    try:
        dataset = store.open(split, DEFAULT_FOLD)
    except MissingSplitError:
        if split != "val":
            raise
        dataset = Dataset(name=store.name, classes=(), samples=())

    packed = list(dict.fromkeys(name for row in store.index.rows for name in row.classes))
    own = store.index.class_table
    if own is None or not set(packed) <= set(own.names):
        own = _make_table(store)
    table = table or own
    label_of = {name: _match_class(name, value, table) for name, value in zip(own.names, own.values, strict=True)}
    unknown = [name for name in packed if label_of[name] == IGNORE]
    if packed and unknown == packed:
        raise InputError(
            f"{store.path} shows {', '.join(packed)}, but the model's classes are {', '.join(table.names)}."
        )
    # Episodes give no name to the class that they take for the background.
    unnamed = sorted((name for name in own.names if name not in packed), key=is_background, reverse=True)
    background = label_of[unnamed[0]] if unnamed else IGNORE

    samples = []
    for sample in dataset.samples:
        assert isinstance(sample, StoredSample)
        labels = (background, *(label_of[name] for name in sample.stored_classes))
        samples.append(RelabelledSample(**vars(replace(sample, classes=table.names[1:])), labels=labels))
    notes = [*dataset.notes, f"images and masks come from a pack of {dataset.stored_size} px"]
    if unknown:
        notes.append(f"the model has no class for {', '.join(unknown)}: those pixels are ignored")
    name = store.path.stem if store.name == CUSTOM else store.name
    dataset = replace(dataset, name=name, classes=table.names[1:], samples=tuple(samples), notes=tuple(notes))
    scored = STREETS[store.name].scored if store.name in STREETS else tuple(range(len(table.names)))
    return ClosedSet(**vars(dataset), table=table, scored=scored)


def _make_table(store: Store) -> ClassTable:
    """For a pack of drawn shapes, or of version 1: a background, and its classes in their order."""
    ordered = [name for view in store.index.views.values() if not isinstance(view, str) for name in view.classes]
    names = list(dict.fromkeys([*ordered, *(name for row in store.index.rows for name in row.classes)]))
    numbers = [int(found[1]) for name in names if (found := re.fullmatch(r"class ([1-9]\d{0,8})", name))]
    values = numbers if len(numbers) == len(names) else range(1, len(names) + 1)
    try:
        return ClassTable(("background", *names), (0, *values), tuple(default_colours(1 + len(names))))
    except ValueError as error:
        raise InputError(f"The classes of {store.path} suit no closed-set network. {error}") from error


def _match_class(name: str, value: int, table: ClassTable) -> int:
    """By its name; or by its value, where one of the two has no name from the user."""
    keys = [class_key(each) for each in table.names]
    if class_key(name) in keys:
        return keys.index(class_key(name))
    if value in table.values and not name.startswith("#"):  # A colour's value is only its place among the others.
        label = table.values.index(value)
        if is_made_up(name) or (is_made_up(table.names[label]) and not table.by_colour):
            return label
    return IGNORE
