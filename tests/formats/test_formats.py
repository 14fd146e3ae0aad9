"""Files as each format version wrote them. They are never regenerated: what users stored must go on opening."""

from pathlib import Path

import numpy as np

from episodes.catalog import open_dataset
from episodes.episode_list import EpisodeList
from fewshot import Segmenter
from tests.helpers import BACKBONE, overlap

HERE = Path(__file__).parent


def test_store_and_episode_list_version_1():
    dataset = open_dataset("custom", HERE / "store-1.h5")
    assert [sample.id for sample in dataset.samples] == ["000", "001", "002", "003", "004"]
    assert dataset.classes == ("nucleus", "fibre", "red cell")
    assert all(set(np.unique(sample.read(None)[1])) == {0, 1, 2} for sample in dataset.samples)
    (run,) = EpisodeList(HERE / "episodes-1.json").runs("custom", 1, dataset)
    assert [episode.class_name for episode in run] == list(dataset.classes)


def test_checkpoint_version_1():
    segmenter = Segmenter.load(HERE / "segmenter-1.safetensors", backbone=BACKBONE)
    image, labels = open_dataset("custom", HERE / "store-1.h5").samples[0].read(None)
    prediction = segmenter.predict(image)
    assert prediction.classes == {1: "nucleus", 2: "fibre", 3: "red cell"}
    assert overlap(prediction.mask > 0, labels > 0) > 0.6
