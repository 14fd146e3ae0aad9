import huggingface_hub as hub
import pytest
import timm
import torch

from fewshot import ModelError, Segmenter
from hypercorr.backbone.zoo import create_network
from tests.helpers import refusal


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    # Before 1.0, the hub's client keeps a connection that knows nothing of this.
    forget_connection = getattr(hub.utils, "reset_sessions", lambda: None)
    forget_connection()
    yield
    forget_connection()


def test_a_missing_encoder_says_what_to_bring_and_where(shapes, tmp_path, capsys):
    flags = ("--method", "segformer", "--backbone", "test_resnet", "--datapath", shapes, "--logpath", tmp_path / "run")
    said = refusal(capsys, "closed-set", "train", *flags)
    assert "model.safetensors from https://huggingface.co/timm/test_resnet" in said
    assert "--backbone-weights" in said and str(tmp_path / "models--timm--test_resnet") in said


def test_a_brought_file_is_converted_as_a_download_would_be():
    state = create_network("test_vit.r160_in1k", False, None).state_dict()
    published = state | {"patch_embed.proj.weight": state["patch_embed.proj.weight"].flatten(1)}
    loaded = create_network("test_vit.r160_in1k", True, published).state_dict()
    assert all(torch.equal(loaded[key], state[key]) for key in state if not key.startswith("head."))
    del published["blocks.0.norm1.weight"]
    for incomplete in (published, {}):
        with pytest.raises(ModelError, match="do not fit"):
            create_network("test_vit.r160_in1k", True, incomplete)


def test_an_unreachable_hub_is_asked_once(monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(hub, "get_hf_file_metadata", unreachable)
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", lambda *_, **__: pytest.fail("it retries"))
    with pytest.raises(ModelError, match=r"ConnectionError.*Bring model\.safetensors.*`backbone_weights`"):
        Segmenter(backbone="test_resnet")
