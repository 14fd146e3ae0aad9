"""What the annotation formats share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Protocol

import numpy as np

from episodes.dataset import IGNORE, Dataset, Sample, Skipped
from episodes.errors import InputError
from episodes.files.listing import composed, files_ending, image_files, name_key, subfolders
from episodes.files.text import read_text
from episodes.images import read_image
from episodes.label_options import LabelOptions
from episodes.masks import resize_labels
from episodes.masks.class_names import is_background, is_ignored
from episodes.masks.encoding import Colour

IMAGE_FOLDERS = ("images", "image", "imgs", "img")


@dataclass(frozen=True)
class Annotated:
    dataset: Dataset
    values: tuple[int, ...]
    """What a predicted mask holds for each of `dataset.classes`."""
    colours: tuple[Colour, ...] | None
    files: tuple[Path, ...]
    """Every input file, so that outputs can keep clear of them."""
    unshown: tuple[str, ...] = ()
    """Classes that `classes.txt` names and no mask shows."""
    notes: tuple[str, ...] = ()
    """Sentences on what was decided while reading, for the user to see."""


@dataclass(frozen=True)
class Options:
    labels: LabelOptions
    zero_is_class: bool
    max_images: float

    def check_count(self, images: int, path: Path) -> None:
        if images > self.max_images:
            raise InputError(
                f"{path} has over {self.max_images} labelled images. "
                f"Give from 1 to {self.max_images}; five is usually enough."
            )


class Format(Protocol):
    """A module that reads one format."""

    LAYOUT: str

    def matches(self, path: Path) -> bool: ...

    def read(self, path: Path, options: Options) -> Annotated: ...


@dataclass(frozen=True, kw_only=True)
class AnnotatedSample(Sample):
    image: Path

    @abstractmethod
    def read_labels(self) -> np.ndarray:
        """The labels at the image's own size."""

    def read_objects(self) -> np.ndarray | None:
        """H×W whole numbers: 0, or an id for each object. None where the labels do not tell objects apart."""
        return None

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        labels = self.read_labels()
        return self.read_picture(size), labels if size is None else resize_labels(labels, size)

    def read_picture(self, size: int | None) -> np.ndarray:
        return read_image(self.image, size)

    def label_of(self, name: str) -> int:
        return IGNORE if is_ignored(name) else 0 if is_background(name) else self.classes.index(name) + 1


def build_dataset(path: Path, classes: Sequence[str], samples: Iterable[Sample], skipped: Iterable[Skipped]) -> Dataset:
    if not classes:
        raise InputError(f"Nothing is labelled in {path}: it is all background or ignored. Label at least one object.")
    ordered = tuple(sorted(samples, key=lambda sample: sample.id))
    name = path.stem if path.is_file() else path.resolve().name
    return Dataset(name=name, classes=tuple(classes), samples=ordered, skipped=tuple(skipped))


def sample_id(file: Path, root: Path) -> str:
    return composed(file.relative_to(root).with_suffix("").as_posix())


def folders_named(path: Path, names: Sequence[str]) -> list[Path]:
    """The subfolders with these names in any letter case, in the order of the names."""
    present = subfolders(path) if path.is_dir() else []
    return [folder for name in names for folder in present if name_key(folder.name) == name]


def json_files(path: Path) -> list[Path]:
    """The file itself, or the JSON files in a folder and in the subfolders where tools put them."""
    if not path.is_dir():
        return [path] if path.is_file() and path.suffix.lower() == ".json" else []
    folders = [path, *folders_named(path, ("annotations", "labels", "json", *IMAGE_FOLDERS))]
    return [file for folder in folders for file in files_ending(folder, (".json",))]


def mentions(file: Path, *keys: str) -> bool:
    """Whether a JSON file has these keys, without parsing it."""
    with suppress(InputError):
        content = read_text(file, errors="replace")
        return all(f'"{key}"' in content for key in keys)
    return False


@contextmanager
def reporting_malformed(file: Path, format_name: str) -> Iterator[None]:
    """Turn a missing or mistyped field into one message that names the file."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{file} is not a valid {format_name} file: {problem}. Export it again.") from error


class ImageFinder:
    """Finds the images that an annotation file names, though it was written on another machine."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, written: str, folders: Sequence[Path]) -> Path | None:
        """The longest tail of the written path that exists under one of the folders."""
        parts = PureWindowsPath(written).parts  # Splits at either kind of slash.
        tails = [Path(*parts[start:]) for start in range(len(parts))]
        for tail in [Path(written), *tails] if Path(written).is_absolute() else tails:
            for folder in folders:
                if found := self._existing(folder / tail):
                    return found
        return None

    def _existing(self, path: Path) -> Path | None:
        with suppress(OSError, InputError):
            if path.is_file():
                return path
            if path.parent not in self._listings:
                files = image_files(path.parent) if path.parent.is_dir() else []
                self._listings[path.parent] = {name_key(file.name): file for file in files}
            return self._listings[path.parent].get(name_key(path.name))
        return None
