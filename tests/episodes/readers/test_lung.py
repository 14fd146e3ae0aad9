import shutil

import numpy as np
import pytest
from PIL import Image

from episodes.catalog import open_dataset
from episodes.dataset import Skipped
from episodes.errors import InputError
from tests import layouts


def test_what_is_no_pair_is_reported_and_doubles_count_once(tmp_path):
    masks = layouts.lung_download(tmp_path) / "Lung Segmentation/masks"
    shutil.copy(masks / "MCUCXR_0000_0.png", masks / "MCUCXR_0000_0_mask.png")
    shutil.copy(masks / "MCUCXR_0000_0.png", masks / "lost.png")
    dataset = open_dataset("lung", tmp_path)
    assert len(dataset.samples) == 8
    assert dataset.skipped == (
        Skipped("masks/MCUCXR_0000_0_mask.png", "a second file for the same id"),
        Skipped("CXR_png/CHNCXR_0008_1.png", "an image with no mask"),
        Skipped("masks/lost.png", "a mask with no image"),
    )


@pytest.mark.parametrize(("mode", "top", "suffix"), [("RGB", 1, "png"), ("P", 255, "png"), ("L", 255, "jpg")])
def test_mask_encodings(tmp_path, mode, top, suffix):
    layouts.save(tmp_path / "CXR_png/a.png", layouts.box(1) * 90)
    layouts.save(tmp_path / f"masks/a_mask.{suffix}", Image.fromarray(layouts.box(1) * top).convert(mode))
    np.testing.assert_array_equal(open_dataset("lung", tmp_path).samples[0].read(None)[1], layouts.box(1))


def test_a_mask_of_another_size_names_both_files(tmp_path):
    layouts.save(tmp_path / "CXR_png/a.png", layouts.box(1))
    layouts.save(tmp_path / "masks/a_mask.png", layouts.box(1, 96, 128))
    with pytest.raises(InputError, match=r"a_mask\.png is 128×96 .*a\.png is 64×48"):
        open_dataset("lung", tmp_path).samples[0].read(400)


def test_real_sample(shared):
    ids = [sample.id[:6] for sample in open_dataset("lung", shared / "data").samples]
    assert (ids.count("CHNCXR"), ids.count("MCUCXR")) == (189, 46)
