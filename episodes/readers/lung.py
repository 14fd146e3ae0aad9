"""Chest X-rays from Shenzhen and Montgomery County, as Kaggle's "Chest Xray Masks and Labels" ships them."""

from pathlib import Path

from episodes.dataset import Dataset, Split
from episodes.files.listing import image_files
from episodes.files.locate import Listing
from episodes.readers.pairs import BinarySample, match_pairs
from episodes.readers.reader import Reader, count_notes, sort_by_id

CLASSES = ("lung",)
OFFICIAL_PAIRS = 704


def recognize(listing: Listing) -> str | None:
    return "CXR_png and masks" if {"CXR_png", "masks"} <= set(listing.folders) else None


def read(folder: Path, split: Split, fold: int) -> Dataset:
    images, masks = (image_files(folder / name, recursive=True) for name in ("CXR_png", "masks"))
    pairs, skipped = match_pairs(folder, images, masks, key=lambda stem: stem.removesuffix("_mask"))
    return Dataset(
        name="lung",
        classes=CLASSES,
        samples=sort_by_id(BinarySample(id=name, classes=CLASSES, pair=pair) for name, pair in pairs.items()),
        skipped=tuple(skipped),
        notes=count_notes(len(pairs), OFFICIAL_PAIRS, "images with a mask"),
    )


READER = Reader(
    layouts=("Lung Segmentation/CXR_png/<id>.png, with masks/<id>_mask.png or masks/<id>.png beside it",),
    recognize=recognize,
    read=read,
)
