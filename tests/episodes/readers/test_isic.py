import numpy as np
import pytest
from PIL import Image

from episodes.catalog import open_dataset
from episodes.dataset import Skipped
from episodes.errors import InputError
from episodes.readers.isic import CLASS_LIST
from episodes.readers.isic_classes import read_class_table
from tests import layouts


def test_shrunk_images_get_shrunk_masks(tmp_path):
    dataset = open_dataset("isic", layouts.isic_prepared(tmp_path, shrunk=True))
    image, labels = dataset.samples[0].read(None)
    assert image.shape == (32, 32, 3)
    np.testing.assert_array_equal(labels, layouts.box(0, 32, 32))
    assert "the images were shrunk after the download" in dataset.notes


def test_a_mask_smaller_than_its_image_is_refused(tmp_path):
    masks = layouts.isic_prepared(tmp_path) / "ISIC" / layouts.ISIC_MASKS
    layouts.save(masks / "ISIC_0000000_segmentation.png", layouts.box(0, 10, 10))
    with pytest.raises(InputError, match=r"ISIC_0000000_segmentation\.png is 10×10 .*ISIC_0000000\.jpg is 64×48"):
        open_dataset("isic", tmp_path).samples[0].read(400)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_stale_exif_tag_does_not_turn_the_image_off_its_mask(tmp_path, orientation):
    path = layouts.isic_download(tmp_path) / "ISIC2018" / layouts.ISIC_IMAGES / "ISIC_0000000.jpg"
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(layouts.box(0) * 255).save(path, exif=exif)
    dataset = open_dataset("isic", tmp_path)
    image, labels = dataset.samples[0].read(None)
    np.testing.assert_array_equal(image[..., 0] > 128, labels)


def test_without_the_class_list_there_is_one_class(tmp_path):
    (layouts.isic_prepared(tmp_path) / "splits/isic/class_id.csv").unlink()
    dataset = open_dataset("isic", tmp_path)
    assert (dataset.classes, len(dataset.samples)) == (("lesion",), 18)
    assert "class_id.csv could not be had" in dataset.notes[1]


def test_the_nearest_list_wins_and_unlisted_images_are_reported(tmp_path):
    layouts.save_lines(layouts.isic_prepared(tmp_path) / "ISIC/class_id.csv", ["ID,Class", "ISIC_0000000,melanoma"])
    dataset = open_dataset("isic", tmp_path)
    assert [(sample.id, sample.classes) for sample in dataset.samples] == [("ISIC_0000000", ("melanoma",))]
    assert dataset.skipped[0] == Skipped("ISIC_0000001", "not in class_id.csv")


@pytest.mark.parametrize(
    "text",
    [
        "ID,Class\nISIC_1,nevus\nISIC_2,seborrheic_keratosis",
        "\ufeffid;CLASS\r\nisic_1; Nevus\r\n;\r\nISIC_2;Seborrheic Keratosis\r\n",
        "Lesions, by class\n\nClass\tID\tnote\nnevus\tISIC_1\nseborrheic-keratosis\tISIC_2\ta, b\n\nExported today\n",
        'sep=,\r,"ID","Class"\r0,"ISIC_1","nevus"\r1,ISIC_2,seborrheic_keratosis\r2,ISIC_1,nevus\r',
        "ID,Class\nISIC_1,nevus\nID,Class\nISIC_2,seborrheic_keratosis\nTotal,2\n",
        "ISIC_1,nevus\nISIC_2,seborrheic_keratosis\n",
        "image_id,diagnosis\nISIC_1.jpg,nevus\nISIC_2.jpg,seborrheic_keratosis\n",
    ],
)
def test_class_table_as_people_save_it(tmp_path, text):
    (tmp_path / "class_id.csv").write_bytes(text.encode())
    assert read_class_table(tmp_path / "class_id.csv") == {"ISIC_1": "nevus", "ISIC_2": "seborrheic_keratosis"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,Class\nISIC_1,2", "line 2: ISIC_1 needs exactly one of nevus"),
        ("ID,Class\n\nISIC_1", "line 3: ISIC_1 needs exactly one of nevus"),
        ("ID,Class,Guess\nISIC_1,nevus,melanoma", "line 2: ISIC_1 needs exactly one of nevus"),
        ("ID,Class\nISIC_1,nevus\nISIC_1,melanoma", "line 3: ISIC_1 is both nevus and melanoma"),
        ("ID,Class\n1,nevus", "names no image"),
    ],
)
def test_unclear_class_tables_are_refused(tmp_path, text, message):
    (tmp_path / "class_id.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_class_table(tmp_path / "class_id.csv")


def test_real_sample(shared):
    classes = [sample.classes[0] for sample in open_dataset("isic", shared / "data").samples]
    assert [classes.count(name) for name in layouts.ISIC_CLASSES] == [194, 59, 10]
    official = read_class_table(shared / "data/splits/isic/class_id.csv")
    assert CLASS_LIST.notes(map(",".join, official.items())) == ()
