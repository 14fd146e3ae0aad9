"""How a street benchmark is described, and found on disk."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from episodes.dataset import Split
from episodes.files.locate import Listing, list_folder, nearby_folders
from episodes.readers.streets.classes import STREET_CLASSES, Ids


@dataclass(frozen=True)
class StreetLayout:
    """Two paths, in any letter case. A folder in brackets may be absent, and files may lie in further subfolders."""

    images: str
    masks: str
    ids: Ids | Callable[[Path], Ids]
    """A function is given the data set's folder."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StreetBenchmark:
    layouts: tuple[StreetLayout, ...]
    """The first one that is on disk is read."""
    train: tuple[str, ...] = ("train",)
    """What stands for `{split}` in the paths of the training data."""
    test: tuple[str, ...] = ("val",)
    sizes: tuple[int, int]
    """The official number of images in `train` and in `test`."""
    confirm: Callable[[Path, Path], bool] | None = None
    """Whether a folder, given one of its masks, is this data set, where anyone's data could have its layout."""
    official_split: Callable[[Path], Mapping[Split, set[str]] | None] | None = None
    first_channel: bool = False
    """Whether masks have other things than the class in their other channels."""
    unscored: tuple[str, ...] = ()
    """The classes that it lacks, on which a network that was trained on it is not scored."""

    @property
    def scored(self) -> tuple[int, ...]:
        return tuple(label for label, name in enumerate(STREET_CLASSES.names) if name not in self.unscored)


@dataclass(frozen=True)
class Located:
    root: Path
    layout: StreetLayout


def locate(benchmarks: Mapping[str, StreetBenchmark], datapath: Path, is_named: bool) -> dict[str, Located]:
    """The nearest copy of each. A user who names a benchmark and gives its very folder is believed."""
    listed = lru_cache(maxsize=256)(list_folder)
    found: dict[str, Located] = {}
    for root in (listing.path for listing in nearby_folders(datapath)):
        for name in [name for name in benchmarks if name not in found]:
            confirm = None if is_named and root == datapath else benchmarks[name].confirm
            for layout, mask in _layouts_at(root, benchmarks[name], listed):
                if confirm is None or confirm(root, mask):
                    found.setdefault(name, Located(root, layout))
        if len(found) == len(benchmarks):
            break
    return {name: found[name] for name in benchmarks if name in found}


def folders_of(root: Path, pattern: str, split: str, listed: Callable[[Path], Listing] = list_folder) -> list[Path]:
    """The folders that the folder part of a layout's path matches."""
    folders = [root]
    for part in pattern.format(split=split).lower().split("/")[:-1]:
        inner = [
            folder / name
            for folder in folders
            for name in listed(folder).folders
            if fnmatchcase(name.lower(), part.strip("[]"))
        ]
        folders = list(dict.fromkeys(folders + inner)) if part.startswith("[") else inner
    return folders


def stem_ending(pattern: str) -> str:
    """What follows the id in the names of a layout's files, in lower case."""
    return Path(pattern.lower()).stem.removeprefix("*")


def _layouts_at(
    root: Path, benchmark: StreetBenchmark, listed: Callable[[Path], Listing]
) -> Iterator[tuple[StreetLayout, Path]]:
    """Each layout that has images and masks in `root`, with one of its masks."""
    for layout in benchmark.layouts:
        masks = (
            listing.path / name
            for split in (*benchmark.train, *benchmark.test)
            if folders_of(root, layout.images, split, listed)
            for folder in folders_of(root, layout.masks, split, listed)
            for listing in nearby_folders(folder)
            for name in listing.files
            if name.lower().endswith(f"{stem_ending(layout.masks)}.png")
        )
        if mask := next(masks, None):
            yield layout, mask
