import json
import os
import shutil
import signal
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from timm.layers import SyncBatchNormAct

from episodes.synthetic import write_domain
from fewshot import InputError, Segmenter, closed_set
from fewshot.checkpoints.file import Checkpoint
from fewshot.closed_set import SceneSegmenter
from fewshot.closed_set.network import create_model
from fewshot.training.loop import Loop
from tests.helpers import fewshot, random_network, refusal

VALUES, VOID = (0, 3, 7), 9
SMALL = ("--backbone", "resnet10t", "--no-pretrained", "--size", 32, "--bsz", 2, "--device", "cpu")


def write_stripes(folder, count, values=VALUES, height=45, seed=0):
    """Each class is a band of its own colour. The top row is void."""
    random = np.random.default_rng(seed)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for index in range(count):
        mask = np.tile(np.repeat(random.permutation(values), 60 // len(values)), (height, 1)).astype(np.uint8)
        image = np.stack([200 * (mask == value) for value in VALUES], axis=2) + random.integers(
            50, size=(height, 60, 3)
        )
        mask[0] = VOID
        Image.fromarray(image.astype(np.uint8)).save(folder / "images" / f"{index}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    return write_stripes(tmp_path_factory.mktemp("data") / "day", 10)


@pytest.fixture(scope="module")
def train(day):
    return ("closed-set", "train", *SMALL, "--datapath", day, "--ignore-index", VOID, "--logpath")


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    fewshot(*train, folder, "--steps", 60, "--bsz", 4, "--recipe", "a2", "--lr", 1e-3, "--save-every", 100)
    return folder / "last.safetensors"


def weights(folder):
    return Checkpoint.read(folder / "last.safetensors").weights


def test_several_targets_are_scored_by_the_checkpoints_classes(trained, day, tmp_path, capsys):
    lacking = write_stripes(tmp_path / "lacking", 3, values=(3, 7), height=50, seed=1)
    fewshot("closed-set", "evaluate", "--load", trained, "--datapath", day, lacking, "--logpath", tmp_path / "out")
    assert "lacking" in capsys.readouterr().out and (tmp_path / "out/report.html").is_file()
    rows = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert [row["benchmark"] for row in rows] == ["day", "lacking"]
    assert rows[0]["miou"] > 60

    segmenter, counts = SceneSegmenter(trained), np.zeros((10, 10))
    for file in (lacking / "images").iterdir():
        np.add.at(counts, (np.array(Image.open(lacking / "masks" / file.name)), segmenter.predict(file).mask), 1)
    counts = counts[np.ix_(VALUES, VALUES)]
    unions = counts.sum(0) + counts.sum(1) - counts.diagonal()
    assert rows[1]["miou"] == pytest.approx(100 * np.mean(counts.diagonal()[unions > 0] / unions[unions > 0]))


def test_training_images_are_left_out_wherever_they_lie(trained, day, tmp_path, capsys):
    moved = shutil.copytree(day, tmp_path / "moved")
    for path in list(moved.glob("*/*.png")):
        path.rename(path.with_stem(f"x{path.stem}"))
    (row,) = closed_set.evaluate(load=trained, datapath=moved, logpath=tmp_path / "out")
    assert row.episodes == row.images == 2 and "left out 8 of the 10 images" in row.notes[-1]
    for path in list(moved.glob("*/x[89].png")):
        path.unlink()
    start = ("closed-set", "evaluate", "--load", trained, "--datapath", moved, "--logpath", tmp_path / "no")
    assert "trained on every image of moved" in refusal(capsys, *start)


def test_packed_data_serves_as_its_folder_does(train, trained, day, tmp_path, capsys):
    dusk = write_stripes(tmp_path / "dusk", 3, seed=1)
    for folder in (day, dusk):
        flags = ("--datapath", folder, "--ignore-index", VOID, "--size", 180)
        fewshot("data", "pack", *flags, "--out", tmp_path / f"{folder.name}.h5")
    plain, packed = closed_set.evaluate(
        load=trained, datapath=[dusk, tmp_path / "dusk.h5"], logpath=tmp_path / "scores"
    )
    assert packed.miou == pytest.approx(plain.miou, abs=3) and "pack of 180 px" in packed.notes[0]

    fewshot(*train, tmp_path / "run", "--datapath", tmp_path / "day.h5", "--steps", 1, "--normalizer", "in")
    network = tmp_path / "run/last.safetensors"
    assert SceneSegmenter(network).legend == SceneSegmenter(trained).legend
    capsys.readouterr()
    fewshot("covariance", "--load", network, "--datapath", tmp_path / "dusk.h5", "--out", tmp_path / "plot.png")
    assert "reading the pack" in capsys.readouterr().err


def test_a_class_table_is_the_same_with_or_without_its_newer_fields(trained, tmp_path):
    newer = Checkpoint.read(trained)
    newer.architecture.options["classes"] |= {"background": None, "objects": False}
    newer.save(tmp_path / "newer")
    fewshot("merge", trained, tmp_path / "newer", "--out", tmp_path / "merged")
    assert Checkpoint.read(tmp_path / "merged").architecture == Checkpoint.read(trained).architecture


def test_batchnorm_shared_among_gpus_keeps_fused_activations(train, tmp_path, monkeypatch):
    def stop_with_network(model, *_):
        raise StopIteration(model.network)

    def on_a_gpu(*arguments):
        model, encoder = create_model(*arguments)
        gpu = SimpleNamespace(device=torch.device("cuda"))
        return SimpleNamespace(
            network=model.network, table=model.table, architecture=model.architecture, compute=gpu
        ), encoder

    monkeypatch.setattr("fewshot.closed_set.training.processes", SimpleNamespace(count=lambda: 2))
    monkeypatch.setattr("fewshot.closed_set.training.create_model", on_a_gpu)
    monkeypatch.setattr("fewshot.closed_set.training.ClosedSetTask", stop_with_network)
    with pytest.raises(StopIteration) as stopped:
        fewshot(*train, tmp_path, "--backbone", "mobilenetv3_small_050", "--bsz", 4)
    norms = [each for each in stopped.value.value.modules() if isinstance(each, torch.nn.SyncBatchNorm)]
    assert any(isinstance(norm, SyncBatchNormAct) and isinstance(norm.act, torch.nn.Hardswish) for norm in norms)


def test_predictions_hold_the_masks_own_values(trained, day, tmp_path):
    fewshot("closed-set", "predict", "--load", trained, "--query", day / "images/0.png", "--out", tmp_path)
    prediction = SceneSegmenter(trained).predict(day / "images/0.png")
    assert np.array_equal(np.array(Image.open(tmp_path / "masks/0.png")), prediction.mask)
    assert tuple(np.unique(prediction.mask)) == tuple(prediction.classes) == VALUES
    assert np.array_equal(np.array(VALUES)[prediction.probability.argmax(axis=0)], prediction.mask)
    assert sum(prediction.areas.values()) == 45 * 60 and (tmp_path / "overlays/0.jpg").is_file()
    assert np.allclose(
        SceneSegmenter([trained, trained]).predict(day / "images/0.png").probability, prediction.probability, atol=1e-5
    )


@pytest.mark.parametrize("stop", [1, 3])
def test_isw_warms_up_fits_and_resumes_to_the_same_weights(train, tmp_path, monkeypatch, capsys, stop):
    monkeypatch.setattr("fewshot.closed_set.task.MASK_WARM_UP", 0.5)
    monkeypatch.setattr("fewshot.closed_set.task.MASK_PASSES", 1)
    flags, learn = ("--normalizer", "isw", "--steps", 4, "--optimizer", "sgd" if stop == 1 else "adamw"), Loop.learn
    fewshot(*train, tmp_path / "whole", *flags)

    def interrupted(loop, batch):
        if loop.step == stop - 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return learn(loop, batch)

    monkeypatch.setattr(Loop, "learn", interrupted)
    refusal(capsys, *train, tmp_path / "parts", *flags)
    assert weights(tmp_path / "parts")["encoder.model.act1.fitted"] == (stop == 3)
    fewshot("closed-set", "train", "--logpath", tmp_path / "parts", "--resume")
    whole, parts = weights(tmp_path / "whole"), weights(tmp_path / "parts")
    assert whole["encoder.model.act1.fitted"] and all(torch.equal(value, parts[key]) for key, value in whole.items())


def test_segformer_with_san_saw_from_python(day, tmp_path):
    small = {"backbone": "resnet10t", "pretrained": False, "bsz": 2, "steps": 1, "ignore_index": VOID}
    folder = closed_set.train(
        datapath=str(day), method="segformer", normalizer="san-saw", logpath=tmp_path / "run", **small
    )
    (row,) = closed_set.evaluate(load=folder / "best.safetensors", datapath=day, logpath=tmp_path / "scores")
    assert row.episodes == 2 and len(row.per_class) == 3
    fewshot(
        "covariance",
        "--load",
        folder / "best.safetensors",
        "--datapath",
        day,
        "--images",
        2,
        "--out",
        tmp_path / "c.png",
    )
    assert Image.open(tmp_path / "c.png").height > 600


def test_revt_averages_encoders_and_keeps_one_decoder(train, trained, tmp_path, capsys):
    save_file(random_network("resnet10t").state_dict(), tmp_path / "encoder.safetensors")
    flags = ("--steps", 1, "--recipes", "a1", "a4", "--backbone-weights", tmp_path / "encoder.safetensors")
    fewshot("closed-set", "revt", *train[2:], tmp_path / "run", *flags)
    members = [tmp_path / "run/1-a1", tmp_path / "run/2-a4"]
    fewshot("merge", *members, "--donor", 2, "--out", tmp_path / "plain")
    plain, (first, second) = Checkpoint.read(tmp_path / "plain").weights, map(weights, members)
    for key, value in plain.items():
        averaged = key.startswith("encoder.") and value.is_floating_point()
        assert torch.equal(value, ((first[key].double() + second[key]) / 2).float() if averaged else second[key])
    measured = Checkpoint.read(tmp_path / "run/merged.safetensors").weights
    changed = {
        key.rpartition(".")[2]
        for key in plain
        if key.startswith("encoder.") and not torch.equal(plain[key], measured[key])
    }
    assert changed == {"running_mean", "running_var"}

    assert "--scope encoder" in refusal(capsys, "merge", *members, "--scope", "all", "--out", tmp_path / "no")
    assert "same pretrained encoder" in refusal(capsys, "merge", members[0], trained, "--out", tmp_path / "no")


def test_mistakes_are_named(train, trained, checkpoint, tmp_path, capsys, monkeypatch):
    out = tmp_path / "out"
    assert "deeplabv3plus, segformer" in refusal(capsys, *train, out, "--method", "unet")
    assert "no ResNet" in refusal(capsys, *train, out, "--backbone", "mobilenetv3_small_050", "--normalizer", "in")
    assert "Raise --bsz" in refusal(capsys, *train, out, "--bsz", 1)
    assert "few-shot model" in refusal(capsys, "closed-set", "evaluate", "--load", checkpoint, "--logpath", out)
    assert "leftImg8bit" in refusal(
        capsys,
        "closed-set",
        "evaluate",
        "--load",
        trained,
        "--datapath",
        write_domain("cells", tmp_path / "cells", 2),
        "--benchmark",
        "cityscapes",
    )
    with pytest.raises(InputError, match="closed-set network"):
        Segmenter(weights=trained)
    monkeypatch.setitem(sys.modules, "segmentation_models_pytorch", None)
    assert "pip install" in refusal(capsys, *train, out)
    assert not out.exists()
