"""A street benchmark that was found on disk, as a closed set."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE, Skipped, Split
from episodes.errors import InputError
from episodes.files.listing import image_files
from episodes.images.decoding import decode
from episodes.masks.arrays import count_keys
from episodes.masks.lookup import look_up
from episodes.option_names import spell_option
from episodes.readers.closed_set.dataset import ClosedSample, ClosedSet, drop_other_sizes, note_other_sizes
from episodes.readers.closed_set.hold_out import hold_out
from episodes.readers.closed_set.table import ClassTable, class_key
from episodes.readers.pairs import Pair, match_pairs
from episodes.readers.reader import DEFAULT_FOLD, MissingSplitError, count_notes
from episodes.readers.source import Source
from episodes.readers.streets.benchmark import Located, StreetBenchmark, folders_of, stem_ending
from episodes.readers.streets.classes import STREET_CLASSES
from episodes.readers.streets.table import STREETS

# These sets have thousands of images, so a small share is enough to choose a checkpoint by.
VAL_SHARE = 0.05
# Other toolkits leave converted copies beside the masks.
_CONVERTED = "_labeltrainids"


def open_street_source(name: str, place: Located) -> Source:
    def read(split: Split, fold: int) -> ClosedSet:
        return open_street(name, place, split, STREET_CLASSES)

    splits: tuple[Split, ...] = ("train", "val", "test")
    return Source(
        name=name, path=place.root, layout=place.layout.masks, splits=splits, folds=(DEFAULT_FOLD,), read=read
    )


def open_street(name: str, place: Located, split: Split, table: ClassTable) -> ClosedSet:
    benchmark, layout, names = STREETS[name], place.layout, STREET_CLASSES.names
    if list(map(class_key, table.names)) != list(map(class_key, names)):
        raise InputError(
            f"{name} is labelled with the 19 classes of Cityscapes, but the model's are {', '.join(table.names)}. "
            f"Use a model that was trained on a street benchmark, or with this classes.txt: {', '.join(names)}."
        )
    ids = layout.ids(place.root) if callable(layout.ids) else layout.ids
    label_of = {value: names.index(label) if label else IGNORE for value, label in ids.items()}

    parts, size = (benchmark.test, benchmark.sizes[1]) if split == "test" else (benchmark.train, benchmark.sizes[0])
    pairs, unpaired = _list(place, parts)
    chosen, split_notes = _choose(benchmark, place.root, split, list(pairs))
    kept, misfits = drop_other_sizes({key: pair for key, pair in pairs.items() if key in chosen}, as_stored=True)
    if not kept and not (split == "val" and pairs):
        wanted = " with ".join(pattern.format(split=parts[0]) for pattern in (layout.images, layout.masks))
        raise MissingSplitError(
            f"{place.root} has no labelled image for the {split} split of {name}. Add the missing files: {wanted}."
        )
    read_labels = partial(_read_labels, label_of, benchmark.first_channel)
    make_sample = partial(ClosedSample, classes=table.names[1:], read_mask=read_labels, as_stored=True)
    samples = tuple(make_sample(id=key, image=pair.image, mask=pair.mask) for key, pair in kept.items())
    if samples:
        samples[0].read_labels()  # Masks of another kind are best found before a network is built.
    return ClosedSet(
        name=name,
        classes=table.names[1:],
        samples=samples,
        table=table,
        scored=benchmark.scored,
        skipped=(*misfits, *unpaired),
        notes=(
            *count_notes(len(pairs), size, "labelled images"),
            *note_other_sizes(misfits),
            *layout.notes,
            *split_notes,
        ),
    )


def _list(place: Located, parts: Sequence[str]) -> tuple[dict[str, Pair], list[Skipped]]:
    patterns = place.layout.images, place.layout.masks
    image_ending, mask_ending = map(stem_ending, patterns)
    pairs: dict[str, Pair] = {}
    skipped: list[Skipped] = []
    for part in parts:
        images, masks = (_files(place.root, pattern, part) for pattern in patterns)
        matched, unmatched = match_pairs(
            place.root,
            images,
            masks,
            key=lambda stem: stem.lower().removesuffix(image_ending).removesuffix(mask_ending),
        )
        pairs |= {f"{part}/{key}".lstrip("/"): pair for key, pair in matched.items()}
        skipped += unmatched
    return pairs, skipped


def _files(root: Path, pattern: str, part: str) -> list[Path]:
    ending = stem_ending(pattern)
    files = (file for folder in folders_of(root, pattern, part) for file in image_files(folder, recursive=True))
    return [
        file for file in files if (stem := file.stem.lower()).endswith(ending) and (ending or _CONVERTED not in stem)
    ]


def _choose(benchmark: StreetBenchmark, root: Path, split: Split, ids: list[str]) -> tuple[set[str], tuple[str, ...]]:
    """The ids of a split among those of its folders, and notes on it."""
    if benchmark.official_split and (official := benchmark.official_split(root)):
        return official[split], ()
    if split == "test":
        return set(ids), ()
    share = max(VAL_SHARE, 1 / max(len(ids), 2))  # At least one image of a small subset.
    missing = ("the official split is not there, so the last images are held out",) if benchmark.official_split else ()
    return hold_out(split, ids, share), missing


def _read_labels(label_of: dict[int, int], first_channel: bool, mask: Path) -> np.ndarray:
    values = np.asarray(decode(mask).pixels)
    fix = f"Use the files of the download, or pass {spell_option('benchmark', 'custom')} for converted masks."
    if values.ndim == 3:
        if not first_channel and values.shape[2] > 2 and (values[..., :2] != values[..., 1:3]).any():
            raise InputError(f"{mask} holds colours, where this data set has class ids. {fix}")
        values = values[..., 0]
    present = list(count_keys(values))
    if unknown := [value for value in present if value not in label_of]:
        raise InputError(f"{mask} holds {unknown[0]}, which is no class id of this data set. {fix}")
    return look_up(values, present, label_of)
