import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from episodes.annotations import read_annotated
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from tests.episodes.masks.drawing import (
    BLACK,
    BLUE,
    DISC,
    RED,
    TWO,
    cells,
    paint,
    write_folder,
    write_image,
    write_tiff,
)


def test_numbered_objects_keep_their_ids(tmp_path):
    mask = cells(range(1, 13))
    annotated = read_annotated(write_folder(tmp_path, mask, names=["cell"], ending="_masks.png"))
    sample = pickle.loads(pickle.dumps(annotated.dataset.samples[0]))
    assert (sample.classes, annotated.unshown) == (("cell",), ())
    assert "12 objects" in annotated.notes[0]
    assert_array_equal(sample.read_labels(), mask > 0)
    assert_array_equal(sample.read_objects(), mask)


def test_classes_have_no_ids(tmp_path):
    assert read_annotated(write_folder(tmp_path, TWO)).dataset.samples[0].read_objects() is None


def test_a_list_that_is_one_name_short_is_a_doubt(tmp_path):
    write_folder(tmp_path, TWO, names=["cat", "dog"])
    with pytest.raises(InputError, match=r"0\.png holds index 2.*background=0.*ignore_index=2"):
        read_annotated(tmp_path)
    for options, values in ((LabelOptions(background=0), (1, 2)), (LabelOptions(ignore_index=2), (0, 1))):
        annotated = read_annotated(tmp_path, options)
        assert (annotated.dataset.classes, annotated.values) == (("cat", "dog"), values)


@pytest.mark.parametrize("mask", [TWO, paint(TWO, BLACK, BLUE, RED)])
def test_a_table_of_indices_and_colours_names_either(mask, tmp_path):
    table = ["id,name,r,g,b", "0,background,0,0,0", "1,cat,0,0,255", "2,dog,237,28,36", "3,owl,9,99,9"]
    annotated = read_annotated(write_folder(tmp_path, mask, names=table))
    assert (annotated.dataset.classes, annotated.unshown) == (("cat", "dog"), ("owl",))


def test_a_stray_pixel_in_one_mask_of_several_is_noted(tmp_path):
    clean = paint(DISC, 0, 255)
    dirty = clean.copy()
    dirty[0, 0] = 1
    annotated = read_annotated(write_folder(tmp_path, clean, dirty, clean, names=["background", "lung"]))
    assert_array_equal([sample.read_labels() for sample in annotated.dataset.samples], np.stack([DISC] * 3))
    assert "1.png" in annotated.notes[0]


def test_an_object_that_is_declared_as_no_data_is_named_as_the_cause(tmp_path):
    write_image(tmp_path, "a", DISC.shape)
    write_tiff(tmp_path / "masks/a.tif", paint(DISC, 0, 255), no_data=255)
    with pytest.raises(InputError, match=r"declared as no-data, as in .*a\.tif.*without their no-data tag"):
        read_annotated(tmp_path)
