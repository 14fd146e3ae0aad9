import json
import pickle

import msgspec
import numpy as np
import pytest
from PIL import Image

from episodes.catalog import find_closed_sets, open_closed_set
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.readers.closed_set.hold_out import hold_out
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.streets.classes import STREET_CLASSES
from tests.episodes.closed_set.files import save

BLACK, WHITE, RED, GREEN, BLUE = (0, 0, 0), (255, 255, 255), (220, 0, 0), (0, 200, 0), (0, 0, 240)
BAND = 16


def write(folder, *masks, names=None, palette=None, suffix=".png"):
    """Each mask is a list of values or colours, painted as upright bands."""
    for number, bands in enumerate(masks):
        pixels = np.array([bands] * BAND, np.uint8).repeat(BAND, axis=1)
        save(folder / "images" / f"{number}.png", np.zeros((*pixels.shape[:2], 3), np.uint8))
        save(folder / "masks" / f"{number}{suffix}", pixels, palette)
    if names:
        (folder / "classes.txt").write_text("\n".join(names))
    return folder


def bands_of(scenes):
    return [scene.read(None)[1][BAND // 2, BAND // 2 :: BAND].tolist() for scene in scenes.samples]


def table_of(folder, ignore_index=None):
    table = open_closed_set(folder, "train", options=LabelOptions(ignore_index=ignore_index)).table
    assert ClassTable.from_json(json.loads(json.dumps(table.to_json()))) == table
    return table


@pytest.mark.parametrize(
    ("masks", "options", "names", "values", "labels"),
    [
        ([[0, 3, 7, 255]], {}, ["class 0", "class 3", "class 7"], [0, 3, 7], [[0, 1, 2, 255]]),
        ([[1, 2]], {}, ["class 1", "class 2"], [1, 2], [[0, 1]]),
        ([[0, 1, 255]], {}, ["class 0", "class 1"], [0, 1], [[0, 1, 255]]),
        ([[0, 255], [0, 1]], {}, ["background", "foreground"], [0, 1], [[0, 1], [0, 1]]),
        ([[0, 255]], {"suffix": ".jpg"}, ["background", "foreground"], [0, 1], [[0, 1]]),
        ([[0, 255]], {"names": ["cell"]}, ["background", "cell"], [0, 1], [[0, 1]]),
        ([[0, 255]], {"names": ["0 soil", "255 crop"]}, ["soil", "crop"], [0, 1], [[0, 1]]),
        ([[0, 255]], {"names": ["soil", "crop"]}, ["soil", "crop"], [0, 1], [[0, 1]]),
        ([[0, 2, 3]], {"names": ["sky", "road", "car", "void"]}, ["sky", "road", "car"], [0, 1, 2], [[0, 2, 255]]),
        ([[0, 1, 2]], {"names": ["void", "road", "car"]}, ["road", "car"], [1, 2], [[255, 0, 1]]),
        ([[0, 1, 2]], {"palette": {1: RED, 2: BLUE}}, ["class 0", "class 1", "class 2"], [0, 1, 2], [[0, 1, 2]]),
        ([[RED, BLACK, BLUE], [BLACK] * 3], {}, ["background", "#0000f0", "#dc0000"], [0, 1, 2], [[2, 0, 1], [0] * 3]),
        ([[RED, BLUE]], {}, ["#0000f0", "#dc0000"], [0, 1], [[1, 0]]),
        ([[RED, WHITE]], {}, ["background", "#dc0000"], [0, 1], [[1, 0]]),
        ([[RED, BLACK], [255, 0]], {}, ["background", "#dc0000"], [0, 1], [[1, 0], [1, 0]]),
        ([[RED, BLACK]], {"names": ["cell"]}, ["background", "cell"], [0, 1], [[1, 0]]),
        (
            [[RED, BLACK, BLUE]],
            {"names": ["car #dc0000", "sky #0000f0", "void #000000"]},
            ["sky", "car"],
            [0, 1],
            [[1, 255, 0]],
        ),
    ],
)
def test_classes_are_found_and_read_again_by_their_table(masks, options, names, values, labels, tmp_path):
    write(tmp_path, *masks, **options)
    table = table_of(tmp_path)
    assert (list(table.names), list(table.values)) == (names, values)
    for classes in (None, table):
        opened = open_closed_set(tmp_path, "test", table=classes)
        assert (bands_of(opened), opened.notes, opened.name) == (labels, (), tmp_path.name)


@pytest.mark.parametrize(
    ("source", "target", "labels", "note"),
    [
        (([0, 3, 7], {}), ([7, 7, 3], {}), [2, 2, 1], None),
        (([0, 1, 2], {}), ([0, 255], {}), [0, 255], None),
        (([0, 3, 7], {}), ([3, 5], {}), [1, 255], "no class for 5"),
        (([0, 3, 7], {}), ([0, 3], {"names": ["0 sky", "3 car"]}), [0, 1], None),
        (([0, 1], {}), ([0, 255], {"names": ["cell"]}), [0, 1], None),
        (([0, 255], {}), ([BLACK, RED], {}), [0, 1], None),
        (([0, 255], {}), ([0, 1, 255], {}), [0, 1, 255], "no class for 255"),
        (([BLACK, RED], {}), ([0, 255], {}), [0, 1], None),
        (([BLACK, RED, BLUE], {}), ([RED, GREEN], {}), [2, 255], "no class for #00c800"),
        (([BLACK, RED, BLUE], {}), ([RED, BLUE], {"suffix": ".jpg"}), [2, 1], None),
        (([BLACK, RED, BLUE], {}), ([0, 1], {"palette": {1: RED}}), [0, 2], None),
        (([0, 1, 2], {"palette": {1: RED, 2: BLUE}}), ([BLUE, BLACK], {}), [2, 0], None),
        (([0, 1, 2], {"palette": {1: RED, 2: BLUE}}), ([0, 1], {"palette": {1: BLUE}}), [0, 2], None),
        (([0, 1, 2], {"names": ["sky", "a b", "c"]}), ([0, 1], {"names": ["A_B", "sky"]}), [1, 0], "by name"),
    ],
)
def test_a_target_is_read_by_the_source_s_table(source, target, labels, note, tmp_path):
    table = table_of(write(tmp_path / "source", source[0], **source[1]))
    opened = open_closed_set(write(tmp_path / "target", target[0], **target[1]), "test", table=table)
    assert (opened.table, bands_of(opened)) == (table, [labels])
    assert [note in each for each in opened.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (([0, 1, 2], {}), ([0, 5, 6], {}), "no class for 5, 6"),
        (([0, 1, 2], {}), ([RED, BLUE], {}), "as indices"),
        (([BLACK, RED], {}), ([BLACK, GREEN], {}), "#dc0000"),
        (([BLACK, RED, BLUE], {}), ([0, 1, 2], {}), "holds class indices"),
        (([0, 1, 2], {"names": ["sky", "road", "car"]}), ([0, 1], {"names": ["sky", "tree"]}), "calls 1 'tree'"),
    ],
)
def test_a_target_with_other_classes_is_refused(source, target, message, tmp_path):
    table = table_of(write(tmp_path / "source", source[0], **source[1]))
    with pytest.raises(InputError, match=message):
        open_closed_set(write(tmp_path / "target", target[0], **target[1]), "test", table=table)


def test_the_table_s_ignore_index_applies_unless_another_is_given(tmp_path):
    table = table_of(write(tmp_path / "source", [0, 1, 2, 9]), ignore_index=9)
    target = write(tmp_path / "target", [0, 1, 2, 9])
    inherited, other = (
        open_closed_set(target, "test", options=LabelOptions(ignore_index=index), table=table) for index in (None, 2)
    )
    assert (table.ignore_index, bands_of(inherited), inherited.notes) == (9, [[0, 1, 2, 255]], ())
    assert bands_of(other) == [[0, 1, 255, 255]]
    assert "no class for 9" in other.notes[0]


def test_train_ids_and_their_colours_are_read_by_the_street_table(tmp_path):
    for name, mask in {"ids": [0, 18, 255], "colours": [*STREET_CLASSES.colours[::18], BLACK]}.items():
        assert bands_of(open_closed_set(write(tmp_path / name, mask), "test", table=STREET_CLASSES)) == [[0, 18, 255]]


def test_splits(tmp_path):
    def ids(folder):
        return [[scene.id for scene in open_closed_set(folder, split).samples] for split in ("train", "val", "test")]

    train, val, test = ids(write(tmp_path / "one", *[[0, 1]] * 11))
    assert (val, sorted(train + val)) == (["10", "9"], test)
    write(tmp_path / "few" / "Train", [0, 1, 2])
    write(tmp_path / "few" / "test", [0, 2])
    assert ids(tmp_path / "few") == [["Train/0"], [], ["test/0"]]
    write(tmp_path / "few" / "valid", [2, 1])
    assert bands_of(open_closed_set(tmp_path / "few", "val")) == [[2, 1]]
    assert bands_of(open_closed_set(tmp_path / "few", "test")) == [[0, 2]]


def test_the_end_of_each_sequence_is_held_out():
    ids = [f"{name}_{frame}" for name in ("cat", "dog") for frame in range(1, 11)] + list("abcde")
    assert hold_out("val", ids, 0.2) == {"cat_9", "cat_10", "dog_9", "dog_10", "e"}


def test_folders_are_found_from_above(tmp_path):
    write(tmp_path / "zip" / "day" / "train", [0, 1])
    assert (find_closed_sets(tmp_path), open_closed_set(tmp_path, "train").name) == (["custom"], "day")
    write(tmp_path / "zip" / "dusk", [0, 1])
    with pytest.raises(InputError, match=r"(?s)2 labelled folders.*day.*dusk"):
        open_closed_set(tmp_path, "train")


def test_an_export_s_images_with_no_mask_are_reported_or_taken_as_background(tmp_path):
    write(tmp_path, [0, 1], [1, 0])
    (tmp_path / "masks/1.png").unlink()
    (tmp_path / "masks").rename(tmp_path / "SegmentationClass")
    opened = open_closed_set(tmp_path, "test")
    assert (bands_of(opened), opened.notes) == ([[0, 1]], ("images left out because they have no mask: 1",))
    assert [item.what for item in opened.skipped] == [str(tmp_path / "images/1.png")]
    opened = open_closed_set(tmp_path, "test", options=LabelOptions(unannotated_as_background=True))
    assert (bands_of(opened), opened.notes) == ([[0, 1], [0, 0]], ())


def test_faulty_folders(tmp_path):
    with pytest.raises(InputError, match="fewer than two classes"):
        open_closed_set(write(tmp_path, [0, 0]), "train")
    write(tmp_path, [0, 1], [0, 1])
    save(tmp_path / "images" / "0.png", np.zeros((3, 3), np.uint8))
    opened = open_closed_set(tmp_path, "test")
    assert ([scene.id for scene in opened.samples], len(opened.skipped)) == (["1"], 1)
    assert opened.notes == ("images left out because their label has another size: 1",)
    assert pickle.loads(pickle.dumps(opened)) == opened
    save(tmp_path / "images" / "1.png", np.zeros((3, 3), np.uint8))
    with pytest.raises(InputError, match=r"No mask has the size.*0\.png is 32×16"):
        open_closed_set(tmp_path, "test")


@pytest.mark.parametrize(
    "change",
    [
        *({"names": "road"}, {"names": []}, {"values": [0] * 19}, {"values": [0.5] * 19}, {"colours": [1] * 19}),
        *({"colours": [[0, 0, 256]] * 19}, {"ignore_index": "11"}, {"ignored": None}, {"by_colour": 1}, {"extra": 1}),
    ],
)
def test_nonsense_is_no_class_table(change):
    with pytest.raises(msgspec.ValidationError):
        ClassTable.from_json(STREET_CLASSES.to_json() | change)


def test_camvid(shared):
    folder = shared / "data" / "CamVid"
    dusk = open_closed_set(folder / "dusk", "test", options=LabelOptions(ignore_index=11))
    assert dusk.table.names == tuple((folder / "classes.txt").read_text().split()[:11])
    assert (dusk.table.values, len(dusk.samples), dusk.notes) == (tuple(range(11)), 124, ())
    stored = np.asarray(Image.open(dusk.samples[0].mask))
    np.testing.assert_array_equal(dusk.samples[0].read(None)[1], np.where(stored == 11, 255, stored))
