import huggingface_hub as hub
import pytest
import timm
import torch
from safetensors.torch import save_file

from hypercorr.backbone.zoo import cached_folder, create_network


@pytest.mark.parametrize(
    "name", ["vit_tiny_patch16_224.augreg_in21k_ft_in1k", "test_resnet.r160_in1k", "test_convnext.r160_in1k"]
)
def test_cached_weights_are_loaded_whole_and_the_hub_is_not_asked(name, tmp_path, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", lambda *_, **__: pytest.fail("it asks"))
    published, folder, commit = timm.create_model(name).eval(), cached_folder(f"timm/{name}"), "0" * 40
    for part in ("refs", f"snapshots/{commit}"):
        (folder / part).mkdir(parents=True)
    (folder / "refs/main").write_text(commit)
    save_file(published.state_dict(), folder / "snapshots" / commit / "model.safetensors")

    images = torch.rand(1, 3, 224, 224)
    torch.testing.assert_close(create_network(name, True, None).eval()(images), published(images))


def test_a_network_with_no_pretrained_weights_has_random_ones():
    weights = create_network("test_vit.r160_in1k", False, None).parameters()
    assert all(each.std() > 0 for each in weights if each.ndim == 2)
