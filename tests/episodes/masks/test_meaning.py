"""What the values of masks are taken to mean: strays, grey levels, backgrounds, transparency and no-data."""

import tracemalloc

import matplotlib.image
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageFilter

from episodes.errors import InputError
from episodes.images import blocks
from episodes.masks import arrays, label_maps, read_binary_mask
from tests.episodes.masks.drawing import BAR, BLACK, BLUE, COLUMNS, DISC, RED, ROWS, TWO, WHITE, paint, read, write_tiff

CLEAR = (0, 0, 0, 0)


def with_pixels(mask, value, *places):
    mask = mask.copy()
    for place in places:
        mask[place] = value
    return mask


@pytest.mark.parametrize("others", [0, 4])
@pytest.mark.parametrize("names", [None, ["lung"], ["background", "lung"]])
@pytest.mark.parametrize("places", [[(0, 0)], [(32, 30)], [(1, 1), (32, 30), (60, 90)], [np.s_[0, :5]]])
@pytest.mark.parametrize(
    ("paints", "stray"),
    [
        *(((0, 255), value) for value in (254, 1, 128, 2)),
        ((0, 1), 255),
        ((0, 1), 128),
        ((0, 1), 2),
        ((WHITE, RED), BLACK),
        ((BLACK, WHITE), RED),
        ((BLACK, RED), (236, 28, 36)),
        ((255, 127), 0),
    ],
)
def test_stray_pixels_change_nothing(paints, stray, places, names, others):
    clean = paint(DISC, *paints)
    maps = read(with_pixels(clean, stray, *places), *[clean] * others, names=names)
    expected = read(clean, names=names)
    assert (maps.classes, maps.values) == (expected.classes, expected.values)
    assert_array_equal(maps.labels[0], DISC)
    assert "stray" in maps.notes[0] and "Mask 1" in maps.notes[0]


def with_noise(mask, value, share):
    return with_pixels(mask, value, np.random.default_rng(0).random(mask.shape[:2]) < share)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("share", [0.001, 0.01, 0.08])
@pytest.mark.parametrize(
    ("paints", "noise"),
    [
        *(((0, 255, 255), value) for value in (1, 128, 254)),
        ((0, 1, 1), 2),
        ((0, 1, 1), 255),
        ((0, 1, 2), 3),
        ((BLACK, BLUE, RED), WHITE),
    ],
)
def test_scattered_noise_is_no_class(paints, noise, share, copies):
    clean = paint(TWO.repeat(3, 0).repeat(3, 1), *paints)
    maps, expected = read(*[with_noise(clean, noise, share)] * copies), read(clean)
    assert (maps.classes, maps.values) == (expected.classes, expected.values)
    # Only on an outline can the pixels around one mislead.
    assert (maps.labels[0] != expected.labels[0]).mean() <= share / 50


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_noise_that_is_too_dense_to_remove_does_not_make_the_object_ignored(share):
    mask = np.where(DISC, 255, with_noise(np.zeros_like(TWO), 1, share))
    with pytest.raises(InputError, match="255 in Mask 1 may be the object"):
        read(mask)


def test_hairlines_and_many_small_dots_are_no_noise():
    for drawn in ((ROWS + COLUMNS) % 16 == 0, (ROWS % 8 < 2) & (COLUMNS % 8 < 2)):
        mask = with_pixels(paint(DISC, 0, 1), 2, drawn)
        assert_array_equal(read(mask).labels[0], mask)


def test_a_stray_is_no_object_for_being_one_in_another_form_of_binary_mask():
    maps = read(with_pixels(paint(DISC, 0, 255), 1, (0, 0)), with_pixels(paint(DISC, 0, 1), 255, (0, 0)))
    assert_array_equal(maps.labels, [DISC, DISC])


def test_a_stray_does_not_set_the_threshold_of_a_mask_that_is_known_to_be_binary():
    assert_array_equal(read_binary_mask(with_pixels(paint(DISC, 0, 1), 255, (0, 0))), DISC)
    assert read_binary_mask(with_pixels(paint(DISC, 0, 0), 255, (0, 0))).sum() == 1


def test_a_patch_or_speckle_just_under_white_is_white():
    assert_array_equal(read(with_noise(paint(DISC, 0, 255), 254, 0.3) * DISC).labels[0], DISC)
    assert_array_equal(read(with_pixels(paint(DISC, 0, 255), 254, np.s_[30:35, 28:33])).labels[0], DISC)


@pytest.mark.parametrize(
    ("paints", "value", "place", "names"),
    [
        ((0, 1), 2, np.s_[:2, :2], None),
        ((0, 5), 2, np.s_[0, :3], None),
        ((0, 1), 9, np.s_[:2, :2], None),
        ((0, 255), 127, np.s_[:2, :2], None),
        ((BLACK, RED), BLUE, np.s_[0, :9], None),
        ((0, 1), 9, np.s_[0, 0], {1: "disc", 9: "dot"}),
        ((0, 255), 127, np.s_[0, 0], ["dot", "disc"]),
    ],
)
def test_a_small_class_that_was_drawn_or_named_survives(paints, value, place, names):
    maps = read(with_pixels(paint(DISC, *paints), value, place), names=names)
    assert len(maps.classes) == 2
    assert maps.labels[0][0, 0] not in (0, 255, maps.labels[0][32, 30])


def test_a_speck_of_a_class_that_another_mask_draws_survives():
    assert read(with_pixels(paint(DISC, 0, 1), 9, (0, 0)), paint(DISC, 0, 9)).labels[0][0, 0] == 2
    assert read(with_pixels(paint(DISC, 0, 0), 255, (0, 0))).labels[0].sum() == 1


@pytest.mark.parametrize("levels", [(127, 255), (85, 170, 255), (29, 76, 150, 255), tuple(range(17, 256, 17))])
def test_grey_levels_are_classes(levels):
    mask = np.uint8([[0, *levels]]).repeat(8, 0).repeat(8, 1)
    assert read(mask).values == read(mask * np.uint16(257)).values == levels


def test_a_list_names_grey_levels_from_dark_to_light():
    assert read(paint(TWO, 0, 127, 255), names=["background", "seed", "husk"]).classes == ("seed", "husk")


@pytest.mark.parametrize(
    "masks",
    [
        [paint(TWO, 0, 1, 2), paint(DISC, 0, 255)],
        [with_pixels(paint(DISC, 0, 255), 1, np.s_[:3, :3])],
        [paint(2 * DISC + BAR, 0, 1, 255), *[paint(DISC, 0, 255)] * 2],
    ],
)
def test_a_doubt_about_255_names_the_ignore_index(masks):
    with pytest.raises(InputError, match=r"255 in Mask \d may be the object.*ignore_index=255"):
        read(*masks)
    assert_array_equal(read(*masks, ignore_index=255).labels[-1] == 255, DISC)
    settled = read(*masks, ignore_index=1)
    assert_array_equal(settled.labels[-1] == len(settled.classes), DISC)


@pytest.mark.parametrize(
    ("mask", "background"),
    [
        *((paint(DISC, 255, 0), given) for given in ("255", 255, "white", "#FFFFFF", (255, 255, 255))),
        *((~DISC, given) for given in ("white", 255, 1)),
        (paint(DISC, WHITE, BLACK), "white"),
        (~DISC * np.uint16(65535), "white"),
        (paint(DISC, 2, 1), "2"),
        (paint(DISC, 40, 200), 40),
        *((paint(DISC, (68, 1, 84), RED), given) for given in ("#440154", "68,1,84", "(68, 1, 84)", [68, 1, 84])),
        (Image.fromarray(paint(DISC, BLUE, RED)).quantize(2), "blue"),
        (Image.fromarray(paint(DISC, RED, BLUE)).quantize(2), RED),
        (paint(DISC, WHITE, RED), None),
        (Image.fromarray(paint(DISC, WHITE, RED)).quantize(2), None),
        (paint(DISC, 255, 127), None),
        (paint(DISC, 0, 255), None),
    ],
)
def test_the_background_is_named_or_plain_to_see(mask, background):
    maps = read(mask, background=background)
    assert_array_equal(maps.labels[0], DISC)
    assert len(maps.values) == 1 and maps.values[0] > 0


def test_white_stays_the_object_of_a_binary_mask():
    assert_array_equal(read(paint(DISC, 255, 0)).labels[0], ~DISC)


@pytest.mark.parametrize(
    ("paints", "canvas"), [((255, 0, 128), "255"), ((WHITE, BLACK, RED), "#ffffff"), ((RED, BLUE, WHITE), "#ed1c24")]
)
def test_a_doubt_about_the_background_names_the_flag(paints, canvas):
    with pytest.raises(InputError, match=f'Mask 1.*background="?{canvas}'):
        read(paint(TWO, *paints))
    maps = read(paint(TWO, *paints), background=canvas)
    assert_array_equal(maps.labels[0], TWO)
    assert 0 not in maps.values


def test_colour_mapped_masks(tmp_path):
    matplotlib.image.imsave(tmp_path / "binary.png", DISC)
    maps = read(tmp_path / "binary.png")
    assert_array_equal(maps.labels[0], DISC)
    assert maps.notes == ("#440154 is the background.",)
    for colour_map, labels in (("viridis", TWO), ("jet", DISC), ("plasma", TWO)):
        matplotlib.image.imsave(tmp_path / "other.png", labels, cmap=colour_map)
        with pytest.raises(InputError, match="background="):
            read(tmp_path / "other.png")


@pytest.mark.parametrize(
    ("background", "message"), [("whiet", "neither"), ("1,2,300", "neither"), ("red", "no mask holds"), (7, "no mask")]
)
def test_a_wrong_background_is_refused(background, message):
    with pytest.raises(InputError, match=f"`background` is.*{message}"):
        read(TWO, background=background)


@pytest.mark.parametrize("first", [(0, 0, 0, 255), (0, 0, 255, 110), (0, 0, 0, 60)])
@pytest.mark.parametrize("second", [(255, 0, 0, 255), (255, 255, 255, 255)])
def test_each_paint_on_transparency_is_a_class(first, second):
    assert_array_equal(read(paint(TWO, CLEAR, first, second)).labels[0], TWO)


def test_black_paint_is_the_same_class_in_a_mask_of_its_own():
    black, red = (0, 0, 0, 255), (255, 0, 0, 255)
    maps = read(paint(TWO, CLEAR, black, red), paint(DISC, CLEAR, black))
    assert maps.classes == ("#000000", "#ff0000")
    assert_array_equal(maps.labels, [TWO, DISC])


def test_black_that_outweighs_transparency_is_the_canvas_or_a_doubt():
    mask = paint(DISC, (0, 0, 0, 255), (255, 0, 0, 255))
    assert_array_equal(read(with_pixels(mask, CLEAR, np.s_[:2])).labels[0], DISC)
    doubtful = with_pixels(mask, CLEAR, np.s_[:, 70:])
    with pytest.raises(InputError, match='background="transparent"'):
        read(doubtful)
    assert [len(read(doubtful, background=given).classes) for given in ("black", "transparent")] == [1, 2]


def test_what_is_unknown_is_not_a_named_class_0():
    mask = paint(TWO, (0, 255), (1, 255), (0, 0))
    maps = read(mask, names={0: "sky", 1: "road"})
    assert (maps.classes, maps.values) == (("sky", "road"), (0, 1))
    assert_array_equal(maps.labels[0], paint(TWO, 1, 2, 255))


@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [("uint8", 255), ("uint8", 2), ("uint16", 65535), ("int16", -9999), ("float32", "nan"), ("float32", -3.4e38)],
)
def test_declared_no_data_is_ignored(dtype, no_data, tmp_path):
    for labels in (DISC, np.zeros_like(DISC)):
        mask = with_pixels(labels.astype(dtype), float(no_data), BAR)
        maps = read(write_tiff(tmp_path / "a.tif", mask, no_data))
        assert maps.values == (1,) * int(labels.any()) and "no-data" in maps.notes[0]
        assert_array_equal(maps.labels[0], np.where(BAR, 255, labels))


def test_0_as_no_data_is_background_only_beside_a_single_class(tmp_path):
    assert_array_equal(read(write_tiff(tmp_path / "one.tif", paint(DISC, 0, 1), 0)).labels[0], DISC)
    two = write_tiff(tmp_path / "two.tif", TWO, 0)
    assert_array_equal(read(two, names={0: "sky", 1: "a", 2: "b"}).labels[0], paint(TWO, 255, 1, 2))
    assert_array_equal(read(two, background=0).labels[0], TWO)


def test_masks_beyond_the_budget_are_decoded_on_demand(tmp_path, monkeypatch):
    monkeypatch.setattr(label_maps, "_KEPT_BYTES", 0)
    path, large = tmp_path / "a.png", TWO.repeat(8, 0).repeat(8, 1)
    Image.fromarray(large).save(path)
    read(path)  # Imports are not to be counted.
    tracemalloc.start()
    maps = read(*[path] * 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * large.nbytes
    assert_array_equal(maps.labels[-1], large)
    Image.fromarray(large * 3).save(path)
    with pytest.raises(InputError, match="changed while it was in use"):
        maps.labels[0]


@pytest.mark.parametrize("paints", [(0, 255, 255), (BLACK, BLUE, RED)])
@pytest.mark.parametrize("blur", [0, 0.7])
def test_a_large_mask_reads_in_blocks_as_a_small_one_does_whole(paints, blur, monkeypatch):
    image = Image.fromarray(paint(TWO.repeat(6, 0).repeat(6, 1), *paints)).filter(ImageFilter.GaussianBlur(blur))
    whole = read(image).labels[0]
    monkeypatch.setattr(arrays, "MOST_AT_ONCE", 30_000)
    monkeypatch.setattr(blocks, "_BLOCK_PIXELS", 30_000)
    assert_array_equal(read(image).labels[0], whole)


def test_strays_of_many_values_are_no_jpeg_noise():
    labels = np.uint8(TWO + 2 * (TWO > 0) * (np.arange(64)[:, None] > 36))
    mask = labels * 60
    mask[2, 0:48:4] = range(7, 247, 20)
    assert_array_equal(read(mask).labels[0], labels)


@pytest.mark.parametrize("canvas", [1, 255])
def test_names_may_call_another_value_background(canvas):
    maps = read(paint(DISC, canvas, 0), names={canvas: "background", 0: "cell"})
    assert (maps.classes, maps.values) == (("cell",), (1,))
    assert_array_equal(maps.labels[0], DISC)


def test_a_named_class_0_keeps_its_value_beside_another_background():
    maps = read(TWO, names={0: "sky", 1: "road", 2: "background"})
    assert (maps.classes, maps.values, maps.background) == (("sky", "road"), (0, 1), 2)
    assert_array_equal(maps.labels[0], paint(TWO, 1, 2, 0))
    assert read(TWO, names={0: "sky", 1: "road", 2: "car"}).background is None


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette([channel for index in range(256) for channel in colours.get(index, BLACK)])
    return image


@pytest.mark.parametrize(("value", "void"), [(1, 255), (127, 255), (255, 254)])
def test_an_index_in_the_colour_of_void_is_ignored_unless_it_is_named(value, void):
    mask = with_palette(paint(TWO, 0, value, void), {value: WHITE, void: (224, 224, 192)})
    assert_array_equal(read(mask).labels[0], paint(TWO, 0, 1, 255))
    assert read(mask, names={value: "seed", void: "sand"}).classes in (("seed", "sand"), ("sand", "seed"))


@pytest.mark.parametrize(
    ("drawn", "background", "written"),
    [
        (paint(DISC, 0, 255), None, {1: WHITE}),
        (paint(DISC, 255, 0), "white", {1: WHITE}),
        (paint(DISC, 40, 200), 40, {200: WHITE}),
        (paint(DISC, BLACK, RED), None, {1: WHITE}),
        (paint(DISC, WHITE, RED), None, {1: WHITE}),
        (paint(TWO, 0, 127, 255), None, {127: BLUE, 255: RED}),
        (paint(TWO, 2, 0, 1), 2, {3: BLUE, 1: RED}),
        (paint(TWO, WHITE, BLUE, RED), None, {1: BLUE, 2: RED}),
        (paint(TWO, WHITE, BLACK, RED), "white", {1: (128, 128, 128), 2: RED}),
    ],
)
def test_a_predicted_mask_is_read_in_the_terms_of_the_masks_beside_it(drawn, background, written):
    truth = TWO if len(written) == 2 else DISC
    void = 254 if 255 in written else 255
    indices = with_pixels(paint(truth, 0, *written), void, np.s_[:3])
    predicted = with_palette(indices, written | {void: (224, 224, 192)})
    maps = read(drawn, predicted, background=background)
    assert maps.classes == read(drawn, background=background).classes
    assert_array_equal(maps.labels, [truth, with_pixels(np.uint8(truth), 255, np.s_[:3])])


@pytest.mark.parametrize("values", [(255, 0, 127), (85, 170, 170)])
def test_a_predicted_mask_needs_no_background_though_a_class_surrounds_the_rest(values):
    maps = read(with_palette(paint(TWO, *values), {85: RED, 127: RED, 170: BLUE, 255: BLUE}))
    assert set(maps.values) == set(values) - {0}


def test_a_tiff_that_is_all_no_data_is_ignored(tmp_path):
    empty = write_tiff(tmp_path / "empty.tif", np.full_like(TWO, 255), 255)
    for other in (paint(DISC, 0, 1), paint(DISC, 0, 255), paint(DISC, BLACK, RED)):
        assert_array_equal(read(empty, other).labels, [np.full_like(TWO, 255), DISC])
    assert read(empty).classes == ()


def test_more_names_than_a_binary_mask_has_classes_are_refused():
    with pytest.raises(InputError, match="lists 2 classes, but the masks show 1"):
        read(paint(DISC, 0, 255), names=["a", "b"])
