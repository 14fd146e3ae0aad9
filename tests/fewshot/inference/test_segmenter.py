import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from episodes.catalog import open_dataset
from fewshot import InputError, Segmenter
from tests.fewshot.inference.samples import IMAGES, LABELS, QUERY, TRUTH, scene, small
from tests.helpers import BACKBONE, overlap


@pytest.fixture(params=["ridge", "patnet"])
def segmenter(request):
    if request.param == "ridge":
        return small()
    return Segmenter(weights=request.getfixturevalue("checkpoint"), backbone=BACKBONE, tfi=False)


def test_several_classes_keep_their_values_and_names(segmenter):
    values = np.array([0, 4, 9, 300])
    segmenter.fit(IMAGES, [values[each] for each in LABELS], names={4: "nucleus", 9: "fibre", 300: "red cell"})
    prediction = segmenter.predict(np.array(Image.fromarray(QUERY).resize((200, 150))))
    truth = values[np.array(Image.fromarray(TRUTH).resize((200, 150), Image.Resampling.NEAREST))]
    assert prediction.classes == {4: "nucleus", 9: "fibre", 300: "red cell"}
    assert (prediction.mask == truth).mean() > 0.85
    assert (values[prediction.probability.argmax(axis=0)] == prediction.mask).all()
    assert prediction.areas == {name: (prediction.mask == value).sum() for value, name in prediction.classes.items()}
    assert (np.array(prediction.mask_image()) == prediction.mask).all()
    assert prediction.overlay().size == (200, 150)


def test_an_absent_class_gives_an_empty_mask():
    prediction = small().fit(IMAGES, LABELS, names=["a", "b", "c"]).predict(QUERY)
    (absent,) = {1, 2, 3} - set(np.unique(TRUTH))
    assert absent not in prediction.mask
    assert [value is None for value in prediction.confidence.values()] == [label == absent for label in (1, 2, 3)]


def test_every_way_to_give_supports_and_queries(tmp_path):
    image, mask = IMAGES[0], LABELS[0] > 0
    Image.fromarray(image).save(tmp_path / "image.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    segmenter = small()
    expected = segmenter.fit([image], [mask]).predict(QUERY).mask
    assert set(np.unique(expected)) == {0, 1}
    for supports in [
        (image, mask * np.uint8(255)),
        (image[None], mask[None]),
        (torch.tensor(image).permute(2, 0, 1), torch.tensor(mask)),
        (image, np.dstack([mask * np.uint8(255)] * 3)),
        (str(tmp_path / "image.png"), tmp_path / "mask.png"),
        ((Image.fromarray(image).convert("RGBA"),), (Image.fromarray(mask),)),
    ]:
        segmenter.fit(IMAGES, LABELS)
        assert (segmenter.fit(*supports).predict(QUERY).mask == expected).all()
    for queries in ([IMAGES[1], QUERY], np.stack([IMAGES[1], QUERY]), iter([IMAGES[1], Image.fromarray(QUERY)])):
        assert (segmenter.predict(queries)[1].mask == expected).all()
    assert segmenter.predict([]) == []


def test_the_overlay_changes_only_what_was_found():
    prediction = small().fit(IMAGES, LABELS).predict(QUERY)
    changed = (np.array(prediction.overlay()) != QUERY).any(axis=2)
    assert (changed == (prediction.mask > 0)).all()


def test_a_saved_segmenter_works_in_another_process(segmenter, tmp_path):
    expected = segmenter.fit(IMAGES, LABELS, names=["a", "b", "c"]).predict(QUERY)
    segmenter.save(tmp_path / "saved")
    Image.fromarray(QUERY).save(tmp_path / "query.png")
    program = (
        "import json, sys; from fewshot import Segmenter; "
        "print(json.dumps(Segmenter.load(sys.argv[1], backbone=sys.argv[2]).predict(sys.argv[3]).areas))"
    )
    arguments = [tmp_path / "saved", BACKBONE, tmp_path / "query.png"]
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, *arguments])) == expected.areas


def test_a_large_scene_is_tiled():
    tiles = [[scene(10 + 5 * row + column) for column in range(5)] for row in range(4)]
    mosaic, truth = (np.vstack([np.hstack([tile[part] for tile in row]) for row in tiles]) for part in (0, 1))
    tiled, whole = (small(tile=tile).fit(IMAGES, LABELS).predict(mosaic).mask for tile in (128, 0))
    assert overlap(tiled == 1, truth == 1) > max(0.85, overlap(whole == 1, truth == 1))
    from_large_support = small(tile=128).fit(mosaic, truth).predict(QUERY).mask
    assert (from_large_support == TRUTH).mean() > 0.9


def test_the_default_tiles_a_scene_but_not_a_sharper_photograph(shared):
    xrays = [sample.read(224) for sample in open_dataset("lung", shared / "data").samples[:10]]
    segmenter = Segmenter(size=224).fit(*xrays[0])
    scene, truth = (np.vstack([np.hstack([x[part] for x in xrays[i : i + 3]]) for i in (1, 4, 7)]) for part in (0, 1))
    assert overlap(segmenter.predict(scene).mask == 1, truth == 1) > 0.7
    sharper = open_dataset("lung", shared / "data").samples[1].read(None)[0]
    untiled = Segmenter(size=224, tile=0).fit(*xrays[0])
    assert (segmenter.predict(sharper).mask == untiled.predict(sharper).mask).all()


def test_a_one_pixel_class_survives_resizing():
    mask = np.zeros((1000, 1000), np.uint8)
    mask[501, 501] = 1
    prediction = small().fit(np.array(Image.fromarray(QUERY).resize((1000, 1000))), mask).predict(QUERY)
    assert np.isfinite(prediction.probability).all()
    assert list(prediction.classes) == [1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.predict(QUERY), "Call fit"),
        (lambda s: s.fit(IMAGES, LABELS[:2]), "5 support image.*2 mask"),
        (lambda s: s.fit([], []), "from 1 to 100"),
        (lambda s: s.fit(IMAGES * 21, LABELS * 21), "from 1 to 100"),
        (lambda s: s.fit(IMAGES), "a mask for each image"),
        (lambda s: s.fit(QUERY, TRUTH[:50]), "Mask 1 is 128×50"),
        (lambda s: s.fit(QUERY, 0 * TRUTH), "No support shows"),
        (lambda s: s.fit(IMAGES, LABELS, names={1: "a", 2: "b", 3: "c", 4: "unicorn"}), "unicorn"),
        (lambda s: s.fit(QUERY, TRUTH).predict(QUERY.transpose(2, 0, 1)), "channels last"),
        (lambda s: s.fit("missing.png", TRUTH), "missing.png"),
        (lambda s: small(tile=3), "at least 32"),
        (lambda s: small(levels=(1, 1, 1)), "no setting `levels`"),
    ],
)
def test_mistakes_name_the_fix(call, message):
    with pytest.raises(InputError, match=message):
        call(small())
