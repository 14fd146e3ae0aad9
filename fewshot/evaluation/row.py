"""The work behind one row of results, described alike for episodes and for closed-set images."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from episodes.dataset import Sample
from episodes.scenes import Scene
from fewshot.evaluation.examples import Example
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.scoring import Progress


@dataclass(frozen=True, kw_only=True)
class Row:
    """A closed-set row has 0 shots, and one run of single images for episodes."""

    benchmark: str
    nshot: int
    runs: list[int]
    """How many episodes each run has."""
    images: Sequence[Sequence[Sample | Scene]]
    """Each episode's query and supports, run after run."""
    class_names: Sequence[str]
    """Each episode's class; or the classes on which every image is scored."""
    score_size: int | None
    """None is each mask's own size."""
    notes: list[str]
    score: Callable[[str, Progress], Scores]
    """Takes the progress bar's title."""
    examples: Callable[[Scores], list[Example]]

    @cached_property
    def episodes_hash(self) -> str:
        names = [[image.id for image in images] for images in self.images]
        return hashlib.sha256(ascii([self.runs, list(self.class_names), names]).encode()).hexdigest()

    @property
    def title(self) -> str:
        return row_title(self.benchmark, self.nshot)


def row_title(benchmark: str, nshot: int) -> str:
    return f"{benchmark} {nshot}-shot" if nshot else benchmark
