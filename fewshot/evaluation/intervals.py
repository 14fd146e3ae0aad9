"""The 95% interval of mIoU, from how much it depends on each distinct image.

Episodes reuse images, as queries and as supports, so they are not independent. This is a jackknife: it leaves out each
image in turn with all of its episodes, and measures how far mIoU moves. Repeating episodes changes nothing.
"""

from collections.abc import Sequence

import numpy as np

# Scores are percentages, so this says that nothing is known.
WIDEST = 100.0


def margin(classes: np.ndarray, images: np.ndarray, ours: np.ndarray, others: Sequence[np.ndarray] = ()) -> float:
    """Half the interval's width, for the mIoU of `ours` or for its gain over the mean of `others`.

    `classes` and the counts are as in `Scores`. `images` [E, 1 + shots] name each episode's query and supports.
    """
    from scipy.special import stdtrit  # It is slow to import, and training needs no intervals.

    classes, images = _number(classes).reshape(len(images), -1), _number(images)
    queries, shots = images[:, :1], images.shape[1] - 1
    query_count = len(np.unique(queries))
    if query_count < 2:
        return WIDEST

    def variance(groups: np.ndarray) -> float:
        groups = _number(groups)
        shifts = _measure_shifts(classes, queries, groups, ours)
        for counts in others:
            shifts = shifts - _measure_shifts(classes, queries, groups, counts) / len(others)
        return float((len(shifts) - 1) * shifts.var())

    total = variance(queries)
    if shots:
        episodes = np.unique(np.column_stack([classes, images]), axis=0, return_inverse=True)[1].reshape(-1, 1)
        # An episode is left out once for each of its images, but its own noise must count only once.
        total = max(total, variance(images) - shots * variance(episodes))
    # Student's t widens the interval where the variance itself rests on few images.
    return min(WIDEST, float(stdtrit(query_count - 1, 0.975) * np.sqrt(total)))


def _measure_shifts(classes: np.ndarray, queries: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far mIoU moves without each group's episodes. `groups` [E, n] are the groups that each episode is in."""
    counts = counts.reshape(*classes.shape, 2, 2)
    hits, unions = counts[..., 1, 1], counts.sum(axis=(-2, -1)) - counts[..., 0, 0]
    class_count, group_count = classes.max() + 1, groups.max() + 1
    class_hits, class_unions = (np.bincount(classes.ravel(), each.ravel()) for each in (hits, unions))
    ious, scored = _ratio(class_hits, class_unions), class_unions > 0

    # Only the classes that a group has episodes of can move.
    pairs, pair_of = np.unique(groups[:, :, None] * class_count + classes[:, None], return_inverse=True)
    group, moved = np.divmod(pairs, class_count)

    def without_group(values: np.ndarray, of_class: np.ndarray) -> np.ndarray:
        repeated = np.repeat(values[:, None], groups.shape[1], axis=1)
        return of_class[moved] - np.bincount(pair_of.ravel(), repeated.ravel())

    unions_left = without_group(unions, class_unions)
    emptied = scored[moved] & (unions_left == 0)
    # A class with one query leaves the mean with it. A class with several, whose episodes all hold this image, stays.
    query_classes = np.unique((queries * class_count + classes)[unions > 0]) % class_count
    stays = emptied & (np.bincount(query_classes, minlength=class_count)[moved] > 1)
    ious_left = np.where(stays, ious[moved], _ratio(without_group(hits, class_hits), unions_left))
    sums = ious.sum() + np.bincount(group, ious_left - ious[moved], group_count)
    classes_left = scored.sum() - np.bincount(group, emptied & ~stays, group_count)
    return 100 * (_ratio(sums, classes_left) - ious.sum() / max(1, scored.sum()))


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """0 where the whole is 0."""
    return parts / np.maximum(wholes, 1)


def _number(names: np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1].reshape(names.shape)
