"""A bounded look at the folders under a data path, nearest first."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from episodes.files.listing import real_path

MAX_DEPTH = 4
MAX_FOLDERS = 2000
MAX_ENTRIES = 2000
# A folder with more subfolders than this is a data set's classes, not a shelf of data sets.
MAX_SUBFOLDERS = 100
NEVER_DATA = frozenset({"__MACOSX", "__pycache__", "node_modules", "site-packages", "venv"})


@dataclass(frozen=True)
class Listing:
    """The sorted names in a folder; in a huge one, only `MAX_ENTRIES` of them."""

    path: Path
    folders: tuple[str, ...]
    files: tuple[str, ...]


def list_folder(path: Path) -> Listing:
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(path) as entries:
            for entry in islice(entries, MAX_ENTRIES):
                if not entry.name.startswith(".") and entry.name not in NEVER_DATA:
                    (folders if _is_folder(entry) else files).append(entry.name)
    except OSError:
        pass  # Someone else's private folder must not end the search.
    return Listing(path, tuple(sorted(folders)), tuple(sorted(files)))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # For a link that leads back to itself, `DirEntry.is_dir` raises.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def nearby_folders(top: Path) -> Iterator[Listing]:
    """`top` and the folders below it, breadth first, so that a copy nested in a data set comes after it."""
    waiting = deque([(top, 0)])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        path, depth = waiting.popleft()
        listing = list_folder(path)
        yield listing
        if depth == 0 or (depth < MAX_DEPTH and len(listing.folders) <= MAX_SUBFOLDERS):
            waiting.extend((path / name, depth + 1) for name in listing.folders)


def list_folders_above(folder: Path, levels: int) -> list[Path]:
    """`folder` and its parents: first as the user spelled them, then beyond a symbolic link."""
    spellings = (Path(os.path.normpath(folder.absolute())), real_path(folder))
    return list(dict.fromkeys(above for path in spellings for above in [path, *path.parents][: levels + 1]))
