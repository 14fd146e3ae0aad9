import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from episodes.errors import InputError
from episodes.images import image_shape, read_image, tiff
from episodes.images.decoding import decode

RGB = np.random.default_rng(0).integers(40, 180, (24, 36, 3), dtype=np.uint8)
GREY = RGB[..., 0]
RAMP = np.tile(np.linspace(0, 1, 64), (8, 1))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def no_data_tag(value):
    return [(42113, "s", 0, str(value), True)]


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("i1", -100, 100), ("u4", 0, 4e9), ("i2", -1000, 1000), ("f2", 0, 1), ("f4", -3, 3), ("i8", -1e5, 1e5)],
)
def test_every_sample_type_rises_from_black_to_white(path, byteorder, dtype, low, high):
    tifffile.imwrite(path, (low + RAMP * (high - low)).astype(dtype), byteorder=byteorder, compression="zlib")
    np.testing.assert_allclose(read_image(path)[..., 0], RAMP * 255, atol=2)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[("1", kind) for kind in ("raw", "group3", "group4", "tiff_ccitt", "packbits")],
        *[(mode, "tiff_lzw") for mode in ("L", "LA", "P", "RGBA", "RGBX", "CMYK", "YCbCr")],
        *[(mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")],
    ],
)
def test_files_that_libtiff_wrote(path, mode, compression):
    Image.fromarray(RGB).convert(mode).save(path, compression=compression)
    with Image.open(path) as expected:
        np.testing.assert_allclose(read_image(path), np.asarray(expected.convert("RGB")), atol=1)
    assert decode(path).lossy == (compression == "jpeg")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_is_turned_upright(path, orientation):
    image = Image.fromarray(RGB)
    ycbcr = np.asarray(image.convert("YCbCr"))
    tifffile.imwrite(path, ycbcr, photometric="ycbcr", subsampling=(1, 1), extratags=[(274, "H", 1, orientation)])
    image.getexif()[274] = orientation
    np.testing.assert_allclose(read_image(path), np.asarray(ImageOps.exif_transpose(image)), atol=3)


@pytest.mark.parametrize("stored", [GREY, GREY.astype(np.uint16) * 257, GREY > 99], ids=["8", "16", "1"])
def test_white_is_zero_is_shown_inverted_and_decoded_as_stored(path, stored):
    tifffile.imwrite(path, stored, photometric="miniswhite")
    np.testing.assert_array_equal(read_image(path), 255 - read_image(stored))
    np.testing.assert_array_equal(decode(path).pixels, stored)


@pytest.mark.parametrize("photometric", [0, 1])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_fax_file_gives_what_a_plain_one_does(tmp_path, photometric, orientation):
    for compression in ("group4", "packbits"):
        tags = {262: photometric, 274: orientation}
        Image.fromarray(GREY > 100).save(tmp_path / f"{compression}.tif", compression=compression, tiffinfo=tags)
    fax, plain = tmp_path / "group4.tif", tmp_path / "packbits.tif"
    np.testing.assert_array_equal(decode(fax).pixels, decode(plain).pixels)
    np.testing.assert_array_equal(read_image(fax), read_image(plain))


def test_four_bit_grey(path):
    # Packed here, since not every version of imagecodecs can.
    nibbles = np.pad(GREY >> 4, ((0, 0), (0, GREY.shape[1] % 2)))
    tifffile.imwrite(path, nibbles[:, ::2] << 4 | nibbles[:, 1::2], metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
        tiff.pages[0].tags["BitsPerSample"].overwrite(4)
    np.testing.assert_array_equal(read_image(path)[..., 0], (GREY >> 4) * 17)
    np.testing.assert_array_equal(decode(path).pixels, GREY >> 4)


def test_a_palette_keeps_its_indices_and_its_no_data_is_black(path):
    colours = np.random.default_rng(1).integers(1, 256, (256, 3))
    tifffile.imwrite(path, GREY, colormap=(colours.T * 257).astype(np.uint16), extratags=no_data_tag(50))
    image = decode(path).pixels
    assert image.mode == "P" and image.getpalette() == colours.ravel().tolist()
    np.testing.assert_array_equal(image, GREY)
    colours[50] = 0
    np.testing.assert_array_equal(read_image(path), colours[GREY])


@pytest.mark.parametrize(("dtype", "mark"), [("u2", 60000), ("u2", 0), ("i2", -20000), ("f4", -99999.9), ("u1", 255)])
def test_declared_no_data_is_black_and_left_out_of_the_range(path, dtype, mark):
    clean = RGB if dtype == "u1" else (RGB * 3.3 + 9000).astype(dtype)
    tifffile.imwrite(
        path, np.concatenate([clean, np.full_like(clean, mark)]), photometric="rgb", extratags=no_data_tag(mark)
    )
    assert decode(path).no_data == mark
    np.testing.assert_array_equal(read_image(path), np.concatenate([read_image(clean), 0 * RGB]))


def test_gdals_usual_float_no_data_is_read_in_silence(path, caplog):
    tifffile.imwrite(path, GREY.astype(np.float32), extratags=no_data_tag("-3.40282346638528860e+38"))
    assert decode(path).no_data == np.finfo(np.float32).min and not caplog.records


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("bands", "band"), [(2, 0), (2, 1), (4, 0), (4, 3)])
def test_an_object_in_any_one_band_is_seen(path, dtype, bands, band):
    pixels = np.full((24, 36, bands), 20, dtype)
    pixels[:8, :, band] = 240
    tifffile.imwrite(path, pixels, photometric="minisblack", extrasamples=["unspecified"] * (bands - 1))
    picture = read_image(path).astype(int)
    assert not decode(path).has_alpha and (picture[0, 0] - picture[-1, 0]).max() >= 110


def test_a_fourth_band_of_measurements_in_an_array_is_seen():
    pixels = np.random.default_rng(0).integers(300, 400, (24, 36, 4), dtype=np.uint16)
    pixels[:8, :, 3] += 900
    picture = read_image(pixels)
    assert picture[:8].min() > picture[8:].max() + 60
    np.testing.assert_array_equal(read_image(np.dstack([RGB, GREY]) / 255), RGB)


def test_declared_alpha_is_dropped(path):
    tifffile.imwrite(path, np.dstack([RGB, GREY]), photometric="rgb", extrasamples=["unassalpha"])
    assert decode(path).has_alpha
    np.testing.assert_array_equal(read_image(path), RGB)
    halved = np.dstack([RGB // 2, np.full_like(GREY, 128)])
    tifffile.imwrite(path, halved, photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_allclose(read_image(path), RGB, atol=2)


def test_previews_overviews_and_masks_are_no_stack(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::4, ::4], subfiletype=1)
        writer.write(RGB)
        writer.write(GREY > 0, subfiletype=4, photometric="mask")
        writer.write(RGB[::2, ::2], subfiletype=1)
    assert image_shape(path) == (24, 36)
    np.testing.assert_array_equal(read_image(path), RGB)


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (np.stack([GREY] * 5), {"imagej": True, "truncate": True}, "is a stack"),
        (np.stack([GREY] * 5), {"volumetric": True, "tile": (16, 16)}, "is a stack"),
        (np.stack([GREY] * 5), {"planarconfig": "separate"}, "has 5 bands"),
        (GREY.astype(np.complex64), {}, "not real numbers"),
    ],
)
def test_refusals(path, pixels, options, message):
    tifffile.imwrite(path, pixels, **options)
    with pytest.raises(InputError, match=rf"a\.tif .*{message}"):
        read_image(path)


@pytest.mark.parametrize("compression", ["jpeg", "lzw"])
def test_compressed_pixels_that_end_early_are_refused(path, compression):
    tifffile.imwrite(path, RGB, compression=compression)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


def test_samples_that_are_too_many_for_memory_are_refused_before_they_are_read(path):
    tifffile.imwrite(path, shape=(13_000, 13_000, 3), dtype=np.float32, photometric="rgb")  # A sparse file.
    with pytest.raises(InputError, match=r"a\.tif holds 2\.03 GB of samples, over the limit of 2\."):
        read_image(path)


def test_a_compressed_strip_counts_beside_the_image(path, monkeypatch):
    monkeypatch.setattr(tiff, "_MOST_BYTES_WHILE_DECODING", 1.3 * RGB.nbytes)
    for fitting in ({}, {"compression": "zlib", "rowsperstrip": 2}):
        tifffile.imwrite(path, RGB, **fitting)
        np.testing.assert_array_equal(read_image(path), RGB)
    tifffile.imwrite(path, RGB, compression="zlib", rowsperstrip=len(RGB))
    with pytest.raises(InputError, match="Save it in tiles"):
        read_image(path)
