"""ISIC 2018 skin lesions. Classes come from `class_id.csv` alone: prepared folders have no agreed numbering."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from episodes.dataset import Dataset, Skipped, Split
from episodes.errors import InputError
from episodes.files.listing import image_files
from episodes.files.locate import Listing
from episodes.images import image_shape
from episodes.readers.isic_classes import CLASSES, read_class_table
from episodes.readers.lists import OfficialList
from episodes.readers.pairs import BinarySample, Pair, Shape, match_pairs
from episodes.readers.reader import Reader, count_notes, list_classes_shown, sort_by_id

IMAGES = "ISIC2018_Task1-2_Training_Input"
MASKS = "ISIC2018_Task1_Training_GroundTruth"
OFFICIAL_PAIRS = 2594
ANY_LESION = "lesion"
CLASS_LIST = OfficialList(
    "isic/class_id.csv", "2c331fe8d3e789d29d44e684df39ea206cfbb1f5bbb3adfb207c025b69fc6b3e", "ad62378d0a7dfbcb"
)


def recognize(listing: Listing) -> str | None:
    if not {IMAGES, MASKS} <= set(listing.folders):
        return None
    return "prepared" if (listing.path / IMAGES / "1").is_dir() else "download"


def read(folder: Path, split: Split, fold: int) -> Dataset:
    images, masks = (image_files(folder / name, recursive=True) for name in (IMAGES, MASKS))
    pairs, skipped = match_pairs(folder, images, masks, key=lambda stem: stem.removesuffix("_segmentation"))
    if table := CLASS_LIST.find(folder, aliases=("class_id.csv",)):
        class_of = read_class_table(table)
        notes = CLASS_LIST.notes(f"{image},{name}" for image, name in class_of.items())
    else:
        class_of = {image.upper(): ANY_LESION for image in pairs}
        notes = (f"all lesions are one class, as class_id.csv could not be had; {CLASS_LIST.advice(folder)}",)
    skipped += [Skipped(image, "not in class_id.csv") for image in sorted(pairs) if image.upper() not in class_of]
    samples = sort_by_id(
        BinarySample(id=image, classes=(class_of[image.upper()],), pair=pair, may_resize=_is_shrunk)
        for image, pair in pairs.items()
        if image.upper() in class_of
    )
    return Dataset(
        name="isic",
        classes=list_classes_shown(samples, (*CLASSES, ANY_LESION)),
        samples=samples,
        skipped=tuple(skipped),
        notes=count_notes(len(samples), OFFICIAL_PAIRS, "images") + notes + _describe_shrinking(pairs.values()),
    )


def _is_shrunk(image: Shape, mask: Shape) -> bool:
    """One public preparation script shrinks the images, to a square, but not the masks."""
    return image != mask and image[0] <= mask[0] and image[1] <= mask[1]


def _describe_shrinking(pairs: Iterable[Pair]) -> tuple[str, ...]:
    # That script shrinks every image, so one pair tells. A damaged pair is reported when it is read.
    first = next(iter(pairs), None)
    with suppress(InputError):
        if first and _is_shrunk(image_shape(first.image), image_shape(first.mask)):
            return ("the images were shrunk after the download",)
    return ()


READER = Reader(
    layouts=(
        f"{IMAGES}/<id>.jpg, with {MASKS}/<id>_segmentation.png beside it",
        f"the same, with the images sorted into {IMAGES}/1, 2 and 3",
    ),
    recognize=recognize,
    read=read,
)
