import numpy as np
import pytest
import torch

from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.methods import METHODS
from tests.helpers import golden_head, relative_error

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def golden(shared):
    return np.load(shared / "golden" / "hypercorr.npz")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def backbone(request, golden):
    return Backbone("resnet50", compute=Compute.choose(request.param, "float32"))


def image(golden, key):
    return torch.tensor(golden[key]).permute(2, 0, 1)[None]


def test_taps(golden, backbone):
    means = torch.stack([tap.double().mean() for tap in backbone(image(golden, "query"))])
    assert relative_error(means, golden["tap_mean"]) < 1e-3


@pytest.mark.parametrize("name", ["patnet", "hsnet"])
@torch.no_grad()
def test_volumes_and_logits(golden, backbone, name):
    model, state = METHODS[name](backbone).to(backbone.device), golden_head(golden)
    state |= {f"anchors.{level}": state[f"reference_layer{level + 1}.weight"] for level in range(3)}
    model.load_state_dict({key: state[key] for key in model.state_dict()})
    prepared = model.prepare(image(golden, "support")[None], torch.tensor(golden["mask"] > 0).byte()[None, None])
    volumes = model.correlate(prepared, model.pyramid(image(golden, "query")))
    for level, volume in zip(["fine", "middle", "coarse"], volumes, strict=True):
        whole = torch.cat(list(volume.row_blocks()), dim=1)[0]
        centre = whole[whole.shape[0] // 2, whole.shape[1] // 2].permute(2, 0, 1)
        assert relative_error(centre, golden[f"{name}_corr_{level}"]) < 1e-3
    with backbone.compute.running():
        assert relative_error(model.hpn_learner(*volumes)[0], golden[f"{name}_logits"]) < 1e-3
