import huggingface_hub as hub
import pytest
import timm
import torch
from torch import nn

from hypercorr import compute
from hypercorr.backbone import Backbone, KeptFeatures
from hypercorr.backbone.zoo import full_name
from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.methods import HSNet
from hypercorr.methods.correlation.pyramid import default_levels
from tests.helpers import boxes, colour_backbone, pictures, random_network, relative_error


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("resnet34", [4, 6, 3]),
        ("resnet101", [4, 23, 3]),
        ("convnext_atto", [1, 1, 1]),
        ("densenet121", [1, 1, 1]),  # It has no forward_intermediates.
        ("vit_tiny_patch16_224", [1, 1, 2]),
        ("swin_tiny_patch4_window7_224", [1, 1, 1]),
        ("pit_ti_224", [1, 1, 1]),  # It takes one size only.
    ],
)
@torch.no_grad()
def test_taps_and_levels_are_found_at_any_size(name, levels):
    method = HSNet(Backbone(name, pretrained=False))
    assert method.levels == levels
    prepared = method.prepare(pictures(1, 70, 50)[None], boxes(1, 70, 50)[None])
    assert method.predict(prepared, pictures(1, 45, 91)).shape == (1, 2, 45, 91)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "densenet121"])
def test_batch_norms_and_local_weights_work_in_bfloat16(name):
    state, images = random_network(name).state_dict(), pictures(1, 64, 64)
    exact, fast = (Backbone(name, state=state, compute=Compute.choose("cpu", each)) for each in ("float32", "bfloat16"))
    assert relative_error(fast(images)[-1], exact(images)[-1]) < 0.05


def test_timms_channels_last_features_are_turned():
    module = timm.create_model("swin_tiny_patch4_window7_224", features_only=True)
    assert [list(shape) for shape in Backbone(module).shapes] == [[192, 28, 28], [384, 14, 14], [768, 7, 7]]


def test_a_network_gets_its_own_preprocessing():
    network = random_network("vit_tiny_patch16_224")
    assert network.pretrained_cfg["mean"] == (0.5, 0.5, 0.5)
    images = pictures(1, 224, 224)
    backbone = Backbone("vit_tiny_patch16_224", taps=[-1], state=network.state_dict())
    expected = network.forward_features(images / 127.5 - 1)[:, 1:]
    assert relative_error(backbone(images)[0].flatten(2).mT, expected) < 1e-4


def test_bare_names_mean_the_papers_weights():
    assert [full_name(name) for name in ("resnet50", "vgg16")] == ["resnet50.tv_in1k", "vgg16.tv_in1k"]
    assert full_name("resnet50.a1_in1k") == "resnet50.a1_in1k"
    assert full_name("convnext_tiny").startswith("convnext_tiny.")


def test_a_users_module_is_not_changed():
    module = nn.Sequential(nn.Conv2d(3, 8, 3, stride=4), nn.BatchNorm2d(8))
    backbone = Backbone(module, compute=Compute.choose("cpu", "bfloat16"))
    assert backbone(pictures(1, 32, 32))[0].dtype == torch.bfloat16
    assert default_levels(backbone.shapes) == [1, 1, 1]
    assert module.training and module[0].weight.requires_grad and module[1].num_batches_tracked == 0


def test_the_fingerprint_follows_weights_taps_precision_and_code():
    changed, rewritten = colour_backbone(), colour_backbone()
    changed.mix.bias.data[-1] += 1e-3
    rewritten.register_forward_hook(lambda _, __, maps: [2 * each for each in maps])
    backbones = [
        Backbone(colour_backbone()),
        Backbone(changed),
        Backbone(rewritten),
        Backbone(colour_backbone(), taps=[0, 1]),
        Backbone(colour_backbone(), compute=Compute.choose("cpu", "bfloat16")),
    ]
    assert len({backbone.fingerprint for backbone in backbones}) == len(backbones)
    assert Backbone(colour_backbone()).fingerprint == backbones[0].fingerprint


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Backbone("resnet5O"), "resnet50"),
        (lambda: Backbone("resnet18.nonsense"), "resnet18.tv_in1k"),
        (lambda: Backbone(colour_backbone(), taps=[3]), "0 to 2"),
        (lambda: Backbone(nn.Flatten()), r"\[B, C, H, W\]"),
        (lambda: Backbone("resnet34", state=random_network("resnet18").state_dict()), "needs layer1.2"),
        (lambda: Backbone("resnet18", state=random_network("resnet34").state_dict()), "has no layer"),
        (lambda: HSNet(Backbone(colour_backbone()), levels=[1, 1, 2]), "add up to 3"),
        (lambda: Compute.choose("cuda:99"), "cpu"),
        (lambda: Compute.choose("cpu", "int4"), "bfloat16"),
    ],
)
def test_mistakes_name_the_fix(make, message):
    with pytest.raises(ModelError, match=message):
        make()


def test_without_a_network_the_message_says_which_file_to_bring(monkeypatch, tmp_path):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    (tmp_path / "models--timm--resnet18.tv_in1k").mkdir()  # As a download that was cut short leaves it.
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", unreachable)
    with pytest.raises(ModelError, match=r"model.safetensors from .*timm/resnet18.tv_in1k"):
        Backbone("resnet18")


@pytest.mark.parametrize(("capable", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_the_default_only_where_the_hardware_has_it(monkeypatch, capable, dtype):
    monkeypatch.setattr(compute, "has_bfloat16", lambda _: capable)
    assert Compute.choose("cpu").dtype == dtype


@pytest.mark.parametrize("name", ["hiera_tiny_224", "sam2_hiera_tiny", "hrnet_w18_small", "dla46_c"])
def test_networks_that_take_only_some_sizes_get_the_nearest(name):
    backbone = Backbone(name, pretrained=False)
    for size in [(80, 80), (64, 112)]:
        assert [tap.shape[1] for tap in backbone(pictures(1, *size))] == [shape[0] for shape in backbone.shapes]


def test_kept_features_stay_within_their_limit_by_dropping_the_least_used():
    backbone, images, passes = Backbone(colour_backbone()), pictures(3, 32, 32), []
    backbone.cache = KeptFeatures(limit=2 * sum(tap.nbytes for tap in backbone(images[:1])))
    backbone.maps.register_forward_hook(lambda *_: passes.append(1))
    counts = []
    for index in (0, 1, 0, 2, 0, 1):
        backbone(images[index, None])
        counts.append(len(passes))
    assert counts == [1, 2, 2, 3, 3, 4]
