import json
import shutil

import numpy as np
import pytest
import scipy.linalg
import torch
from PIL import Image

from episodes.dataset import IGNORE
from episodes.synthetic import write_domain
from fewshot.diagnosis.domains import Domain, list_domains, name_domains
from fewshot.diagnosis.measures import compare, foreground_divergence, frechet_distance, lower_bound
from tests import layouts
from tests.helpers import BACKBONE, TINY, fewshot, refusal


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    return write_domain("cells", tmp_path_factory.mktemp("slides"), 24)


def gaussian(count, width, seed, mean=0.0, deviation=1.0):
    return mean + deviation * torch.randn(count, width, generator=torch.Generator().manual_seed(seed)).double()


def diagnose(folder, *flags):
    fewshot("diagnose", *TINY, "--logpath", folder, *flags)
    return json.loads((folder / "diagnosis.json").read_text())


@pytest.mark.parametrize(("count", "width"), [(50, 6), (8, 60)])
def test_frechet_distance_is_the_textbook_one(count, width):
    first, second = gaussian(count, width, 0), gaussian(count, width, 1, mean=0.5, deviation=2)
    one, other = np.cov(first.T), np.cov(second.T)
    root = np.sqrt(scipy.linalg.eigvals(one @ other)).real.sum()
    expected = (first.mean(0) - second.mean(0)).square().sum().item() + np.trace(one + other) - 2 * root
    assert frechet_distance(first, second) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("count", [20, 100])
def test_the_lower_bound_holds_still_where_few_images_inflate_fid(count):
    first, second = gaussian(count, 2048, 0), gaussian(count, 2048, 1, mean=0.3, deviation=1.2)
    truth = 2048 * (0.3**2 + 0.2**2)
    assert lower_bound(first, second) == pytest.approx(truth, rel=0.15)
    assert frechet_distance(first, second) > 10 * truth


def test_the_interval_is_about_as_wide_as_fresh_draws_vary():
    draws = [(gaussian(40, 16, seed), gaussian(40, 16, 100 + seed, mean=1)) for seed in range(40)]
    spread = 1.96 * np.std([frechet_distance(*draw) for draw in draws])
    assert 0.6 < compare(frechet_distance, *draws[0]).margin / spread < 2


def test_disfb_is_the_divergence_of_the_prototypes_and_skips_void():
    inside, outside = torch.tensor([2.0, 0, 0]), torch.tensor([0.0, 1, 0.5])
    features = torch.stack([inside, outside, torch.tensor([0.0, 0, 50])], dim=1)[:, None].expand(-1, 2, -1)
    labels = torch.tensor([3, 3, 0, 0, IGNORE, IGNORE], dtype=torch.uint8).expand(4, -1)
    expected = (inside.softmax(0) * (inside.log_softmax(0) - outside.log_softmax(0))).sum().item()
    assert foreground_divergence(features, labels) == pytest.approx(expected, rel=1e-4)
    for uniform in (0, 1, IGNORE):
        assert foreground_divergence(features, torch.full_like(labels, uniform)) is None


def test_sets_of_unequal_size_are_compared_on_equally_many_images(shapes, slides, cells, tmp_path, capsys):
    bare = shutil.copytree(slides / "images", tmp_path / r"$\bad{$ 細胞")
    written = diagnose(tmp_path / "out", "--source", shapes, "--datapath", slides, bare, cells, shapes)
    source, labelled, unlabelled, small = written["results"]
    assert (written["format"], written["version"], written["backbone"]) == ("fewshot diagnosis", 1, BACKBONE)
    assert written["fid_images"] == source["images"] == labelled["images"] == 24
    assert labelled["fid"]["value"] > labelled["fid_lower_bound"]["value"] > 3 * source["fid"]["value"] > 0
    assert unlabelled["fid"] == labelled["fid"] and unlabelled["disfb"] is None
    assert small["fid"] is None and small["disfb"]["value"] > 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in (bare.name, BACKBONE, "no FID", "no DisFB", "our own definition"))
    assert Image.open(tmp_path / "out" / "diagnosis.png").format == "PNG"


def test_disfb_needs_no_source_and_depends_on_the_seed_alone(slides, tmp_path, capsys):
    flags = ("--source", "none", "--datapath", slides, "--images", 20)
    first = diagnose(tmp_path, *flags)["results"]
    assert "--overwrite" in refusal(capsys, "diagnose", "--logpath", tmp_path, *flags)
    assert diagnose(tmp_path, *flags, "--overwrite", "--nworker", 0)["results"] == first
    assert diagnose(tmp_path, *flags, "--overwrite", "--seed", 1)["results"] != first


def test_benchmarks_and_street_scenes_are_found_and_chosen_by_name(tmp_path):
    data = tmp_path / "data"
    layouts.lung_prepared(data)
    layouts.isic_prepared(data)
    ids = np.repeat(np.uint8([7, 26, 0]), 16)[None].repeat(32, axis=0)  # road, car and void
    layouts.save(data / "Cityscapes/leftImg8bit/val/a/a_0_0_leftImg8bit.png", np.dstack([8 * ids] * 3))
    layouts.save(data / "Cityscapes/gtFine/val/a/a_0_0_gtFine_labelIds.png", ids)
    flags = ("--source", "none", "--datapath", data, "--benchmark", "cityscapes", "lung")
    rows = diagnose(tmp_path / "out", *flags)["results"]
    assert [row["name"] for row in rows if row["disfb"]] == ["cityscapes", "lung"]
    street = Domain("cityscapes", data).samples("test", None)[0]
    assert [street.classes[label - 1] for label in np.unique(street.read(32)[1])[:-1]] == ["road", "car"]


def test_a_pack_is_named_as_one(cells, tmp_path, capsys):
    fewshot("data", "pack", "--datapath", cells, "--size", 64, "--out", tmp_path / "cells.h5")
    diagnose(tmp_path / "out", "--source", "none", "--datapath", tmp_path / "cells.h5")
    assert "resized to 64 px" in capsys.readouterr().err


def test_labelled_folders_below_a_path_are_not_taken_for_bare_images(cells, tmp_path):
    folders = [shutil.copytree(cells, tmp_path / site / "scans") for site in "ab"]
    assert sorted(name_domains(list_domains(tmp_path)).values()) == [str(folder.resolve()) for folder in folders]


def test_mistakes_name_the_fix(shapes, cells, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for flags, fix in [
        (("--source", shapes, "--datapath", cells), "at least 20 images"),
        (("--source", cells, "--datapath", shapes), "larger --source"),
        (("--datapath", shapes), "--source none"),
        (("--source", "none", "--datapath", cells / "images"), "DisFB needs masks"),
        (("--source", shapes, "--datapath", "missing"), "missing does not exist"),
        (("--source", shapes, "--datapath", cells, "--benchmark", "isic"), "no isic data"),
        (("--source", shapes, "--datapath", cells, "--benchmark", "icis"), "Choose one of"),
        (("--images", 5), "--images must be"),
        (("--size", 64), "75"),
    ]:
        assert fix in refusal(capsys, "diagnose", *flags)
    assert not (tmp_path / "logs").exists()
