import json
import shutil

import pytest

from fewshot import InputError, Segmenter
from fewshot.models.build import build_trainable
from fewshot.models.shipped import FOLDER
from fewshot.settings import ModelSettings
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


def test_it_leaves_most_clean_images_empty_even_once_it_is_saved(shared, tmp_path):
    tiles = shared / "data/domains/tile"
    images, masks = (sorted((tiles / "blowhole" / part).iterdir()) for part in ("images", "masks"))
    Segmenter(method="patnet").fit(images[:5], masks[:5]).save(tmp_path / "saved")
    segmenter = Segmenter.load(tmp_path / "saved")
    affected, clean = images[5:13], sorted((tiles / "_absent/images").iterdir())[:8]
    assert sum(each.mask.any() for each in segmenter.predict(affected)) >= 6
    assert sum(each.mask.any() for each in segmenter.predict(clean)) <= 2
    assert not build_trainable(ModelSettings(load=tmp_path / "saved"), seed=0).method.tests_presence


def test_other_checkpoints_get_no_test_of_presence(tmp_path):
    other = shutil.copy(FOLDER / "patnet.safetensors", tmp_path)
    assert not Segmenter(weights=other).model.method.tests_presence
