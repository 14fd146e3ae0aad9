"""Masks that number each object, and masks of many classes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from episodes.errors import InputError
from tests.episodes.masks.drawing import cells, read


def numbered(count, dtype=np.uint16):
    return cells(range(1, count + 1), dtype)


def tissue(count, dtype):
    """Cells that touch, with no background."""
    centres = np.random.default_rng(0).random((count, 2, 1, 1)) * 128
    return (np.square(np.mgrid[:128, :128] - centres).sum(axis=1).argmin(axis=0) + 1).astype(dtype)


@pytest.mark.parametrize(
    "masks",
    [
        [numbered(12)],
        [numbered(40, np.uint8)],
        [numbered(255, np.uint8)],
        [numbered(300, np.int32)],
        [numbered(300, np.float32)],
        [cells(range(70_000, 70_090, 9), np.uint32)],
        [cells(range(3, 200, 5), np.uint8)],
        [cells(range(first, first + 3)) for first in (1, 4, 7, 10)],
        [numbered(count, np.uint8) for count in (9, 4, 6)],
        [numbered(20), numbered(1), numbered(1) * 0],
        [tissue(60, np.uint16)],
        [tissue(60, np.uint8)],
    ],
)
def test_numbered_objects_are_one_class_and_keep_their_ids(masks):
    maps = read(*masks)
    assert (maps.classes, maps.values) == (("foreground",), (1,))
    assert "number each object" in maps.notes[0]
    for mask, labels, objects in zip(masks, maps.labels, maps.objects, strict=True):
        assert_array_equal(labels, mask > 0)
        assert_array_equal(objects, mask)


@pytest.mark.parametrize(
    "mask", [*(numbered(count, np.uint8) for count in (4, 5, 6, 12)), numbered(3), numbered(6), tissue(10, np.uint8)]
)
def test_a_doubt_is_settled_by_the_flag_or_by_names(mask):
    with pytest.raises(InputError, match=r'Mask 1.*mask_values="classes" or mask_values="objects"'):
        read(mask)
    assert_array_equal(read(mask, mask_values="objects").labels[0], mask > 0)
    assert read(mask, names=["cell"]).classes == ("cell",)
    for maps in (read(mask, mask_values="classes"), read(mask, names=list("abcdefghijkl")[: mask.max()])):
        assert_array_equal(maps.labels[0], mask)
        assert maps.objects is None


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_few_classes_that_are_one_patch_each_need_no_flag(count, dtype):
    distance = np.hypot(*np.mgrid[-64:64, -64:64])
    rings = sum(distance < radius for radius in (60, 24, 10, 4)[:count]).astype(dtype)
    assert_array_equal(read(rings).labels[0], rings)
    assert len(read(numbered(count, np.uint8) * 60).classes) == count


def test_a_few_cells_in_a_cellpose_file_are_not_taken_for_classes(tmp_path):
    for count in (3, 6):
        Image.fromarray(numbered(count)).save(tmp_path / f"{count}_cp_masks.png")
    assert read(tmp_path / "6_cp_masks.png").classes == ("foreground",)
    with pytest.raises(InputError, match="mask_values"):
        read(tmp_path / "3_cp_masks.png")


def test_void_beside_objects_is_ignored():
    mask = numbered(12)
    mask[0] = 255
    assert_array_equal(read(mask).labels[0], np.where(mask == 255, 255, mask > 0))
    assert_array_equal(read(mask, ignore_index=3).objects[0], mask * (mask != 3))


def test_objects_in_colours_of_their_own():
    colours = np.random.default_rng(0).integers(30, 250, (41, 3), np.uint8)
    colours[0] = 255
    maps = read(colours[numbered(40)])
    assert_array_equal(maps.labels[0], numbered(40) > 0)
    assert np.unique(maps.objects[0]).tolist() == list(range(41))


@pytest.mark.parametrize("count", [4, 8, 10, 20, 64, 254])
def test_a_grid_of_classes_is_not_objects(count):
    side = int(np.ceil((count + 1) ** 0.5))
    grid = np.random.default_rng(0).permutation(side * side).reshape(side, side).repeat(8, 0).repeat(8, 1)
    assert len(read(np.uint8(grid * (grid <= count))).classes) == count


def test_classes_that_recur_are_not_objects():
    assert len(read(cells(list(range(1, 21)) * 2)).classes) == 20
    assert len(read(numbered(4), numbered(4)).classes) == 4
    assert len(read(*(cells([number]) for number in range(1, 11))).classes) == 10


@pytest.mark.parametrize("domain", ["nuclei/nucleus", "emps/particle"])
def test_real_instances_are_one_class(shared, domain):
    for path in sorted((shared / "data/domains" / domain / "instances").iterdir())[::5]:
        assert_array_equal(read(path).labels[0], np.asarray(Image.open(path)) > 0)


@pytest.mark.parametrize("folder", ["VOCdevkit/VOC2012/SegmentationClass", "CamVid/day_test/masks"])
def test_real_classes_are_not_objects(shared, folder):
    for path in sorted((shared / "data" / folder).iterdir())[:160:8]:
        values, counts = np.unique(Image.open(path), return_counts=True)
        assert set(values[counts > 4].tolist()) - {0, 255} <= set(read(path).values) <= set(values.tolist())


def test_a_misspelt_choice_is_refused():
    with pytest.raises(InputError, match="mask_values is 'object'"):
        read(numbered(3), mask_values="object")
