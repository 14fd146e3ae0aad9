"""Benchmarks, street scenes, labelled folders and bare images, each as one list of samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.catalog import (
    choose_benchmarks,
    find_benchmarks,
    find_closed_sets,
    find_source,
    nothing_found,
    open_closed_set,
    pack_notice,
)
from episodes.dataset import IGNORE, Dataset, Sample, Split
from episodes.errors import InputError
from episodes.files.listing import image_files
from episodes.images import read_image, resize_image
from episodes.label_options import LabelOptions
from episodes.masks import resize_labels
from episodes.readers.closed_set.folder import find_mask_folders
from episodes.readers.custom import CUSTOM
from episodes.readers.folders import NAMES
from episodes.readers.source import distinct_samples
from episodes.readers.streets.classes import STREET_CLASSES
from episodes.readers.streets.table import STREETS
from fewshot.outputs.queries import is_output
from fewshot.runs.console import say
from fewshot.settings import DataSettings, DiagnoseSettings

KNOWN = (*STREETS, *NAMES)


@dataclass(frozen=True, kw_only=True)
class BareImage(Sample):
    path: Path

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        image = read_image(self.path, size)
        return image, np.full(image.shape[:2], IGNORE, np.uint8)


@dataclass(frozen=True, kw_only=True)
class StreetSample(Sample):
    """A street scene whose first class, the road, is a class like the others and no background."""

    scene: Sample

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.scene.read(None)
        if size:
            image, labels = resize_image(image, size), resize_labels(labels, size)
        return image, labels + (labels != IGNORE)


@dataclass(frozen=True)
class Domain:
    """A data set that was found, and not yet read."""

    benchmark: str
    path: Path
    labelled: bool = True

    @property
    def identity(self) -> str:
        """The same however the set was reached."""
        return str(self.path.resolve()) if self.benchmark == CUSTOM else self.benchmark

    def samples(self, split: Split, options: LabelOptions) -> Sequence[Sample]:
        """A benchmark's `split`, or its test images if it has only those. A user's own folder is taken whole."""
        if not self.labelled:
            return [BareImage(id=str(file), classes=(), path=file) for file in list_bare_images(self.path)]
        parts = self._open(split, options)
        if parts and parts[0].stored_size:
            say(pack_notice(parts[0], self.path))
        samples = distinct_samples(parts)
        if self.benchmark in STREETS:
            return [StreetSample(id=sample.id, classes=STREET_CLASSES.names, scene=sample) for sample in samples]
        return samples

    def _open(self, split: Split, options: LabelOptions) -> list[Dataset]:
        if self.benchmark in STREETS:
            return [open_closed_set(self.path, split, self.benchmark)]
        source = find_source(self.benchmark, self.path, options)
        if self.benchmark == CUSTOM:
            return [part for *_, part in source.open_all() if isinstance(part, Dataset)]
        return [source.open(split if split in source.splits else "test", source.folds[-1])]


def list_bare_images(folder: Path) -> list[Path]:
    return [file for file in image_files(folder, recursive=True) if not is_output(file.relative_to(folder))]


def list_domains(path: Path) -> list[Domain]:
    """The benchmarks there; failing those, labelled data; failing that, whatever images it holds."""
    path = path.expanduser()
    names = find_benchmarks(path)
    if path.is_dir() and (streets := [name for name in find_closed_sets(path) if name in STREETS]):
        names = [name for name in names if name != CUSTOM] + streets
    if names:
        return [Domain(name, path) for name in names]
    if path.is_dir() and (folders := find_mask_folders(path)):
        return [Domain(CUSTOM, folder) for folder in folders]
    if path.is_dir() and list_bare_images(path):
        return [Domain(CUSTOM, path, labelled=False)]
    raise InputError(f"{nothing_found(path)}\nA folder of unlabelled images will do too, for FID alone.")


def find_domains(settings: DiagnoseSettings) -> tuple[Domain | None, list[Domain]]:
    """The source, and the other sets, each once."""
    found = [domain for path in settings.datapath for domain in list_domains(path)]
    source = choose_source(settings.source, found)
    if settings.benchmark:
        names = choose_benchmarks(settings.benchmark, settings.datapath[0])
        found = [domain for name in names for domain in select_benchmark(name, found, settings.datapath[0])]
    targets = {domain.identity: domain for domain in found if not source or domain.identity != source.identity}
    return source, list(targets.values())


def select_benchmark(benchmark: str, found: Sequence[Domain], datapath: Path) -> list[Domain]:
    if benchmark not in KNOWN:
        raise InputError(f"There is no benchmark {benchmark!r}. Choose one of {', '.join(KNOWN)}.")
    # Where it was not found, its reader says which layouts it expects.
    return [domain for domain in found if domain.benchmark == benchmark] or [Domain(benchmark, datapath)]


def choose_source(source: str, found: Sequence[Domain]) -> Domain | None:
    name, default_root = source.lower(), DataSettings.datapath
    if name == "none":
        return None
    if name in KNOWN and (matches := [domain for domain in found if domain.benchmark == name]):
        return matches[0]
    if name in (*find_benchmarks(default_root), *find_closed_sets(default_root)):
        return Domain(name, default_root)
    if not source or not Path(source).expanduser().exists():
        raise InputError(
            f"The source {source!r} is neither a path nor a benchmark in --datapath or {default_root}/. Give --source "
            "the folder of the images to compare with, or --source none for DisFB alone."
        )
    there = list_domains(Path(source))
    there = [domain for domain in there if domain.benchmark == DiagnoseSettings.source] or there
    if len(there) > 1:
        raise InputError(f"{source} holds {', '.join(name_domains(there).values())}. Point --source at one of them.")
    return there[0]


def name_domains(domains: Sequence[Domain]) -> dict[Domain, str]:
    """A benchmark's name, or a folder's; its whole path where another set has that name."""
    short = [Path(domain.identity).name for domain in domains]
    return {
        domain: (name if short.count(name) == 1 else domain.identity).encode(errors="replace").decode()
        for domain, name in zip(domains, short, strict=True)
    }
