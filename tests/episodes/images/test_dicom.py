import json
from dataclasses import asdict

import numpy as np
import pytest
from pydicom import Dataset

from episodes.images import IntensityScale, read_image, shared_scale
from episodes.images.decoding import decode
from tests.helpers import write_dicom

RAMP = np.tile(np.linspace(0, 4095, 64), (8, 1)).astype(np.uint16)


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return [dataset]


def table(descriptor, data):
    dataset = Dataset()
    dataset.add_new("LUTDescriptor", "US", descriptor)
    dataset.add_new("LUTData", "OW" if isinstance(data, bytes) else "US", data)
    return [dataset]


WINDOW = {"WindowCenter": 40, "WindowWidth": 801}
HOUNSFIELD = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOWED = ((RAMP - 1024.0 - 39.5) / 800 + 0.5).clip(0, 1) * 255
FULL = {"WindowCenter": 2048, "WindowWidth": 4096}
EIGHT_BITS = np.arange(4096) >> 4
CASES = {
    "linear": (WINDOW | HOUNSFIELD, WINDOWED),
    "exact": (
        {"RescaleSlope": 0.0002, "WindowCenter": 0.4, "WindowWidth": 0.8, "VOILUTFunction": "LINEAR_EXACT"},
        (RAMP / 4000).clip(0, 1) * 255,
    ),
    "sigmoid": (
        {"WindowCenter": 2048, "WindowWidth": 1500, "VOILUTFunction": "SIGMOID"},
        255 / (1 + np.exp(-4 * (RAMP - 2048.0) / 1500)),
    ),
    "shared groups": (
        {
            "SharedFunctionalGroupsSequence": item(
                FrameVOILUTSequence=item(**WINDOW), PixelValueTransformationSequence=item(**HOUNSFIELD)
            )
        },
        WINDOWED,
    ),
    "per-frame groups": (
        {
            "SharedFunctionalGroupsSequence": item(PixelValueTransformationSequence=item(**HOUNSFIELD)),
            "PerFrameFunctionalGroupsSequence": item(FrameVOILUTSequence=item(**WINDOW)),
        },
        WINDOWED,
    ),
    "8-bit table": ({"VOILUTSequence": table([4096, 0, 8], EIGHT_BITS.tolist())}, RAMP >> 4),
    "8-bit table in words": ({"VOILUTSequence": table([4096, 0, 8], EIGHT_BITS.astype("<u2").tobytes())}, RAMP >> 4),
    "8-bit table in bytes": ({"VOILUTSequence": table([4096, 0, 8], EIGHT_BITS.astype("u1").tobytes())}, RAMP >> 4),
    "short table": (
        {"VOILUTSequence": table([1024, 1000, 10], list(range(1024)))},
        (RAMP - 1000.0).clip(0, 1023) * 255 / 1023,
    ),
    "modality table": (
        FULL | {"ModalityLUTSequence": table([4096, 0, 16], list(range(4095, -1, -1)))},
        255 - RAMP / 4095 * 255,
    ),
    "inverse": (FULL | {"PresentationLUTShape": "INVERSE"}, 255 - RAMP / 4095 * 255),
    "inverted once": (
        FULL | {"PresentationLUTShape": "INVERSE", "photometric": "MONOCHROME1"},
        255 - RAMP / 4095 * 255,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_images_are_shown_as_the_standard_says_and_decoded_as_stored(tmp_path, case):
    tags, expected = CASES[case]
    path = write_dicom(tmp_path / "a.dcm", RAMP, **tags)
    for scale in (None, shared_scale([path])):
        np.testing.assert_allclose(read_image(path, scale=scale)[..., 0], expected, atol=0.51)
    np.testing.assert_array_equal(decode(path).pixels, RAMP)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black_and_left_out_of_the_range(tmp_path, photometric):
    pixels = RAMP // 9 + 300
    plain = write_dicom(tmp_path / "plain.dcm", pixels, photometric)
    path = tmp_path / "padded.dcm"
    pixels[0], pixels[1] = 4000, 4005
    write_dicom(path, pixels, photometric, PixelPaddingValue=4000, PixelPaddingRangeLimit=4010)
    assert decode(path).no_data == 4000 and not read_image(path)[:2].any()
    np.testing.assert_array_equal(read_image(path)[2:], read_image(plain)[2:])


def write_slices(folder, modality, series, windowed):
    """Three slices whose ranges and windows differ ninefold. The first pixel of each is 300."""
    paths = []
    for number, uid in enumerate(series):
        pixels = RAMP // 3**number + np.arange(8, dtype=np.uint16)[:, None]
        pixels[0, 0] = 300
        window = {"WindowCenter": int(pixels.max()) // 2, "WindowWidth": int(pixels.max())} if windowed else {}
        tags = {"Modality": modality, "SeriesInstanceUID": uid} | window
        paths.append(write_dicom(folder / f"{number}.dcm", pixels, bits=16, **tags))
    return paths


@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize(("modality", "series"), [("MR", "111"), ("OT", "111"), ("CT", "123")])
def test_slices_of_a_series_and_all_ct_agree(tmp_path, modality, series, windowed):
    paths = write_slices(tmp_path, modality, series, windowed)
    assert len({read_image(path)[0, 0, 0] for path in paths}) > 1
    for supports in (paths[:1], paths[2:], paths):
        scale = shared_scale(supports)
        assert len({read_image(path, scale=scale)[0, 0, 0] for path in paths}) == 1


def test_each_series_among_the_supports_has_its_own_scale_which_survives_json(tmp_path):
    dim = write_slices(tmp_path, "MR", "111", windowed=False)
    tags = {"Modality": "MR", "SeriesInstanceUID": "2", "bits": 16}
    bright = [write_dicom(tmp_path / f"b{gain}.dcm", np.maximum(RAMP * gain, 3001), **tags) for gain in (15, 2)]
    scale = IntensityScale(**json.loads(json.dumps(asdict(shared_scale([dim[0], bright[0]])))))
    assert {scale} == {shared_scale([dim[0], bright[0]])}
    for series in (dim, bright):
        pictures = [read_image(path, scale=scale) for path in series]
        assert len({picture[0, 0, 0] for picture in pictures}) == 1 and np.ptp(pictures[0]) > 200


@pytest.mark.parametrize(("modality", "series"), [("DX", "123"), ("CR", "111"), ("OT", "123")])
def test_radiographs_keep_their_own_windows(tmp_path, modality, series):
    paths = write_slices(tmp_path, modality, series, windowed=True)
    for path in paths:
        np.testing.assert_array_equal(read_image(path, scale=shared_scale(paths)), read_image(path))


def test_palette_colour(tmp_path):
    indices = (RAMP >> 4).astype(np.uint8)
    tags = {}
    for colour, entries in (("Red", np.arange(256)), ("Green", np.arange(256)[::-1]), ("Blue", np.zeros(256))):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (entries * 257).astype("<u2").tobytes()
    path = write_dicom(tmp_path / "a.dcm", indices, "PALETTE COLOR", 8, **tags)
    np.testing.assert_array_equal(read_image(path), np.dstack([indices, 255 - indices, 0 * indices]))
    np.testing.assert_array_equal(decode(path).pixels, indices)
