"""Finding the files that people mean, among the litter that systems and archives leave."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from episodes.errors import InputError

DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
IMAGE_SUFFIXES = DICOM_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
}
HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"})
# Photos that phones and cameras write, and that cannot be decoded here.
UNREADABLE_SUFFIXES = HEIC_SUFFIXES | RAW_SUFFIXES | {".jxl"}
_LITTER_FOLDERS = frozenset({"__MACOSX", "@eaDir"})


def image_files(folder: Path, recursive: bool = False) -> list[Path]:
    """The images in a folder, sorted by path.

    A photo that cannot be decoded is listed too, so that reading it is reported, unless a converted copy is beside it.
    """
    files = files_ending(folder, IMAGE_SUFFIXES | UNREADABLE_SUFFIXES, recursive)
    if not any(map(_is_unreadable, files)):
        return files
    readable = {_strip_suffix(file) for file in files if not _is_unreadable(file)}
    return [file for file in files if not (_is_unreadable(file) and _strip_suffix(file) in readable)]


def files_ending(folder: Path, suffixes: Collection[str], recursive: bool = False) -> list[Path]:
    """The files with one of these lower-case suffixes in any letter case, sorted by path."""
    files = _walk(folder, frozenset()) if recursive else _list_entries(folder)
    # A broken link stays in the list, so that reading it is reported.
    found = (path for path in files if path.suffix.lower() in suffixes and not path.is_dir())
    return sorted(found, key=lambda path: [compose_accents(part) for part in path.parts])


def list_subfolders(folder: Path) -> list[Path]:
    return sorted(
        (path for path in _list_entries(folder) if path.is_dir()), key=lambda path: compose_accents(path.name)
    )


def real_path(path: Path) -> Path:
    """`path.resolve()`, which before Python 3.13 raises for a link that leads back to itself."""
    return Path(os.path.realpath(path))


def compose_accents(name: str) -> str:
    """One spelling for accented names: macOS stores them decomposed, other systems composed."""
    return unicodedata.normalize("NFC", name)


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case or in how accents are stored."""
    return compose_accents(name).casefold()


def natural(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name_key(name)))]


def _is_unreadable(file: Path) -> bool:
    return file.suffix.lower() in UNREADABLE_SUFFIXES


def _strip_suffix(file: Path) -> tuple[Path, str]:
    return file.parent, name_key(file.stem)


def _list_entries(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _LITTER_FOLDERS]
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}. Check the path.") from error


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links to folders are followed, unless they lead back to a folder above."""
    real = real_path(folder)
    if real not in above:
        for path in _list_entries(folder):
            yield from _walk(path, above | {real}) if path.is_dir() else [path]
