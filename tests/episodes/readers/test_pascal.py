import shutil

import numpy as np
import pytest

from episodes.catalog import find_benchmarks, open_dataset
from episodes.errors import InputError
from episodes.readers.pascal_files import CLASSES
from tests import layouts


def pairs(dataset):
    return [(sample.id, sample.classes) for sample in dataset.samples]


@pytest.mark.parametrize("fold", range(4))
def test_folds_keep_test_classes_and_val_images_apart(roots, fold):
    train, val, test = (open_dataset("pascal", roots["download"], split, fold) for split in ("train", "val", "test"))
    assert test.classes == CLASSES[5 * fold : 5 * fold + 5]
    assert train.classes == val.classes == tuple(name for name in CLASSES if name not in test.classes)
    assert {sample.id[:4] for sample in train.samples} == {"2007", "2008"}
    assert {sample.id[:4] for sample in val.samples + test.samples} == {"2009"}


def test_a_test_class_in_a_training_image_is_background(roots):
    sample = open_dataset("pascal", roots["download"], "train", fold=0).samples[0]
    _, labels = sample.read(None)
    assert sample.classes == ("cat",)
    assert not labels[:-1, :32].any()
    assert (labels == 1).sum() == 24 * 16
    assert (labels[-1] == 255).all()


def test_vocs_own_mask_with_its_void_beats_sbds(roots):
    assert all(255 in sample.read(None)[1] for sample in open_dataset("pascal", roots["download"]).samples[:3])


@pytest.mark.parametrize("inner", ["VOCdevkit", "VOCdevkit/VOC2012"])
def test_sbd_and_lists_are_found_from_inside(roots, inner):
    assert len(open_dataset("pascal", roots["download"] / inner, "train").samples) == 60


def test_without_sbd_the_missing_masks_are_reported(tmp_path):
    dataset = open_dataset("pascal", layouts.pascal_download(tmp_path, sbd=False), "train")
    assert (len(dataset.samples), len(dataset.skipped)) == (40, 20)
    assert dataset.notes[0] == "40 train images, where the benchmark has 60"


def test_without_lists_pairs_come_from_the_masks(tmp_path, roots):
    shutil.rmtree(layouts.pascal_download(tmp_path) / "splits")
    for split in ("train", "val", "test"):
        derived = open_dataset("pascal", tmp_path, split, fold=1)
        assert pairs(derived) == pairs(open_dataset("pascal", roots["download"], split, fold=1))
        assert "derived from the masks" in derived.notes[0]
    (tmp_path / "VOCdevkit/VOC2012/ImageSets/Segmentation/val.txt").unlink()
    with pytest.raises(InputError, match=r"val\.txt is missing"):
        open_dataset("pascal", tmp_path, "train")


def test_a_list_cannot_put_a_val_image_into_training(tmp_path):
    layouts.save_lines(layouts.pascal_prepared(tmp_path) / "splits/pascal/trn/fold0.txt", ["2009_000060__01"])
    assert "2009_000060" not in dict(pairs(open_dataset("pascal", tmp_path, "train")))


def test_bad_files_are_named(tmp_path):
    voc = layouts.pascal_download(tmp_path) / "VOCdevkit/VOC2012"
    layouts.save(voc / "SegmentationClass/2007_000000.png", layouts.box(0) * 128)
    (tmp_path / "benchmark_RELEASE/dataset/cls/2008_000040.mat").write_bytes(b"MATLAB")
    samples = open_dataset("pascal", tmp_path, "train").samples
    with pytest.raises(InputError, match=r"2007_000000\.png does not hold PASCAL's class indices"):
        samples[0].read(None)
    with pytest.raises(InputError, match=r"2008_000040\.mat is not one of SBD's"):
        samples[40].read(None)
    layouts.save_lines(tmp_path / "splits/pascal/val/fold0.txt", ["2009_000060__21"])
    with pytest.raises(InputError, match=r"fold0\.txt has the line '2009_000060__21'"):
        open_dataset("pascal", tmp_path)


def test_an_unknown_fold_is_refused(roots):
    with pytest.raises(InputError, match="no fold 5"):
        open_dataset("pascal", roots["download"], fold=5)


def test_another_years_voc_is_not_taken(tmp_path):
    for name in ("JPEGImages", "SegmentationClass", "ImageSets"):
        (tmp_path / "VOCdevkit/VOC2007" / name).mkdir(parents=True)
    assert find_benchmarks(tmp_path) == []


def test_real_sample(shared):
    train, test = (open_dataset("pascal", shared / "data", split) for split in ("train", "test"))
    assert train.notes == ("613 train images, where the benchmark has 10,092",)
    assert test.notes == ("631 test images, where the benchmark has 1,381",)
    assert train.classes == test.classes == CLASSES
    assert np.unique(train.samples[0].read(None)[1])[-1] == 255
