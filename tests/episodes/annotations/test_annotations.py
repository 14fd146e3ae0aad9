import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle

from episodes.annotations import is_annotated, read_annotated
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from tests.episodes.annotations.files import PICTURE, labels_of, stripes, write

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning:pycocotools")


def embedded(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


PAIR = {"images/a.png": PICTURE, "masks/a.png": stripes(0, 1, 2)}


def test_folders(tmp_path):
    images = dict.fromkeys(["Images/caf\u00e9.PNG", "Images/b.jpg", "Images/sub/c.png"], PICTURE)
    masks = {
        "MASKS/cafe\u0301_mask.png": stripes(0, 5, 255),
        "MASKS/B_segmentation.png": stripes(0, 2, 5),
        "MASKS/sub/c.png": stripes(0),
        "MASKS/spare.png": stripes(9),
    }
    annotated = read_annotated(write(tmp_path, images | masks | {"Images/._b.jpg": "litter"}))
    samples = annotated.dataset.samples
    assert annotated.dataset.classes == ("class 2", "class 5") and annotated.values == (2, 5)
    assert [(sample.id, sample.classes) for sample in samples] == [
        ("b", ("class 2", "class 5")),
        ("café", ("class 5",)),
        ("sub/c", ()),
    ]
    np.testing.assert_array_equal(samples[1].read(None)[0], PICTURE)
    np.testing.assert_array_equal(labels_of(annotated, 1), stripes(0, 1, 255))
    assert [part.shape for part in samples[0].read(16)] == [(16, 16, 3), (16, 16)]
    assert [skip.what for skip in annotated.dataset.skipped] == [str(tmp_path / "MASKS/spare.png")]
    assert set(annotated.files) == {tmp_path / name for name in images | masks}


@pytest.mark.parametrize(
    ("text", "options", "classes", "values", "labels"),
    [
        ("Background\r\ncat\r\ndog\r\nabsent\r\n", {}, ("cat", "dog"), (1, 2), (0, 1, 2)),
        ("__ignore__\n_background_\ncat\ndog", {}, ("cat", "dog"), (1, 2), (0, 1, 2)),
        ("2: dog\n1: tabby cat", {}, ("tabby cat", "dog"), (1, 2), (0, 1, 2)),
        ("# pets\nbackground\ncat\ndog", {}, ("cat", "dog"), (1, 2), (0, 1, 2)),
        ("ID,Name\n1,cat\n2,dog", {}, ("cat", "dog"), (1, 2), (0, 1, 2)),
        ("unlabelled\ncat\ndog", {}, ("cat", "dog"), (1, 2), (255, 1, 2)),
        ("sky\nroad\nvoid", {}, ("sky", "road"), (0, 1), (1, 2, 255)),
        ("sky\nroad", {"options": LabelOptions(ignore_index=2)}, ("sky", "road"), (0, 1), (1, 2, 255)),
    ],
)
def test_classes_txt(tmp_path, text, options, classes, values, labels):
    write(tmp_path, {"classes.txt": text})
    annotated = read_annotated(write(tmp_path / "train", PAIR), **options)
    assert (annotated.dataset.classes, annotated.values) == (classes, values)
    np.testing.assert_array_equal(labels_of(annotated), stripes(*labels))


@pytest.mark.parametrize(
    "text", ["255 0 0 roof\n0 0 255 void", "void #0000FF\nroof #ff0000", "roof,255,0,0\nvoid,0,0,255"]
)
def test_classes_txt_names_colours(tmp_path, text):
    mask = stripes((0, 0, 0), (255, 0, 0), (0, 0, 255))
    annotated = read_annotated(write(tmp_path, PAIR | {"masks/a.png": mask, "classes.txt": text}))
    assert (annotated.dataset.classes, annotated.colours) == (("roof",), ((255, 0, 0),))
    np.testing.assert_array_equal(labels_of(annotated), stripes(0, 1, 255))


def test_json_in_utf_16_is_recognised_and_counted(tmp_path):
    shape = {"label": "café", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}
    content = coco(CAT, CAT | {"image_id": 2}) | {"images": [{"id": 1}, {"id": 2}]}
    write(tmp_path, {"a.png": PICTURE, "b.png": PICTURE, "coco/all.json": content})
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text(json.dumps({"shapes": [shape]}, ensure_ascii=False), encoding="utf-16")
    assert read_annotated(tmp_path, max_images=2).dataset.classes == ("café",)
    for path in (tmp_path, tmp_path / "coco"):
        with pytest.raises(InputError, match="over 1 labelled images"):
            read_annotated(path, max_images=1)


def test_one_line_names_a_binary_mask(tmp_path):
    annotated = read_annotated(write(tmp_path, PAIR | {"masks/a.png": stripes(0, 255), "classes.txt": "lung"}))
    assert annotated.dataset.classes == ("lung",)
    np.testing.assert_array_equal(labels_of(annotated), stripes(0, 1))


def labelme(*shapes, **fields):
    listed = [dict(zip(("label", "shape_type", "points", "mask"), shape, strict=False)) for shape in shapes]
    return {"shapes": listed, "imagePath": "a.png", "imageData": None, "imageHeight": 40, "imageWidth": 60} | fields


BOX = ("cat", "rectangle", [[29, 19], [10, 10]])


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (BOX, 200),
        (("cat", "rectangle", [[10, 10], [29, 10], [29, 19], [10, 19]]), 200),
        (("cat", "quadrilateral", [[10, 10], [29, 10], [29, 19], [10, 19]]), 200),
        (("cat", None, [[10, 10], [29, 10], [29, 19], [10, 19]]), 200),
        (("cat", "circle", [[20, 15], [26, 23]]), np.pi * 10.5**2),
        (("cat", "line", [[10, 15], [29, 15]]), 200),
        (("cat", "linestrip", [[10, 15], [20, 15], [29, 15]]), 200),
        (("cat", "point", [[20, 15]]), np.pi * 5.5**2),
        (("cat", "mask", [[18, 13], [22, 16]], embedded(np.ones((4, 5), np.uint8))), 20),
    ],
)
def test_labelme_shapes(tmp_path, shape, area):
    labels = labels_of(read_annotated(write(tmp_path, {"a.png": PICTURE, "a.json": labelme(shape)})))
    assert labels[15, 20] == 1 and labels.sum() == pytest.approx(area, rel=0.03)


def test_labelme_groups_join_the_parts_of_an_object(tmp_path):
    squares = [(name, "rectangle", [[10 * n, 0], [10 * n + 5, 5]]) for n, name in enumerate("aaaba")]
    content = labelme(*squares, ("__ignore__", "rectangle", [[40, 0], [45, 5]]))
    for shape, group in zip(content["shapes"], [0, None, 0, 0, None, None], strict=True):
        shape["group_id"] = group
    (sample,) = read_annotated(write(tmp_path, A | {"a.json": content})).dataset.samples
    assert sample.read_objects()[0, ::10].tolist() == [1, 2, 1, 4, 0, 0]


def test_only_a_class_list_reserves_the_word_void(tmp_path):
    write(tmp_path / "labelme", A | {"a.json": labelme(("Void", *BOX[1:]))})
    write(tmp_path / "coco", A | {"c.json": coco(CAT) | {"categories": [{"id": 3, "name": "Void"}]}})
    for folder in tmp_path.iterdir():
        annotated = read_annotated(folder)
        assert annotated.dataset.classes == ("Void",)
        np.testing.assert_array_equal(labels_of(annotated), SQUARE)


def test_labelme_special_labels_and_unlabelled_images(tmp_path):
    shapes = [BOX, ("_background_", "rectangle", [[10, 10], [19, 19]]), ("__ignore__", "rectangle", [[0, 0], [4, 4]])]
    files = {"a.json": labelme(*shapes), "b.json": labelme(imagePath="b.png")}
    annotated = read_annotated(write(tmp_path, files | dict.fromkeys(["a.png", "b.png", "c.png"], PICTURE)))
    assert [sample.classes for sample in annotated.dataset.samples] == [("cat",), ()]
    assert np.bincount(labels_of(annotated).ravel())[[1, 255]].tolist() == [100, 25]
    assert [skip.what for skip in annotated.dataset.skipped] == [str(tmp_path / "c.png")]


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": labelme(BOX, imageData=embedded(PICTURE))},
        {"a.json": labelme(BOX, imagePath="C:\\Users\\me\\A.PNG"), "a.png": PICTURE},
        {"annotations/a.json": labelme(BOX, imagePath="..\\images\\a.png"), "images/a.png": PICTURE},
        {"a.json": labelme(BOX, imagePath="a.json", imageData=embedded(PICTURE))},
        {"a.json": labelme(BOX, imagePath="a.json"), "a.png": PICTURE},
        {"a.json": labelme(BOX), "a.png": PICTURE, "a_mask.png": stripes(0, 1)},
        {"renamed.json": labelme(BOX), "renamed.png": PICTURE, "a.png": ~PICTURE},
        {"renamed.json": labelme(BOX, imageData=embedded(PICTURE)), "a.png": ~PICTURE},
    ],
)
def test_labelme_finds_the_picture_that_was_labelled(tmp_path, files):
    (sample,) = read_annotated(write(tmp_path, files)).dataset.samples
    np.testing.assert_array_equal(sample.read(None)[0], PICTURE)


SQUARE = np.pad(np.ones((10, 20), np.uint8), ((10, 20), (10, 30)))
POLYGON = [10, 10, 30, 10, 30, 20, 10, 20]


def coco(*annotations, **image):
    return {
        "images": [{"id": 1, "file_name": "a.png", "height": 40, "width": 60} | image],
        "categories": [{"id": 7, "name": "dog"}, {"id": 3, "name": "cat"}, {"id": 0, "name": "animals"}],
        "annotations": [{"image_id": 1, "category_id": 3} | annotation for annotation in annotations],
    }


@pytest.mark.parametrize(
    "annotation",
    [
        {"segmentation": [POLYGON]},
        {"segmentation": POLYGON},
        {"segmentation": [[0, 0, 5, 5], [10, 10, 20, 10, 20, 20, 10, 20], [20, 10, 30, 10, 30, 20, 20, 20]]},
        {"segmentation": {"size": [40, 60], "counts": rle.encode(np.asfortranarray(SQUARE))["counts"].decode()}},
        {"segmentation": {"size": [40, 60], "counts": [410, *[10, 30] * 19, 10, 1220]}, "iscrowd": 1},
        {"segmentation": {"size": ["40", "60"], "counts": ["410", *["10", "30"] * 19, "10", "1220"]}},
    ],
)
def test_coco_segmentations(tmp_path, annotation):
    write(tmp_path, {"images/a.png": PICTURE, "labels.json": coco(annotation)})
    for path in (tmp_path, tmp_path / "labels.json"):
        annotated = read_annotated(path)
        assert (annotated.dataset.classes, annotated.values) == (("cat",), (3,))
        np.testing.assert_array_equal(labels_of(annotated), SQUARE)


def test_coco_overlaps_boxes_and_the_official_layout(tmp_path):
    large = {"segmentation": [[0, 0, 40, 0, 40, 40, 0, 40]], "category_id": 7}
    content = coco({"segmentation": [POLYGON]}, large, {"segmentation": [], "bbox": [30, 0, 20, 10]})
    write(tmp_path, {"val2017/a.png": PICTURE, "annotations/instances_val2017.json": content})
    annotated = read_annotated(tmp_path)
    assert (annotated.dataset.classes, annotated.values) == (("cat", "dog"), (3, 7))
    assert np.bincount(labels_of(annotated).ravel())[[1, 2, 255]].tolist() == [200, 1400, 100]
    assert read_annotated(tmp_path, LabelOptions(ignore_index=7)).dataset.classes == ("cat",)


def test_coco_category_zero_is_no_background(tmp_path):
    write(tmp_path, {"a.png": PICTURE, "c.json": coco({"segmentation": [POLYGON], "category_id": 0})})
    assert read_annotated(tmp_path).values == (1,)


A = {"a.png": PICTURE}
CAT = {"segmentation": [POLYGON]}


def test_coco_images_with_no_annotation_are_left_out_unless_asked_for(tmp_path):
    content = coco(CAT)
    content["images"].append({"id": 2, "file_name": "b.png"})
    annotated = read_annotated(write(tmp_path, A | {"c.json": content}), max_images=1)
    (skipped,) = annotated.dataset.skipped
    assert [sample.id for sample in annotated.dataset.samples] == ["a.png"]
    assert skipped.what == "b.png" and "unannotated_as_background=True" in skipped.why

    annotated = read_annotated(write(tmp_path, {"b.png": PICTURE}), LabelOptions(unannotated_as_background=True))
    assert [sample.classes for sample in annotated.dataset.samples] == [("cat",), ()]
    assert not labels_of(annotated, 1).any() and not annotated.dataset.skipped


def test_coco_keeps_the_ids_in_use_and_finds_a_subset_with_a_long_name(tmp_path):
    categories = [{"id": 0, "name": "cat"}, {"id": 3, "name": "cat", "supercategory": "shapes"}]
    content = coco(CAT | {"attributes": {"shapes": 1}}) | {"categories": categories}
    files = {"annotations/instances_batch_1.json": content, "images/batch_1/a.png": PICTURE, "images/1/a.png": ~PICTURE}
    annotated = read_annotated(write(tmp_path, files))
    assert annotated.values == (3,)
    np.testing.assert_array_equal(annotated.dataset.samples[0].read(None)[0], PICTURE)


CORNERS = st.lists(st.tuples(st.floats(-20, 80), st.floats(-20, 60)), min_size=3, max_size=6)


@given(st.lists(st.lists(CORNERS, min_size=1, max_size=2), max_size=4))
def test_coco_objects_have_the_pixels_that_pycocotools_gives(tmp_path_factory, objects):
    outlines = [[POLYGON], *([np.ravel(part).tolist() for part in parts] for parts in objects)]
    content = coco(*({"segmentation": parts} for parts in outlines))
    (sample,) = read_annotated(write(tmp_path_factory.mktemp("coco"), A | {"c.json": content})).dataset.samples
    masks = [rle.decode(rle.merge(rle.frPyObjects(parts, 40, 60))) > 0 for parts in outlines]
    expected = np.zeros((40, 60), int)
    for number, mask in sorted(enumerate(filter(np.any, masks), start=1), key=lambda item: -item[1].sum()):
        expected[mask] = number
    np.testing.assert_array_equal(sample.read_objects(), expected)
    np.testing.assert_array_equal(sample.read_labels(), expected > 0)


def test_coco_run_lengths_that_fall_short_are_refused(tmp_path):
    counts = rle.encode(np.asfortranarray(SQUARE[:, :50]))["counts"].decode()
    write(tmp_path, A | {"c.json": coco({"segmentation": {"size": [40, 60], "counts": counts}})})
    with pytest.raises(InputError, match=r"c\.json.*do not add up"):
        labels_of(read_annotated(tmp_path))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (A, r"(?s)known layout.*images/.*LabelMe.*COCO"),
        (PAIR | {"images/b.png": PICTURE}, r"b\.png has no mask"),
        (PAIR | {"images/a.jpg": PICTURE}, "same name"),
        (PAIR | {"masks/a_mask.png": stripes(1)}, "two masks"),
        (PAIR | {"masks/a.png": stripes(1)[:20]}, r"masks/a\.png is 60×20 pixels, but .*images/a\.png is 60×40"),
        (PAIR | {"masks/a.png": stripes(0)}, "Nothing is labelled"),
        (PAIR | {"classes.txt": "1 cat\n1 cow\n2 dog"}, "'cat' and 'cow' one index"),
        (PAIR | {"classes.txt": "cat\ndog"}, r"index 2, which .*classes\.txt does not name"),
        (A | {"a.json": '{"shapes": ['}, r"a\.json is not valid JSON"),
        (A | {"c.json": coco(CAT) | {"categories": [{"id": 3, "name": " "}]}}, r"c\.json.*category 3 has no name"),
        (A | {"a.json": '{"vers'}, r"a\.json is not valid JSON"),
        (A | {"a.json": {"shapes": [{"label": "x"}]}}, r"a\.json.*'points' is missing"),
        (A | {"a.json": labelme(("x", "star", [[1, 1]]))}, r"Shape 1 in .*a\.json is a 'star'"),
        (A | {"a.json": labelme(BOX, imageWidth=30)}, r"a\.json is 30×40"),
        ({"a.json": labelme(BOX)}, r"a\.png, which was not found"),
        ({"a.json": labelme(BOX, imageData="AAAA")}, r"inside .*a\.json"),
        ({"c.json": coco(CAT)}, r"a\.png, which was not found"),
        (A | {"c.json": coco(CAT, width=30)}, r"c\.json is 30×40"),
        (A | {"c.json": coco({"bbox": [1, 1, 5, 5]})}, "only boxes"),
        (A | {"c.json": coco(CAT | {"category_id": 9})}, "category 9"),
        (A | {"c.json": coco(CAT | {"category_id": None})}, "has no category_id"),
        (
            {
                "images/a.png": PICTURE,
                "annotations/a.png": stripes(1),
                "annotations/c.json": coco({"segments_info": []}),
            },
            "is panoptic COCO",
        ),
        ({"images/a.png": PICTURE, "masks/task-1.png": stripes(1)}, r"a\.png has no mask.*task-1\.png"),
        (A | {"c.json": coco(CAT | {"image_id": 9})}, "image 9"),
        (A | {"c.json": coco({"segmentation": {"size": [40, 60], "counts": [5, 5]}})}, "do not add up"),
        (A | {"c.json": coco(CAT), "d.json": coco(CAT)}, "several COCO files"),
    ],
)
def test_mistakes_name_the_file(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_annotated(write(tmp_path, files))


def test_is_annotated(tmp_path):
    assert not is_annotated(tmp_path / "missing")
    assert not is_annotated(write(tmp_path, A | {"settings.json": {"images": 3}}))
    assert is_annotated(write(tmp_path, PAIR))


def test_camvid(shared):
    annotated = read_annotated(shared / "data/CamVid/dusk")
    assert len(annotated.dataset.samples) == 124 and annotated.dataset.classes[:2] == ("sky", "building")
    assert annotated.values == tuple(range(11))
    sample = annotated.dataset.samples[0]
    stored = np.asarray(Image.open(sample.mask))
    np.testing.assert_array_equal(labels_of(annotated) == 1, stored == 0)
    np.testing.assert_array_equal(labels_of(annotated) == 255, stored == 11)


def test_real_labelme_files_read_alike_from_threads(shared):
    dataset = read_annotated(shared / "data/labelme").dataset
    assert dataset.classes == ("date", "fig", "hazelnut") and len(dataset.samples) == 6
    with ThreadPoolExecutor(4) as pool:
        labels = list(pool.map(lambda sample: sample.read(64)[1], dataset.samples * 2))
    np.testing.assert_array_equal(labels[:6], labels[6:])
    assert np.unique(labels[0]).tolist() == [0, 1, 2, 3]
