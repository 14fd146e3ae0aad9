"""A user's own `images/` and `masks/` folders as scenes."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from episodes.annotations import folders
from episodes.annotations.base import sample_id
from episodes.dataset import Skipped, Split
from episodes.errors import InputError
from episodes.files.locate import nearby_folders
from episodes.files.threads import in_threads
from episodes.label_options import LabelOptions
from episodes.masks.class_names import Names, read_names
from episodes.masks.encoding import Survey
from episodes.masks.label_maps import read_keys, relabel
from episodes.masks.paints import distinct, keys_of
from episodes.masks.pixels import read_mask_pixels
from episodes.readers.custom import VAL_SHARE, folder_of, split_folders
from episodes.readers.pairs import Pair
from episodes.scenes.class_table import ClassTable
from episodes.scenes.discovery import discover_classes
from episodes.scenes.hold_out import share_of
from episodes.scenes.matching import match_masks
from episodes.scenes.scene import Scene, SceneSet, drop_other_sizes, size_notes

LAYOUTS = (folders.LAYOUT.removeprefix("folders:").strip(), "or train/, val/ and test/, each holding that")


def _is_plain(path: Path) -> bool:
    return bool(split_folders(path, folders.matches)) or folders.matches(path)


def plain_folders(datapath: Path) -> list[Path]:
    """`datapath` if it is a plain folder, or else those below it."""
    if _is_plain(datapath):
        return [datapath]
    found: list[Path] = []
    for listing in nearby_folders(datapath):
        if not any(map(listing.path.is_relative_to, found)):
            with suppress(InputError):  # Someone else's private folder must not end the search.
                found += [listing.path] if _is_plain(listing.path) else []
    return found


def open_plain(path: Path, split: Split, options: LabelOptions, classes: ClassTable | None) -> SceneSet:
    parts = split_folders(path, folders.matches)
    folder, is_divided = folder_of(split, path, parts)
    if classes is None and parts.get("train", folder) != folder:  # All splits number their classes alike.
        classes = open_plain(path, "train", options, None).classes
    pairs, skipped = _list(folder, prefix=f"{folder.name}/" if parts else "")
    names_file = folders.find_names_file(folder)
    names = read_names(names_file) if names_file else Names()

    # The whole folder decides what its values mean, so that train and val are read alike.
    surveys = _survey(pairs.values())
    classes = classes or discover_classes(surveys, options.ignore_index, names, folder)
    tables, notes = match_masks(surveys, classes, options.ignore_index, names, folder)
    chosen = share_of(split, pairs, VAL_SHARE) if is_divided else pairs.keys()
    return SceneSet(
        name=path.resolve().name,
        classes=classes,
        scenes=tuple(
            Scene(name, pair.image, pair.mask, partial(_read_labels, survey, table))
            for (name, pair), survey, table in zip(pairs.items(), surveys, tables, strict=True)
            if name in chosen
        ),
        scored=tuple(range(len(classes.names))),
        skipped=tuple(skipped),
        notes=(*size_notes(skipped), *notes),
    )


def _list(folder: Path, prefix: str) -> tuple[dict[str, Pair], list[Skipped]]:
    image_folder, masks, spare_masks = folders.list_pairs(folder)
    pairs, misfits = drop_other_sizes(
        {prefix + sample_id(image, image_folder): Pair(image, mask) for image, mask in masks.items()}
    )
    return pairs, [*misfits, *(Skipped(str(mask), folders.SPARE_MASK) for mask in spare_masks)]


def _survey(pairs: Iterable[Pair]) -> list[Survey]:
    return list(in_threads(lambda pair: read_keys(pair.mask, str(pair.mask))[1], list(pairs), "Checking masks"))


def _read_labels(survey: Survey, table: Mapping[int, int], mask: Path) -> np.ndarray:
    if survey.estimated:
        return relabel(*read_keys(mask, str(mask)), table)
    # Known to have hard edges, which takes longer to find out than to decode it.
    keys = keys_of(read_mask_pixels(mask, str(mask)).values)
    return relabel(keys, replace(survey, keys=tuple(distinct(keys).tolist())), table)
