"""A label map, saved in any supported way, reads back the same through every reader."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from episodes.annotations import read_annotated
from episodes.catalog import open_closed_set
from tests.episodes.masks.drawing import read, write_image, write_tiff

STRAY = 5
"""The label that stray pixels are drawn with. The classes are 1 to 4."""
INDICES = np.uint8([0, 1, 2, 3, 4, 77])
GREYS = np.uint8([0, 63, 127, 191, 255, 1])
COLOURS = np.uint8([(0, 0, 0), (0, 0, 255), (0, 200, 0), (128, 0, 0), (255, 0, 0), (9, 99, 9)])
ON_WHITE = np.uint8([(255, 255, 255), *COLOURS[1:STRAY], (0, 0, 0)])
OPAQUE = np.uint8([(*colour, 255) for colour in COLOURS])
ON_CLEAR = np.uint8([(255, 255, 255, 0), (0, 0, 0, 255), (0, 200, 0, 100), *OPAQUE[3:]])
COLOUR_MAP = np.pad(COLOURS.T.astype(np.uint16) * 257, ((0, 0), (0, 250)))


def as_picture(paints, ending, mode=None):
    def save(stem, labels):
        image = Image.fromarray(paints[labels])
        (image.convert(mode) if mode else image).save(stem.with_suffix(ending))
        return stem.with_suffix(ending)

    return save


def with_palette(ending):
    def save(stem, labels):
        image = Image.fromarray(np.uint8([0, 1, 2, 3, 4, 9])[labels])
        image.putpalette([*COLOURS[:STRAY].ravel().tolist(), *[50] * 15])
        image.save(stem.with_suffix(ending))
        return stem.with_suffix(ending)

    return save


def as_tiff(paints, **options):
    return lambda stem, labels: write_tiff(stem.with_suffix(".tif"), paints[labels], **options)


WAYS = {
    "grey PNG": as_picture(INDICES, ".png"),
    "grey levels": as_picture(GREYS, ".png"),
    "indices as RGB": as_picture(INDICES, ".png", "RGB"),
    "grey with alpha": as_picture(GREYS, ".png", "LA"),
    "16-bit PNG": as_picture(INDICES.astype(np.uint16), ".png"),
    "16-bit levels": as_picture(GREYS * np.uint16(257), ".png"),
    "RGB PNG": as_picture(COLOURS, ".png"),
    "RGBA PNG": as_picture(OPAQUE, ".png"),
    "on white": as_picture(ON_WHITE, ".png"),
    "on transparency": as_picture(ON_CLEAR, ".png"),
    "grey BMP": as_picture(INDICES, ".bmp"),
    "RGB BMP": as_picture(COLOURS, ".bmp"),
    "palette PNG": with_palette(".png"),
    "palette BMP": with_palette(".bmp"),
    "palette TIFF": as_tiff(INDICES, photometric="palette", colormap=COLOUR_MAP),
    "white-is-zero TIFF": as_tiff(INDICES, photometric="miniswhite", compression="packbits"),
    "big-endian TIFF": as_tiff(INDICES.astype(np.uint16), photometric="miniswhite", byteorder=">"),
    "signed TIFF": as_tiff(INDICES.astype(np.int8), compression="lzw"),
    "tiled TIFF": as_tiff(INDICES.astype(np.int32), compression="zlib", tile=(16, 16)),
    "float TIFF": as_tiff(INDICES.astype(np.float32), compression="zstd"),
    "RGB TIFF": as_tiff(COLOURS, photometric="rgb", compression="lzw"),
    "16-bit RGB TIFF": as_tiff(COLOURS * np.uint16(257), photometric="rgb"),
    "RGBA TIFF": as_tiff(ON_CLEAR, photometric="rgb", extrasamples=["unassalpha"]),
}


@st.composite
def label_maps(draw):
    """Two label maps with all of 1 to 4 classes between them, and the same with a few stray pixels in the first."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    classes = draw(st.integers(1, 4))
    tiles = random.integers(0, classes + 1, (2, 3, 4)) * (random.random((2, 3, 4)) < 0.6)
    tiles[0, 0, :classes] = np.arange(1, classes + 1)
    tiles[1, 0, 0] = 1
    truth = np.pad(tiles, ((0, 0), (1, 1), (1, 1))).repeat(7, 1).repeat(7, 2).astype(np.uint8)
    drawn = truth.copy()
    for row, column in draw(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), max_size=3)):
        drawn[0, 7 * row + 3, 7 * column + 3] = STRAY
    return truth, drawn


def read_support_folder(folder):
    dataset = read_annotated(folder).dataset
    for sample in dataset.samples:
        positions = np.array([0, *(dataset.classes.index(name) + 1 for name in sample.classes)])
        yield positions[sample.read_labels()]


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=6)
@given(label_maps())
def test_a_saved_label_map_reads_back_the_same(way, tmp_path_factory, maps):
    truth, drawn = maps
    folder = tmp_path_factory.mktemp("saved")
    (folder / "masks").mkdir()
    paths = []
    for number, labels in enumerate(drawn):
        write_image(folder, number, labels.shape)
        paths.append(WAYS[way](folder / "masks" / str(number), labels))
    assert_array_equal(read(*paths).labels, truth)
    assert_array_equal(list(read_support_folder(folder)), truth)
    assert_array_equal([sample.read(None)[1] for sample in open_closed_set(folder, "test").samples], truth)


@given(label_maps(), st.sampled_from([INDICES, GREYS, COLOURS, ON_CLEAR]), st.sampled_from(["u1", "i4", "i8", "f8"]))
def test_an_array_reads_back_the_same(maps, paints, dtype):
    truth, drawn = maps
    assert_array_equal(read(*paints.astype(dtype)[drawn]).labels, truth)


@pytest.mark.parametrize("photometric", ["miniswhite", "minisblack"])
@pytest.mark.parametrize("white", [True, np.uint8(255), np.uint16(255), np.uint16(65535)])
def test_a_binary_tiff_is_read_by_its_stored_values(photometric, white, tmp_path):
    truth = np.pad(np.ones((4, 6), bool), 5)
    assert_array_equal(read(write_tiff(tmp_path / "a.tif", truth * white, photometric=photometric)).labels[0], truth)
