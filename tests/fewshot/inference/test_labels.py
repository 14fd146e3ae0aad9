"""What masks, areas and overlays say of the classes that were taught."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from episodes.dataset import Skipped
from episodes.label_options import LabelOptions
from episodes.masks import read_label_maps
from fewshot import InputError, Prediction, Segmenter
from fewshot.inference.legend import Legend
from fewshot.inference.supports import describe_skipped
from fewshot.outputs.saved_masks import read_saved_labels
from tests.fewshot.inference.samples import IMAGES, LABELS, QUERY, TRUTH, small
from tests.helpers import BACKBONE

NAMES = {0: "plasma", 1: "nucleus", 2: "fibre", 3: "red cell"}
# No one scene shows every class.
FULL_QUERY, FULL_TRUTH = (np.vstack([each[48:80] for each in pictures[:4]]) for pictures in (IMAGES, LABELS))


def saved_and_loaded(segmenter, folder):
    segmenter.save(folder / "saved")
    return Segmenter.load(folder / "saved", backbone=BACKBONE)


def test_a_named_class_0_has_a_row_and_a_tint(tmp_path):
    prediction = saved_and_loaded(small().fit(IMAGES, LABELS, names=NAMES), tmp_path).predict(QUERY)
    assert prediction.classes == NAMES
    assert (prediction.mask == TRUTH).mean() > 0.9
    assert prediction.areas["plasma"] == (prediction.mask == 0).sum() > 0
    assert prediction.confidence["plasma"] > 0.5
    assert (np.array(prediction.overlay()) != QUERY).any(axis=2)[prediction.mask == 0].all()


def test_a_named_class_0_does_not_absorb_the_background(tmp_path):
    masks = [np.array([3, 0, 1, 2], np.uint8)[labels] for labels in LABELS]
    names = {0: "nucleus", 1: "fibre", 2: "red cell", 3: "background"}
    prediction = small().fit(IMAGES, masks, names=names).predict(FULL_QUERY)
    assert list(prediction.classes.values()) == ["nucleus", "fibre", "red cell"]
    assert prediction.background == 3
    assert (prediction.mask == np.array([prediction.background, *prediction.classes])[FULL_TRUTH]).mean() > 0.9

    prediction.mask_image().save(tmp_path / "mask.png")
    shown = {value: name for value, name in prediction.classes.items() if prediction.areas[name]}
    assert len(Image.open(tmp_path / "mask.png").convert("RGB").getcolors()) == len(shown) + 1
    again = small().fit(FULL_QUERY, tmp_path / "mask.png", names=shown | {3: "background"})
    assert again.predict(FULL_QUERY).classes == shown
    assert (again.support_label(FULL_QUERY).mask == prediction.mask).all()


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA"])
@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([0, 1, 2, 3], {}),
        ([0, 9, 4, 7], {}),
        ([0, 3, 3, 0], {}),
        ([0, 85, 170, 255], {}),
        ([3, 0, 1, 2], {"names": {0: "a", 1: "b", 2: "c", 3: "background"}}),
        ([3, 0, 1, 2], {"names": {0: "a", 1: "b", 2: "c"}, "background": 3}),
    ],
)
def test_a_predicted_mask_joins_index_masks_however_an_editor_saves_it(values, options, mode, tmp_path):
    masks = [np.uint8(values)[labels] for labels in LABELS]
    prediction = small().fit(IMAGES, masks, **options).predict(FULL_QUERY)
    prediction.mask_image().convert(mode).save(tmp_path / "mask.png")
    again = small().fit([*IMAGES, FULL_QUERY], [*masks, tmp_path / "mask.png"], **options).support_label(FULL_QUERY)
    assert again.classes == prediction.classes
    assert (again.mask == prediction.mask).all()


def test_ignored_pixels_beside_16_bit_indices_do_not_become_a_class(tmp_path):
    mask = np.uint16([0, 300, 400, 500])[FULL_TRUTH]
    mask[(FULL_TRUTH == 0) & (np.arange(128) < 20)] = 255
    fitted = small().fit(FULL_QUERY, mask, ignore_index=255)
    fitted.support_label(FULL_QUERY).mask_image().save(saved := tmp_path / "mask.png")
    assert (read_saved_labels(saved, fitted.legend) == FULL_TRUTH).all()
    with pytest.raises(InputError, match=r'may mean "ignore".*ignore_index=255'):
        small().fit(FULL_QUERY, saved)
    assert small().fit(FULL_QUERY, saved, ignore_index=255).legend == fitted.legend
    as_class = read_label_maps([saved], LabelOptions(ignore_index=1))
    assert as_class.values == (255, 300, 400, 500)
    assert "is a class. If it marks pixels to ignore" in as_class.notes[-1]


@pytest.mark.parametrize(
    ("values", "background", "closed_set"), [([7, 300], 0, False), ([0, 255], 254, False), ([9, 0], 255, True)]
)
def test_a_prediction_from_a_mask(values, background, closed_set):
    legend = Legend.of(["a", "b"], values, None, closed_set=closed_set)
    mask = np.array([[values[0], values[1], values[1], 77]])
    prediction = Prediction.from_mask(np.zeros((1, 4, 3), np.uint8), mask, legend)
    assert prediction.mask.tolist() == [[values[0], values[1], values[1], background]]
    assert np.array(prediction.mask_image()).tolist() == prediction.mask.tolist()
    assert prediction.areas == {"a": 1, "b": 2}
    assert prediction.confidence == {"a": None, "b": None}
    planes = [[0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 1, 0]]
    assert prediction.probability[:, 0].tolist() == (planes[1:] if closed_set else planes)
    assert np.array(prediction.overlay()).any(axis=2).tolist() == [[True, True, True, False]]


@pytest.mark.parametrize("values", [[0, 1], [1, 2]])
def test_a_black_class_can_be_told_from_the_background(values):
    legend = Legend.of(["a", "b"], values, [(0, 0, 0), (255, 0, 0)])
    prediction = Prediction.from_mask(np.zeros((1, 3, 3), np.uint8), np.array([[*values, 9]]), legend)
    assert len(prediction.mask_image().convert("RGB").getcolors()) == 3


def test_a_support_gets_its_own_label_back(tmp_path):
    image = np.array(Image.fromarray(IMAGES[0]).resize((301, 203)))
    mask = np.array(Image.fromarray(LABELS[0]).resize((301, 203), Image.Resampling.NEAREST))
    mask[:20] = 255
    fitted = small().fit([IMAGES[1], image], [LABELS[1], mask])
    retouched = image.copy()
    retouched[5, 5, 0] ^= 1
    for segmenter in (fitted, saved_and_loaded(fitted, tmp_path)):
        assert (np.array(segmenter.support_label(image.copy()).mask_image()) == mask).all()
        assert segmenter.support_label(retouched) is None
        assert 255 not in segmenter.predict(image).mask


def test_damaged_labels_in_a_saved_segmenter_are_refused(tmp_path):
    saved = small().fit(QUERY, TRUTH).checkpoint()
    replace(saved, tensors=saved.tensors | {"originals.0": torch.ones(9, dtype=torch.uint8)}).save(tmp_path / "saved")
    with pytest.raises(InputError, match="damaged"):
        Segmenter.load(tmp_path / "saved", backbone=BACKBONE).support_label(QUERY)


def test_the_supports_are_described_at_full_size():
    mask = np.zeros((128, 128), np.uint8)
    mask[:32], mask[32:48], mask[-64:] = 1, 2, 255
    assert small(tile=32).fit(QUERY, mask, names=["a", "b"]).describe_supports() == [
        "1 support shows:",
        "  a: 25.0% of the pixels",
        "  b: 12.5% of the pixels",
        "  background: 12.5% of the pixels",
        "  ignored: 50.0% of the pixels",
    ]


def test_skipped_images_take_a_line_for_each_reason():
    skipped = [*(Skipped(f"{number}.png", "no mask") for number in range(50)), Skipped("x.png", "no annotation")]
    assert describe_skipped(skipped) == [
        "Not used as a support: 0.png, 1.png, 2.png and 47 more (no mask).",
        "Not used as a support: x.png (no annotation).",
    ]


def test_the_supports_intensity_scale_is_that_of_every_query(tmp_path):
    support = np.random.default_rng(0).integers(300, 900, (64, 64)).astype(np.uint16)
    support[20:40, 20:40] += 900
    dimmer = np.minimum(support, 1300)
    for folder, picture in (("images", support), ("masks", (support > 1000).astype(np.uint8))):
        (tmp_path / folder).mkdir()
        Image.fromarray(picture).save(tmp_path / folder / "a.png")
    fitted = small().fit(support, support > 1000)
    for segmenter in (fitted, small().fit(tmp_path), saved_and_loaded(fitted, tmp_path)):
        # The top rows have no object, so their overlay is the image as the model saw it.
        first, second = (np.array(each.overlay())[:10] for each in segmenter.predict([support, dimmer]))
        assert (first == second).all()
        assert segmenter.intensity_scale == fitted.intensity_scale
