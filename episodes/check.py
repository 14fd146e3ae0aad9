"""`fewshot data check`: what was found, what was skipped and why, and which files cannot be used."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from episodes.annotations import describe_shares
from episodes.catalog import find_benchmarks, find_source, nothing_found
from episodes.dataset import IGNORE, Dataset, Sample, Skipped, Split
from episodes.errors import InputError
from episodes.files.threads import in_threads
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.readers.custom import CUSTOM, CustomSource
from episodes.readers.folders import require_known
from episodes.readers.reader import DEFAULT_FOLD, MissingSplitError
from episodes.readers.source import Source, distinct_samples

SHOWN_CLASSES = 20
SHOWN_NAMES = 5
SHOWN_PROBLEMS = 10


@dataclass
class PixelCounts:
    by_class: Counter[str] = field(default_factory=Counter)
    background: int = 0
    ignored: int = 0

    def add(self, other: "PixelCounts") -> None:
        self.by_class.update(other.by_class)
        self.background += other.background
        self.ignored += other.ignored


@dataclass
class Findings:
    """About one data set."""

    name: str
    source: Source | None = None
    splits: dict[Split, Dataset | MissingSplitError] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What would stop a run."""
    empty_masks: list[str] = field(default_factory=list)
    """Samples whose mask has no pixel of a class that they are to serve."""
    pixels: PixelCounts = field(default_factory=PixelCounts)
    """Over the images that could be read, each counted once."""

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self.name}: {self.source.path} ({self.source.layout})" if self.source else f"{self.name}: not usable"
        for split, dataset in self.splits.items():
            yield from _describe(split, dataset) if isinstance(dataset, Dataset) else [f"  {split}: none. {dataset}"]
        if self.name == CUSTOM and self.pixels.by_class:  # What a benchmark's masks mean is not in doubt.
            yield "  the labels were read as:"
            yield from (f"    {line}" for line in self._understood())
        if self.empty_masks:
            names = _abbreviate(self.empty_masks, SHOWN_NAMES)
            yield f"  masks that lack their class ({len(self.empty_masks):,}): {names}"
        for problem in self.problems[:SHOWN_PROBLEMS]:
            yield textwrap.indent(f"PROBLEM: {problem}", "  ")
        if len(self.problems) > SHOWN_PROBLEMS:
            yield f"  and {len(self.problems) - SHOWN_PROBLEMS:,} more problems"
        if not self.problems:
            yield "  ok: every image and mask was decoded"

    def _understood(self) -> list[str]:
        datasets = [dataset for dataset in self.splits.values() if isinstance(dataset, Dataset)]
        classes = list(dict.fromkeys(name for dataset in datasets for name in dataset.classes))
        pixels = [self.pixels.by_class[name] for name in classes]
        notes = self.source.reading_notes() if isinstance(self.source, CustomSource) else []
        return [*describe_shares(classes, pixels, self.pixels.background, self.pixels.ignored), *dict.fromkeys(notes)]


@dataclass(frozen=True)
class Report:
    datasets: tuple[Findings, ...]

    @property
    def ok(self) -> bool:
        """Whether each data set was found, has at least one split, and decodes. Skipped files are no failure."""
        return not any(findings.problems for findings in self.datasets)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.datasets))


def check(
    datapath: Path,
    benchmarks: Sequence[str] = (),
    fold: int = DEFAULT_FOLD,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
) -> Report:
    """Open and decode `benchmarks`, or all that `datapath` holds. Raises InputError if it holds none."""
    datapath = Path(datapath).expanduser()
    for name in benchmarks:
        require_known(name)
    if not (names := list(dict.fromkeys(benchmarks)) or find_benchmarks(datapath)):
        raise nothing_found(datapath)
    return Report(tuple(_check_one(name, datapath, fold, options) for name in names))


def _check_one(name: str, datapath: Path, fold: int, options: LabelOptions) -> Findings:
    try:
        source = find_source(name, datapath, options)
    except InputError as error:
        return Findings(name, problems=[str(error)])
    findings = Findings(name, source)
    for split in source.splits:
        try:
            findings.splits[split] = source.open(split, fold)
        except MissingSplitError as error:
            findings.splits[split] = error
        except InputError as error:
            findings.problems.append(str(error))
    samples = distinct_samples(dataset for dataset in findings.splits.values() if isinstance(dataset, Dataset))
    if not samples and not findings.problems:
        findings.problems.append("No split can be opened.")
    for sample, outcome in zip(samples, in_threads(_count_pixels, samples, f"Checking {name}"), strict=True):
        if isinstance(outcome, InputError):
            findings.problems.append(str(outcome))
        else:
            findings.pixels.add(outcome)
            findings.empty_masks += [f"{sample.id} ({each})" for each in sample.classes if not outcome.by_class[each]]
    findings.problems = list(dict.fromkeys(findings.problems))  # A damaged scene fails once for each of its tiles.
    return findings


def _count_pixels(sample: Sample) -> PixelCounts | InputError:
    try:
        _, labels = sample.read(None)
    except InputError as error:
        return error
    counts = Image.fromarray(labels).histogram()  # Unlike `np.bincount`, it makes no copy of eight bytes a pixel.
    by_class = Counter({name: counts[label] for label, name in enumerate(sample.classes, start=1)})
    return PixelCounts(by_class, background=counts[0], ignored=counts[IGNORE])


def _describe(split: Split, dataset: Dataset) -> Iterator[str]:
    images = Counter(name for sample in dataset.samples for name in sample.classes)
    classes = "1 class" if len(dataset.classes) == 1 else f"{len(dataset.classes):,} classes"
    yield f"  {split}: {len(dataset.samples):,} images, {classes}"
    details = [_abbreviate([f"{name} {images[name]:,}" for name in dataset.classes], SHOWN_CLASSES)]
    if lonely := [name for name in dataset.classes if images[name] == 1]:
        details.append(f"one image, too few for an episode: {_abbreviate(lonely, SHOWN_NAMES)}")
    details += [f"not comparable with published scores: {note}" for note in dataset.notes]
    details += _describe_skipped(dataset.skipped)
    yield from (f"    {detail}" for detail in details)


def _describe_skipped(skipped: Iterable[Skipped]) -> list[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for item in skipped:
        names[item.why].append(item.what)
    return [f"skipped {len(what):,}, {why}: {_abbreviate(what, SHOWN_NAMES)}" for why, what in names.items()]


def _abbreviate(items: Sequence[str], shown: int) -> str:
    return ", ".join(items[:shown]) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")
