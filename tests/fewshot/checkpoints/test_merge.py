from dataclasses import replace

import pytest
import torch

from fewshot import Segmenter
from fewshot.checkpoints.file import Checkpoint
from tests.helpers import BACKBONE, TINY, fewshot, refusal, relative_error

QUICK = ("--bsz", 2, "--val-episodes", 1)


@pytest.fixture(scope="module")
def recipe(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("revt")
    flags = ("--datapath", shapes, "--normalizer", "isw", "--steps", 4, "--branch-lr", 0.01, "--logpath", folder)
    fewshot("revt", *TINY, *QUICK, *flags)
    return folder, flags


@pytest.fixture(scope="module")
def branches(recipe):
    return [recipe[0] / name / "last.safetensors" for name in ("1-a1", "2-a4", "3-a6")]


def merged(tmp_path, *words):
    fewshot("merge", *words, "--out", tmp_path / "merged", "--overwrite")
    return {key: value.clone() for key, value in Checkpoint.read(tmp_path / "merged").weights.items()}


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_one_command_trains_branches_and_merges_them(recipe, branches, tmp_path, capsys):
    folder, flags = recipe
    result = Checkpoint.read(folder / "merged.safetensors")
    assert [Checkpoint.read(path).training_settings["recipe"] for path in branches] == ["a1", "a4", "a6"]
    assert result.sections["merge"]["scope"] == "all" and not any(key.startswith("optimizer") for key in result.tensors)
    assert same(result.weights, merged(tmp_path, *(path.parent for path in branches)))
    loaded = Segmenter(weights=folder / "merged.safetensors", backbone=BACKBONE, device="cpu")
    assert same(loaded.model.method.state_dict(), result.weights)
    assert "after --steps 4" in refusal(capsys, "revt", *TINY, *QUICK, *flags, "--resume", "--steps", 8)
    fewshot("revt", *TINY, *QUICK, *flags, "--resume")
    assert same(result.weights, Checkpoint.read(folder / "merged.safetensors").weights)


def test_the_mean_is_weighted_and_adapters_average_as_products(branches, tmp_path):
    before = [path.read_bytes() for path in branches]
    result, shares = merged(tmp_path, *branches, "--weights", 1, 2, 5), (1 / 8, 2 / 8, 5 / 8)
    members = [Checkpoint.read(path).weights for path in branches]
    for key in ("anchors.0", "hpn_learner.decoder1.0.weight"):
        assert torch.equal(
            result[key], sum(share * each[key].double() for share, each in zip(shares, members, strict=True)).float()
        )

    def update(state):
        return state["normalizer.adapters.level0_24.up"] @ state["normalizer.adapters.level0_24.down"]

    assert (
        relative_error(update(result), sum(share * update(each) for share, each in zip(shares, members, strict=True)))
        < 1e-5
    )
    assert torch.equal(result["normalizer.taps.0.mask"], members[0]["normalizer.taps.0.mask"])
    assert before == [path.read_bytes() for path in branches]


def test_trivial_merges_give_back_a_member(branches, checkpoint, tmp_path):
    assert same(merged(tmp_path, checkpoint, checkpoint, checkpoint), Checkpoint.read(checkpoint).weights)
    second = Checkpoint.read(branches[1]).weights
    assert same(merged(tmp_path, *branches, "--weights", 0, 1, 0, "--donor", 2), second)
    assert same(merged(tmp_path, *branches, "--scope", "encoder", "--donor", 2), second)
    assert same(merged(tmp_path, *branches, "--weights", 2, 2, 2), merged(tmp_path, *branches))


def test_a_merge_merges_with_its_ancestor_and_trains_on(recipe, shapes, tmp_path):
    folder = recipe[0]
    merged(tmp_path, folder / "merged.safetensors", folder / "warm-start")
    fewshot(
        "train",
        *TINY,
        *QUICK,
        "--datapath",
        shapes,
        "--steps",
        1,
        "--load",
        tmp_path / "merged",
        "--logpath",
        tmp_path / "on",
    )
    assert Checkpoint.read(tmp_path / "on/last.safetensors").weights["normalizer.adapters.level0_24.up"].shape == (
        24,
        128,
    )


@pytest.mark.parametrize("start", ["apart", "alike", "one untrained checkpoint"])
def test_heads_without_a_trained_ancestor_are_refused(shapes, tmp_path, capsys, start):
    train = ("train", *TINY, *QUICK, "--datapath", shapes, "--logpath")
    fewshot(*train, tmp_path / "untrained", "--steps", 0)
    shared = ("--load", tmp_path / "untrained/last.safetensors") if start == "one untrained checkpoint" else ()
    fewshot(*train, tmp_path / "a", "--steps", 1, *shared)
    fewshot(*train, tmp_path / "b", "--steps", 1, *shared, *(("--seed", 1) if start == "apart" else ("--recipe", "a1")))
    words = ("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "merged")
    assert "share no trained starting point" in refusal(capsys, *words)
    assert not (tmp_path / "merged").exists()
    fewshot(*words, "--allow-unrelated")
    assert Checkpoint.read(tmp_path / "merged").sections["merge"]["unrelated"]


def test_each_refusal_names_its_cause_and_writes_nothing(branches, checkpoint, tmp_path, capsys):
    first, out = Checkpoint.read(branches[0]), tmp_path / "merged"
    first = replace(first, tensors={key: value for key, value in first.tensors.items() if "optimizer" not in key})
    frozen = next(key for key in first.tensors if key.startswith("backbone."))

    def changed(name, tensors=(), **architecture):
        replace(
            first, architecture=replace(first.architecture, **architecture), tensors=first.tensors | dict(tensors)
        ).save(tmp_path / name)
        return branches[0], tmp_path / name

    anchors = first.tensors["head.anchors.0"]
    for words, message in [
        ((branches[0],), "at least two"),
        ((*branches, "--weights", 1, 1), "needs 3 numbers"),
        ((*branches, "--weights", 1, -1, 1), "none negative"),
        ((*branches, "--weights", 0, 0, 0), "not all 0"),
        ((*branches, "--donor", 4), "from 1 to 3"),
        ((branches[0], checkpoint), "its normalizer is None, not isw"),
        (changed("size", size=96), "its size is 96, not 64"),
        (changed("shape", {"head.anchors.0": anchors[:, :3]}), "anchors.0 is torch.float32 [2, 3]"),
        (changed("extra", {"head.more": anchors}), "only one of them has more"),
        (changed("frozen", {frozen: first.tensors[frozen] + 1}), f"frozen {frozen}"),
        (changed("opposite", {"head.anchors.0": -anchors}), "cancel"),
        (changed("nan", {"head.anchors.0": anchors * torch.nan}), "not finite"),
    ]:
        assert message in refusal(capsys, "merge", *words, "--out", out)
        assert not out.exists()
    assert "one of the inputs" in refusal(capsys, "merge", *branches, "--out", branches[0], "--overwrite")
    assert "--overwrite" in refusal(capsys, "merge", *branches, "--out", tmp_path / "size")
