import shutil

import numpy as np
import pytest

from episodes.catalog import open_dataset
from episodes.dataset import Skipped
from episodes.errors import InputError
from tests import layouts


def test_dirt_is_resized_or_reported(roots):
    dataset = open_dataset("fss", roots["download"])
    assert dataset.skipped == (
        Skipped("bus/4.jpeg", "a stray file"),
        Skipped("peregine_falcon/8.png", "a photograph in place of a mask"),
    )
    assert dataset.samples[2].id == "bus/3"
    np.testing.assert_array_equal(dataset.samples[2].read(None)[1], layouts.box(3))


def test_photographs_are_known_by_their_content(tmp_path):
    folder = layouts.fss_prepared(tmp_path) / "FSS-1000"
    layouts.save(folder / "peregine_falcon/8.png", layouts.box(8) * 255)
    layouts.save(folder / "bus/5.png", np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8))
    (folder / "bus/6.png").unlink()
    assert [item.what for item in open_dataset("fss", tmp_path).skipped] == ["bus/6.jpg", "bus/4.jpeg", "bus/5.png"]


def test_a_class_in_two_lists_is_held_out(tmp_path):
    layouts.save_lines(layouts.fss_prepared(tmp_path) / "splits/fss/trn.txt", ["taxi", "bus", "mortar"])
    classes = [open_dataset("fss", tmp_path, split).classes for split in ("train", "val", "test")]
    assert classes == [("taxi",), ("handcuff", "mortar"), ("bus", "peregine_falcon")]


def test_the_authors_own_list_serves_the_test_split(tmp_path):
    shutil.rmtree(layouts.fss_prepared(tmp_path) / "splits")
    with pytest.raises(InputError, match=r"save https://\S+/splits/fss/test\.txt as .*FSS-1000/splits/fss/test\.txt"):
        open_dataset("fss", tmp_path)
    layouts.save_lines(tmp_path / "FSS-1000/fss_test_set.txt", ["\ufeffbus ", "", "swan"], end="\r\n")
    dataset = open_dataset("fss", tmp_path)
    assert dataset.classes == ("bus",)
    assert Skipped("swan", "a listed class with no folder") in dataset.skipped


def test_real_sample(shared):
    dataset = open_dataset("fss", shared / "data", "train")
    assert dataset.notes == ("5 train images, where the benchmark has 5,200",)
    assert all(0.1 < sample.read(None)[1].mean() < 0.9 for sample in dataset.samples)
    with pytest.raises(InputError, match="no labelled image for the test split"):
        open_dataset("fss", shared / "data")
