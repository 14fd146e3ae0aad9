"""A data set that was found on disk, from which any split can be opened."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from episodes.dataset import Dataset, Sample, Split
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.readers.reader import MissingSplitError, sort_by_id


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    path: Path
    layout: str
    splits: tuple[Split, ...]
    folds: tuple[int, ...]
    read: Callable[[Split, int], Dataset]

    def open(self, split: Split, fold: int) -> Dataset:
        """One split, which is never empty. A data set without folds ignores `fold`, as released PATNet does."""
        require_split(split)
        if split not in self.splits:
            raise MissingSplitError(
                f"{self.name} is a target domain: all of it is test data, and it has no {split} split. Train on "
                f"pascal, or on your own images and masks: pass {spell_option('benchmark', 'custom')}, and their "
                f"folder as {spell_option('datapath')}."
            )
        if len(self.folds) == 1:
            fold = self.folds[0]
        elif fold not in self.folds:
            raise InputError(f"{self.name} has no fold {fold}. Choose one of {', '.join(map(str, self.folds))}.")
        dataset = self.read(split, fold)
        if not dataset.samples:
            first = dataset.skipped[0] if dataset.skipped else None
            raise MissingSplitError(
                f"{self.path} has no labelled image for the {split} split of {self.name}"
                + (f" (skipped {len(dataset.skipped):,}, such as {first.what}, {first.why})" if first else "")
                + f". Add the missing files, or point {spell_option('datapath')} at the whole data set."
            )
        return dataset

    def open_all(self) -> Iterator[tuple[Split, int, Dataset | MissingSplitError]]:
        """Every split of every fold, or why it is not there."""
        for fold in self.folds:
            for split in self.splits:
                try:
                    yield split, fold, self.open(split, fold)
                except MissingSplitError as error:
                    yield split, fold, error


def require_split(split: str) -> None:
    if split not in ("train", "val", "test"):
        raise InputError(f"There is no split {split!r}. Choose train, val or test.")


def distinct_samples(datasets: Iterable[Dataset]) -> tuple[Sample, ...]:
    """Each image once, with all its classes: PASCAL's folds 0 to 3 see only some of those that fold 4 sees."""
    widest: dict[str, Sample] = {}
    for sample in (sample for dataset in datasets for sample in dataset.samples):
        if sample.id not in widest or len(sample.classes) > len(widest[sample.id].classes):
            widest[sample.id] = sample
    return sort_by_id(widest.values())
