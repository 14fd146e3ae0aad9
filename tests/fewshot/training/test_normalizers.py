"""Normalizers and recipes in episodic training."""

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import Checkpoint
from fewshot.diagnosis.covariance import plot_covariance
from fewshot.settings import CovarianceSettings
from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.methods import METHODS
from hypercorr.normalizers import NORMALIZERS, Normalizer
from tests.helpers import BACKBONE, TINY, boxes, colour_backbone, fewshot, pictures, refusal, relative_error

LOSSES = dict.fromkeys(["iw", "irw", "isw", "giw", "saw"], ("whiten",))
LOSSES |= {"san": ("seg", "align"), "san-saw": ("seg", "align", "whiten")}


class Centre(Normalizer):
    def normalize(self, x):
        mean = x.mean((2, 3), keepdim=True)
        self.add_loss("drift", mean.square().mean(), 0.5)
        return x - mean


@pytest.fixture
def train(shapes):
    return ("train", *TINY, "--datapath", shapes, "--bsz", 2, "--steps", 2, "--val-episodes", 1, "--logpath")


def logged(folder):
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["scalars"]
    return {tag.removeprefix("train/") for tag in tags if tag.startswith("train/")} - {"loss", "rate"}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_each_trains_logs_its_losses_and_predicts(train, cells, tmp_path, name):
    method = ["patnet", "hsnet"][list(NORMALIZERS).index(name) % 2]
    fewshot(*train, tmp_path, "--normalizer", name, "--method", method)
    assert logged(tmp_path) == set(LOSSES.get(name, ()))
    weights = Checkpoint.read(tmp_path / "last.safetensors").weights
    assert weights["normalizer.adapters.level0_24.up"].any()
    segmenter = Segmenter(weights=tmp_path / "last.safetensors", backbone=BACKBONE, tfi="support")
    assert np.isfinite(segmenter.fit(cells).predict(cells / "images/000.png").probability).all()


@pytest.mark.parametrize("name", NORMALIZERS)
@pytest.mark.parametrize("method", ["patnet", "hsnet"])
@torch.no_grad()
def test_batches_and_the_order_of_shots_change_nothing(name, method, monkeypatch):
    torch.manual_seed(0)
    model = METHODS[method](Backbone(colour_backbone()), normalizer=name, combine="mean").eval()
    images, labels = pictures(4, 40, 48, seed=1).unflatten(0, (2, 2)), boxes(4, 40, 48).unflatten(0, (2, 2))
    queries = pictures(2, 40, 48)
    alone = model.predict(model.prepare(images[1:].flip(1), labels[1:].flip(1)), queries[1:])
    monkeypatch.setattr(Compute, "at_once", lambda *_: 8)
    assert relative_error(model.predict(model.prepare(images, labels), queries)[1:], alone) < 1e-3


@pytest.mark.parametrize("backbone", ["convnext_atto", "vit_tiny_patch16_224"])
def test_any_backbone_takes_a_normalizer(train, cells, tmp_path, backbone):
    fewshot(*train, tmp_path, "--normalizer", "san-saw", "--backbone", backbone, "--no-pretrained", "--steps", 1)
    segmenter = Segmenter(weights=tmp_path / "last.safetensors", tfi="search")
    prediction = segmenter.fit(cells / "images/000.png", cells / "masks/000.png").predict(cells / "images/001.png")
    assert np.isfinite(prediction.probability).all()


def test_a_normalizer_of_ones_own_is_named_and_never_imported_by_a_file(train, cells, tmp_path, capsys):
    name = "tests.fewshot.training.test_normalizers:Centre"
    fewshot(*train, tmp_path, "--normalizer", name)
    assert logged(tmp_path) == {"drift"}
    with pytest.raises(InputError, match="normalizer of your own"):
        Segmenter(weights=tmp_path / "last.safetensors", backbone=BACKBONE)
    assert f"add --normalizer {name}" in refusal(capsys, *train, tmp_path, "--resume")
    segmenter = Segmenter(weights=tmp_path / "last.safetensors", backbone=BACKBONE, normalizer=Centre)
    assert isinstance(segmenter.model.method.normalizer.taps[0], Centre)


def test_a_resumed_run_has_the_same_mask_and_it_can_be_plotted(train, shapes, tmp_path):
    fewshot(*train, tmp_path, "--normalizer", "isw")
    first = Checkpoint.read(tmp_path / "last.safetensors").weights
    fewshot(*train, tmp_path, "--resume", "--steps", 3)
    second = Checkpoint.read(tmp_path / "last.safetensors").weights
    assert first["normalizer.taps.0.fitted"] and 0 < first["normalizer.taps.0.mask"].sum() < 24 * 23 / 2
    assert all(torch.equal(value, second[key]) for key, value in first.items() if ".taps." in key)

    where = {"load": tmp_path / "last.safetensors", "datapath": shapes, "out": tmp_path / "plot.png"}
    places = plot_covariance(CovarianceSettings(**where, backbone=BACKBONE, images=3))
    assert torch.equal(places[0].mask, first["normalizer.taps.0.mask"])
    assert Image.open(tmp_path / "plot.png").width > 900


def test_a_recipe_changes_what_is_learned(train, tmp_path):
    for recipe in ("a1", "a6"):
        fewshot(*train, tmp_path / recipe, "--recipe", recipe)
    first, second = (Checkpoint.read(tmp_path / recipe / "last.safetensors").weights for recipe in ("a1", "a6"))
    assert not torch.equal(first["anchors.0"], second["anchors.0"])


def test_mistakes_are_named(train, checkpoint, tmp_path, capsys):
    assert "san-saw" in refusal(capsys, *train, tmp_path, "--normalizer", "sansaw")
    assert "a6" in refusal(capsys, *train, tmp_path, "--recipe", "a7")
    assert "--normalizer none, not in" in refusal(capsys, *train, tmp_path, "--load", checkpoint, "--normalizer", "in")
    assert "no normalizer" in refusal(capsys, "covariance", "--load", checkpoint, "--out", tmp_path / "plot.png")
    assert not any(tmp_path.iterdir())
