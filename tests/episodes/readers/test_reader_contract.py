"""What every reader in the table promises, in both layouts."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from episodes.catalog import open_dataset
from episodes.dataset import IGNORE
from episodes.readers.table import READERS
from tests import layouts

TEST_IMAGES = {"pascal": 60, "deepglobe": 24, "isic": 18, "lung": 8, "fss": 15}

pytestmark = pytest.mark.parametrize("benchmark", READERS)


@pytest.fixture(params=["download", "prepared"])
def root(request, roots):
    return roots[request.param]


def test_lists_each_image_once_in_order(benchmark, root):
    dataset = open_dataset(benchmark, root)
    ids = [sample.id for sample in dataset.samples]
    assert ids == sorted(set(ids))
    assert len(ids) == TEST_IMAGES[benchmark]
    assert set(dataset.classes) == {name for sample in dataset.samples for name in sample.classes}
    assert (dataset.name, dataset.stored_size) == (benchmark, None)
    assert dataset.queries == ("images" if benchmark in ("pascal", "fss") else "classes")
    assert dataset.notes, "generated data must not pass for the official set"


@pytest.mark.parametrize("size", [None, 80])
def test_labels_lie_on_their_objects(benchmark, root, size):
    for split in READERS[benchmark].splits:
        for sample in open_dataset(benchmark, root, split).samples[::3]:
            image, labels = sample.read(size)
            assert image.dtype == labels.dtype == np.uint8
            assert image.shape == (*labels.shape, 3)
            assert size is None or labels.shape == (size, size)
            assert set(np.unique(labels)) - {0, IGNORE} == set(range(1, len(sample.classes) + 1))
            error = np.abs(image.astype(int) - layouts.paint(labels, sample.classes)).max(axis=2)
            assert (error > 30).mean() < (0.01 if size is None else 0.12), sample.id


def test_layouts_agree(benchmark, roots):
    for split in READERS[benchmark].splits:
        download, prepared = (open_dataset(benchmark, root, split) for root in roots.values())
        assert download.classes == prepared.classes
        for one, other in zip(download.samples, prepared.samples, strict=True):
            assert (one.id, one.classes) == (other.id, other.classes)
            np.testing.assert_array_equal(one.read(None)[1], other.read(None)[1])


def test_reads_alike_in_threads_and_in_workers(benchmark, root):
    samples = open_dataset(benchmark, root).samples[:8] * 2
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda sample: sample.read(20), samples))
    for sample, arrays in zip(pickle.loads(pickle.dumps(samples)), threaded, strict=True):
        np.testing.assert_equal(sample.read(20), arrays)


def test_a_caller_may_change_what_it_read(benchmark, root):
    sample = open_dataset(benchmark, root).samples[0]
    for array in sample.read(None):
        array[...] = 0
    assert all(array.any() for array in sample.read(None))
