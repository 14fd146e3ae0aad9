from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodes.augment import RECIPES
from episodes.dataset import IGNORE, Dataset, Sample
from episodes.errors import InputError
from episodes.files.prefetch import prefetch
from episodes.sampling.loader import Augmentation, Loader
from episodes.sampling.sampler import Sampler
from tests.layouts import box


@dataclass(frozen=True, kw_only=True)
class Drawn(Sample):
    def read(self, size):
        labels = box(int(self.id), size or 40, size or 56) * len(self.classes)
        labels[-2:] = IGNORE
        return np.dstack([np.where(labels == len(self.classes), 200, 20).astype(np.uint8)] * 3), labels


def dataset(queries="classes"):
    samples = tuple(Drawn(id=str(number), classes=("a", "b")[: 1 + number % 2]) for number in range(14))
    return Dataset(name="toy", classes=("a", "b"), samples=samples, queries=queries)


@given(st.integers(0, 99), st.integers(0, 10**6), st.sampled_from(["classes", "images"]))
def test_an_episode_depends_on_seed_and_index_alone(seed, index, queries):
    used = Sampler(dataset(queries), 5, seed)
    used.take(30)
    episode, one_shot = used[index], Sampler(dataset(queries), 1, seed)[index]
    members = (episode.query, *episode.supports)
    assert len(set(members)) == 6
    assert all(episode.class_name in sample.classes for sample in members)
    assert (one_shot.query, *one_shot.supports) == members[:2]


def test_classes_or_images_take_turns():
    assert [episode.class_name for episode in Sampler(dataset(), 1, 0).take(4)] == ["a", "b", "a", "b"]
    two_rounds = Sampler(dataset("images"), 1, 0).take(42)
    assert set(Counter((episode.class_name, episode.query) for episode in two_rounds).values()) == {2}
    assert Sampler(dataset(), 1, 0).take(9) != Sampler(dataset(), 1, 1).take(9)


def test_too_few_images_names_the_class_and_the_fix():
    with pytest.raises(InputError, match=r"'b' of toy has 7 image.*nshot=6"):
        Sampler(dataset(), 7, 0)


@pytest.mark.parametrize(("score_size", "shape"), [(32, (32, 32)), (48, (48, 48)), (None, (40, 56))])
def test_a_batch_shows_the_episodes_class_alone(score_size, shape):
    episode = Sampler(dataset(), 2, 0)[1]
    batch = Loader(32, score_size, memory=10**6).batch([episode])
    assert batch.supports.shape == (1, 2, 3, 32, 32)
    assert batch.query_masks.shape == (1, *shape)
    assert batch.support_masks.unique().tolist() == [0, 1, IGNORE]
    assert ((batch.support_masks == 1) == (batch.supports[:, :, 0] > 110)).float().mean() > 0.95


@given(st.integers(0, 10**6))
def test_augmentation_keeps_image_and_labels_aligned(seed):
    image, labels = RECIPES["default"].view(*Drawn(id=str(seed), classes=("a",)).read(64), np.random.default_rng(seed))
    assert set(np.unique(labels)) <= {0, 1, IGNORE}
    assert (labels == 1).sum() >= 32 * 32 / 2
    bright = image[..., 0] > (int(image.max()) + int(image.min())) / 2
    assert (bright == (labels == 1)).mean() > 0.93


@pytest.mark.parametrize(("views", "distinct"), [(0, 20), (3, 3)])
def test_views_repeat_only_when_asked(views, distinct):
    episode = Sampler(dataset(), 1, 0)[0]
    first, again = (Loader(32, 32, 0, Augmentation(0, views)).batch([episode] * 20).queries for _ in range(2))
    assert first.equal(again)
    assert len(first.unique(dim=0)) == distinct


@pytest.mark.parametrize("workers", [0, 3])
def test_prefetch_keeps_order_and_a_bounded_lead(workers):
    source = iter(range(100))
    squares = prefetch(lambda number: number**2, source, workers)
    assert [next(squares) for _ in range(4)] == [0, 1, 4, 9]
    assert next(source) <= 4 + 2 * workers
