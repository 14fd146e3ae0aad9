import errno
import json
import os
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fewshot import Segmenter
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import under
from fewshot.training import command, episodic
from fewshot.training.loop import Loop
from hypercorr.compute import Compute
from tests import layouts
from tests.helpers import BACKBONE, TINY, fewshot, overlap, refusal, relative_error


@pytest.fixture
def train(shapes):
    return ("train", *TINY, "--datapath", shapes, "--bsz", 2, "--val-episodes", 2, "--device", "cpu", "--logpath")


def head(folder):
    return under("head", Checkpoint.read(folder / "last.safetensors").tensors)


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


def test_a_run_writes_checkpoints_settings_and_a_log(checkpoint):
    folder = checkpoint.parent
    assert json.loads((folder / "settings.json").read_text())["method"] == "patnet"
    assert Checkpoint.read(folder / "last.safetensors").sections["training"]["step"] == 160
    log = EventAccumulator(str(folder / "tensorboard")).Reload()
    losses = [event.value for event in log.Scalars("train/loss")]
    assert losses[-1] < losses[0] / 2
    assert log.Scalars("validation/mIoU")[-1].value > 50


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_read_stopped_run_saves_and_resumes_to_the_same_weights(train, tmp_path, monkeypatch, capsys, number):
    fewshot(*train, tmp_path / "whole", "--steps", 5, "--nworker", 0)
    learn = Loop.learn

    def interrupted(loop, batch):
        if loop.step == 1:
            os.kill(os.getpid(), number)
        return learn(loop, batch)

    monkeypatch.setattr(Loop, "learn", interrupted)
    assert "Stopped at step 2" in refusal(capsys, *train, tmp_path / "parts", "--steps", 5)
    assert not same(head(tmp_path / "whole"), head(tmp_path / "parts"))
    assert f"add --backbone {BACKBONE}" in refusal(capsys, "train", "--logpath", tmp_path / "parts", "--resume")
    fewshot("train", "--logpath", tmp_path / "parts", "--resume", "--backbone", BACKBONE)
    assert same(head(tmp_path / "whole"), head(tmp_path / "parts"))


def test_an_earlier_run_is_kept_unless_asked(train, tmp_path, capsys):
    fewshot(*train, tmp_path, "--steps", 1, "--resume")
    first = head(tmp_path)
    assert "--overwrite" in refusal(capsys, *train, tmp_path, "--steps", 2)
    assert "--lr 0.001, not 0.01" in refusal(capsys, *train, tmp_path, "--resume", "--lr", 0.01)
    assert same(first, head(tmp_path))
    fewshot(*train, tmp_path, "--steps", 2, "--resume")
    assert not same(first, head(tmp_path))
    fewshot(*train, tmp_path, "--steps", 1, "--overwrite")
    assert same(first, head(tmp_path))


def test_cached_views_train_the_same_weights(train, tmp_path):
    for name, gigabytes in (("off", 0), ("cold", 1), ("warm", 1)):
        fewshot(*train, tmp_path / name, "--steps", 2, "--views", 2, "--cache-gb", gigabytes)
    assert same(head(tmp_path / "cold"), head(tmp_path / "warm"))
    assert same(head(tmp_path / "off"), head(tmp_path / "warm"))


def test_parts_of_a_batch_add_up_to_its_gradient(train, tmp_path, monkeypatch):
    moments = []
    for at_once in (1, 2):
        monkeypatch.setattr(Compute, "at_once", lambda *_, count=at_once: count)
        fewshot(*train, tmp_path / str(at_once), "--steps", 1, "--precision", "float32")
        tensors = Checkpoint.read(tmp_path / str(at_once) / "last.safetensors").tensors
        moments.append(tensors["optimizer.hpn_learner.decoder1.0.weight.exp_avg"])
    assert relative_error(*moments) < 1e-3


def test_divergence_leaves_the_last_good_checkpoint(train, tmp_path, monkeypatch, capsys):
    fewshot(*train, tmp_path, "--steps", 1)
    good, losses = head(tmp_path), episodic.EpisodicTask.losses
    monkeypatch.setattr(episodic.EpisodicTask, "losses", lambda *given: {"loss": losses(*given)["loss"] * torch.nan})
    assert "Lower --lr" in refusal(capsys, *train, tmp_path, "--steps", 4, "--resume", "--save-every", 1)
    assert same(good, head(tmp_path))


def test_pascal_alone_is_enough_and_validation_avoids_its_test_classes(tmp_path, monkeypatch):
    tasks, task = [], command.EpisodicTask
    monkeypatch.setattr(command, "EpisodicTask", lambda *given: tasks.append(task(*given)) or tasks[0])
    data = layouts.pascal_download(tmp_path / "data")
    fewshot("train", *TINY, "--datapath", data, "--fold", 1, "--niter", 1, "--bsz", 45, "--logpath", tmp_path / "run")
    assert Checkpoint.read(tmp_path / "run" / "best.safetensors").sections["training"]["step"] == 2
    used = {episode.class_name for episode in tasks[0].validation} | set(tasks[0].sampler.names)
    assert len(used) == 15 and not used & {"bus", "car", "cat", "chair", "cow"}
    trained_on = {sample.id for sample in tasks[0].sampler.dataset.samples}
    assert not trained_on & {episode.query.id for episode in tasks[0].validation}


@pytest.mark.parametrize(
    ("backbone", "method"),
    [
        ("resnet18", "hsnet"),
        ("vgg11", "patnet"),
        ("convnext_atto", "patnet"),
        ("vit_tiny_patch16_224", "patnet"),
        ("swin_tiny_patch4_window7_224", "hsnet"),
    ],
)
def test_any_backbone_trains_and_predicts(train, cells, tmp_path, backbone, method):
    fewshot(*train, tmp_path, "--steps", 1, "--backbone", backbone, "--no-pretrained", "--method", method)
    trained = Segmenter(weights=tmp_path / "best.safetensors")
    assert trained.model.architecture.method == method
    for segmenter in (trained, Segmenter(backbone=backbone, pretrained=False, size=64)):
        probability = segmenter.fit(cells).predict(cells / "images" / "000.png").probability
        assert probability.shape == (4, 128, 128)
        assert probability.sum(axis=0) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--steps", 1, "--niter", 1), "not both"),
        (("--bsz", 0), "--bsz must be"),
        (("--method", "ridge"), "nothing to train"),
        (("--method", "patnett"), "ridge, patnet, hsnet"),
        (("--backbone", "no.such:thing"), "package.module:function"),
        (("--datapath", "nowhere", "--benchmark", "pascal"), "nowhere"),
    ],
)
def test_mistakes_leave_no_folder(train, tmp_path, capsys, flags, message):
    assert message in refusal(capsys, *train, tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_a_full_disk_leaves_the_last_good_checkpoint(train, tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    fewshot(*train, tmp_path, "--steps", 1)
    files = {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")}
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in refusal(capsys, *train, tmp_path, "--steps", 2, "--resume")
    assert all(path.read_bytes() == content for path, content in files.items())
    assert [path.name for path in tmp_path.glob(".*")] == [".train.jsonl"]


def test_a_head_still_segments_at_a_size_far_from_its_training(checkpoint, shapes, tmp_path):
    image, mask = shapes / "images" / "000.png", shapes / "masks" / "000.png"
    trained, larger = (
        Segmenter(weights=checkpoint, backbone=BACKBONE, tfi=False, size=size).fit(image, mask) for size in (64, 272)
    )
    larger.save(tmp_path / "saved")
    predicted = Segmenter.load(tmp_path / "saved", backbone=BACKBONE).predict(image).mask
    assert (predicted == larger.predict(image).mask).all()
    assert overlap(predicted > 0, trained.predict(image).mask > 0) > 0.5
