"""Fine-tuning on the supports, with small networks and painted scenes."""

import random

import pytest
import torch
from safetensors.torch import load, save
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.labels import IGNORE
from hypercorr.methods.ridge.tuning import adapters, restore, training, tune
from hypercorr.methods.ridge.tuning.views import Views, choose_zoom, working_size
from tests.helpers import colour_backbone, overlap, pictures, relative_error

COLOURS = torch.tensor([[120, 120, 120], [220, 40, 40], [40, 60, 220]])


def scene(*boxes, size=(96, 128)):
    """An image and its labels, from boxes (label, top, left, height, width)."""
    labels = torch.zeros(size, dtype=torch.uint8)
    for label, top, left, height, width in boxes:
        labels[top : top + height, left : left + width] = label
    noise = torch.randint(-6, 7, (3, *size), generator=torch.Generator().manual_seed(0))
    return (COLOURS[labels.long()].movedim(-1, 0) + noise).byte(), labels


IMAGES, LABELS = zip(
    scene((1, 10, 12, 35, 30), (2, 50, 70, 30, 40)), scene((2, 5, 5, 40, 30), size=(150, 70)), strict=True
)
QUERY, TRUTH = scene((1, 45, 137, 38, 45), (2, 8, 20, 40, 50), size=(100, 210))


def segment(tuned, image):
    logits = F.interpolate(tuned.logits(image)[None], image.shape[1:], mode="bilinear")[0]
    return F.pad(logits, (0, 0, 0, 0, 1, 0)).argmax(0)


def transformer(dtype=torch.float32):
    torch.manual_seed(0)
    return Backbone("test_vit", pretrained=False, compute=Compute(dtype=dtype))


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(training, "STEPS", 3)
    monkeypatch.setattr(training, "TRUST_FROM", -1)  # or else every logit would be 0


@pytest.mark.parametrize("partial", [False, True])
def test_learns_two_classes_from_supports_of_any_shape(monkeypatch, partial):
    monkeypatch.setattr(training, "STEPS", 60)
    labels = [each.clone() for each in LABELS]
    if partial:
        for each in labels:
            each[torch.arange(len(each)) % 8 > 0] = IGNORE
    tuned = tune(Backbone(colour_backbone()), IMAGES, labels, 3)
    logits, predicted = tuned.logits(QUERY), segment(tuned, QUERY)
    assert (logits > 0).sum(0).max() == 1
    assert not logits[2].any()  # No support shows the third class, so there is no opinion on it.
    for label in (1, 2):
        assert overlap(predicted == label, label == TRUTH) > 0.85


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_repeats_itself_in_any_mode_and_changes_nothing_shared(few_steps, dtype):
    backbone = transformer(dtype)
    features, torch_state, python_state = backbone(QUERY[None]), torch.get_rng_state(), random.getstate()
    first = tune(backbone, IMAGES, LABELS, 2)
    assert first.logits(QUERY).std() > 0
    assert all(up.any() for up in first.adapters.ups)
    for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")):
        with mode:
            assert torch.equal(tune(backbone, IMAGES, LABELS, 2).logits(QUERY), first.logits(QUERY))
    assert all(map(torch.equal, backbone(QUERY[None]), features))
    assert not any(each.requires_grad or each.grad is not None for each in backbone.maps.parameters())
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state


def test_adapters_give_the_maps_and_gradients_of_merged_weights():
    backbone, images = transformer(), pictures(1, 224, 224)
    adapted = adapters.Adapters(backbone, torch.Generator().manual_seed(0))
    for up in adapted.ups:
        torch.nn.init.normal_(up, std=0.05)
    merged = {
        name: weight + adapted.ups[place] @ adapted.downs[place]
        for name, weight in backbone.maps.named_parameters()
        if (place := adapted.places.get(id(weight))) is not None
    }
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (backbone.mean, backbone.std))
    expected = torch.func.functional_call(backbone.maps, merged, ((images / 255 - mean) / std, backbone.taps))[-1]
    found, direction = adapted(images)[-1], torch.randn_like(expected)
    assert relative_error(found, expected) < 1e-4
    gradients = (torch.autograd.grad(each, list(adapted.parameters()), direction) for each in (found, expected))
    assert max(map(relative_error, *gradients)) < 1e-3


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "swin_tiny_patch4_window7_224"])
def test_takes_other_families_of_backbone(few_steps, name):
    logits = tune(Backbone(name, pretrained=False), IMAGES, LABELS, 2).logits(QUERY)
    assert logits.dtype == torch.float32
    assert logits.isfinite().all()
    assert logits.shape[2] / logits.shape[1] == pytest.approx(2.1, rel=0.05)


@pytest.mark.parametrize("label", [0, 1, 254, IGNORE])
@pytest.mark.parametrize("size", [(1, 1), (3, 900)])
def test_supports_of_one_label_and_odd_shapes_give_finite_logits(few_steps, label, size):
    image, labels = pictures(1, *size)[0], torch.full(size, label, dtype=torch.uint8)
    logits = tune(Backbone(colour_backbone()), [image], [labels], 254).logits(image)
    assert len(logits) == 254
    assert logits.isfinite().all()


def test_reports_each_step(few_steps):
    reports = []
    tune(Backbone(colour_backbone()), IMAGES, LABELS, 2, lambda *report: reports.append(report))
    assert reports == [(1, 3), (2, 3), (3, 3)]


def test_a_saved_state_gives_the_same_logits(few_steps):
    tuned = tune(transformer(), IMAGES, LABELS, 2)
    restored = restore(transformer(), load(save(tuned.state())), 2)
    assert torch.equal(restored.logits(QUERY), tuned.logits(QUERY))


def test_a_state_that_does_not_fit_is_refused(few_steps):
    backbone = transformer()
    state = tune(backbone, IMAGES, LABELS, 2).state()
    for arguments, message in [
        ((backbone, state, 3), "shape"),
        ((backbone, {}, 2), "lacks"),
        ((Backbone(colour_backbone()), state, 2), "unknown"),
        ((backbone, state | {"zoom": torch.tensor(torch.nan)}, 2), "finite"),
        ((backbone, state | {"zoom": torch.tensor(1)}, 2), "float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            restore(*arguments)


def test_thin_objects_are_seen_closer_and_a_crop_at_its_images_scale():
    thick, thin = (scene((1, 50, 50, 300, width), size=(400, 600))[1] for width in (300, 4))
    far, near = (working_size((400, 600), choose_zoom([labels], 1)) for labels in (thick, thin))
    assert near[0] > 2 * far[0]
    assert near[1] / near[0] == pytest.approx(1.5, rel=0.01)
    zoom = choose_zoom([thin[:200, :200]], 1)
    assert working_size((400, 600), zoom)[0] == 2 * working_size((200, 200), zoom)[0]


def test_views_keep_labels_on_their_pixels_and_find_a_tiny_class():
    image, labels = scene((1, 880, 20, 12, 12), (2, 100, 100, 500, 500), size=(900, 700))
    views, seen = Views([image], [labels], 0.7), 0
    for _ in range(40):
        view, view_labels = views.draw()
        if (view_labels == 1).any():
            seen += 1
            assert overlap(view[0] > 2 * view[2].int(), view_labels == 1) > 0.6
    assert seen >= 6
