"""An image that is saved in any supported lossless way reads back the same."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from episodes.images import image_shape, read_image, resize_image
from tests.helpers import write_dicom

DEPTHS = {"u1": 1, "u2": 257, "u4": 1, "i2": 16, "f4": 1 / 255, "f8": 1}
# What each EXIF orientation stores for an upright picture.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@st.composite
def pictures(draw):
    shape = draw(st.integers(6, 40)), draw(st.integers(6, 40)), *draw(st.sampled_from([(), (3,)]))
    return np.random.default_rng(draw(st.integers(0, 999))).integers(0, 256, shape, dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


def deepen(picture, dtype):
    return (picture.astype(float) * DEPTHS[dtype]).astype(dtype)


def assert_reads_back(path, picture):
    expected = picture if picture.ndim == 3 else np.dstack([picture] * 3)
    np.testing.assert_array_equal(read_image(path), expected)
    np.testing.assert_array_equal(read_image(path, 16), resize_image(expected, 16))
    assert image_shape(path) == picture.shape[:2]


@settings(max_examples=100)
@given(
    picture=pictures(),
    dtype=st.sampled_from(list(DEPTHS)),
    orientation=st.sampled_from(list(STORED)),
    planar=st.booleans(),
    as_grey_bands=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "compression": st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
            "tile": st.sampled_from([None, (16, 16)]),
            "rowsperstrip": st.integers(1, 40),
        }
    ),
)
def test_tiff(folder, picture, dtype, orientation, planar, as_grey_bands, options):
    stored = STORED[orientation](deepen(picture, dtype))
    if picture.ndim == 3:
        stored = np.moveaxis(stored, 2, 0) if planar else stored
        options["photometric"] = "minisblack" if as_grey_bands else "rgb"
        options["planarconfig"] = "separate" if planar else "contig"
    tifffile.imwrite(folder / "a.tif", stored, extratags=[(274, "H", 1, orientation)], **options)
    assert_reads_back(folder / "a.tif", picture)


@given(pictures(), st.sampled_from(["png", "webp"]), st.sampled_from(list(STORED)), st.booleans())
def test_formats_with_exif_and_alpha(folder, picture, suffix, orientation, alpha):
    image, exif = Image.fromarray(STORED[orientation](picture)), Image.Exif()
    exif[274] = orientation
    if alpha:
        image.putalpha(200)
    image.save(folder / f"a.{suffix}", exif=exif, lossless=True)
    assert_reads_back(folder / f"a.{suffix}", picture)


@given(pictures(), st.sampled_from(["bmp", "pnm", "jp2", "j2k", "gif"]))
def test_plain_formats(folder, picture, suffix):
    if suffix == "gif" and picture.ndim == 3:
        picture = picture & 0b1100_0000  # Few enough colours for a palette.
    Image.fromarray(picture).save(folder / f"a.{suffix}")
    assert_reads_back(folder / f"a.{suffix}", picture)


@pytest.mark.parametrize("suffix", ["png", "jp2", "pnm", "dcm"])
@given(picture=pictures(), factor=st.sampled_from([1, 16, 256, 257]))
def test_16_bits(folder, suffix, picture, factor):
    deep, path = picture.astype(np.uint16) * factor, folder / f"deep.{suffix}"
    if suffix == "png":
        path.write_bytes(imagecodecs.png_encode(deep))
    elif suffix == "jp2":
        path.write_bytes(imagecodecs.jpeg2k_encode(deep, reversible=True))
    elif suffix == "pnm":
        header = f"P{6 if deep.ndim == 3 else 5}\n# 12 bits\n{deep.shape[1]} {deep.shape[0]}\n65535\n"
        path.write_bytes(header.encode() + deep.astype(">u2").tobytes())
    else:
        write_dicom(path, deep, "RGB" if deep.ndim == 3 else "MONOCHROME2", 16)
    assert_reads_back(path, picture)
