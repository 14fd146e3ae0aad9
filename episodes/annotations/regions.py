"""Objects as COCO's run lengths, into which pycocotools also turns polygons and boxes.

Run lengths go down each column in turn, and count pixels outside and inside the object by turns.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from episodes.annotations.base import IGNORED_SHAPE, AnnotatedSample, is_object, reporting_malformed

Shape = tuple[int, int]

# pycocotools allocates by the length of each edge, so a corner may lie only so many image sides away.
_FARTHEST_CORNER = 10


@dataclass(frozen=True)
class Region:
    name: str
    counts: bytes
    """Compressed run lengths."""
    area: int
    is_box: bool = False


@dataclass(frozen=True, kw_only=True)
class RegionSample(AnnotatedSample):
    file: Path
    """The file that the regions came from."""
    shape: Shape
    regions: tuple[Region, ...] = field(repr=False)

    def read_labels(self) -> np.ndarray:
        return self._paint([self.label_of(region.name) for region in self.regions], np.uint8)

    def read_objects(self) -> np.ndarray:
        ids = [number if is_object(region.name) else 0 for number, region in enumerate(self.regions, start=1)]
        return self._paint(ids, np.int32)

    def _paint(self, values: Sequence[int], dtype: type) -> np.ndarray:
        """Run by run, since `rle.decode` would make a whole image for each region."""
        columns: np.ndarray = np.zeros(self.shape[::-1], dtype)
        pixels = columns.reshape(-1)
        layers = sorted(zip(self.regions, values, strict=True), key=lambda layer: _rank_for_painting(layer[0]))
        with reporting_malformed(self.file, "annotation"):
            for region, value in layers:
                runs = _decompress(region.counts)
                _check_runs(runs, self.shape, self.image)
                ends = list(accumulate(runs))
                for start, stop in zip(ends[::2], ends[1::2], strict=False):
                    pixels[start:stop] = value
        return np.ascontiguousarray(columns.T)


def make_polygon_region(name: str, outlines: Iterable[Sequence[float]], shape: Shape, image: Path) -> Region | None:
    """One object from outlines of x, y, x, y, … in pixels. None if they cover no pixel."""
    flat = [np.ravel(np.array(outline, float)) for outline in outlines]
    polygons = [points for points in flat if len(points) >= 6]  # pycocotools takes four numbers for a box.
    for points in polygons:
        if len(points) % 2 or not np.abs(points).max() < _FARTHEST_CORNER * max(shape):
            raise ValueError(f"a polygon of {image.name} is not a list of x, y inside the image")
    if not polygons:
        return None
    merged = rle.merge(rle.frPyObjects([points.tolist() for points in polygons], *shape))
    return _make_region(name, merged["counts"], shape)


def make_box_region(box: Sequence[float], shape: Shape, image: Path) -> Region | None:
    """Ignored pixels, since an object is somewhere among them. `box` is left, top, width and height."""
    left, top, width, height = map(float, box)
    right, bottom = left + width, top + height
    region = make_polygon_region(IGNORED_SHAPE, [[left, top, left, bottom, right, bottom, right, top]], shape, image)
    return region and Region(region.name, region.counts, region.area, is_box=True)


def make_run_length_region(name: str, counts: str | Sequence[int], shape: Shape, image: Path) -> Region | None:
    if isinstance(counts, str):
        return _make_region(name, counts.encode(), shape)
    runs = [int(run) for run in counts]
    _check_runs(runs, shape, image)
    return _make_region(name, rle.frPyObjects({"size": list(shape), "counts": runs}, *shape)["counts"], shape)


def list_classes_among(regions: Iterable[Region], order: Iterable[str]) -> tuple[str, ...]:
    shown = {region.name for region in regions if is_object(region.name)}
    return tuple(dict.fromkeys(name for name in order if name in shown))


def _make_region(name: str, counts: bytes, shape: Shape) -> Region | None:
    area = int(rle.area({"size": list(shape), "counts": counts}))
    return Region(name, counts, area) if area else None


def _rank_for_painting(region: Region) -> tuple[bool, int]:
    """Boxes go underneath; then large before small, so that a small object on a large one stays visible."""
    return not region.is_box, -region.area


def _check_runs(runs: Sequence[int], shape: Shape, image: Path) -> None:
    if sum(runs) != shape[0] * shape[1] or min(runs) < 0:
        raise ValueError(f"the run lengths of a mask do not add up to the pixels of {image.name}")


def _decompress(counts: bytes) -> list[int]:
    """The run lengths in COCO's string, for which pycocotools has no function.

    Counted from "0", each character holds five bits of a signed number, lowest first, and a sixth that says whether
    more follow. From the fourth on, a number is the difference from the run before last.
    """
    runs: list[int] = []
    number = bits = 0
    for character in counts:
        continues, digit = divmod(character - ord("0"), 32)
        number += digit << bits
        bits += 5
        if not continues:
            if digit >= 16:  # The highest bit is the sign.
                number -= 1 << bits
            runs.append(number + runs[-2] if len(runs) > 2 else number)
            number = bits = 0
    return runs
