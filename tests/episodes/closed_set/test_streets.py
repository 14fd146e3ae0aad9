import json

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image
from scipy.io import savemat

from episodes.catalog import CLOSED_SETS, find_closed_sets, open_closed_set
from episodes.errors import InputError
from episodes.readers.streets.classes import STREET_CLASSES
from tests.episodes.closed_set.files import save, save_16bit_colour

# Each data set's id for the 19 classes in their order, and last an id that is ignored.
LABEL_IDS = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33, 4]
TRAIN_IDS = [*range(19), 255]
SYNTHIA_IDS = [3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11, 22]
VISTAS_1 = [
    *("marking--general", "construction--barrier--curb", "construction--structure--building"),
    *("construction--barrier--wall", "construction--barrier--fence", "object--support--utility-pole"),
    *("object--traffic-light", "object--traffic-sign--front", "nature--vegetation", "nature--terrain", "nature--sky"),
    *("human--person", "human--rider--bicyclist"),
    *(f"object--vehicle--{name}" for name in ("car", "truck", "bus", "on-rails", "motorcycle", "bicycle", "caravan")),
]
VISTAS_2 = [
    *("marking--continuous--dashed", *VISTAS_1[1:6], "object--traffic-light--pedestrians"),
    *("object--traffic-sign--direction-front", *VISTAS_1[8:11], "human--person--individual", *VISTAS_1[12:19]),
    "marking--discrete--crosswalk-zebra",
]
VISTAS_IDS = list(range(19, -1, -1))
PICTURE = np.random.default_rng(0).integers(0, 256, (6, 20, 3), np.uint8)


def plane(ids):
    return np.tile(np.array(ids, np.uint8), (6, 1))


def grey(ids):
    return lambda path: save(path, plane(ids))


def gta_palette(path):
    save(path, plane([*LABEL_IDS[:19], 34]), palette=dict(zip(LABEL_IDS, STREET_CLASSES.colours, strict=False)))


def synthia_channels(path):
    classes = plane(SYNTHIA_IDS).astype(np.uint16)
    save_16bit_colour(path, np.dstack([classes, classes * 0 + 700, classes * 0]))


def vistas_palette(path):
    save(path, plane(VISTAS_IDS), palette={index: (200 - index, index, 9) for index in range(1, 20)})


def write_config(path, labels):
    path.write_text(json.dumps({"labels": [{"name": name} for name in [*labels[::-1], "construction--flat--road"]]}))


CITY = "leftImg8bit/{s}/ulm/ulm_000000_{n}_leftImg8bit.png", "gtFine/{s}/ulm/ulm_000000_{n}_gtFine_labelIds.png"
ACDC = "rgb_anon/{s}/GOPR1/GOPR1_frame_{n}_rgb_anon.png", "gt/{s}/GOPR1/GOPR1_frame_{n}_gt_labelIds.png"
PARTS = {
    "gta5": [""],
    "synthia": [""],
    "cityscapes": ["train", "val"],
    "bdd100k": ["train", "val"],
    "mapillary": ["training", "validation"],
    "acdc": ["fog/train", "night/val"],
    "kitti": ["training"],
}
LAYOUTS = {
    "gta5": ("images/{n}.png", "labels/{n}.png", gta_palette),
    "gta5 unzipped apart": ("01_images/images/{n}.png", "01_labels/labels/{n}.png", gta_palette),
    "synthia": ("RAND_CITYSCAPES/RGB/{n}.png", "RAND_CITYSCAPES/GT/LABELS/{n}.png", synthia_channels),
    "cityscapes": (*CITY, grey(LABEL_IDS)),
    "cityscapes in capitals": (CITY[0].replace("leftImg", "LEFTIMG"), CITY[1].replace(".png", ".PNG"), grey(LABEL_IDS)),
    "cityscapes unzipped apart": (
        f"leftImg8bit_trainvaltest/{CITY[0]}",
        f"gtFine_trainvaltest/{CITY[1]}",
        grey(LABEL_IDS),
    ),
    "cityscapes converted": (CITY[0], CITY[1].replace("Ids", "TrainIds"), grey(TRAIN_IDS)),
    "bdd100k": ("bdd100k/images/10k/{s}/{n}.jpg", "bdd100k/labels/sem_seg/masks/{s}/{n}.png", grey(TRAIN_IDS)),
    "bdd100k unzipped apart": (
        "bdd100k_images_10k/bdd100k/images/10k/{s}/{n}.jpg",
        "bdd100k_sem_seg_labels_trainval/bdd100k/labels/sem_seg/masks/{s}/{n}.png",
        grey(TRAIN_IDS),
    ),
    "bdd100k seg": ("bdd100k/seg/images/{s}/{n}.jpg", "bdd100k/seg/labels/{s}/{n}_train_id.png", grey(TRAIN_IDS)),
    "bdd100k seg maps": ("10k/{s}/{n}.jpg", "bdd100k_seg_maps/labels/{s}/{n}_train_id.png", grey(TRAIN_IDS)),
    "mapillary": ("{s}/images/{n}.jpg", "{s}/labels/{n}.png", vistas_palette),
    "mapillary v1.2": ("{s}/images/{n}.jpg", "{s}/v1.2/labels/{n}.png", vistas_palette),
    "mapillary v2.0": ("{s}/images/{n}.jpg", "{s}/v2.0/labels/{n}.png", vistas_palette),
    "acdc": (*ACDC, grey(LABEL_IDS)),
    "acdc unzipped apart": (f"rgb_anon_trainvaltest/{ACDC[0]}", f"gt_trainval/{ACDC[1]}", grey(LABEL_IDS)),
    "kitti": ("data_semantics/{s}/image_2/{n}_10.png", "data_semantics/{s}/semantic/{n}_10.png", grey(LABEL_IDS)),
}


def write(root, layout, count=4):
    name, _, version = layout.partition(" ")
    image, mask, write_mask = LAYOUTS[layout]
    for part in PARTS[name]:
        for number in range(1, count + 1):
            save(root / image.format(s=part, n=f"{number:05d}"), PICTURE)
            write_mask(root / mask.format(s=part, n=f"{number:05d}"))
    if name == "mapillary":
        config = f"config_{version}.json" if version else "config.json"
        write_config(root / config, VISTAS_2 if version == "v2.0" else VISTAS_1)
    return name


def test_every_benchmark_has_a_layout_here():
    assert {*PARTS, "custom"} == set(CLOSED_SETS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_contract(layout, tmp_path):
    name = write(tmp_path / "shelf" / "download", layout)
    assert find_closed_sets(tmp_path) == [name]
    train, val, test = (open_closed_set(tmp_path, split) for split in ("train", "val", "test"))
    assert [len(each.samples) for each in (train, val, test)] == [3, 1, 4]
    assert not set(train.samples) & set(val.samples)
    assert len(PARTS[name]) == 1 or not {*train.samples, *val.samples} & set(test.samples)
    for each in (train, val, test):
        assert (each.name, each.table, each.skipped) == (name, STREET_CLASSES, ())
        assert "where the benchmark has" in each.notes[0]
        assert each.scored == tuple(index for index in range(19) if name != "synthia" or index not in (9, 14, 16))
        assert [scene.id for scene in each.samples] == sorted(scene.id for scene in each.samples)
        image, labels = each.samples[0].read(None)
        assert (image.shape, image.dtype, labels.dtype) == (PICTURE.shape, np.uint8, np.uint8)
        np.testing.assert_array_equal(labels, plane(TRAIN_IDS))

    save(test.samples[0].image, PICTURE[:5])
    test.samples[1].mask.unlink()
    damaged = open_closed_set(tmp_path / "shelf" / "download", "test", name)
    assert damaged.samples == test.samples[2:]
    assert [item.why for item in damaged.skipped] == ["its label has another size", "an image with no mask"]
    assert "images left out because their label has another size: 1" in damaged.notes


def test_a_shelf_asks_which_and_keeps_the_sets_apart(tmp_path):
    for number, name in enumerate(PARTS):
        write(tmp_path / str(number), name, count=1)
    assert find_closed_sets(tmp_path) == list(PARTS)
    with pytest.raises(InputError, match="`benchmark`: gta5, synthia, cityscapes"):
        open_closed_set(tmp_path, "test")
    for number, name in enumerate(PARTS):
        assert open_closed_set(tmp_path, "test", name).samples[0].image.is_relative_to(tmp_path / str(number))


def test_wrong_requests_say_what_is_expected(tmp_path):
    with pytest.raises(InputError, match=r"gtFine/val/\*_gtFine_labelIds.png"):
        open_closed_set(tmp_path, "test", "cityscapes")
    with pytest.raises(InputError, match=r"(?s)does not exist.*for kitti.*masks/<name>.png"):
        open_closed_set(tmp_path / "absent", "test")
    with pytest.raises(InputError, match="Choose one of gta5"):
        open_closed_set(tmp_path, "test", "gta")
    save(tmp_path / CITY[0].format(s="val", n=1), PICTURE)
    save(tmp_path / CITY[1].format(s="val", n=1), plane(LABEL_IDS))
    with pytest.raises(InputError, match=r"train split of cityscapes.*leftImg8bit/train"):
        open_closed_set(tmp_path, "train")


def test_only_the_19_classes_are_scored_on_a_benchmark(tmp_path):
    write(tmp_path, "kitti")
    respelt = replace(STREET_CLASSES, names=tuple(name.replace(" ", "_").title() for name in STREET_CLASSES.names))
    assert open_closed_set(tmp_path, "test", table=respelt).table == respelt
    with pytest.raises(InputError, match="kitti is labelled with the 19 classes"):
        open_closed_set(tmp_path, "test", table=replace(respelt, names=respelt.names[::-1]))


def test_gta5_follows_its_split_file(tmp_path):
    write(tmp_path, "gta5", count=5)
    save(tmp_path / "labels" / "00001_labelTrainIds.png", plane(TRAIN_IDS))
    assert "official split" in open_closed_set(tmp_path, "val").notes[-1]
    (tmp_path / "read_mapping").mkdir()
    file = tmp_path / "read_mapping" / "split.mat"
    savemat(file, {"trainIds": [[2.0], [5.0], [9.0]], "valIds": [[1], [3]], "testIds": [[4]]})
    for split, ids in {"train": ["00002", "00005"], "val": ["00001", "00003"], "test": ["00004"]}.items():
        opened = open_closed_set(tmp_path, split)
        assert ([scene.id for scene in opened.samples], opened.skipped) == (ids, ())
    file.write_bytes(b"cut")
    with pytest.raises(InputError, match=r"split\.mat does not hold"):
        open_closed_set(tmp_path, "train")


def test_images_and_labels_are_gta5_only_with_a_sign_of_it(tmp_path):
    save(tmp_path / "data" / "images" / "00001.png", PICTURE)
    mask = save(tmp_path / "data" / "labels" / "00001.png", plane(LABEL_IDS))
    assert find_closed_sets(tmp_path) == ["custom"]
    assert open_closed_set(tmp_path / "data", "test", "gta5").samples[0].read(None)[1][0].tolist() == TRAIN_IDS
    for pixels, message in ((plane(TRAIN_IDS), "holds 255"), (PICTURE, "holds colours")):
        save(mask, pixels)
        with pytest.raises(InputError, match=f'{message}.*benchmark="custom"'):
            open_closed_set(tmp_path / "data", "test", "gta5")


def test_synthia_sequences_are_refused(tmp_path):
    save(tmp_path / "RGB/Stereo_Left/Omni_F/0.png", PICTURE)
    synthia_channels(tmp_path / "GT/LABELS/Stereo_Left/Omni_F/0.png")
    with pytest.raises(InputError, match="SYNTHIA-RAND-CITYSCAPES"):
        open_closed_set(tmp_path, "train")


def test_acdc_joins_its_conditions_without_reference_images(tmp_path):
    write(tmp_path, "acdc", count=1)
    save(tmp_path / ACDC[0].format(s="snow/val", n="00001"), PICTURE)
    save(tmp_path / ACDC[1].format(s="snow/val", n="00001"), plane(LABEL_IDS))
    save(tmp_path / "gt/snow/val/GOPR1/GOPR1_frame_00001_gt_labelColor.png", PICTURE)
    save(tmp_path / "rgb_anon/snow/val_ref/GOPR1/GOPR1_frame_00001_rgb_ref_anon.png", PICTURE)
    opened = open_closed_set(tmp_path, "test")
    assert ([scene.id.split("/")[0] for scene in opened.samples], opened.skipped) == (["night", "snow"], ())


def test_mapillary_prefers_the_published_labels_and_needs_their_config(tmp_path):
    write(tmp_path, "mapillary v2.0", count=1)
    assert "v2.0" in open_closed_set(tmp_path, "test").notes[-1]
    write(tmp_path, "mapillary v1.2", count=1)
    assert "v1.2" in open_closed_set(tmp_path, "test").samples[0].mask.parts
    (tmp_path / "config_v1.2.json").unlink()
    with pytest.raises(InputError, match=r"config_v1\.2\.json is missing"):
        open_closed_set(tmp_path, "test")


def test_a_jpeg_that_fits_as_stored_is_not_turned(tmp_path):
    write(tmp_path, "mapillary", count=1)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PICTURE).save(tmp_path / "validation/images/00001.jpg", exif=exif)
    assert open_closed_set(tmp_path, "test").samples[0].read(None)[0].shape == PICTURE.shape
