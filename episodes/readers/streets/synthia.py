"""SYNTHIA-RAND-CITYSCAPES: 16-bit PNGs with the class in the first channel and the instance in the second."""

from pathlib import Path

from episodes.errors import InputError
from episodes.readers.streets.benchmark import StreetBenchmark, StreetLayout, folders_of
from episodes.readers.streets.classes import Ids

# The gaps are void, parking slot, road work and lane marking.
_CLASS_OF_ID = (
    *(None, "sky", "building", "road", "sidewalk", "fence", "vegetation", "pole", "car", "traffic sign", "person"),
    *("bicycle", "motorcycle", None, None, "traffic light", "terrain", "rider", "truck", "bus", "train", "wall", None),
)


def ids(root: Path) -> Ids:
    if folders_of(root, "RGB/Stereo_*/*.png", ""):
        raise InputError(f"{root} is a SYNTHIA video sequence, which has other classes. Use SYNTHIA-RAND-CITYSCAPES.")
    return dict(enumerate(_CLASS_OF_ID))


BENCHMARK = StreetBenchmark(
    layouts=(StreetLayout("RGB/*.png", "GT/LABELS/*.png", ids),),
    train=("",),
    test=("",),
    sizes=(9_400, 9_400),
    first_channel=True,
    unscored=("terrain", "truck", "train"),
)
