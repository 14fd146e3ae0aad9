"""Deepglobe land cover: whole scenes as downloaded, or tiles already sorted into a folder per class."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.dataset import Dataset, Sample, Skipped, Split
from episodes.files.listing import image_files
from episodes.files.locate import Listing
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.masks import check_same_shape, read_binary_mask
from episodes.readers.deepglobe_tiles import CLASSES, SceneTile, open_scene
from episodes.readers.pairs import Pair, match_pairs, read_pair
from episodes.readers.reader import Reader, count_notes, list_classes_shown, sort_by_id

OFFICIAL_SCENES = 803
# The paper's count, which its own rule does not give: users get about 9,175.
PUBLISHED_TILES = 5666
CLASS_FOLDERS = {str(number): name for number, name in enumerate(CLASSES, start=1)}

Found = tuple[list[Sample], list[Skipped], tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class PreparedTile(Sample):
    pairs: tuple[Pair, ...]
    """For each class, the tile's copy and binary mask in that class's folder."""

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        labels = np.zeros(image_shape(self.pairs[0].image), np.uint8)
        for label, pair in enumerate(self.pairs, start=1):
            mask = read_binary_mask(pair.mask)
            check_same_shape(labels.shape, mask.shape, self.pairs[0].image, pair.mask)
            labels[mask] = label
        return read_pair(self.pairs[0], labels, size)


def recognize(listing: Listing) -> str | None:
    if any((listing.path / name / "test" / "origin").is_dir() for name in listing.folders if name in CLASS_FOLDERS):
        return "prepared"
    # The download's valid/ and test/ folders have scenes but no masks.
    if all(any(name.endswith(ending) for name in listing.files) for ending in ("_sat.jpg", "_mask.png")):
        return "download"
    return None


def read(folder: Path, split: Split, fold: int) -> Dataset:
    is_prepared = any((folder / number / "test" / "origin").is_dir() for number in CLASS_FOLDERS)
    samples, skipped, notes = _read_prepared(folder) if is_prepared else _read_scenes(folder)
    return Dataset(
        name="deepglobe",
        classes=list_classes_shown(samples, CLASSES),
        samples=sort_by_id(samples),
        skipped=tuple(skipped),
        notes=notes,
    )


def _simplify_name(stem: str) -> str:
    """119_sat → 119, and 119_mask_05 → 119_05."""
    return re.sub(r"_(sat|mask)(?=_|$)", "", stem)


def _read_scenes(folder: Path) -> Found:
    files = image_files(folder)
    images, masks = ([path for path in files if path.stem.endswith(ending)] for ending in ("_sat", "_mask"))
    pairs, skipped = match_pairs(folder, images, masks, key=_simplify_name)
    samples: list[Sample] = []
    scenes = in_threads(open_scene, list(pairs.values()), "Indexing Deepglobe's masks")
    for name, scene in zip(pairs, scenes, strict=True):
        samples += [
            SceneTile(id=f"{name}_{tile}", classes=tuple(classes), scene=scene, tile=tile)
            for tile, classes in scene.tiles.items()
        ]
        if not scene.tiles:
            skipped.append(Skipped(scene.pair.image.name, "no tile has two colours with over 4.8% for the rarest"))
    return samples, skipped, count_notes(len(pairs), OFFICIAL_SCENES, "scenes")


def _read_prepared(folder: Path) -> Found:
    copies: dict[str, dict[str, Pair]] = defaultdict(dict)
    skipped: list[Skipped] = []
    for number, name in CLASS_FOLDERS.items():
        places = (folder / number / "test" / part for part in ("origin", "groundtruth"))
        images, masks = (image_files(place) if place.is_dir() else [] for place in places)
        pairs, unpaired = match_pairs(folder, images, masks, key=_simplify_name)
        skipped += unpaired
        for tile, pair in pairs.items():
            copies[tile][name] = pair
    samples: list[Sample] = []
    for tile, pair_of in copies.items():
        if _are_one_image(tile, list(pair_of.values())):
            samples.append(PreparedTile(id=tile, classes=tuple(pair_of), pairs=tuple(pair_of.values())))
        else:
            samples += [PreparedTile(id=f"{name}/{tile}", classes=(name,), pairs=(pair_of[name],)) for name in pair_of]
    notes = count_notes(len(samples), PUBLISHED_TILES, "tiles") if len(samples) < PUBLISHED_TILES else ()
    return samples, skipped, notes


def _are_one_image(tile: str, pairs: list[Pair]) -> bool:
    """Files named after scene, row and column are; renumbered ones may only share a name."""
    if len(pairs) == 1 or re.fullmatch(r"\d+_[0-5][0-5]", tile):
        return True
    return len({pair.image.read_bytes() for pair in pairs}) == 1


READER = Reader(
    layouts=(
        "train/<id>_sat.jpg, with <id>_mask.png beside it",
        "Deepglobe/<1..6>/test/origin/<tile>.jpg, with groundtruth/<tile>.png beside it",
    ),
    recognize=recognize,
    read=read,
)
