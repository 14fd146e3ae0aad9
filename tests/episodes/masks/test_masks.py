import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.masks import check_same_shape, read_binary_mask, read_label_maps, resize_labels

RNG = np.random.default_rng(0)
PHOTO = RNG.integers(0, 256, (96, 128, 3), dtype=np.uint8)
COLOURS = np.array([(0, 0, 0), (0, 0, 255), (0, 200, 0), (128, 0, 0), (255, 0, 0)], np.uint8)
PASCAL = [0, 0, 0, 128, 0, 0, 0, 128, 0] + [9] * 756 + [224, 224, 192]


def scene(scale=1):
    """Four round classes, two of which touch."""
    y, x = (np.mgrid[: 96 * scale, : 128 * scale] + 0.5) / scale
    labels = np.zeros(y.shape, np.uint8)
    for label, (row, column, radius) in enumerate([(30, 30, 22), (42, 58, 21), (70, 103, 18), (24, 103, 17)], 1):
        labels[np.hypot(y - row, x - column) < radius] = label
    return labels


LABELS = scene()
TRUTH = LABELS > 0
WHITE = TRUTH * np.uint8(255)


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return Image.open(buffer)


def antialiased(paints, scale=4, method=Image.Resampling.BOX):
    return np.asarray(Image.fromarray(np.asarray(paints, np.uint8)[scene(scale)]).resize((128, 96), method))


def blurred(pixels, radius):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(radius)))


def with_palette(indices, palette):
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette(np.ravel(palette).tolist())
    return saved(image)


def with_alpha(paint, alpha):
    return np.dstack([np.broadcast_to(np.uint8(paint), (96, 128, 3)), alpha])


SOFT = antialiased([0, 255, 255, 255, 255])
EXACT = {
    "0/1": TRUTH.astype(np.uint8),
    "0/255": WHITE,
    "bool": TRUTH,
    "int64": TRUTH.astype(np.int64),
    "float": TRUTH.astype(np.float32),
    "float 255": WHITE.astype(float),
    "H×W×1": WHITE[..., None],
    "probability": np.where(TRUTH, 0.6, 0) + RNG.random(TRUTH.shape) * 0.39,
    "lists": TRUTH.tolist(),
    "1×H×W tensor": torch.tensor(TRUTH)[None].bfloat16().requires_grad_(),
    "3×H×W tensor": torch.tensor(COLOURS[TRUTH * 4]).permute(2, 0, 1),
    "1-bit": saved(TRUTH),
    "16-bit": saved(TRUTH * np.uint16(65535)),
    "16-bit 0/1": saved(TRUTH.astype(np.uint16)),
    "RGB 0/1": np.dstack([TRUTH] * 3).astype(np.uint8),
    "RGB white": np.dstack([WHITE] * 3),
    "RGB red": COLOURS[TRUTH * 4],
    "RGB blue": COLOURS[TRUTH * 1],
    "palette": with_palette(TRUTH, COLOURS),
    "palette 0/255": saved(Image.fromarray(WHITE).convert("P")),
    "palette, white first": with_palette(~TRUTH, [255, 255, 255, 0, 0, 0]),
    "palette, transparent last": saved(with_palette(~TRUTH, [255, 0, 0, 255, 255, 255]), transparency=1),
    "GIF": saved(WHITE, "GIF"),
    "opaque RGBA": with_alpha(WHITE[..., None], np.full_like(WHITE, 255)),
    "alpha, black": with_alpha(0, WHITE),
    "alpha, white": with_alpha(255, WHITE),
    "alpha, translucent red": with_alpha((255, 0, 0), WHITE // 3),
    "alpha, cut-out": with_alpha(PHOTO, WHITE),
    "LA": saved(np.dstack([np.zeros_like(WHITE), WHITE])),
    "JPEG": saved(WHITE, "JPEG", quality=75),
    "former JPEG": np.asarray(saved(WHITE, "JPEG", quality=75)),
    "former fine JPEG": np.asarray(saved(WHITE, "JPEG", quality=95)),
}
ROUGH = {
    "soft": SOFT,
    "soft 2×": antialiased([0, 255, 255, 255, 255], 2),
    "soft Lanczos": antialiased([0, 255, 255, 255, 255], method=Image.Resampling.LANCZOS),
    "soft dark grey": antialiased([0, 38, 38, 38, 38]),
    "soft float": SOFT / 255,
    "soft 16-bit": np.rint(blurred(WHITE, 1) * 256.9).astype(np.uint16),
    "soft alpha": with_alpha((0, 0, 0), SOFT),
    "soft palette": saved(Image.fromarray(SOFT).convert("RGB").quantize()),
    "blurred": blurred(WHITE, 3),
    "soft JPEG": saved(SOFT, "JPEG"),
    "poor JPEG": saved(WHITE, "JPEG", quality=20),
    "red JPEG": saved(COLOURS[TRUTH * 4], "JPEG"),
}


@pytest.mark.parametrize("kind", [*EXACT, *ROUGH])
def test_binary_masks_in_every_form(kind):
    source, tolerance = (EXACT | ROUGH)[kind], 0.012 * (kind in ROUGH)
    assert (read_binary_mask(source) != TRUTH).mean() <= tolerance
    maps = read_label_maps([source, np.zeros((4, 4), np.uint8)])
    assert maps.values == ((38,) if kind == "soft dark grey" else (1,))
    assert maps.labels[0].dtype == np.uint8 and (maps.labels[0] != TRUTH).mean() <= tolerance
    assert not maps.labels[1].any()


def test_binary_forms_mix():
    maps = read_label_maps([EXACT[kind] for kind in ("0/1", "0/255", "JPEG", "palette", "alpha, black")])
    assert maps.classes == ("foreground",)
    np.testing.assert_array_equal(maps.labels, [TRUTH] * 5)


def test_binary_masks_share_the_class_of_a_lone_colour():
    maps = read_label_maps([EXACT[kind] for kind in ("0/1", "RGB red", "JPEG", "1-bit", "alpha, black")])
    assert maps.classes == ("#ff0000",)
    np.testing.assert_array_equal(maps.labels, [TRUTH] * 5)
    assert read_label_maps([EXACT["RGB red"], EXACT["RGB white"]]).classes == ("#ff0000", "#ffffff")


def test_soft_masks_that_are_blocky_thin_or_all_edge():
    blocky = blurred(WHITE, 1).repeat(4, 0).repeat(4, 1)
    y, x = np.mgrid[:200, :200]
    blob = np.uint8(255 * np.exp(-((y - 99) ** 2 + (x - 99) ** 2) / 800))
    stroke = blurred(np.uint8(255) * (np.abs(y - 0.7 * x) < 1.2), 0.8)
    for mask in (blocky, blob, stroke):
        np.testing.assert_array_equal(read_label_maps([mask]).labels[0], mask >= 128)


@pytest.mark.parametrize(
    ("source", "tolerance"),
    [
        (COLOURS[LABELS], 0),
        (COLOURS[LABELS] / 255, 0),
        (with_alpha(np.where(TRUTH[..., None], COLOURS[LABELS], 255), WHITE), 0),
        (antialiased(COLOURS), 0.004),
        (antialiased(COLOURS, 2), 0.008),
        (antialiased(COLOURS, method=Image.Resampling.LANCZOS), 0.004),
        (saved(COLOURS[LABELS], "JPEG", quality=95), 0.008),
        (saved(COLOURS[LABELS], "JPEG", quality=75), 0.008),
        (np.asarray(saved(COLOURS[LABELS], "JPEG", quality=75)), 0.008),
    ],
)
def test_colours_mean_the_same_in_every_mask(source, tolerance):
    maps = read_label_maps([source, COLOURS[np.where(LABELS == 4, 4, 0)], COLOURS[LABELS]])
    assert maps.classes == ("#0000ff", "#00c800", "#800000", "#ff0000") and maps.values == (1, 2, 3, 4)
    assert maps.colours == tuple(map(tuple, COLOURS[1:].tolist()))
    assert (maps.labels[0] != LABELS).mean() <= tolerance
    assert np.unique(maps.labels[1]).tolist() == [0, 4]


def test_jpeg_colours_agree_without_a_clean_file():
    maps = read_label_maps([saved(COLOURS[LABELS], "JPEG", quality=quality) for quality in (50, 70, 90)])
    assert len(maps.classes) == 4
    assert max((labels != LABELS).mean() for labels in maps.labels) < 0.01


@pytest.mark.parametrize("source", [antialiased([0, 50, 100, 150, 200]), saved(LABELS * 50, "JPEG", quality=90)])
def test_soft_grey_levels_grow_no_rings_of_other_classes(source):
    maps = read_label_maps([source])
    assert maps.values == (50, 100, 150, 200)
    assert (maps.labels[0] != LABELS).mean() < 0.005


def with_patch(colour, rows, columns, classes=(0, 1, 2, 0, 4)):
    mask = COLOURS[list(classes)][LABELS]
    mask[70 : 70 + rows, 80 : 80 + columns] = colour
    return mask


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (with_patch((128, 0, 0), 13, 13), "small or thin patches"),
        (with_patch((128, 0, 0), 9, 9, classes=(0, 4, 4, 0, 4)), "small or thin patches"),
        (with_patch((192, 128, 128), 8, 12, classes=(0,) * 5) | WHITE[..., None] & 128, "small or thin patches"),
        (with_patch((224, 224, 192), 3, 40), "small or thin patches"),
        (with_patch((0, 255, 0), 2, 40, classes=(0, 4, 4, 0, 4)), "small or thin patches"),
        (np.uint8([0, 100, 124, 200, 200])[LABELS], "are alike"),
        (np.arange(0, 256, 42, np.uint8).repeat(32)[None].repeat(32, 0), "more than 4 classes"),
    ],
)
def test_a_jpeg_that_could_lose_a_class_is_refused(mask, cause):
    with pytest.raises(InputError, match=f"Mask 1 has soft edges or JPEG noise, and .*{cause}.*as PNG"):
        read_label_maps([saved(mask, "JPEG", quality=90)])


@pytest.mark.parametrize("indices", [[0, 15, 15, 3, 3], [0, 5, 5, 5, 5], [0, 7, 7, 0, 0], [0, 15, 15, 255, 2]])
@pytest.mark.parametrize("method", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_smoothly_resized_indices_are_refused(indices, method):
    with pytest.raises(InputError, match=r"Mask 1 .*indices.*nearest neighbour"):
        read_label_maps([antialiased(indices, method=method)])


def test_a_blurred_gap_is_no_class():
    mask = WHITE.copy()
    mask[:, 40:43] = 0
    np.testing.assert_array_equal(read_label_maps([blurred(mask, 2)]).labels[0], blurred(mask, 2) >= 128)


def test_grey_levels_that_were_once_jpeg():
    maps = read_label_maps([np.asarray(saved(LABELS * 50, "JPEG", quality=95))])
    assert maps.values == (50, 100, 150, 200)
    assert (maps.labels[0] != LABELS).mean() < 0.005


@pytest.mark.parametrize("folder", ["VOCdevkit/VOC2012/SegmentationClass", "CamVid/day_test/masks"])
def test_a_real_class_with_rough_edges_is_read(shared, folder):
    for path in sorted((shared / "data" / folder).iterdir())[:160:20]:
        indices = np.asarray(Image.open(path))
        truth = indices == np.bincount(indices.ravel())[1:255].argmax() + 1
        clean = Image.fromarray(truth * np.uint8(255))
        jpeg, halved = saved(clean, "JPEG"), clean.reduce(2)
        np.testing.assert_array_equal(read_label_maps([jpeg]).labels[0], truth)
        np.testing.assert_array_equal(read_label_maps([np.asarray(jpeg)]).labels[0], truth)
        np.testing.assert_array_equal(read_label_maps([halved]).labels[0], np.asarray(halved) >= 128)


def test_real_masks_of_many_classes_with_rough_edges_are_refused(shared):
    for path in sorted((shared / "data/CamVid/day_test/masks").iterdir())[:160:20]:
        clean = Image.open(path).point(lambda index: 20 * index)
        jpeg = saved(clean, "JPEG")
        for rough in (jpeg, np.asarray(jpeg), clean.reduce(2)):
            with pytest.raises(InputError, match="PNG"):
                read_label_maps([rough])


def blocks(count, side):
    return np.pad(np.arange(1, count + 1).reshape(-1, 2).repeat(side, 0).repeat(side, 1), 20)


def lines(count, gap):
    mask = np.zeros((60, count * gap + 40), int)
    mask[10:50, 20 : 20 + count * gap : gap] = np.arange(1, count + 1)
    return mask


@pytest.mark.parametrize("void", [False, True])
@pytest.mark.parametrize(
    "mask",
    [
        blocks(200, 6),
        blocks(254, 4),
        lines(200, 2),
        lines(30, 1),
        lines(4, 1),
        lines(5, 3) * 50,
        RNG.integers(0, 20, (30, 30)),
    ],
)
def test_many_or_thin_classes_are_not_soft(mask, void):
    mask = np.pad(mask, 3 * void, constant_values=255).astype(np.uint8)
    maps = read_label_maps([mask])
    lookup = np.full(256, 255)
    lookup[: len(maps.values) + 1] = (0, *maps.values)
    np.testing.assert_array_equal(lookup[maps.labels[0]], mask)


@pytest.mark.parametrize(
    ("rows", "ignore_index", "labels", "values"),
    [
        ([[0, 255]], None, [[0, 1]], (1,)),
        ([[0, 255]], 255, [[0, 255]], ()),
        ([[0, 1, 255]], None, [[0, 1, 255]], (1,)),
        ([[0, 1, 255], [0, 0, 255]], None, [[0, 1, 255], [0, 0, 255]], (1,)),
        ([[0, 7], [3, 255]], None, [[0, 2], [1, 255]], (3, 7)),
        ([[0, 128, 255]], 128, [[0, 255, 1]], (1,)),
        ([[0, 7, 255]], 0, [[255, 1, 2]], (7, 255)),
        ([[0, 2, -100]], -100, [[0, 1, 255]], (2,)),
        ([[0, 1000, 300, 65535]], None, [[0, 2, 1, 255]], (300, 1000)),
        ([[0, 0]], None, [[0, 0]], ()),
    ],
)
def test_indices_and_what_is_ignored(rows, ignore_index, labels, values):
    maps = read_label_maps([np.array([row]) for row in rows], LabelOptions(ignore_index=ignore_index))
    assert [mask[0].tolist() for mask in maps.labels] == labels
    assert maps.values == values and maps.colours is None


def test_palettes():
    maps = read_label_maps([with_palette([[0, 255]], PASCAL), with_palette([[0, 1]], PASCAL)])
    assert [mask.tolist() for mask in maps.labels] == [[[0, 255]], [[0, 1]]] and maps.colours == ((128, 0, 0),)
    in_rgb = with_palette([[0, 2, 255]], PASCAL).convert("RGB")
    assert read_label_maps([in_rgb]).labels[0].tolist() == [[0, 1, 255]]
    assert read_label_maps([with_palette([[0, 2, 4]], COLOURS)]).values == (2, 4)
    optimised = read_label_maps([with_palette([[0, 1]], COLOURS[[0, index]]) for index in (4, 1)])
    assert [mask.tolist() for mask in optimised.labels] == [[[0, 2]], [[0, 1]]]


def test_a_white_canvas_is_background():
    assert read_label_maps([np.uint8([[(255, 255, 255), (255, 0, 0)]])]).labels[0].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("names", "classes", "values", "labels"),
    [
        (["a", "b"], ("a", "b"), (1, 3), [0, 1, 2]),
        (["background", "a", "absent", "b"], ("a", "b"), (1, 3), [0, 1, 2]),
        ({1: "a", 3: "void"}, ("a",), (1,), [0, 1, 255]),
        ({0: "sky", 1: "a", 3: "b"}, ("sky", "a", "b"), (0, 1, 3), [1, 2, 3]),
    ],
)
def test_names(names, classes, values, labels):
    maps = read_label_maps([np.array([[0, 1, 3]])], names=names)
    assert (maps.classes, maps.values, maps.labels[0][0].tolist()) == (classes, values, labels)


@pytest.mark.parametrize("names", [["lung"], {1: "lung"}, {255: "lung"}, ["background", "lung"]])
def test_names_of_a_binary_mask(names):
    assert read_label_maps([WHITE], names=names).classes == ("lung",)


@pytest.mark.parametrize(
    ("sources", "names", "message"),
    [
        ([WHITE, PHOTO], None, "Mask 2 looks like a photograph"),
        ([saved(PHOTO, "JPEG")], None, "photograph"),
        ([LABELS, COLOURS[LABELS]], None, "Mask 1 holds class indices, but Mask 2 holds colours"),
        ([saved(LABELS, "JPEG")], None, "JPEG has mixed up"),
        ([blocks(300, 4)], None, "299 classes.*limit of 254"),
        ([np.array([[0, -1]])], None, "ignore index to -1"),
        ([[[0, 1], [1]]], None, "rows differ in length"),
        ([np.array([[0, np.nan]])], None, "NaN"),
        ([np.array([[0, 1.5, 3]])], None, "fractions"),
        ([LABELS], ["a"], "lists 1 classes, but the masks show 4"),
        ([LABELS], {1: "a"}, "index 2"),
        ([LABELS], list("abca"), "two classes 'a'"),
    ],
)
def test_ambiguous_masks_name_the_cause(sources, names, message):
    with pytest.raises(InputError, match=message):
        read_label_maps(sources, names=names)


def test_a_photograph_is_no_binary_mask():
    with pytest.raises(InputError, match="photograph"):
        read_binary_mask(PHOTO)


def test_real_photographs_are_no_masks(shared):
    for path in sorted((shared / "data/VOCdevkit/VOC2012/JPEGImages").iterdir())[:600:200]:
        with pytest.raises(InputError, match="photograph"):
            read_label_maps([path])


def test_exif_rotated_mask():
    exif = Image.Exif()
    exif[274] = 6
    np.testing.assert_array_equal(read_label_maps([saved(np.rot90(LABELS), exif=exif)]).labels[0], LABELS)


@pytest.mark.parametrize("name", ["african_elephant", "eiffel_tower"])
def test_real_fss_masks(shared, name):
    paths = sorted((shared / "data/FSS-1000" / name).glob("*.png"))
    maps = read_label_maps(paths)
    assert maps.classes == ("foreground",)
    for path, labels in zip(paths, maps.labels, strict=True):
        grey = np.asarray(Image.open(path).convert("L"))
        assert (read_binary_mask(path) != (grey > grey.max() // 2)).mean() < 0.001
        assert (labels != read_binary_mask(path)).mean() < 0.001


@given(st.integers(1, 5000), st.integers(1, 900), st.integers(1, 40))
def test_resize_labels_picks_what_torch_picks(height, new_height, new_width):
    labels = np.arange(height * 14).reshape(height, 14)
    expected = torch.nn.functional.interpolate(torch.tensor(labels)[None, None].float(), (new_height, new_width))
    np.testing.assert_array_equal(resize_labels(labels, (new_height, new_width)), expected[0, 0])


def test_a_size_mismatch_names_both_files():
    check_same_shape((4, 6, 3), (4, 6), "a.jpg", "a.png")
    with pytest.raises(InputError, match=r"a\.png is 4×6 pixels, but a\.jpg is 6×4\. Turn"):
        check_same_shape((4, 6, 3), (6, 4), "a.jpg", "a.png")
