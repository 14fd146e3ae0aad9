import numpy as np
import pytest
from PIL import Image

from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import Checkpoint
from tests.fewshot.inference.samples import small
from tests.helpers import BACKBONE, colour_backbone, fewshot, overlap, refusal

SIDE = 128
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]
COLOURS = np.array([[60, 130, 70], [210, 60, 70], [50, 70, 200], [220, 210, 90]])


def paint(labels, seed):
    return (COLOURS[labels] + np.random.default_rng(seed).normal(0, 6, (SIDE, SIDE, 3))).clip(0, 255).astype(np.uint8)


def discs(seed):
    """An image of nine discs, and their numbers."""
    objects = np.zeros((SIDE, SIDE), np.uint8)
    centres = 22 + 42 * np.argwhere(np.ones((3, 3))) + np.random.default_rng(seed).integers(-3, 4, (9, 2))
    for number, (row, column) in enumerate(centres, start=1):
        objects[np.hypot(ROWS - row, COLUMNS - column) < 13] = number
    return paint(objects.clip(max=1), seed), objects


IMAGE, OBJECTS = discs(0)
QUERY, QUERY_OBJECTS = discs(1)
ONE_DISC = (OBJECTS == 5).astype(np.uint8)
SCRIBBLE = ONE_DISC * (abs(ROWS - 64) < 2) * (abs(COLUMNS - 64) < 7)


def score(segmenter):
    return overlap(segmenter.predict(QUERY).mask > 0, QUERY_OBJECTS > 0)


@pytest.mark.parametrize(("mask", "kind"), [(ONE_DISC, "outlines"), (SCRIBBLE, "samples")], ids=["outline", "scribble"])
def test_one_object_of_many_teaches_them_all(mask, kind):
    segmenter = small().fit(IMAGE, mask, partial=True)
    assert score(segmenter) > 0.8
    described = "\n".join(segmenter.describe_supports())
    assert f"read as {kind}" in described
    assert "not drawn: 9" in described


def test_a_scribble_on_a_rare_class_leaves_a_background():
    segmenter = small().fit(paint(ONE_DISC, 0), SCRIBBLE, partial=True)
    assert score(segmenter) > 0.7


def test_tiles_with_nothing_drawn_are_guessed_too():
    assert score(small(tile=64).fit(IMAGE, OBJECTS == 1, partial=True)) > 0.8


def test_samples_of_several_classes_give_every_pixel_a_class():
    covers = 1 + COLUMNS // 43
    samples = covers * (abs(ROWS - 64) < 10) * (abs(COLUMNS % 43 - 21) < 7)
    mask = small().fit(paint(covers, 0), samples, partial=True).predict(paint(covers.T, 1)).mask
    assert mask.all()
    assert (mask == covers.T).mean() > 0.9


def test_the_keyword_overrules_the_edges():
    two_kinds = np.where(OBJECTS > 0, 1 + OBJECTS % 2, 0)
    image, mask = paint(two_kinds, 0), two_kinds * np.isin(OBJECTS, [4, 5])
    assert not small().fit(image, mask, partial=True).predict(QUERY).mask.all()
    assert small().fit(image, mask, partial=True, drawn="samples").predict(QUERY).mask.all()


def test_a_support_with_nothing_drawn_teaches_nothing():
    alone = small().fit(IMAGE, ONE_DISC, partial=True)
    with_blank = small().fit([discs(2)[0], IMAGE], [0 * ONE_DISC, ONE_DISC], partial=True)
    assert (with_blank.predict(QUERY).probability == alone.predict(QUERY).probability).all()
    assert with_blank.check() == [{}, *alone.check()]


def test_a_support_as_a_query_is_completed_and_keeps_what_was_marked():
    mask = ONE_DISC.copy()
    mask[:4, :4], mask[OBJECTS == 9] = 1, 255
    segmenter = small().fit(IMAGE, mask, partial=True, ignore_index=255)
    assert segmenter.support_label(IMAGE) is None
    found = segmenter.predict(IMAGE).mask
    assert (found[mask > 0] == mask[mask > 0]).all()
    assert overlap(found == 1, (OBJECTS > 0) & (OBJECTS < 9)) > 0.8


def test_the_check_scores_only_what_the_labels_say():
    images, objects = zip(*map(discs, range(3)), strict=True)
    masks = [(each == 5).astype(np.uint8) for each in objects]
    assert all(min(each.values()) > 0.75 for each in small().fit(images, masks, partial=True).check())
    # Half of what the first one marks is no disc. Discs that were only guessed would hide that.
    masks[0][(abs(ROWS - 43) < 2) | (COLUMNS < 1)] = 1
    assert max(small().fit(images, masks, partial=True, drawn="outlines").check()[0].values()) < 0.6


@pytest.mark.parametrize("method", ["ridge", "patnet"])
def test_a_saved_segmenter_predicts_the_same(method, request, tmp_path):
    backbone = colour_backbone() if method == "ridge" else BACKBONE
    settings = {"size": 128} if method == "ridge" else {"weights": request.getfixturevalue("checkpoint"), "tfi": False}
    segmenter = Segmenter(backbone=backbone, **settings).fit(IMAGE, ONE_DISC, partial=True)
    segmenter.save(tmp_path / "saved")
    loaded = Segmenter.load(tmp_path / "saved", backbone=backbone)
    for image in (QUERY, IMAGE):
        assert (loaded.predict(image).probability == segmenter.predict(image).probability).all()
    assert loaded.check() == segmenter.check()
    assert loaded.describe_supports() == segmenter.describe_supports()


def test_unfinished_supports_are_pointed_out(capsys):
    small().fit(IMAGE, OBJECTS > 0)
    small().fit(IMAGE, ONE_DISC, partial=True)
    assert "unfinished" not in capsys.readouterr().err
    small().fit(IMAGE, ONE_DISC)
    assert "add partial=True" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"), [({"drawn": "samples"}, "Add partial=True"), ({"partial": True, "drawn": "x"}, "outlines")]
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        small().fit(IMAGE, ONE_DISC, **keywords)


def test_the_command_completes_a_support_and_resumes_only_unchanged(tmp_path, capsys):
    for folder, pixels in [("images", IMAGE), ("masks", ONE_DISC)]:
        (tmp_path / "support" / folder).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "support" / folder / "a.png")
    saved, out = tmp_path / "saved.safetensors", tmp_path / "out"
    rest = ["--query", tmp_path / "support/images", "--out", out, "--backbone", BACKBONE, "--size", 128]
    command = ["segment", "--support", tmp_path / "support", *rest]
    fewshot(*command, "--partial", "--save", saved)
    assert "--drawn samples" in capsys.readouterr().err
    assert Checkpoint.read(saved).sections["segmenter"]["drawing"] == "outlines"
    assert np.array(Image.open(out / "masks/a.png")).sum() > 2 * ONE_DISC.sum()
    fewshot(*command, "--partial", "--resume")
    assert "--drawn" in refusal(capsys, *command, "--partial", "--drawn", "samples", "--resume")
    assert "fitted already" in refusal(capsys, "segment", "--support", saved, *rest, "--partial")
    fewshot(*command, "--overwrite")
    assert "--partial" in refusal(capsys, *command, "--partial", "--resume")
