import copy
import zipfile
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from episodes.readers.closed_set.table import ClassTable
from fewshot import InputError, Segmenter
from fewshot.checkpoints.file import CHECKPOINT_FORMAT, Checkpoint
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from tests.helpers import BACKBONE

START = {
    "format": CHECKPOINT_FORMAT.name,
    "version": CHECKPOINT_FORMAT.version,
    "lineage": {"runs": ["a"], "encoder": None},
}
SOURCE = {"benchmark": "custom", "datapath": "/data", "ignore_index": None}
EPISODIC = START | {
    "architecture": {
        **{"method": "patnet", "backbone": "resnet18.tv_in1k", "size": 32, "taps": [2, 4, 6], "tfi": "paper"},
        "options": {"levels": [1, 1, 1], "tap_anchors": [0, 1, 1]},
    },
    "training": {"step": 3, "best": None, "settings": SOURCE | {"fold": 4, "val_episodes": 10, "retired_flag": []}},
    "merge": {"weights": [0.5, 0.5]},
    "segmenter": {"legend": {"names": ["a"], "values": [7], "colours": [[1, 2, 3]]}, "shape": [9, 9], "tile": False},
}
CLOSED_SET = START | {
    "architecture": {
        **{"method": "segformer", "backbone": "test_resnet", "size": 32},
        "options": {
            "classes": ClassTable(("a", "b"), (0, 1), ((0, 0, 0), (9, 9, 9))).to_json(),
            **{"scored": [0, 1], "mean": [0, 0, 0], "std": [1, 1, 1], "normalizer": "san", "chosen": [1]},
        },
    },
    "training": {"step": 3, "best": 1.5, "settings": SOURCE | {"optimizer": "adamw"}},
}
TENSORS = {
    **{name: torch.ones(2) for name in ("head.w", "network.w", "optimizer.w.exp_avg", "optimizer.w.exp_avg_sq")},
    "optimizer.w.step": torch.tensor(3.0),
    "support.images": torch.ones(1, 3, 32, 32, dtype=torch.uint8),
    "support.labels": torch.ones(1, 32, 32, dtype=torch.uint8),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def read(path, header, tensors=TENSORS):
    write_tensors(path, {key: value for key, value in tensors.items() if value is not None}, header)
    return Checkpoint.read(path)


def changed(header, field, value):
    header, (*parents, name) = copy.deepcopy(header), field.replace("options", "architecture.options").split(".")
    reduce(dict.__getitem__, parents, header)[name] = value
    return header


def test_whole_files_are_read(path):
    assert read(path, EPISODIC).architecture.taps == [2, 4, 6]
    assert read(path, CLOSED_SET).training_settings["optimizer"] == "adamw"
    assert "head.attn_mask" in read(path, EPISODIC, TENSORS | {"head.attn_mask": torch.tensor(-torch.inf)}).tensors


def test_each_bad_field_is_named(path):
    episodic = {
        "version": [0, "2", None],
        "architecture": [[], {}],
        "architecture.method": ["os.system", 1],
        "architecture.backbone": ["hf-hub:a/b", "local-dir:/tmp", "resnet18.tv_in1k/a", None],
        "architecture.size": [10**6, 0, True, 32.0],
        "architecture.taps": [[-1], "012", [4, 2, 6]],
        "architecture.tfi": ["all"],
        "architecture.extra": [1],
        "architecture.tfi_lr": [float("nan"), "1"],
        "options.levels": [[10**9] * 3, [1], 3],
        "options.combine": ["max", []],
        "options.tap_anchors": [[0], [0, 1, 9]],
        "options.normalizer": [{}],
        "options.learned_probe": ["yes"],
        "options.steps": [1],
        "training": [[], None],
        "training.step": [-1, "3", 10**400],
        "training.best": ["high"],
        "training.settings": [{}, 1],
        "training.settings.fold": [9],
        "lineage.runs": [[[]], "abc"],
        "lineage.parents": [[]],
        "merge": [1],
        "segmenter.shape": [[0, 0], [9]],
        "segmenter.tile": [1, "64", True],
        "segmenter.background": [7, -1],
        "segmenter.intensity_scale": [{"black": 0}, {"black": 9, "white": 1, "low": 0, "high": 1}],
        "segmenter.originals": [[{"shape": [9, 9], "image_hash": "a"}], [{}]],
        "segmenter.legend": [{"names": [], "values": [], "colours": []}],
        "segmenter.legend.values": [[0], [10**30], [1, 2]],
        "segmenter.legend.colours": [[[1, 2]], [[1, 2, 300]]],
    }
    closed_set = {
        "options.classes": [3, {}],
        "options.classes.values": [[0, 2**32]],
        "options.classes.extra": [1],
        "options.scored": [[], [2], [0, 0]],
        "options.chosen": [[], [-1]],
        "options.mean": [[0], [float("inf")] * 3],
        "options.std": [[0, 0, 0]],
        "training.settings.optimizer": ["lion"],
    }
    for header, faults in ((EPISODIC, episodic), (CLOSED_SET, closed_set)):
        for field, value in ((field, value) for field, values in faults.items() for value in values):
            with pytest.raises(InputError, match=rf"(?i)model\.safetensors.*{field.rpartition('.')[2]}"):
                read(path, changed(header, field, value))


def test_each_bad_tensor_is_named(path):
    labels = TENSORS["support.labels"]
    for key, value, message in [
        ("backbone.conv1.weight", torch.tensor([torch.nan]), "backbone.conv1.weight is not finite"),
        ("optimizer.w.exp_avg", torch.ones(3), "optimizer.w does not fit"),
        ("optimizer.w.exp_avg", None, "optimizer.w does not fit"),
        ("optimizer.w.exp_avg_sq", -torch.ones(2), "negative"),
        ("optimizer.v.step", torch.tensor(1.0), "optimizer.v does not fit"),
        ("support.images", TENSORS["support.images"].float(), "support.images must be uint8"),
        ("support.images", None, "support.images"),
        ("support.labels", labels[0], "support.labels"),
        ("support.labels", 2 * labels, "other classes than its legend"),
        ("head.w", torch.ones(2, dtype=torch.float8_e4m3fn), "plain tensors"),
    ]:
        with pytest.raises(InputError, match=rf"model\.safetensors.*{message}"):
            read(path, EPISODIC, TENSORS | {key: value})


@pytest.mark.filterwarnings("ignore:Validating sparse")
def test_a_small_file_cannot_ask_for_much_memory(path):
    with pytest.raises(InputError, match="too few weights"):
        read(path, changed(CLOSED_SET, "architecture.backbone", "resnext101_32x16d"))
    for tensor in (torch.ones(1).expand(10**6, 10**6), torch.ones(2).to_sparse(), torch.ones(2, device="meta")):
        torch.save({"hpn_learner.w": tensor, "backbone.w": tensor}, path)
        with pytest.raises(InputError, match="plain tensors"):
            Checkpoint.read(path)
    torch.save({"w": torch.zeros(10**6)[:1]}, plain := path.with_suffix(".pt"))
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as squeezed:
        for name in source.namelist():
            squeezed.writestr(name, source.read(name))
    assert read_tensors(plain)[0].keys() == {"w"}
    with pytest.raises(InputError, match="plain tensors"):
        read_tensors(path)


def test_an_endlessly_nested_header_is_refused(path):
    save_file({"w": torch.ones(1)}, path, {"fewshot": "[" * 10**5})
    with pytest.raises(InputError, match="truncated"):
        Checkpoint.read(path)


def test_numpy_settings_are_saved_as_numbers(path):
    image = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    Segmenter(backbone=BACKBONE, size=np.int64(32), tile=np.int64(0)).fit(image, image[..., 0] > 99).save(path)
    assert Segmenter.load(path, backbone=BACKBONE).model.architecture.size == 32


def test_a_version_1_segmenter_does_not_begin_to_adapt():
    assert Checkpoint.read(Path(__file__).parents[2] / "formats/segmenter-1.safetensors").architecture.tfi == "none"
