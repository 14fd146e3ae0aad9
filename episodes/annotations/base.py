"""What the annotation formats share."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Protocol

import numpy as np

from episodes.dataset import IGNORE, Dataset, Sample, Skipped
from episodes.errors import InputError
from episodes.files.listing import compose_accents, files_ending, image_files, list_subfolders, name_key
from episodes.files.text import read_text
from episodes.images import IntensityScale, read_image
from episodes.label_options import LabelOptions
from episodes.masks import resize_labels
from episodes.masks.class_names import is_background
from episodes.masks.encoding import MAX_CLASSES, Colour, check_class_count
from episodes.option_names import spell_option

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
# LabelMe's name for pixels to ignore. Among drawn shapes "void" is a class like any other, such as a hole in a weld.
IGNORED_SHAPE = "__ignore__"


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
    scale: IntensityScale | None = None
    """The scale on which all its deep images are read, if they are one series."""
    background: int | None = 0
    """What a predicted mask holds for the background. None if 0 is a class and the masks show no background."""


@dataclass(frozen=True)
class ReadingOptions:
    labels: LabelOptions
    max_images: float

    def check_count(self, images: int, path: Path) -> None:
        if images > self.max_images:
            raise InputError(
                f"{path} has over {self.max_images} labelled images. "
                f"Give from 1 to {self.max_images}; five is usually enough."
            )


class Format(Protocol):
    """A module that reads one format."""

    @property
    def LAYOUTS(self) -> tuple[str, ...]: ...

    def matches(self, path: Path) -> bool: ...

    def read(self, path: Path, options: ReadingOptions) -> Annotated: ...


@dataclass(frozen=True, kw_only=True)
class AnnotatedSample(Sample):
    image: Path
    scale: IntensityScale | None = None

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
        return read_image(self.image, size, self.scale)

    def label_of(self, name: str) -> int:
        """The label that a drawn shape of this name paints."""
        if name == IGNORED_SHAPE:
            return IGNORE
        return self.classes.index(name) + 1 if is_object(name) else 0


def is_object(name: str) -> bool:
    """Whether a drawn shape of this name shows a class."""
    return name != IGNORED_SHAPE and not is_background(name)


def skip_unannotated(image: Path | str) -> Skipped:
    option = spell_option("unannotated_as_background", True)
    return Skipped(str(image), f"it has no annotation; if it shows no class, {option} teaches it as background")


def choose_values(names: Mapping[int, str], samples: Iterable[Sample], path: Path) -> dict[str, int]:
    """The classes that are shown, and what a predicted mask holds for each: its own number, if all of those fit."""
    shown = {name for sample in samples for name in sample.classes}
    check_class_count(len(shown), path)
    numbers: dict[str, int] = {}
    for number, name in sorted(names.items()):
        if name in shown:
            numbers.setdefault(name, number)
    if all(1 <= number <= MAX_CLASSES for number in numbers.values()):
        return numbers
    return {name: position for position, name in enumerate(numbers, start=1)}


def build_dataset(path: Path, classes: Sequence[str], samples: Iterable[Sample], skipped: Iterable[Skipped]) -> Dataset:
    if not classes:
        raise InputError(f"Nothing is labelled in {path}: it is all background or ignored. Label at least one object.")
    ordered = tuple(sorted(samples, key=lambda sample: sample.id))
    name = path.stem if path.is_file() else path.resolve().name
    return Dataset(name=name, classes=tuple(classes), samples=ordered, skipped=tuple(skipped))


def sample_id(file: Path, root: Path) -> str:
    return compose_accents(file.relative_to(root).with_suffix("").as_posix())


def index_images(root: Path, images: Iterable[Path]) -> dict[str, Path]:
    """Keyed by the `name_key` of each image's id, which is all that ties it to its labels."""
    found: dict[str, Path] = {}
    for image in images:
        twin = found.setdefault(name_key(sample_id(image, root)), image)
        if twin != image:
            raise InputError(f"{twin} and {image} have the same name, so they would share their labels. Rename one.")
    return found


def find_subfolders(path: Path, names: Sequence[str]) -> list[Path]:
    """The subfolders with these names in any letter case, in the order of the names."""
    present = list_subfolders(path) if path.is_dir() else []
    return [folder for name in names for folder in present if name_key(folder.name) == name]


def list_json_files(path: Path) -> list[Path]:
    """The file itself, or the JSON files in a folder and in the subfolders where tools put them."""
    if not path.is_dir():
        return [path] if path.is_file() and path.suffix.lower() == ".json" else []
    folders = [path, *find_subfolders(path, ("annotations", "labels", "json", *IMAGE_FOLDERS))]
    return [file for folder in folders for file in files_ending(folder, (".json",))]


def has_keys(file: Path, *keys: str) -> bool:
    """Whether a JSON file has these keys at any depth, without parsing it."""
    content = _read_text_if_any(file)
    return all(re.search(rf'"{key}"\s*:', content) for key in keys)


def mentions(file: Path, text: str) -> bool:
    """Whether a JSON file holds this string, without parsing it."""
    return f'"{text}"' in _read_text_if_any(file)


def _read_text_if_any(file: Path) -> str:
    try:
        return read_text(file, errors="replace")
    except InputError:
        return ""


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
