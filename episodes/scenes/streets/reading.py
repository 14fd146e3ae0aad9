"""A street benchmark that was found on disk, as scenes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE, Skipped, Split
from episodes.errors import InputError
from episodes.files.listing import image_files
from episodes.images.decoding import decode
from episodes.masks.bands import count_keys
from episodes.masks.lookup import look_up
from episodes.readers.pairs import Pair, match_pairs
from episodes.readers.reader import MissingSplitError, count_notes
from episodes.scenes.class_table import ClassTable, class_key
from episodes.scenes.hold_out import share_of
from episodes.scenes.scene import Scene, SceneSet, drop_other_sizes, size_notes
from episodes.scenes.streets.benchmark import Benchmark, Located, folders_of, stem_ending
from episodes.scenes.streets.classes import STREET_CLASSES
from episodes.scenes.streets.table import BENCHMARKS

VAL_SHARE = 0.05
# Other toolkits leave converted copies beside the masks.
_CONVERTED = "_labeltrainids"
_FIX = "Use the files of the download, or pass --benchmark custom for masks that were converted."


def open_street(name: str, place: Located, split: Split, classes: ClassTable | None) -> SceneSet:
    benchmark, layout, names = BENCHMARKS[name], place.layout, STREET_CLASSES.names
    if classes and list(map(class_key, classes.names)) != list(map(class_key, names)):
        raise InputError(
            f"{name} is labelled with the 19 classes of Cityscapes, but the model's are {', '.join(classes.names)}. "
            f"Use a model that was trained on a street benchmark, or with this classes.txt: {', '.join(names)}."
        )
    ids = layout.ids(place.root) if callable(layout.ids) else layout.ids
    table = {value: names.index(label) if label else IGNORE for value, label in ids.items()}

    parts, size = (benchmark.test, benchmark.sizes[1]) if split == "test" else (benchmark.train, benchmark.sizes[0])
    pairs, unpaired = _list(place, parts)
    chosen, split_notes = _choose(benchmark, place.root, split, list(pairs))
    kept, misfits = drop_other_sizes({key: pair for key, pair in pairs.items() if key in chosen}, as_stored=True)
    if not kept and not (split == "val" and pairs):
        wanted = " with ".join(pattern.format(split=parts[0]) for pattern in (layout.images, layout.masks))
        raise MissingSplitError(
            f"{place.root} has no labelled image for the {split} split of {name}. Add the missing files: {wanted}."
        )
    read_labels = partial(_read_labels, table, benchmark.first_channel)
    scenes = tuple(Scene(key, pair.image, pair.mask, read_labels, as_stored=True) for key, pair in kept.items())
    if scenes:
        read_labels(scenes[0].mask)  # Masks of another kind are best found before a network is built.
    return SceneSet(
        name=name,
        classes=classes or STREET_CLASSES,
        scenes=scenes,
        scored=tuple(index for index, label in enumerate(names) if label not in benchmark.unscored),
        skipped=(*misfits, *unpaired),
        notes=(*count_notes(len(pairs), size, "labelled images"), *size_notes(misfits), *layout.notes, *split_notes),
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


def _choose(benchmark: Benchmark, root: Path, split: Split, ids: list[str]) -> tuple[set[str], tuple[str, ...]]:
    """The ids of a split among those of its folders, and notes on it."""
    if benchmark.official_split and (official := benchmark.official_split(root)):
        return official[split], ()
    if split == "test":
        return set(ids), ()
    share = max(VAL_SHARE, 1 / max(len(ids), 2))  # At least one image of a small subset.
    missing = ("the official split is not there, so the last images are held out",) if benchmark.official_split else ()
    return share_of(split, ids, share), missing


def _read_labels(table: dict[int, int], first_channel: bool, mask: Path) -> np.ndarray:
    values = np.asarray(decode(mask).pixels)
    if values.ndim == 3:
        if not first_channel and values.shape[2] > 2 and (values[..., :2] != values[..., 1:3]).any():
            raise InputError(f"{mask} holds colours, where this data set has class ids. {_FIX}")
        values = values[..., 0]
    present = list(count_keys(values))
    if unknown := [value for value in present if value not in table]:
        raise InputError(f"{mask} holds {unknown[0]}, which is no class id of this data set. {_FIX}")
    return look_up(values, present, table)
