"""A method with nothing but the documented attributes, `prepare` and `predict` goes through every command."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from episodes.catalog import open_dataset
from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import Checkpoint
from fewshot.models.build import build_model, build_trainable
from fewshot.settings import ModelSettings
from hypercorr.methods import METHODS, Method
from tests.helpers import BACKBONE, TINY, fewshot, overlap, random_episodes, refusal, run


class Prototypes(Method):
    """Each position takes the label whose mean feature is nearest, after a learned weighting of the channels."""

    default_backbone = "resnet18"
    default_size = 64
    needs_training = True

    def __init__(self, backbone):
        super().__init__(backbone)
        self.gains = nn.Parameter(torch.ones(backbone.shapes[0][0], 1, 1))

    def embed(self, images):
        return F.normalize(self.features(images)[0].float() * self.gains)

    def prepare(self, images, labels, classes=1):
        features = self.embed(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        small = F.interpolate(labels, features.shape[-2:], mode="nearest-exact")
        masks = (small[:, :, None] == torch.arange(1 + classes)[:, None, None]).float()
        return F.normalize(torch.einsum("bkchw,bkdhw->bcd", masks, features), dim=2)

    def predict(self, prepared, queries):
        cosines = torch.einsum("ncd,ndhw->nchw", prepared.expand(len(queries), -1, -1), self.embed(queries))
        return F.interpolate(10 * cosines, queries.shape[-2:], mode="bilinear")


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(METHODS, "prototypes", Prototypes)


def test_a_plain_method_trains_evaluates_saves_and_segments(shapes, cells, tmp_path, capsys):
    flags = ("--method", "prototypes", *TINY, "--device", "cpu")
    fewshot("train", *flags, "--datapath", shapes, "--steps", 4, "--bsz", 2, "--logpath", tmp_path / "run")
    weights = tmp_path / "run" / "last.safetensors"
    gains = Checkpoint.read(weights).weights["gains"]
    assert gains.shape == (24, 1, 1) and (gains != 1).all()

    capsys.readouterr()
    fewshot(
        "evaluate", *flags, "--load", weights, "--datapath", cells, "--episodes", 3, "--logpath", tmp_path / "score"
    )
    assert "mIoU" in capsys.readouterr().out

    image, labels = open_dataset("custom", cells).samples[0].read(64)
    segmenter = Segmenter(weights=weights, backbone=BACKBONE, device="cpu").fit(image, labels == 1)
    query = np.ascontiguousarray(image[::-1])
    mask = segmenter.predict(query).mask
    assert overlap(mask > 0, labels[::-1] == 1) > 0.5

    segmenter.save(tmp_path / "saved.safetensors")
    Image.fromarray(query).save(tmp_path / "query.png")
    files = ("--support", tmp_path / "saved.safetensors", "--query", tmp_path / "query.png", "--out", tmp_path / "out")
    fewshot("segment", *files, "--backbone", BACKBONE, "--device", "cpu")
    assert np.array_equal(np.array(Image.open(tmp_path / "out" / "masks" / "query.png")) > 0, mask > 0)


def test_what_a_method_does_not_declare_is_refused(shapes, tmp_path, capsys):
    flags = ("--method", "prototypes", *TINY, "--datapath", shapes, "--logpath", tmp_path)
    assert "prototypes has no setting --normalizer" in refusal(capsys, "train", *flags, "--normalizer", "in")
    settings = ModelSettings(method="prototypes", backbone=BACKBONE)
    with pytest.raises(InputError, match="needs trained weights"):
        build_model(settings)
    with pytest.raises(InputError, match='takes no tfi="support"'):
        build_trainable(settings, seed=0).adapting("support")


def test_adapting_leaves_the_model_that_it_came_from_alone():
    model = build_trainable(ModelSettings(method="patnet", backbone=BACKBONE, device="cpu"), seed=0)
    episode = random_episodes(1, 1, (48, 48))
    before = run(model.method, *episode)
    adapted = model.adapting("support")
    assert not torch.equal(run(adapted.method, *episode), before)
    assert torch.equal(run(model.method, *episode), before)
    assert adapted.method.anchors[0] is model.method.anchors[0]


def test_a_checkpoint_that_is_given_is_not_read_again(tmp_path):
    trained = build_trainable(ModelSettings(method="prototypes", backbone=BACKBONE), seed=0)
    trained.method.gains.data *= 3
    settings = ModelSettings(load=tmp_path / "gone.safetensors", backbone=BACKBONE)
    assert (build_model(settings, checkpoint=trained.checkpoint({})).method.gains == 3).all()
