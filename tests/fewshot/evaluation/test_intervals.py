import numpy as np
import pytest

from fewshot.evaluation.metrics import Scores


def simulate(random, images, shots, episodes, shift=0.0):
    """One class, whose IoU depends on how hard the query is and on how good the supports are."""
    hardness, quality = random.normal(size=(2, images))
    drawn = np.array([random.choice(images, 1 + shots, replace=False) for _ in range(episodes)])
    ious = (
        0.6
        + shift * (1 + 0.5 * hardness[drawn[:, 0]])
        - 0.08 * hardness[drawn[:, 0]]
        + 0.06 * quality[drawn[:, 1:]].mean(axis=1)
    )
    counts = np.zeros((episodes, 2, 2), int)
    counts[:, 1, 1] = 10_000 * ious
    counts[:, 1, 0] = 10_000 - counts[:, 1, 1]
    return Scores(np.zeros(episodes, int), counts, drawn)


@pytest.mark.parametrize(("images", "shots", "episodes"), [(5, 1, 100), (20, 5, 100), (300, 5, 30)])
def test_intervals_hold_the_true_score_and_gain_about_95_times_in_100(images, shots, episodes):
    held = []
    for seed in range(150):
        plain, better = (simulate(np.random.default_rng(seed), images, shots, episodes, shift) for shift in (0, 0.03))
        held.append([abs(plain.miou - 60) < plain.margin(), abs(better.miou - plain.miou - 3) < better.margin(plain)])
    assert all(0.9 <= share < 1 for share in np.mean(held, axis=0))


def test_more_episodes_on_the_same_images_do_not_shrink_it():
    few, many = (simulate(np.random.default_rng(0), 5, 1, episodes).margin() for episodes in (150, 5000))
    assert many == pytest.approx(few, rel=0.2) and many > 5


def test_one_query_says_nothing():
    assert simulate(np.random.default_rng(0), 5, 1, 1).margin() == 100
