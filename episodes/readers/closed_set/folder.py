"""A user's own `images/` and `masks/` folders as a closed set."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from episodes.annotations import pairing
from episodes.annotations.base import sample_id
from episodes.annotations.splits import split_folders
from episodes.dataset import Skipped, Split
from episodes.errors import InputError
from episodes.files.locate import nearby_folders
from episodes.images import image_shape, shared_scale
from episodes.label_options import LabelOptions
from episodes.masks.class_names import Names, read_names
from episodes.masks.meaning import understand
from episodes.masks.survey import survey_files
from episodes.readers.closed_set.dataset import ClosedSample, ClosedSet, drop_other_sizes, note_other_sizes
from episodes.readers.closed_set.discovery import discover_classes
from episodes.readers.closed_set.hold_out import hold_out
from episodes.readers.closed_set.matching import expect, inherit_options, label_blank, match_masks
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.custom import VAL_SHARE, folder_of
from episodes.readers.pairs import Pair

LAYOUTS = (pairing.LAYOUT.removeprefix("folders:").strip(), "or train/, val/ and test/, each holding that")


def is_mask_folder(path: Path) -> bool:
    return bool(split_folders(path, pairing.matches)) or pairing.matches(path)


def find_mask_folders(datapath: Path) -> list[Path]:
    """`datapath` if it holds images with masks, or else those below it."""
    if is_mask_folder(datapath):
        return [datapath]
    found: list[Path] = []
    for listing in nearby_folders(datapath):
        if not any(map(listing.path.is_relative_to, found)):
            with suppress(InputError):  # Someone else's private folder must not end the search.
                found += [listing.path] if is_mask_folder(listing.path) else []
    return found


def open_mask_folder(path: Path, split: Split, options: LabelOptions, table: ClassTable | None) -> ClosedSet:
    """Without a `table`, the masks decide the classes."""
    parts = split_folders(path, pairing.matches)
    folder, is_divided = folder_of(split, path, parts)
    if table is None and parts.get("train", folder) != folder:  # All splits number their classes alike.
        table = open_mask_folder(path, "train", options, None).table
    found = pairing.pair_files(folder)

    def name_image(image: Path) -> str:
        return (f"{folder.name}/" if parts else "") + sample_id(image, found.image_folder)

    pairs, skipped = drop_other_sizes({name_image(image): Pair(image, mask) for image, mask in found.pairs.items()})
    skipped += [Skipped(str(mask), pairing.SPARE_MASK) for mask in found.spare_masks]
    names_file = pairing.find_names_file(folder)
    names = read_names(names_file) if names_file else Names()

    # The whole folder decides what its values mean, so that train and val are read alike.
    options = inherit_options(options, table) if table else options
    surveys = survey_files([pair.mask for pair in pairs.values()], options)
    if table is None:
        table = discover_classes(understand(surveys, options, names, closed_set=True), options, folder)
        options = inherit_options(options, table)
    known = expect(table, surveys, options, bool(names.by_index))
    meaning = understand(surveys, options, names, known, closed_set=True)
    lookups, notes = match_masks(meaning, table, known, options, folder)

    classes, scale = table.names[1:], shared_scale([pair.image for pair in pairs.values()])
    make_sample = partial(ClosedSample, classes=classes, scale=scale)
    samples = {
        name: make_sample(id=name, image=pair.image, mask=pair.mask, read_mask=lookup.read_labels)
        for (name, pair), lookup in zip(pairs.items(), lookups, strict=True)
    }
    if options.unannotated_as_background:
        fill = partial(_fill_like, label=label_blank(meaning, table))
        for image in found.unannotated:
            samples[name_image(image)] = make_sample(id=name_image(image), image=image, mask=image, read_mask=fill)
    elif found.unannotated:
        skipped += [Skipped(str(image), "it has no mask") for image in found.unannotated]
        notes.append(f"images left out because they have no mask: {len(found.unannotated):,}")

    chosen = hold_out(split, samples, VAL_SHARE) if is_divided else samples
    return ClosedSet(
        name=path.resolve().name,
        classes=classes,
        samples=tuple(samples[name] for name in sorted(chosen)),
        skipped=tuple(skipped),
        notes=(*note_other_sizes(skipped), *notes),
        table=table,
        scored=tuple(range(len(table.names))),
    )


def _fill_like(image: Path, label: int) -> np.ndarray:
    return np.full(image_shape(image), label, np.uint8)
