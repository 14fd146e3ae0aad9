"""GTA5 ("Playing for Data"): palette PNGs whose indices are Cityscapes' label ids."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from episodes.dataset import Split
from episodes.errors import InputError
from episodes.files.listing import name_key
from episodes.files.locate import list_folder
from episodes.readers.streets.benchmark import StreetBenchmark, StreetLayout, folders_of
from episodes.readers.streets.classes import LABEL_IDS, STREET_CLASSES

_ROAD_ID = 7
_SPLITS: tuple[Split, ...] = ("train", "val", "test")


def confirm(root: Path, mask: Path) -> bool:
    if "gta" in name_key(root.resolve().name) or _split_file(root):
        return True
    with suppress(OSError), Image.open(mask) as image:
        return tuple((image.getpalette() or [])[3 * _ROAD_ID :][:3]) == STREET_CLASSES.colours[0]
    return False


def official_split(root: Path) -> dict[Split, set[str]] | None:
    if (file := _split_file(root)) is None:
        return None
    from scipy.io import loadmat  # Slow to import.

    try:
        lists = loadmat(file)
        return {split: {f"{int(number):05d}" for number in lists[f"{split}Ids"].ravel()} for split in _SPLITS}
    except Exception as error:  # It raises nearly every type on damaged data.
        raise InputError(
            f"{file} does not hold GTA5's trainIds, valIds and testIds ({error}). "
            "Take it from read_mapping.zip again, or delete it."
        ) from error


def _split_file(root: Path) -> Path | None:
    folders = folders_of(root, "[read_mapping]/split.mat", "")
    files = (folder / name for folder in folders for name in list_folder(folder).files)
    return next((file for file in files if name_key(file.name) == "split.mat"), None)


BENCHMARK = StreetBenchmark(
    layouts=(StreetLayout("[*_images]/images/*.png", "[*_labels]/labels/*.png", LABEL_IDS),),
    train=("",),
    test=("",),
    sizes=(24_966, 24_966),
    confirm=confirm,
    official_split=official_split,
)
