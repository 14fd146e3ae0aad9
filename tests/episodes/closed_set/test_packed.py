"""A packed file gives a closed-set network what its folder does."""

from pathlib import Path

import numpy as np
import pytest

from episodes.catalog import find_closed_sets, open_closed_set, open_dataset
from episodes.errors import InputError
from episodes.fingerprints import find_copies, take_fingerprints
from episodes.label_options import LabelOptions
from episodes.store import pack
from tests import layouts
from tests.episodes.closed_set import test_streets
from tests.episodes.closed_set.test_folder import BLACK, BLUE, GREEN, RED, WHITE, bands_of, table_of, write


def packed(folder, benchmark="custom", **options):
    pack(benchmark, folder, folder.with_suffix(".h5"), 120, options=LabelOptions(**options))
    return folder.with_suffix(".h5")


@pytest.mark.parametrize(
    ("bands", "written"),
    [
        ([0, 3, 7, 255], {}),
        ([1, 2], {}),
        ([0, 255], {}),
        ([0, 255], {"names": ["cell"]}),
        ([0, 255], {"names": ["soil", "crop"]}),
        ([0, 2, 3], {"names": ["sky", "road", "car", "void"]}),
        ([0, 1, 2], {"names": ["void", "road", "car"]}),
        ([0, 1, 2], {"palette": {1: RED, 2: BLUE}}),
        ([RED, BLACK, BLUE], {}),
        ([RED, WHITE], {}),
        ([RED, BLACK, BLUE], {"names": ["car #dc0000", "sky #0000f0", "void #000000"]}),
    ],
)
def test_classes_labels_and_proportions_are_the_folder_s(bands, written, tmp_path):
    folder = write(tmp_path / "day", bands, bands, **written)
    original, stored = (open_closed_set(path, "test") for path in (folder, packed(folder)))
    assert (stored.name, stored.table, bands_of(stored)) == ("day", original.table, bands_of(original))
    assert stored.samples[0].read(None)[0].shape == original.samples[0].read(None)[0].shape
    assert not open_closed_set(folder.with_suffix(".h5"), "val").samples


@pytest.mark.parametrize(
    ("source", "target", "labels"),
    [
        (([0, 3, 7], {}), ([7, 0, 5], {}), [2, 0, 255]),
        (([0, 3, 7], {}), ([0, 3], {"names": ["0 sky", "3 car"]}), [0, 1]),
        (([0, 1], {}), ([0, 255], {"names": ["cell"]}), [0, 1]),
        (([BLACK, RED, BLUE], {}), ([RED, GREEN, BLACK], {}), [2, 255, 0]),
        (([0, 1, 2], {"names": ["sky", "a b", "c"]}), ([0, 1], {"names": ["A_B", "sky"]}), [1, 0]),
    ],
)
def test_a_pack_is_read_by_the_source_s_table(source, target, labels, tmp_path):
    table = table_of(write(tmp_path / "source", source[0], **source[1]))
    opened = open_closed_set(packed(write(tmp_path / "target", target[0], **target[1])), "test", table=table)
    assert bands_of(opened) == [labels]
    assert any("no class for" in note for note in opened.notes) == (255 in labels)


def test_masks_with_no_background_are_packed_when_that_is_said(tmp_path):
    opened = open_closed_set(packed(write(tmp_path / "day", [RED, BLUE]), background="none"), "test")
    assert (opened.table.names, bands_of(opened)) == (("#0000f0", "#dc0000"), [[1, 0]])


def test_camvid_s_images_are_recognised_in_its_pack(shared, tmp_path):
    folder, options = shared / "data/CamVid/dusk", LabelOptions(ignore_index=11)
    pack("custom", folder, tmp_path / "dusk.h5", 200, options=options)
    original, stored = (open_closed_set(path, "test", options=options) for path in (folder, tmp_path / "dusk.h5"))
    assert stored.table == original.table
    shares = [np.bincount(each.samples[0].read(200)[1].ravel(), minlength=256) for each in (original, stored)]
    np.testing.assert_array_equal(*shares)
    assert find_copies(take_fingerprints(stored.samples[:9]), take_fingerprints(original.samples[:9])).all()


def test_street_scenes_are_packed_for_closed_sets_only(tmp_path):
    test_streets.write(tmp_path / "streets", "synthia")
    file = packed(tmp_path / "streets", "synthia")
    assert find_closed_sets(file) == ["synthia"]
    for split in ("train", "val", "test"):
        original, stored = (open_closed_set(path, split) for path in (tmp_path / "streets", file))
        assert (stored.name, stored.table, stored.scored) == ("synthia", original.table, original.scored)
        assert [sample.id for sample in stored.samples] == [sample.id for sample in original.samples]
        np.testing.assert_array_equal(stored.samples[0].read(None)[1], original.samples[0].read(None)[1])
    with pytest.raises(InputError, match="fewshot closed-set"):
        open_dataset("synthia", file)


def test_a_pack_of_version_1_has_a_background_and_its_classes():
    opened = open_closed_set(Path(__file__).parents[2] / "formats" / "store-1.h5", "test")
    assert opened.table.names == ("background", "nucleus", "fibre", "red cell")


def test_packs_that_do_not_suit_are_refused(tmp_path):
    with pytest.raises(InputError, match="few-shot benchmark"):
        open_closed_set(packed(layouts.lung_prepared(tmp_path / "lung"), "lung"), "test")
    table = table_of(write(tmp_path / "source", [0, 1, 2]))
    with pytest.raises(InputError, match="shows class 5, class 6, but the model's"):
        open_closed_set(packed(write(tmp_path / "target", [0, 5, 6])), "test", table=table)
