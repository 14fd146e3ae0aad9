from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodes.catalog import find_benchmarks, open_dataset
from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.readers.custom import divide
from tests import layouts


@dataclass(frozen=True, kw_only=True)
class Named(Sample):
    def read(self, size):
        raise NotImplementedError


def dataset_of(classes):
    samples = tuple(Named(id=f"{n:04}", classes=tuple(sorted(shown))) for n, shown in enumerate(classes))
    return Dataset(name="mine", classes=tuple("abcd"), samples=samples)


def ids(root, split):
    return {sample.id for sample in open_dataset("custom", root, split).samples}


def test_one_folder_is_all_test_and_divided_for_training(tmp_path):
    train, val, test = (ids(layouts.custom(tmp_path, 20), split) for split in ("train", "val", "test"))
    assert (len(train), len(val)) == (16, 4)
    assert train | val == test
    assert find_benchmarks(tmp_path) == ["custom"]


def test_subfolders_are_the_splits(tmp_path):
    for name, count in (("train", 4), ("valid", 3), ("Test", 2)):
        layouts.custom(tmp_path / name, count)
    train, val, test = (ids(tmp_path, split) for split in ("train", "val", "test"))
    assert (len(train), len(val), len(test), len(train | val | test)) == (4, 3, 2, 9)


def test_a_missing_val_folder_comes_from_train_and_a_missing_test_folder_from_nowhere(tmp_path):
    layouts.custom(tmp_path / "train", 10)
    assert (len(ids(tmp_path, "train")), len(ids(tmp_path, "val"))) == (8, 2)
    with pytest.raises(InputError, match="has no test folder"):
        ids(tmp_path, "test")


def test_rare_classes_get_an_episode_on_both_sides_if_they_can():
    parts = divide(dataset_of(["a"] * 100 + ["b"] * 4 + ["c"] * 3))
    assert Counter(sample.classes[0] for sample in parts["val"].samples) == {"a": 20, "b": 2}
    assert (parts["train"].classes, parts["val"].classes) == (("a", "b", "c"), ("a", "b"))


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), max_size=40))
def test_division_is_disjoint_whole_and_leaves_episodes_for_training(classes):
    whole = dataset_of(classes)
    train, val = divide(whole).values()
    assert sorted(train.samples + val.samples, key=lambda sample: sample.id) == list(whole.samples)
    for name in val.classes:
        assert sum(name in sample.classes for sample in train.samples) >= 2


def test_a_folder_named_like_a_benchmark_is_still_custom(tmp_path):
    assert open_dataset("custom", layouts.custom(tmp_path / "isic")).name == "custom"
