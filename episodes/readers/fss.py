"""FSS-1000: a folder of ten pairs for each class, and three lists of classes."""

from pathlib import Path

import numpy as np
from PIL import Image

from episodes.dataset import Dataset, Sample, Skipped, Split
from episodes.errors import InputError
from episodes.files.listing import image_files, list_subfolders
from episodes.files.locate import Listing
from episodes.images import read_image
from episodes.readers.lists import OfficialList, read_entries
from episodes.readers.pairs import BinarySample, Shape, match_pairs
from episodes.readers.reader import MissingSplitError, Reader, count_notes, list_classes_shown, sort_by_id

# Most held-out first: a class that two lists name belongs to the earlier.
CLASS_LISTS: dict[Split, OfficialList] = {
    "test": OfficialList(
        "splits/fss/test.txt", "26f1b9e9dd0c4a58c01db306aeb5bccb5de361d544ec1b15f219efc4b74c0bf1", "72d6a86067fed8da"
    ),
    "val": OfficialList(
        "splits/fss/val.txt", "9cac02c58602f2789b4e6393200e450e3ba1edae6673d6a87ae2063d0c547aee", "a435accc79b72790"
    ),
    "train": OfficialList(
        "splits/fss/trn.txt", "815bce03f2502719ba3bd9c1f79111b74ec8ab63e6111830ff7312de49b1cf17", "e49b17167ca791d5"
    ),
}
PAIRS_PER_CLASS = 10
# The download itself has a few files that are no pair.
COMPLETE_SHARE = 0.99
KNOWN_PHOTOGRAPH = "peregine_falcon/8"
# Soft-edged masks take up to 15 kB and a 224² photograph as PNG about 80 kB. Smaller files are not decoded at open.
SUSPECT_BYTES = 24_000
MAX_MASK_COLOURS = 1024


def recognize(listing: Listing) -> str | None:
    for name in listing.folders[:3]:
        if any(all((listing.path / name / f"{n}.{kind}").is_file() for kind in ("jpg", "png")) for n in (1, 2)):
            return "a folder per class"
    return None


def read(folder: Path, split: Split, fold: int) -> Dataset:
    listed = _read_listed_classes(folder, split)
    order = list(CLASS_LISTS)
    held_out = {name for other in order[: order.index(split)] for name in _read_listed_classes(folder, other)}
    skipped = [Skipped(name, "also listed for a held-out split") for name in listed if name in held_out]
    names = sorted(set(listed) - held_out)
    present = {path.name for path in list_subfolders(folder)}
    samples: list[Sample] = []
    for name in names:
        if name in present:
            samples += _read_class(folder, name, skipped)
        else:
            skipped.append(Skipped(name, "a listed class with no folder"))
    notes = CLASS_LISTS[split].notes(listed)
    if len(samples) < COMPLETE_SHARE * PAIRS_PER_CLASS * len(names) or not present.issuperset(names):
        notes += count_notes(len(samples), PAIRS_PER_CLASS * len(names), f"{split} images")
    return Dataset(
        name="fss",
        classes=list_classes_shown(samples, names),
        samples=sort_by_id(samples),
        queries="images",
        skipped=tuple(skipped),
        notes=notes,
    )


def _read_listed_classes(folder: Path, split: Split) -> list[str]:
    official = CLASS_LISTS[split]
    path = official.find(folder, aliases=("fss_test_set.txt",) if split == "test" else ())
    if path is None:
        raise MissingSplitError(
            f"FSS-1000's list of {split} classes is not beside the data and could not be downloaded: "
            f"{official.advice(folder)}"
        )
    return read_entries(path)


def _read_class(folder: Path, name: str, skipped: list[Skipped]) -> list[Sample]:
    files = image_files(folder / name)
    images, masks = ([path for path in files if path.suffix.lower() == suffix] for suffix in (".jpg", ".png"))
    pairs, unpaired = match_pairs(folder, images, masks, key=lambda stem: f"{name}/{stem}")
    skipped += unpaired
    skipped += [Skipped(f"{name}/{path.name}", "a stray file") for path in sorted({*files} - {*images, *masks})]
    samples: list[Sample] = []
    for image, pair in pairs.items():
        if _is_photograph(pair.mask, is_suspect=image == KNOWN_PHOTOGRAPH):
            skipped.append(Skipped(f"{name}/{pair.mask.name}", "a photograph in place of a mask"))
        else:
            samples.append(BinarySample(id=image, classes=(name,), pair=pair, may_resize=_accept_any_shape))
    return samples


def _is_photograph(path: Path, is_suspect: bool) -> bool:
    """A mask, even with soft edges, has few colours and is nearly all two tones."""
    try:
        if not is_suspect and path.stat().st_size <= SUSPECT_BYTES:
            return False
        picture = Image.fromarray(read_image(path))
    except (InputError, OSError):
        return False  # A damaged file is reported when it is read.
    tones = np.sort(np.reshape(picture.convert("L").histogram(), (16, 16)).sum(axis=1))
    return picture.getcolors(MAX_MASK_COLOURS) is None or bool(tones[-2:].sum() < 0.8 * tones.sum())


def _accept_any_shape(image: Shape, mask: Shape) -> bool:
    """Six of the download's test masks are not their image's size."""
    return True


READER = Reader(
    layouts=("fewshot_data/<class>/<n>.jpg, with <n>.png beside it", "the same, under FSS-1000/"),
    recognize=recognize,
    read=read,
    splits=("train", "val", "test"),
)
