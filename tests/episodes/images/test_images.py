import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from episodes.errors import InputError
from episodes.images import blocks, image_shape, read_image, resize_image
from tests.helpers import write_dicom

RGB = np.random.default_rng(0).integers(40, 180, (24, 36, 3), dtype=np.uint8)
GREY = RGB[..., 0]
COPIES = {
    "×257": lambda pixels: pixels.astype(np.uint16) * 257,
    "×256": lambda pixels: pixels.astype(np.uint16) * 256,
    "×16": lambda pixels: pixels.astype(np.uint16) * 16,
    "12-bit rounded": lambda pixels: np.rint(pixels * (4095 / 255)).astype(np.uint16),
    "12-bit cut": lambda pixels: (pixels * (4095 / 255)).astype(np.uint16),
    "plain 16-bit": lambda pixels: pixels.astype(np.uint16),
    "int32": lambda pixels: pixels.astype(np.int32),
    "float 0..1": lambda pixels: (pixels / 255).astype(np.float32),
    "float64 0..1": lambda pixels: pixels / 255,
    "float 0..255": lambda pixels: pixels.astype(np.float32),
}


def widened(pixels):
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def write_png(path, width, height, depth, colour_type, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("clean", [GREY, RGB], ids=["grey", "rgb"])
@pytest.mark.parametrize("copy", COPIES)
def test_deep_copies_give_the_8_bit_pixels_back(tmp_path, copy, clean):
    deep = COPIES[copy](clean)
    np.testing.assert_array_equal(read_image(deep), widened(clean))
    path = tmp_path / "ü.TIF"
    for options in ({}, {"compression": "zlib"}, {"byteorder": ">"}, {"tile": (16, 16)}):
        tifffile.imwrite(path, deep, photometric="rgb" if clean.ndim == 3 else None, **options)
        np.testing.assert_array_equal(read_image(path), widened(clean), err_msg=str(options))
        assert image_shape(path) == (24, 36)


@pytest.mark.parametrize("clean", [GREY, RGB], ids=["grey", "rgb"])
@pytest.mark.parametrize("factor", [16, 257])
def test_16_bit_png(tmp_path, clean, factor):
    rows = [row.tobytes() for row in (clean.astype(np.uint16) * factor).astype(">u2")]
    write_png(tmp_path / "a.png", 36, 24, 16, 2 if clean.ndim == 3 else 0, rows)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), widened(clean))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_planar_tiff(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", RGB.transpose(2, 0, 1).astype(dtype), photometric="rgb")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize(("low", "high", "dtype"), [(30000, 30400, "u2"), (-1000, 400, "i2"), (1e-5, 2e-5, "f4")])
def test_low_contrast_data_is_stretched(low, high, dtype):
    pixels = np.linspace(low, high, 100 * 100).reshape(100, 100).astype(dtype)
    pixels[0, 0] = high * 2
    picture = read_image(pixels)[..., 0]
    assert (picture[0, 1], picture[-1, -1]) == (0, 255)
    assert picture[50, 0] == pytest.approx(128, abs=2)


def test_float_between_levels_keeps_its_brightness():
    np.testing.assert_array_equal(read_image((RGB + 0.3) / 255), RGB)


@pytest.mark.parametrize("gap", [np.nan, -9999, -np.inf, np.finfo(np.float32).min])
def test_missing_values_are_black_and_change_nothing_else(gap):
    pixels, expected = (GREY / 255).astype(np.float32), GREY.copy()
    pixels[:5], expected[:5] = gap, 0
    np.testing.assert_array_equal(read_image(pixels), widened(expected))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGBA", "png"), ("LA", "png"), ("P", "png"), ("CMYK", "tif"), ("1", "bmp")]
)
def test_modes(tmp_path, mode, suffix):
    image = Image.fromarray(RGB).convert(mode)
    path = tmp_path / f"a.{suffix}"
    image.save(path)
    for source in (path, str(path), image):
        np.testing.assert_array_equal(read_image(source), np.asarray(image.convert("RGB")))
        np.testing.assert_array_equal(read_image(source, 16), resize_image(read_image(source), 16))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "float.tif"])
def test_exif_orientation(tmp_path, orientation, suffix):
    path, upright = tmp_path / f"a.{suffix}", Image.fromarray(RGB)
    upright.getexif()[274] = orientation
    if suffix == "float.tif":
        tifffile.imwrite(path, RGB / 255, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    else:
        upright.save(path, exif=upright.getexif())
        with Image.open(path) as opened:
            np.testing.assert_array_equal(read_image(opened), read_image(path))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path) if suffix == "jpg" else upright))
    np.testing.assert_array_equal(read_image(path), expected)
    assert image_shape(path) == expected.shape[:2]


@pytest.mark.parametrize("array", [RGB, RGB[:, ::-1], GREY, GREY[..., None], np.dstack([RGB, GREY]), GREY > 99])
def test_arrays_give_a_new_writable_array(array):
    picture = read_image(array)
    assert picture.shape == (24, 36, 3) and picture.dtype == np.uint8 and picture.max() > 170
    assert picture.flags.writeable and picture.flags.c_contiguous and not np.shares_memory(picture, array)
    assert resize_image(picture, (5, 7)).shape == (5, 7, 3)


DEEP = GREY.astype(np.uint16)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (GREY, {"bits": 8}),
        (DEEP * 16, {}),
        (DEEP * 16, {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        (DEEP * 2 + 100, {"RescaleSlope": 0.5, "RescaleIntercept": -50}),
        (255 - GREY, {"bits": 8, "photometric": "MONOCHROME1"}),
        (4095 - DEEP * 16, {"photometric": "MONOCHROME1"}),
        ((255 - DEEP) * 16, {"photometric": "MONOCHROME1"}),
        (DEEP + 1000, {"WindowCenter": [1128, 40], "WindowWidth": [256, 80]}),
    ],
)
def test_dicom(tmp_path, stored, options):
    path = write_dicom(tmp_path / "IM0001", stored, **options)
    np.testing.assert_array_equal(read_image(path), widened(GREY))
    assert image_shape(path) == (24, 36)


def test_dicom_colour_frames_and_the_missing_extra(tmp_path, monkeypatch):
    np.testing.assert_array_equal(read_image(write_dicom(tmp_path / "a.dcm", RGB, "RGB", 8)), RGB)
    with pytest.raises(InputError, match="2 frames"):
        read_image(write_dicom(tmp_path / "b.dcm", np.stack([DEEP, DEEP])))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"a\.dcm.*\[dicom\]"):
        read_image(tmp_path / "a.dcm")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "dcm"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_truncated_files_are_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    write_dicom(path, DEEP) if suffix == "dcm" else Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read_image(path)


def test_other_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.png"):
        read_image(tmp_path / "nothing.png")
    with pytest.raises(InputError, match="channels last"):
        read_image(RGB.transpose(2, 0, 1))
    for dtype in (np.uint8, np.float64):
        tifffile.imwrite(tmp_path / "stack.tif", np.stack([GREY, GREY]).astype(dtype))
        with pytest.raises(InputError, match="is a stack"):
            read_image(tmp_path / "stack.tif")


def test_the_pixel_limit_is_checked_in_the_header(tmp_path):
    write_png(tmp_path / "large.png", 15000, 16000, 8, 0, [])
    assert image_shape(tmp_path / "large.png") == (16000, 15000)
    write_png(tmp_path / "huge.png", 16000, 16000, 8, 0, [])
    with pytest.raises(InputError, match=r"huge\.png is 16000×16000.*250 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("jpg", mode) for mode in ("L", "RGB", "CMYK")]
    + [("png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("tif", "RGB"), ("bmp", "RGB")],
)
def test_pillows_own_limit_is_neither_used_nor_changed(tmp_path, monkeypatch, suffix, mode):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = 6
    Image.fromarray(RGB).convert(mode).save(path, exif=exif)
    whole, small = read_image(path), read_image(path, 16)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(blocks, "_BLOCK_PIXELS", 200)
    np.testing.assert_array_equal(read_image(path), whole)
    np.testing.assert_allclose(read_image(path, 16), small, atol=1)  # Across or down first rounds differently.
    assert image_shape(path) == whole.shape[:2] and Image.MAX_IMAGE_PIXELS == 10
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.filterwarnings("error")
def test_the_header_of_a_200_megapixel_jpeg(tmp_path):
    path = tmp_path / "a.jpg"
    Image.new("L", (8, 9)).save(path)
    path.write_bytes(path.read_bytes().replace(struct.pack(">BHH", 8, 9, 8), struct.pack(">BHH", 8, 12240, 16320)))
    assert image_shape(path) == (12240, 16320)


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_heic_is_named_with_the_fix(tmp_path, name):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(InputError, match=f"{name} is a HEIC.*Export it as JPEG"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.DNG", "a.nef", "a.CR2", "a.arw", "a.jxl"])
def test_a_raw_photo_is_refused_though_its_thumbnail_could_be_read(tmp_path, name):
    Image.new("RGB", (16, 12)).save(tmp_path / name, "TIFF")
    for read in (read_image, image_shape):
        with pytest.raises(InputError, match=f"{name} is a.*Export it as JPEG"):
            read(tmp_path / name)


def test_reading_imports_nothing_slow():
    code = "import sys, episodes.annotations; assert not {'torch', 'pydicom', 'tifffile'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
