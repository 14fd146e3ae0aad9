"""A user's own `images/` and `masks/` folders as scenes."""

from contextlib import suppress
from pathlib import Path

from episodes.annotations import pairing
from episodes.annotations.base import sample_id
from episodes.dataset import Skipped, Split
from episodes.errors import InputError
from episodes.files.locate import nearby_folders
from episodes.images import shared_scale
from episodes.label_options import LabelOptions
from episodes.masks.class_names import Names, read_names
from episodes.masks.meaning import understand
from episodes.masks.survey import survey_files
from episodes.readers.custom import VAL_SHARE, folder_of, split_folders
from episodes.readers.pairs import Pair
from episodes.scenes.class_table import ClassTable
from episodes.scenes.discovery import discover_classes
from episodes.scenes.hold_out import share_of
from episodes.scenes.matching import expect, inherit_options, match_masks
from episodes.scenes.scene import Scene, SceneSet, drop_other_sizes, size_notes

LAYOUTS = (pairing.LAYOUT.removeprefix("folders:").strip(), "or train/, val/ and test/, each holding that")


def _is_plain(path: Path) -> bool:
    return bool(split_folders(path, pairing.matches)) or pairing.matches(path)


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
    parts = split_folders(path, pairing.matches)
    folder, is_divided = folder_of(split, path, parts)
    if classes is None and parts.get("train", folder) != folder:  # All splits number their classes alike.
        classes = open_plain(path, "train", options, None).classes
    pairs, skipped = _list(folder, prefix=f"{folder.name}/" if parts else "")
    names_file = pairing.find_names_file(folder)
    names = read_names(names_file) if names_file else Names()

    # The whole folder decides what its values mean, so that train and val are read alike.
    options = inherit_options(options, classes) if classes else options
    surveys = survey_files([pair.mask for pair in pairs.values()], options)
    if classes is None:
        classes = discover_classes(understand(surveys, options, names, closed_set=True), options, folder)
        options = inherit_options(options, classes)
    known = expect(classes, surveys, options, bool(names.by_index))
    meaning = understand(surveys, options, names, known, closed_set=True)
    lookups, notes = match_masks(meaning, classes, known, options, folder)
    scale = shared_scale([pair.image for pair in pairs.values()])
    chosen = share_of(split, pairs, VAL_SHARE) if is_divided else pairs.keys()
    return SceneSet(
        name=path.resolve().name,
        classes=classes,
        scenes=tuple(
            Scene(name, pair.image, pair.mask, lookup.read_labels, scale=scale)
            for (name, pair), lookup in zip(pairs.items(), lookups, strict=True)
            if name in chosen
        ),
        scored=tuple(range(len(classes.names))),
        skipped=tuple(skipped),
        notes=(*size_notes(skipped), *notes),
    )


def _list(folder: Path, prefix: str) -> tuple[dict[str, Pair], list[Skipped]]:
    image_folder, masks, spare_masks = pairing.list_pairs(folder)
    pairs, misfits = drop_other_sizes(
        {prefix + sample_id(image, image_folder): Pair(image, mask) for image, mask in masks.items()}
    )
    return pairs, [*misfits, *(Skipped(str(mask), pairing.SPARE_MASK) for mask in spare_masks)]
