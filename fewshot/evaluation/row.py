"""The work behind one row of results, described alike for episodes and for closed-set images."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from episodes.dataset import Sample
from fewshot.evaluation.examples import Example
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.scoring import Progress


@dataclass(frozen=True, kw_only=True)
class Row:
    """A closed-set image counts as an episode that has no supports, and is scored on several classes at once."""

    benchmark: str
    nshot: int
    unit: str
    """What messages call its episodes."""
    matching_advice: str
    """How to score the same ones as the evaluation in the folder `{folder}`."""
    runs: list[int]
    """How many episodes each run has."""
    images: Sequence[Sequence[Sample]]
    """Each episode's query and supports, run after run."""
    originals: Mapping[str, str] = field(default_factory=dict)
    """For each exact copy of an image, that image's id."""
    class_names: Sequence[str]
    """Each episode's class; or the classes on which every image is scored."""
    score_size: int | None
    """None is each mask's own size."""
    adaptation: str | None = None
    """The --tfi in effect. A closed-set network has no such choice."""
    notes: list[str]
    score: Callable[[str, Progress], Scores]
    """Takes the progress bar's title."""
    true_pixels: Callable[[int], np.ndarray]
    """An episode's counts summed over the predicted labels, from its mask alone."""
    examples: Callable[[Scores], list[Example]]
    empty_images: Sequence[Sequence[Sample]] = ()
    score_empty: Callable[[str, Progress], Scores] | None = None
    """As `images` and `score`, for the episodes whose query shows no class."""

    @property
    def image_ids(self) -> np.ndarray:
        """[episodes, 1 + shots], in which a copy goes by its original's id."""
        return np.array([[self.originals.get(image.id, image.id) for image in images] for images in self.images])

    @cached_property
    def episodes_hash(self) -> str:
        names = [[image.id for image in images] for images in self.images]
        return hashlib.sha256(ascii([self.runs, list(self.class_names), names]).encode()).hexdigest()

    @property
    def title(self) -> str:
        return row_title(self.benchmark, self.nshot)


def row_title(benchmark: str, nshot: int) -> str:
    return f"{benchmark} {nshot}-shot" if nshot else benchmark
