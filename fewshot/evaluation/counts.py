"""counts.safetensors: what an evaluation has counted so far, to resume it from and to compare others with."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch
from torch import Tensor

from episodes.errors import InputError
from episodes.files.headers import FileFormat
from fewshot.checkpoints.header import require
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from fewshot.evaluation.examples import Example
from fewshot.evaluation.row import Row, row_title

COUNTS_FORMAT = FileFormat("fewshot counts", 2)
COUNTS_FILE = "counts.safetensors"
TENSORS = ("counts", "stamps", "empty_counts", "empty_stamps")

Positive = Annotated[int, msgspec.Meta(ge=1)]


def make_empty_counts() -> Tensor:
    return torch.zeros(0, dtype=torch.int64)


@dataclass(kw_only=True)
class Tally:
    """How far a `Row` has come."""

    benchmark: str
    nshot: int
    runs: Annotated[list[Positive], msgspec.Meta(min_length=1)]
    episodes_hash: str
    score_size: Positive | None
    counts: Tensor = field(default_factory=make_empty_counts)
    """Of the first E episodes, as in `Scores`."""
    stamps: Tensor = field(default_factory=make_empty_counts)
    """[E, 1 + shots] checksums of their images and masks. Counts of version 1 come without."""
    empty_counts: Tensor = field(default_factory=make_empty_counts)
    empty_stamps: Tensor = field(default_factory=make_empty_counts)
    """The same two for the episodes whose query shows no class."""
    seconds: float = 0
    """What `counts` took."""
    examples: list[Example] = field(default_factory=list)

    @classmethod
    def of(cls, row: Row) -> "Tally":
        described = ("benchmark", "nshot", "runs", "episodes_hash", "score_size")
        return cls(**{name: getattr(row, name) for name in described})

    @property
    def title(self) -> str:
        return row_title(self.benchmark, self.nshot)

    @property
    def is_finished(self) -> bool:
        return len(self.counts) == sum(self.runs)

    def describe_difference(self, row: Row) -> str | None:
        """How these episodes, or their scoring, differ from the row's, as the end of a sentence."""
        if self.score_size != row.score_size:
            return f"is scored at {size_name(self.score_size)}, not at {size_name(row.score_size)}"
        if self.runs != row.runs:
            return f"has {describe_runs(self.runs)} {row.unit}, not {describe_runs(row.runs)}"
        if self.episodes_hash != row.episodes_hash:
            return f"has other {row.unit} or classes"
        return None


@dataclass(frozen=True)
class Counts:
    model: dict[str, Any]
    settings: dict[str, Any]
    weights_hash: str
    tallies: Annotated[list[Tally], msgspec.Meta(min_length=1)]

    def save(self, path: Path) -> None:
        rows = list(map(asdict, self.tallies))
        tensors = {f"{name}.{index}": row.pop(name) for index, row in enumerate(rows) for name in TENSORS}
        header = COUNTS_FORMAT.header() | vars(self) | {"tallies": rows}
        write_tensors(path, tensors, header)

    @classmethod
    def read(cls, folder: Path) -> "Counts":
        path = folder / COUNTS_FILE
        damaged = InputError(f"{path} is damaged, or is not an evaluation's. Copy it again, or evaluate anew.")
        try:
            tensors, header = read_tensors(path)
        except InputError as error:
            raise damaged from error
        try:
            version = COUNTS_FORMAT.read_version(header, path)
            counts = msgspec.convert(header, cls)
            for index, tally in enumerate(counts.tallies):
                # Version 1 has no empty episodes, and stamps that were made in another way.
                for name in TENSORS if version > 1 else ("counts",):
                    setattr(tally, name, tensors[f"{name}.{index}"])
                check_counts(tally, is_stamped=version > 1)
        except InputError:
            raise
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            raise damaged from error
        return counts


def check_counts(tally: Tally, is_stamped: bool) -> None:
    for counts, stamps in ((tally.counts, tally.stamps), (tally.empty_counts, tally.empty_stamps)):
        require(counts.dtype == stamps.dtype == torch.int64, "they are not whole numbers")
        if counts.shape != (0,) or stamps.shape != (0,):
            require(counts.ndim == (3 if tally.nshot else 4) and counts.shape[-2:] == (2, 2), "they are no matrices")
            require(not is_stamped or stamps.shape == (len(counts), 1 + tally.nshot), "their stamps do not fit")
    require(len(tally.counts) <= sum(tally.runs), "they do not fit their row")


def describe_runs(lengths: list[int]) -> str:
    are_alike = len(lengths) > 1 and len(set(lengths)) == 1
    return f"{len(lengths)} x {lengths[0]}" if are_alike else " + ".join(map(str, lengths))


def size_name(score_size: int | None) -> str:
    return f"{score_size} px" if score_size else "original size"
