"""Files as each format version wrote them. They are never regenerated: what users stored must go on opening."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from episodes.catalog import open_dataset
from episodes.images import read_image
from episodes.sampling.episode_list import EpisodeList
from fewshot import Segmenter
from fewshot.checkpoints.file import Checkpoint
from fewshot.closed_set import SceneSegmenter
from tests.helpers import BACKBONE, fewshot, overlap

HERE = Path(__file__).parent


def test_store_and_episode_list_version_1():
    dataset = open_dataset("custom", HERE / "store-1.h5")
    assert [sample.id for sample in dataset.samples] == ["000", "001", "002", "003", "004"]
    assert dataset.classes == ("nucleus", "fibre", "red cell")
    assert all(set(np.unique(sample.read(None)[1])) == {0, 1, 2} for sample in dataset.samples)
    (run,) = EpisodeList(HERE / "episodes-1.json").runs("custom", 1, dataset)
    assert [episode.class_name for episode in run] == list(dataset.classes)


@pytest.mark.parametrize("version", [1, 2])
def test_saved_segmenter(version):
    segmenter = Segmenter.load(HERE / f"segmenter-{version}.safetensors", backbone=BACKBONE)
    image, labels = open_dataset("custom", HERE / "store-1.h5").samples[0].read(None)
    prediction = segmenter.predict(image)
    assert prediction.classes == {1: "nucleus", 2: "fibre", 3: "red cell"}
    assert overlap(prediction.mask > 0, labels > 0) > 0.6


def test_saved_segmenter_version_3():
    segmenter = Segmenter.load(HERE / "segmenter-3.safetensors", backbone=BACKBONE)
    image, labels = deep_strip()
    assert (segmenter.legend.values, segmenter.legend.background) == ([0, 1], 255)
    assert (segmenter.support_label(read_image(image, scale=segmenter.intensity_scale)).mask == labels).all()
    assert overlap(segmenter.predict(image[:, :32]).mask == 1, labels[:, :32] == 1) > 0.8


def deep_strip():
    """The support of version 3: a 16-bit panorama with a class 0 and some ignored pixels."""
    labels = np.zeros((32, 96), np.uint8)
    labels[8:24, 8:56] = 1
    image = 300 + 7 * (np.arange(labels.size).reshape(labels.shape) % 23) + 900 * labels.astype(int)
    labels[:, -4:] = 255
    return image.astype(np.uint16), labels


def unpacked(name, path):
    """Its large tensors are constant, so that it packs small."""
    path.write_bytes(gzip.decompress((HERE / f"{name}.safetensors.gz").read_bytes()))
    return path


@pytest.mark.parametrize(("version", "flags"), [(1, ()), (2, ("--normalizer", "isw", "--meta", "metasgd"))])
def test_a_training_run_resumes(version, flags, cells, tmp_path):
    last = unpacked(f"training-{version}", tmp_path / "last.safetensors")
    settings = ("--backbone", BACKBONE, "--datapath", cells, "--bsz", 1, *flags)
    fewshot("train", *settings, "--logpath", tmp_path, "--resume", "--steps", 2)
    assert Checkpoint.read(last).tensors["optimizer.anchors.0.step"] == 2


def test_closed_set_version_2(tmp_path):
    prediction = SceneSegmenter(unpacked("closed-set-2", tmp_path / "network")).predict(np.zeros((40, 50, 3), np.uint8))
    assert list(prediction.classes.values())[1:] == ["nucleus", "fibre", "red cell"]
