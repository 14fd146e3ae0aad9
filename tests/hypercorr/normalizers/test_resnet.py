import pytest
import timm
import torch
import torchvision
from torch.testing import assert_close

from hypercorr.errors import ModelError
from hypercorr.normalizers import Normalizer, insert_normalizers
from tests.hypercorr.normalizers.uses import forward_with_losses


def smp():
    return pytest.importorskip("segmentation_models_pytorch")


def widths(model):
    return [module.place.channels for module in model.modules() if isinstance(module, Normalizer)]


def small_resnet(block):
    model = torchvision.models.ResNet(block, [2, 1, 1, 1])
    model.layer3 = model.layer4 = model.fc = torch.nn.Identity()
    return model


BASIC, BOTTLENECK = [64, 64, 128], [64, 256, 512]
MODELS = {
    "torchvision": (lambda: torchvision.models.resnet18(), BASIC),
    "deeplabv3": (lambda: torchvision.models.segmentation.deeplabv3_resnet50(weights_backbone=None), BOTTLENECK),
    "timm deep stem": (lambda: timm.create_model("resnet26d"), BOTTLENECK),
    "smp timm": (lambda: smp().DeepLabV3Plus("tu-resnet18", encoder_weights=None), BASIC),
    "smp own": (lambda: smp().Segformer("resnet18", encoder_weights=None), BASIC),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_place_is_reached_and_only_the_stems_norm_is_lost(name):
    build, expected = MODELS[name]
    with torch.device("meta"):
        model = build()
    before = dict(model.named_parameters())
    assert insert_normalizers(model, "iw", 3) is model and widths(model) == expected
    after = dict(model.named_parameters())
    assert all(before[key] is weight for key, weight in after.items() if ".activation." not in key)
    assert sorted(key.split(".")[-2:] for key in before.keys() - after) == [["bn1", "bias"], ["bn1", "weight"]]
    shown = []
    for module in model.modules():
        if isinstance(module, Normalizer):
            module.observer = lambda x, _: shown.append(x.shape[1:])
    model.eval()(torch.zeros(1, 3, 64, 64, device="meta"))
    assert shown == [(width, side, side) for width, side in zip(expected, (32, 16, 8), strict=True)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: small_resnet(torchvision.models.resnet.BasicBlock),
        lambda: small_resnet(torchvision.models.resnet.Bottleneck),
        lambda: timm.create_model("resnet10t", features_only=True, out_indices=(1, 2)),
    ],
    ids=["basic", "bottleneck", "timm"],
)
def test_a_new_adapter_changes_no_output(build):
    model, images = build().eval(), torch.randn(2, 3, 32, 32)
    expected = model(images)
    insert_normalizers(model, "adapter", 2)
    assert len(widths(model)) == 2 and not any(module.training for module in model.modules())
    assert_close(model(images), expected)


@pytest.mark.parametrize("kind", ["iw", "san-saw"])
def test_a_segmentation_network_trains_under_autocast(kind):
    model = smp().Segformer("tu-test_resnet", encoder_weights=None, classes=2)
    insert_normalizers(model, kind, 2).to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        output, losses = forward_with_losses(model, torch.randn(2, 3, 64, 64), torch.randint(2, (2, 64, 64)))
    (output.float().mean() + sum(losses.values())).backward()
    assert losses["whiten"] > 0 and all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_chosen_classes_are_saved():
    def build(*arguments):
        return insert_normalizers(small_resnet(torchvision.models.resnet.BasicBlock), "san", *arguments)

    default = build(9)
    assert default.layer1[-1].normalizer.chosen.tolist() == [0, 1, 2, 3, 4]
    default.load_state_dict(build(9, [8, 0, 2, 1, 5]).state_dict())
    assert default.layer1[-1].normalizer.chosen.tolist() == [8, 0, 2, 1, 5]


def test_mistakes_name_their_fix():
    with pytest.raises(ModelError, match="no ResNet"):
        insert_normalizers(torch.nn.Conv2d(3, 3, 1), "in", 3)
    model = small_resnet(torchvision.models.resnet.BasicBlock)
    for chosen in [], [3], [1, 1]:
        with pytest.raises(ModelError, match="chosen classes"):
            insert_normalizers(model, "san", 3, chosen)
    with pytest.raises(ModelError, match="already"):
        insert_normalizers(insert_normalizers(model, "in", 3), "in", 3)
