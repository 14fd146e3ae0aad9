"""Which images a command is to segment."""

import os
from collections.abc import Sequence
from pathlib import Path

from episodes.errors import InputError
from episodes.files.listing import image_files, name_key

MASKS, OVERLAYS = "masks", "overlays"


def find_queries(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each image once, with its path below the folder that holds them all. Masks and overlays are passed over."""
    queries: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        found = {path: Path(path.name)}
        if path.is_dir():
            files = [file for file in image_files(path, recursive=True) if not is_output(file.relative_to(path))]
            if not files:
                raise InputError(f"{path} holds no images. Give --query image files, or folders of them.")
            common = os.path.commonpath([file.parent for file in files])
            found = {file: file.relative_to(common) for file in files}
        for file, name in found.items():
            queries.setdefault(absolute(file), (file, name))
    if not queries:
        raise InputError("Give --query at least one image or folder.")
    if not any(path.exists() for path in paths):
        raise InputError(f"{paths[0]} does not exist. Give --query image files, or folders of them.")
    return dict(queries.values())


def absolute(file: Path) -> str:
    return os.path.abspath(file)  # noqa: PTH100 (links keep their names)


def is_output(name: Path) -> bool:
    return any(name_key(part) in (MASKS, OVERLAYS) for part in name.parts[:-1])
