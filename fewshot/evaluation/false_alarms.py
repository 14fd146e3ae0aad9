"""Images that show no class. They cannot be queries of mIoU's episodes, so they are tried on their own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from episodes.dataset import Sample
from episodes.sampling.sampler import Episode

# Enough to know a share within 7 points.
MOST_IMAGES = 200
# Half of a usual run.
MOST_EPISODES = 600


@dataclass(frozen=True, kw_only=True)
class FalseAlarms:
    images: int
    """How many images with no class were tried."""
    classes_tried: int
    """How many classes were looked for in each."""
    image_share: float
    """The percentage of them in which any of those classes was marked."""
    pixel_share: float
    """The percentage of their pixels that was marked as a class, on average over those classes."""


def make_empty_episodes(empty: Sequence[Sample], episodes: Sequence[Episode]) -> list[Episode]:
    """Episodes that look for classes in the `empty` images, with the supports of the ordinary `episodes`."""
    if not empty:
        return []
    by_class: dict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_class[episode.class_name].append(episode)
    names, count = list(by_class), min(len(empty), MOST_IMAGES)
    classes_tried = min(len(names), MOST_EPISODES // count)
    chosen = []
    for index in range(count * classes_tried):
        turn, position = divmod(index, len(names))
        lenders = by_class[names[position]]
        query = empty[index // classes_tried * len(empty) // count]
        chosen.append(replace(lenders[turn % len(lenders)], query=query))
    return chosen


def count_false_alarms(queries: Sequence[str], counts: np.ndarray) -> FalseAlarms | None:
    """From the id of each empty episode's query, and its counts [E, 2, 2]."""
    marked, pixels = counts[:, 0, 1], counts[:, 0].sum(axis=1)
    # An image that is all void is not known to be empty.
    tried = np.array(queries)[pixels > 0]
    if not (images := len(set(tried))):
        return None
    return FalseAlarms(
        images=images,
        classes_tried=len(tried) // images,
        image_share=100 * len(set(np.array(queries)[marked > 0])) / images,
        pixel_share=float(100 * marked.sum() / pixels.sum()),
    )
