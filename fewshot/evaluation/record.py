"""counts.safetensors: what an evaluation has counted so far, to resume it from and to compare others with."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from episodes.errors import InputError
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from fewshot.evaluation.examples import Example
from fewshot.evaluation.row import Row, row_title

FORMAT, VERSION = "fewshot counts", 1
COUNTS_FILE = "counts.safetensors"
TENSORS = ("counts", "stamps")


@dataclass(kw_only=True)
class Tally:
    """How far a `Row` has come."""

    benchmark: str
    nshot: int
    runs: list[int]
    episodes_hash: str
    score_size: int | None
    counts: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    """Of the first E episodes, as in `Scores`."""
    stamps: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    """[E, 1 + shots] checksums of their images and masks."""
    seconds: float = 0
    """What counting them took."""
    examples: list[Example] = field(default_factory=list)

    @classmethod
    def of(cls, row: Row) -> "Tally":
        described = ("benchmark", "nshot", "runs", "episodes_hash", "score_size")
        return cls(**{name: getattr(row, name) for name in described})

    @property
    def title(self) -> str:
        return row_title(self.benchmark, self.nshot)

    @property
    def finished(self) -> bool:
        return len(self.counts) == sum(self.runs)

    def difference(self, row: Row) -> str | None:
        """How these episodes, or their scoring, differ from the row's, as the end of a sentence."""
        if self.score_size != row.score_size:
            return f"is scored at {size_name(self.score_size)}, not at {size_name(row.score_size)}"
        if self.runs != row.runs:
            then, now = (f"{len(runs)} x {runs[0]}" if row.nshot else runs[0] for runs in (self.runs, row.runs))
            return f"has {then} {'episodes' if row.nshot else 'images'}, not {now}"
        if self.episodes_hash != row.episodes_hash:
            return "has other episodes" if row.nshot else "has other images or classes"
        return None


@dataclass(frozen=True)
class Record:
    model: dict[str, Any]
    settings: dict[str, Any]
    weights_hash: str
    tallies: list[Tally]

    def save(self, folder: Path) -> None:
        rows = list(map(asdict, self.tallies))
        tensors = {f"{name}.{index}": row.pop(name) for index, row in enumerate(rows) for name in TENSORS}
        header = {"format": FORMAT, "version": VERSION} | vars(self) | {"tallies": rows}
        write_tensors(folder / COUNTS_FILE, tensors, header)

    @classmethod
    def read(cls, folder: Path) -> "Record":
        path = folder / COUNTS_FILE
        damaged = InputError(f"{path} is damaged, or is not an evaluation's. Copy it again, or evaluate anew.")
        try:
            tensors, header = read_tensors(path)
            if header["format"] != FORMAT:
                raise KeyError("format")
            if header["version"] <= VERSION:
                tallies = [read_tally(row, tensors, index) for index, row in enumerate(header["tallies"])]
                return cls(dict(header["model"]), dict(header["settings"]), header["weights_hash"], tallies)
        except (InputError, KeyError, TypeError, ValueError) as error:
            raise damaged from error
        raise InputError(f"{path} was written by a newer fewshot. Upgrade fewshot to open it.")


def read_tally(row: dict[str, Any], tensors: dict[str, Tensor], index: int) -> Tally:
    row |= {name: tensors[f"{name}.{index}"] for name in TENSORS}
    row["examples"] = [Example(**each) for each in row["examples"]]
    tally = Tally(**row)
    counted = len(tally.counts)
    shaped = tally.counts.shape[-2:] == (2, 2) and tally.stamps.shape == (counted, 1 + tally.nshot)
    if counted > sum(tally.runs) or (counted and not shaped):
        raise ValueError("The counts do not fit their row.")
    return tally


def size_name(score_size: int | None) -> str:
    return f"{score_size} px" if score_size else "original size"
