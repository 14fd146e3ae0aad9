import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import CHECKPOINT_FORMAT, Checkpoint, from_released
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from fewshot.models.build import build_trainable
from fewshot.settings import ModelSettings
from hypercorr.backbone import Backbone
from hypercorr.backbone.zoo import create_network
from hypercorr.methods import METHODS
from tests import oracle
from tests.helpers import BACKBONE, boxes, golden_head, pictures, random_network, relative_error, released_file


@pytest.mark.parametrize("method", ["patnet", "hsnet"])
def test_a_released_checkpoint_gives_the_golden_probability(shared, tmp_path, method):
    golden = np.load(shared / "golden" / "hypercorr.npz")
    head = {key: value for key, value in golden_head(golden).items() if method == "patnet" or "reference" not in key}
    weights = released_file(tmp_path / "best_model.pt", create_network("resnet50.tv_in1k", True, None), head)
    segmenter = Segmenter(weights=weights, precision="float32").fit([golden["support"]], [golden["mask"]])
    expected = oracle.up(torch.tensor(golden[f"{method}_logits"])[None], (400, 400))[0].softmax(dim=0)
    assert relative_error(segmenter.predict(golden["query"]).probability, expected) < 1e-3
    assert segmenter.model.method.combine == "vote"


def test_a_released_vgg_keeps_its_own_backbone_and_its_anchor_order(tmp_path):
    network = random_network("vgg16")
    state = METHODS["patnet"](Backbone("vgg16", state=network.state_dict())).state_dict()
    state["anchors.1"][1] += state["anchors.1"][0]
    head = {key: value for key, value in state.items() if "anchors" not in key}
    head |= {f"reference_layer{level + 1}.weight": state[f"anchors.{level}"] for level in range(3)}
    head["backbone.classifier.0.weight"] = torch.zeros(2, 2)
    query, support, mask = pictures(1, 64, 64), pictures(1, 64, 64, seed=1), boxes(1, 64, 64)
    levels = [oracle.vgg_levels(network, oracle.normalise(images)) for images in (query, support)]
    expected = oracle.logits(state, *levels, mask, (64, 64), lambda _, tap: int(tap > 3))[0].softmax(dim=0)

    segmenter = Segmenter(weights=released_file(tmp_path / "vgg.pt", network, head), size=64, precision="float32")
    segmenter.fit(support[0].permute(1, 2, 0).numpy(), mask[0].numpy()).save(tmp_path / "saved")
    loaded = Segmenter.load(tmp_path / "saved", precision="float32")
    assert relative_error(loaded.predict(query[0].permute(1, 2, 0).numpy()).probability, expected) < 1e-3


def test_a_released_resnet101_is_recognised():
    keys = ["backbone.layer3.22.conv1.weight", "hpn_learner.decoder1.0.weight"]
    architecture = from_released(dict.fromkeys(keys, torch.zeros(1))).architecture
    assert (architecture.method, architecture.backbone) == ("hsnet", "resnet101.tv_in1k")


def test_a_local_backbone_travels_in_the_checkpoint(tmp_path):
    torch.save(random_network("resnet18").state_dict(), tmp_path / "mine.pth")
    model = build_trainable(
        ModelSettings(method="hsnet", backbone="resnet18", backbone_weights=tmp_path / "mine.pth"), seed=0
    )
    model.checkpoint({}).save(tmp_path / "model")
    (tmp_path / "mine.pth").unlink()
    assert Segmenter(weights=tmp_path / "model").model.method.backbone.fingerprint == model.method.backbone.fingerprint


def test_other_backbone_weights_than_in_training_are_refused(tmp_path):
    saved = build_trainable(ModelSettings(method="hsnet", backbone="resnet18", pretrained=False), seed=5).checkpoint({})
    head_only = {key: value for key, value in saved.tensors.items() if key.startswith("head.")}
    replace(saved, tensors=head_only).save(tmp_path / "model")
    save_file(random_network("resnet18").state_dict(), tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="other weights"):
        Segmenter(weights=tmp_path / "model", backbone_weights=tmp_path / "other.safetensors")


def test_a_checkpoint_never_imports_code(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    saved = Checkpoint.read(checkpoint)
    for own_module in (True, False):
        architecture = replace(saved.architecture, backbone="planted:build", own_module=own_module)
        replace(saved, architecture=architecture).save(tmp_path / "model")
        with pytest.raises(InputError, match="planted:build"):
            Segmenter(weights=tmp_path / "model")


def test_a_pickled_object_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"hpn_learner.x": MakesFolder()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="never loaded"):
        Segmenter(weights=tmp_path / "model.pt")
    assert not (tmp_path / "made").exists()


def test_damaged_foreign_and_newer_files_are_refused(checkpoint, tmp_path):
    path = tmp_path / "model.safetensors"
    tensors, header = read_tensors(checkpoint)
    fewer = {key: value for key, value in tensors.items() if key != "head.anchors.0"}
    for write, message in [
        (lambda: None, "not a file"),
        (lambda: path.write_bytes(checkpoint.read_bytes()[:-100]), "truncated"),
        (lambda: path.write_text("hello"), "truncated"),
        (lambda: save_file({"weight": torch.ones(1)}, path), "another model"),
        (lambda: write_tensors(path, fewer, header), "anchors.0"),
        (lambda: write_tensors(path, tensors, header | {"version": CHECKPOINT_FORMAT.version + 1}), "newer fewshot"),
        (lambda: write_tensors(path, tensors, header | {"architecture": {}}), "damaged header"),
    ]:
        write()
        with pytest.raises(InputError, match=rf"model\.safetensors.*{message}"):
            Segmenter(weights=path, backbone=BACKBONE)
