import numpy as np
import pytest

from episodes.annotations import is_annotated, read_annotated
from episodes.catalog import open_dataset
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from tests.episodes.annotations.files import PICTURE, labels_of, stripes, write

AS_BACKGROUND = LabelOptions(unannotated_as_background=True)
EXPECTED = stripes(0, 1, 2, 0)
OUTLINES = "0 0.25 0 0.5 0 0.5 1 0.25 1\n\n1 .5 0 .75 0 .75 1 .5 1\n"
NAMES = "names: [seed, husk]"


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def yolo(text=OUTLINES, names=NAMES):
    return {"images/a.jpg": PICTURE, "labels/a.txt": text, "data.yaml": names}


def coco(file_name):
    outlines = {1: [15, 0, 30, 0, 30, 40, 15, 40], 2: [30, 0, 45, 0, 45, 40, 30, 40]}
    return {
        "images": [{"id": 1, "file_name": file_name}],
        "categories": [{"id": 1, "name": "seed"}, {"id": 2, "name": "husk"}],
        "annotations": [{"image_id": 1, "category_id": id, "segmentation": [xy]} for id, xy in outlines.items()],
    }


VOC = {
    "JPEGImages/day/a.jpg": PICTURE,
    "JPEGImages/day/unlabelled.jpg": PICTURE,
    "SegmentationClass/day/a.png": stripes((0, 0, 0), (50, 200, 90), (240, 120, 20), (0, 0, 0)),
    "SegmentationObject/day/a.png": stripes((0, 0, 0), (128, 0, 0), (0, 128, 0), (0, 0, 0)),
    "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nseed:50,200,90::\nhusk:240,120,20::",
}
BESIDE = {
    "a_png.rf.01.jpg": PICTURE,
    "a_png.rf.01_mask.png": EXPECTED,
    "unlabelled.jpg": PICTURE,
    "_classes.csv": "Pixel Value, Class\n0, background\n1, seed\n2, husk",
}
CVAT_YOLO = {
    "data.yaml": "path: .\ntrain: train.txt\nnames:\n  0: seed\n  1: husk\n  2: unused",
    "train.txt": "data/images/train/a.jpg\ndata/images/train/unlabelled.jpg",
    "images/train/a.jpg": PICTURE,
    "images/train/unlabelled.jpg": PICTURE,
    "labels/train/a.txt": OUTLINES,
}
UNLABELLED = {"images/unlabelled.jpg": PICTURE, "labels/unlabelled.txt": ""}
LISTED_YOLO = {"Images/a.jpg": PICTURE, "Images/unlabelled.jpg": PICTURE, "Labels/A.TXT": OUTLINES}


@pytest.mark.parametrize(
    "files", [VOC, BESIDE, CVAT_YOLO, yolo() | UNLABELLED, LISTED_YOLO | {"Labels/classes.txt": "seed\nhusk"}]
)
def test_an_export_gives_its_classes_and_leaves_out_what_is_not_labelled(tmp_path, files):
    annotated = read_annotated(write(tmp_path, files), max_images=1)
    assert (annotated.dataset.classes, annotated.values) == (("seed", "husk"), (1, 2))
    np.testing.assert_array_equal(labels_of(annotated), EXPECTED)
    (skipped,) = annotated.dataset.skipped
    assert "unlabelled.jpg" in skipped.what and "unannotated_as_background=True" in skipped.why
    assert len(open_dataset("custom", tmp_path).samples) == 1

    annotated = read_annotated(tmp_path, AS_BACKGROUND)
    assert [sample.classes for sample in annotated.dataset.samples] == [("seed", "husk"), ()]
    np.testing.assert_array_equal(labels_of(annotated, 1), stripes(0))
    with pytest.raises(InputError, match="over 1 labelled images"):
        read_annotated(tmp_path, AS_BACKGROUND, max_images=1)


@pytest.mark.parametrize("mask", [EXPECTED, VOC["SegmentationClass/day/a.png"]])
@pytest.mark.parametrize(
    "table",
    [
        {"labelmap.txt": VOC["labelmap.txt"]},
        {"classes.csv": "hex;name;id\n#f07814;husk;2\n#32c85a;seed;1\n#000000;background;0"},
    ],
)
def test_a_table_of_indices_and_colours_names_masks_of_either(tmp_path, table, mask):
    annotated = read_annotated(write(tmp_path, {"images/a.png": PICTURE, "masks/a.png": mask} | table))
    assert annotated.dataset.classes == ("seed", "husk")
    np.testing.assert_array_equal(labels_of(annotated), EXPECTED)


SPLITS = {"train": "train", "val": "valid", "test": "test"}


@pytest.mark.parametrize(
    "part",
    [
        lambda name: inside(name, BESIDE),
        lambda name: inside(name, {"a.jpg": PICTURE, "_annotations.coco.json": coco("a.jpg")}),
        lambda name: {f"{name}/images/a.jpg": PICTURE, f"{name}/labels/a.txt": OUTLINES, "data.yaml": NAMES},
        lambda name: {f"images/{name}/a.jpg": PICTURE, f"labels/{name}/a.txt": OUTLINES, "data.yaml": NAMES},
        lambda name: {f"images/{name}/a.jpg": PICTURE, f"annotations/instances_{name}.json": coco("a.jpg")},
    ],
)
def test_the_splits_of_an_export_are_those_of_custom_data(tmp_path, part):
    for name in SPLITS.values():
        write(tmp_path, part(name))
    for split, name in SPLITS.items():
        (sample,) = open_dataset("custom", tmp_path, split).samples
        assert sample.classes == ("seed", "husk") and name in sample.image.relative_to(tmp_path).parts
        np.testing.assert_array_equal(sample.read(None)[1], EXPECTED)


def test_of_a_whole_export_the_train_folder_is_taught(tmp_path):
    for name in ("valid", "test"):
        write(tmp_path, {f"{name}/images/a.jpg": PICTURE, f"{name}/labels/a.txt": OUTLINES, "data.yaml": NAMES})
    with pytest.raises(InputError, match=r"no train folder. Give .*test or .*valid"):
        read_annotated(tmp_path)
    write(tmp_path, {"train/images/b.jpg": PICTURE, "train/labels/b.txt": OUTLINES})
    for path in (tmp_path, tmp_path / "data.yaml"):
        dataset = read_annotated(path).dataset
        assert [sample.id for sample in dataset.samples] == ["b"]
        assert {item.what for item in dataset.skipped} == {str(tmp_path / "valid"), str(tmp_path / "test")}


def test_yolo_names_stay_text_and_its_numbers_keep_their_places(tmp_path):
    text = OUTLINES.replace("1 .5 0", "2 .5 0")
    annotated = read_annotated(write(tmp_path, yolo(text, "names: [void, unused, no]")) / "data.yaml")
    assert (annotated.dataset.classes, annotated.values) == (("void", "no"), (1, 3))


def test_yolo_objects_and_a_box_among_outlines(tmp_path):
    text = OUTLINES.replace("1 .5 0", "0 .5 0") + "1 0.75 0.5 0.5 1"
    (sample,) = read_annotated(write(tmp_path, yolo(text))).dataset.samples
    np.testing.assert_array_equal(sample.read_labels(), stripes(0, 1, 1, 255))
    np.testing.assert_array_equal(sample.read_objects(), EXPECTED)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (yolo("0 0.5 0.5 0.2 0.2"), "labels holds only boxes"),
        ({"obj.names": "seed", "obj_train_data/a.jpg": PICTURE, "obj_train_data/a.txt": "0 .5 .5 .2 .2"}, "only boxes"),
        (yolo("\n0 10 10 30 10 30 30"), r"Line 2 of .*a\.txt"),
        (yolo("seed 0 0 1 0 1 1"), r"Line 1 of .*a\.txt"),
        (yolo("0 0 0 1 0 1 nan"), r"Line 1 of .*a\.txt"),
        (yolo(names="names: [seed]"), r"a\.txt uses class 1, which .*data\.yaml does not name"),
        (yolo(names="names: [seed"), r"data\.yaml is not valid YAML"),
        (yolo(names="names: seed"), r"data\.yaml is not a valid YOLO file"),
        (yolo(names=NAMES + "\nkpt_shape: [1, 2]"), "key points"),
        ({"data.yaml": NAMES, "labels/train/a.txt": OUTLINES}, "images holds no images"),
        ({"SegmentationClass/a.png": EXPECTED}, "JPEGImages holds no images"),
    ],
)
def test_mistakes_name_the_file(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_annotated(write(tmp_path, files))


def test_pictures_with_captions_are_not_labelled(tmp_path):
    assert not is_annotated(write(tmp_path, {"a.jpg": PICTURE, "a.txt": "a seed"}))


def slices(*brightest):
    """Deep images that share the value 500, and differ in their brightest one."""
    files = {}
    for number, top in enumerate(brightest):
        image = np.linspace(0, top, 40 * 60).astype(np.uint16).reshape(40, 60)
        image[0, 0] = 500
        files |= {f"images/{number}.png": image, f"masks/{number}.png": stripes(0, 1)}
    return files


def greys(dataset):
    return {int(sample.read(None)[0][0, 0, 0]) for sample in dataset.samples}


def test_a_value_is_one_grey_throughout_a_series_and_its_splits(tmp_path):
    write(tmp_path, inside("train", slices(700, 900)) | inside("test", slices(1000, 1200)))
    annotated = read_annotated(tmp_path / "train")
    assert annotated.scale is not None and len(greys(annotated.dataset)) == 1
    assert len(greys(open_dataset("custom", tmp_path, "train")) | greys(open_dataset("custom", tmp_path, "test"))) == 1


def test_a_split_that_is_another_series_keeps_its_own_scale(tmp_path):
    write(tmp_path, inside("train", slices(700, 750, 800, 850, 900)) | inside("test", slices(40_000, 44_000)))
    own = read_annotated(tmp_path / "test").scale
    assert own is not None and {sample.scale for sample in open_dataset("custom", tmp_path).samples} == {own}


def test_a_picture_of_8_bits_may_lie_among_deep_splits(tmp_path):
    plain = {"images/plain.jpg": PICTURE, "masks/plain.png": stripes(0, 1)}
    write(tmp_path, inside("train", slices(700, 900)) | inside("test", slices(800, 1000) | plain))
    train, test = (open_dataset("custom", tmp_path, split) for split in ("train", "test"))
    assert len({sample.scale for sample in train.samples + test.samples}) == 1
