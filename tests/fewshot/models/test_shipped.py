import json

import pytest

from fewshot import InputError, Segmenter
from fewshot.models.shipped import FOLDER
from tests.helpers import fewshot


def test_the_shipped_head_segments_x_rays_with_no_checkpoint_named(shared, tmp_path):
    data = ("--datapath", shared / "data", "--benchmark", "lung", "--episodes", 6, "--cache-gb", 0)
    fewshot("evaluate", "--method", "patnet", *data, "--logpath", tmp_path)
    (row,) = json.loads((tmp_path / "results.json").read_text())["results"]
    assert row["miou"] > 66.6


def test_it_is_small_and_fits_only_its_own_backbone():
    assert all(file.stat().st_size < 6e6 for file in FOLDER.iterdir())
    assert Segmenter(method="patnet", backbone="resnet50").model.architecture.tfi == "support"
    with pytest.raises(InputError, match="fit only the pretrained resnet50"):
        Segmenter(method="patnet", backbone="resnet18")
