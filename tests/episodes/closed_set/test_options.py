"""Closed-set folders are understood as supports are, and targets as the training masks were."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from episodes.catalog import open_closed_set
from episodes.label_options import LabelOptions
from episodes.readers.closed_set.table import ClassTable
from tests.episodes.masks.drawing import BLUE, DISC, RED, TWO, cells, paint, write_folder, write_tiff


def labels_of(folder, table):
    return open_closed_set(folder, "test", table=table).samples[0].read(None)[1]


@pytest.mark.parametrize(
    ("source", "options", "target", "labels"),
    [
        (paint(DISC, 255, 0), {"background": "white"}, paint(~DISC, 255, 0), ~DISC),
        (paint(DISC, RED, BLUE), {"background": RED}, paint(~DISC, RED, BLUE), ~DISC),
        (cells(range(1, 13)), {}, cells([4, 9]), cells([1, 1])),
        (cells([1, 2]), {"mask_values": "objects"}, cells([1, 2, 3]), cells([1, 1, 1])),
        (cells(range(1, 13)), {"mask_values": "classes"}, cells(range(1, 10)), cells(range(1, 10))),
        (paint(DISC, 0, 255), {}, cells(range(1, 13)), cells([1] * 12)),
        (paint(TWO, 0, 127, 255), {}, paint(DISC, 0, 255), 2 * DISC),
    ],
)
def test_a_target_is_read_as_the_training_masks_were(source, options, target, labels, tmp_path):
    table = open_closed_set(write_folder(tmp_path / "source", source), "train", options=LabelOptions(**options)).table
    stored = ClassTable.from_json(json.loads(json.dumps(table.to_json())))
    assert_array_equal(labels_of(write_folder(tmp_path / "target", target), stored), labels)


def test_a_released_table_matches_as_it_did(tmp_path):
    released = {"names": ["class 0", "class 127"], "values": [0, 127], "colours": [[0, 0, 0], [9, 9, 9]]}
    table = ClassTable.from_json(released | {"ignore_index": None, "ignored": [255], "by_colour": False})
    assert not table.to_json().keys() & {"background", "objects"}
    assert_array_equal(labels_of(write_folder(tmp_path, paint(TWO, 0, 127, 255)), table), paint(TWO, 0, 1, 255))


def test_deep_images_share_one_scale(tmp_path):
    write_folder(tmp_path, TWO, TWO)
    for number, brightest in enumerate((900, 1200)):
        (tmp_path / "images" / f"{number}.png").unlink()
        pixels = np.random.default_rng(number).integers(100, 700, TWO.shape, np.uint16)
        pixels[:3], pixels[-1, -1] = brightest, 500
        write_tiff(tmp_path / "images" / f"{number}.tif", pixels)
    first, second = (scene.read(None)[0][-1, -1, 0] for scene in open_closed_set(tmp_path, "test").samples)
    assert 0 < first == second < 255
