"""Adaptation and meta-training, as users reach them."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from episodes.catalog import open_dataset
from episodes.class_images import ClassImages
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Sampler
from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import Checkpoint, from_released
from fewshot.evaluation.scoring import predict_masks
from fewshot.training.meta import INSTALL, MetaLearning, import_learn2learn
from hypercorr.adaptation.probe import RATE, LabelledTokens, Probe
from tests.helpers import BACKBONE, TINY, fewshot, refusal, relative_error


def probability(cells, weights, **options):
    segmenter = Segmenter(weights=weights, backbone=BACKBONE, **options)
    return (
        segmenter.fit(cells / "images/000.png", cells / "masks/000.png").predict(cells / "images/003.png").probability
    )


def test_our_patnet_adapts_by_default_and_a_released_one_does_not(checkpoint, cells):
    default = probability(cells, checkpoint)
    assert np.array_equal(default, probability(cells, checkpoint, tfi="support"))
    assert not np.array_equal(default, probability(cells, checkpoint, tfi=False))
    assert from_released({"reference_layer1.weight": torch.ones(1)}).architecture.tfi == "none"


def test_a_saved_segmenter_keeps_its_adaptation(checkpoint, cells, tmp_path):
    segmenter = Segmenter(weights=checkpoint, backbone=BACKBONE, tfi="paper", tfi_lr=0.01)
    segmenter.fit(cells / "images/000.png", cells / "masks/000.png").save(tmp_path / "saved")
    loaded = Segmenter.load(tmp_path / "saved", backbone=BACKBONE).predict(cells / "images/003.png").probability
    assert np.array_equal(loaded, segmenter.predict(cells / "images/003.png").probability)
    assert not np.array_equal(loaded, probability(cells, checkpoint, tfi="paper"))


@pytest.mark.parametrize("tfi", ["paper", "search", "support"])
def test_no_query_label_is_read(checkpoint, cells, tfi):
    method = Segmenter(weights=checkpoint, backbone=BACKBONE, tfi=tfi).model.method
    batch = Loader(64, 64, 0).batch(Sampler(open_dataset("custom", cells), 2, seed=0).take(1))
    assert torch.equal(
        predict_masks(method, batch), predict_masks(method, replace(batch, query_masks=1 - batch.query_masks))
    )


def test_the_commands_take_the_flag(checkpoint, cells, tmp_path):
    model = ("--load", checkpoint, "--backbone", BACKBONE, "--tfi", "search")
    fewshot("evaluate", *model, "--datapath", cells, "--episodes", 2, "--logpath", tmp_path / "scores")
    assert json.loads((tmp_path / "scores/results.json").read_text())["model"]["tfi"] == "search"
    fewshot(
        "segment",
        *model,
        "--support",
        cells,
        "--query",
        cells / "images/000.png",
        "--out",
        tmp_path,
        "--save",
        tmp_path / "s",
    )
    assert Checkpoint.read(tmp_path / "s").architecture.tfi == "search"


def test_an_adaptation_that_does_not_apply_is_refused(checkpoint, shapes, tmp_path):
    fewshot("train", *TINY, "--method", "hsnet", "--datapath", shapes, "--steps", 0, "--logpath", tmp_path)
    for options, message in [
        ({"weights": checkpoint, "tfi": "serch"}, "none, paper, search, support"),
        ({"weights": checkpoint, "tfi_lr": 0.1}, 'rate of tfi="paper"'),
        ({"weights": tmp_path / "best.safetensors", "tfi": "search"}, "hsnet has none"),
        ({"tfi": "support"}, "ridge is fitted"),
    ]:
        with pytest.raises(InputError, match=message):
            Segmenter(backbone=BACKBONE, **options)


@pytest.mark.parametrize("algorithm", ["maml", "metasgd"])
def test_learn2learn_runs_the_inner_loop_that_predictions_use(algorithm):
    torch.manual_seed(0)
    tokens, probe = torch.randn(2, 30, 8), Probe(8, learned=True)
    probe.start.data.normal_()
    probe.rates.data.uniform_(0.01, 0.03)
    examples = LabelledTokens.balanced(tokens, torch.rand(2, 30, 1, 2))
    theirs, ours = MetaLearning(algorithm).descend(probe, examples), probe.descend(examples)
    assert relative_error(theirs, ours) < 1e-4
    learned = [probe.start, probe.rates] if algorithm == "metasgd" else [probe.start]
    for found, exact in zip(
        *(torch.autograd.grad(each.square().sum(), learned) for each in (theirs, ours)), strict=True
    ):
        assert relative_error(found, exact) < 1e-3


@pytest.mark.parametrize("algorithm", ["maml", "metasgd"])
def test_a_meta_trained_checkpoint_adapts_without_learn2learn(
    checkpoint, shapes, cells, tmp_path, monkeypatch, algorithm
):
    train = ("train", *TINY, "--datapath", shapes, "--load", checkpoint, "--meta", algorithm, "--bsz", 2)
    fewshot(*train, "--logpath", tmp_path, "--steps", 2, "--val-episodes", 2)
    fewshot(*train, "--logpath", tmp_path, "--steps", 3, "--resume")
    weights = Checkpoint.read(tmp_path / "last.safetensors").weights
    assert weights["probe.start"].any()
    assert (weights["probe.rates"] != RATE).any() == (algorithm == "metasgd")
    monkeypatch.setitem(sys.modules, "learn2learn", None)
    adapted = probability(cells, tmp_path / "last.safetensors")
    assert np.isfinite(adapted).all()
    assert not np.array_equal(adapted, probability(cells, tmp_path / "last.safetensors", tfi=False))


def test_without_learn2learn_the_install_command_is_printed(shapes, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "learn2learn", None)
    said = refusal(capsys, "train", *TINY, "--datapath", shapes, "--meta", "maml", "--logpath", tmp_path / "run")
    assert INSTALL.format(python=sys.executable) in said
    assert not (tmp_path / "run").exists()
    makefile = (Path(__file__).parents[3] / "Makefile").read_text()
    needs = re.search(r"^LEARN2LEARN_NEEDS := (.*)", makefile, re.MULTILINE)[1]
    makefile = makefile.replace("$(LEARN2LEARN_NEEDS)", needs).replace("$(PIP_INSTALL)", "python -m pip install")
    assert all(step in makefile for step in INSTALL.format(python="python").split(" && "))


def test_a_task_set_decodes_only_the_images_that_it_draws(cells, monkeypatch):
    data, read, item = import_learn2learn().data, [], ClassImages.__getitem__
    monkeypatch.setattr(ClassImages, "__getitem__", lambda images, index: read.append(index) or item(images, index))
    images = ClassImages(open_dataset("custom", cells), 32)
    images = data.MetaDataset(images, indices_to_labels=images.labels)
    steps = [data.transforms.FusedNWaysKShots(images, n=1, k=3), data.transforms.LoadData(images)]
    (pictures, masks), labels = data.Taskset(images, steps).sample()
    assert pictures.shape == (3, 3, 32, 32) and len(set(labels.tolist())) == 1
    assert masks.amax(dim=(1, 2)).tolist() == [1, 1, 1]
    assert len(read) == 3
