import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from episodes.catalog import open_dataset
from episodes.sampling.sampler import Sampler
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import TENSOR, Seen, read_seen
from fewshot.evaluation.false_alarms import make_empty_episodes
from fewshot.evaluation.plan import make_plan
from fewshot.settings import EvaluateSettings
from tests import layouts
from tests.helpers import TINY, fewshot, refusal


def planned(**flags):
    (runs,) = make_plan(EvaluateSettings.from_keywords(**flags)).sets.values()
    return runs[0]


def queries(**flags):
    return {episode.query.id.removeprefix("new") for episode in planned(**flags)}


@pytest.fixture(scope="module")
def held_out(shapes):
    return {sample.id for sample in open_dataset("custom", shapes, "val").samples}


@pytest.fixture(scope="module")
def moved(shapes, tmp_path_factory):
    """Renamed, and encoded again."""
    folder = shutil.copytree(shapes, tmp_path_factory.mktemp("moved") / "data")
    for path in list(folder.glob("*/*.png")):
        Image.open(path).save(path.with_name(f"new{path.stem}.{'jpg' if path.parent.name == 'images' else 'png'}"))
        path.unlink()
    return folder


def test_training_images_are_never_queries(checkpoint, shapes, moved, held_out, tmp_path):
    fewshot("data", "pack", "--datapath", shapes, "--size", 48, "--out", tmp_path / "packed.h5")
    for data in (shapes, moved, tmp_path / "packed.h5"):
        assert queries(load=checkpoint, datapath=data) == held_out


def test_a_replay_loses_them_and_says_so(checkpoint, moved, held_out, tmp_path, capsys):
    start = ("evaluate", *TINY, "--score-size", 64, "--datapath", moved, "--tfi", "none", "--logpath")
    fewshot(*start, tmp_path / "all", "--episodes", 20)
    fewshot(*start, tmp_path / "fair", "--load", checkpoint, "--replay", tmp_path / "all/episodes.json")
    (row,) = json.loads((tmp_path / "fair/results.json").read_text())["results"]
    fair = [episode for episode in planned(datapath=moved, episodes=20) if episode.query.id[3:] in held_out]
    assert row["episodes"] == len(fair) < 20 and f"trained on {60 - len(held_out)} of the 60" in row["notes"][0]
    assert f"left out {20 - len(fair)} replayed" in capsys.readouterr().err


def test_they_pass_through_further_training_and_merging(checkpoint, cells, moved, held_out, tmp_path):
    start = ("train", *TINY, "--load", checkpoint, "--bsz", 1, "--val-episodes", 1, "--datapath", cells, "--logpath")
    fewshot(*start, tmp_path / "on", "--steps", 1)
    fewshot(*start, tmp_path / "idle", "--steps", 0)
    fewshot("merge", checkpoint, tmp_path / "on", "--out", tmp_path / "merged")
    spared = {sample.id for sample in open_dataset("custom", cells, "val").samples}
    for load in (tmp_path / "on/last.safetensors", tmp_path / "merged"):
        assert queries(load=load, datapath=moved) == held_out and queries(load=load, datapath=cells) == spared
    assert len(queries(load=tmp_path / "idle/last.safetensors", datapath=cells)) == 12


def test_a_checkpoint_without_fingerprints_has_them_taken_from_its_data(checkpoint, moved, held_out, tmp_path, capsys):
    bare = Checkpoint.read(checkpoint)
    del bare.tensors[TENSOR], bare.sections["seen"]
    bare.save(tmp_path / "bare")
    assert queries(load=tmp_path / "bare", datapath=moved) == held_out
    bare.sections["training"]["settings"]["datapath"] = str(tmp_path / "gone")
    bare.save(tmp_path / "bare")
    assert len(queries(load=tmp_path / "bare", datapath=moved)) == 60
    assert "does not record which images" in capsys.readouterr().err


def test_damaged_fingerprints_are_refused(checkpoint, cells, tmp_path, capsys):
    damaged = Checkpoint.read(checkpoint)
    damaged.tensors[TENSOR] = damaged.tensors[TENSOR][:, :5]
    damaged.save(tmp_path / "damaged")
    assert "damaged record" in refusal(capsys, "evaluate", *TINY, "--load", tmp_path / "damaged", "--datapath", cells)


def test_nothing_is_decoded_where_no_leak_is_possible(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("fewshot.checkpoints.seen.take_fingerprints", None)
    trained = Checkpoint.read(checkpoint)
    Seen(frozenset(["pascal"]), read_seen(trained, Path()).fingerprints).attach(trained).save(tmp_path / "pascal")
    data = layouts.lung_prepared(tmp_path / "data")
    assert queries(load=tmp_path / "pascal", datapath=data) == queries(method="patnet", datapath=data)


def test_a_copy_of_the_query_is_never_its_support(cells, tmp_path):
    data = shutil.copytree(cells, tmp_path / "data")
    for path in list(data.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    fewshot("data", "pack", "--datapath", data, "--size", 48, "--out", tmp_path / "packed.h5")
    for datapath in (data, tmp_path / "packed.h5"):
        episodes = planned(datapath=datapath, nshot=3)
        assert all(each.id[:3] != episode.query.id[:3] for episode in episodes for each in episode.supports)


def test_images_with_no_class_take_a_bounded_number_of_episodes(shapes):
    dataset = open_dataset("custom", shapes)
    empty = [replace(dataset.samples[0], id=str(index), classes=()) for index in range(5000)]
    episodes = make_empty_episodes(empty, Sampler(dataset, 1, 0).take(12))
    assert len({(episode.query.id, episode.class_name) for episode in episodes}) == len(episodes) == 600
    assert len({episode.query.id for episode in episodes}) == 200
