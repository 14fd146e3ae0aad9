import pytest
import torch

from hypercorr.backbone import Backbone
from hypercorr.methods import METHODS
from hypercorr.methods.correlation import volume
from tests import oracle
from tests.helpers import boxes, pictures, random_network, relative_error


def build(method, name, **options):
    network = random_network(name)
    model = METHODS[method](Backbone(name, state=network.state_dict()), **options).eval()
    return network.double(), model


def textbook(network, state, queries, supports, masks, **options):
    levels = oracle.vgg_levels if hasattr(network, "features") else oracle.resnet_levels
    taps = [levels(network, oracle.normalise(images, torch.float64)) for images in (queries, supports)]
    return oracle.logits(state, *taps, masks, queries.shape[2:], **options)


def in_float64(model):
    return {key: value.double().requires_grad_() for key, value in model.state_dict().items()}


@pytest.mark.parametrize("method", ["patnet", "hsnet"])
@pytest.mark.parametrize(
    ("name", "query_size", "support_size"),
    [
        ("resnet18", (72, 104), (72, 104)),
        ("resnet18", (57, 43), (290, 140)),
        ("resnet50", (64, 64), (64, 64)),
        ("vgg16", (48, 80), (264, 70)),  # Its levels round down, and end on unequal support grids.
    ],
)
def test_outputs_and_gradients(method, name, query_size, support_size, monkeypatch):
    monkeypatch.setitem(volume.ENTRIES_AT_ONCE, "cpu", 30_000)
    network, model = build(method, name)
    queries, supports, masks = pictures(2, *query_size), pictures(2, *support_size, seed=1), boxes(2, *support_size)
    state = in_float64(model)
    ours = model.predict(model.prepare(supports[:, None], masks[:, None]), queries)
    theirs = textbook(network, state, queries, supports, masks)
    assert relative_error(ours.diff(dim=1), theirs.diff(dim=1)) < 1e-4

    for logits in (ours, theirs):
        torch.nn.functional.cross_entropy(logits, boxes(2, *query_size).long()).backward()
    for key, parameter in model.named_parameters():
        assert relative_error(parameter.grad, state[key].grad) < 1e-2, key


def test_anchors_can_be_assigned_by_tap_as_released_vgg_does():
    network, model = build("patnet", "vgg16", tap_anchors=[0, 0, 0, 0, 1, 1, 1])
    with torch.no_grad():
        model.anchors[1][1] += model.anchors[1][0]
    queries, supports, masks = pictures(1, 64, 64), pictures(1, 64, 64, seed=1), boxes(1, 64, 64)
    ours = model.predict(model.prepare(supports[:, None], masks[:, None]), queries).diff(dim=1)
    by_tap = textbook(network, in_float64(model), queries, supports, masks, anchor_of=lambda _, tap: int(tap > 3))
    by_level = textbook(network, in_float64(model), queries, supports, masks)
    assert relative_error(ours, by_tap.diff(dim=1)) < 1e-4 < relative_error(ours, by_level.diff(dim=1))


@torch.no_grad()
def test_shots_are_joined_by_mean_or_by_the_papers_vote():
    network, model = build("patnet", "resnet18", combine="mean")
    query, supports, masks = pictures(1, 64, 64), pictures(4, 64, 64, seed=1), boxes(4, 64, 64)

    def each_shot():
        return textbook(network, in_float64(model), query.expand(4, -1, -1, -1), supports, masks)

    model.hpn_learner.decoder2[2].bias[1] -= each_shot().diff(dim=1).median()  # so that the shots disagree
    shots, prepared = each_shot(), model.prepare(supports[None], masks[None])
    assert relative_error(model.predict(prepared, query).diff(dim=1), shots.diff(dim=1).mean(0, keepdim=True)) < 1e-3
    model.combine = "vote"
    expected = oracle.vote(shots[:, None])
    assert 0.1 < expected.float().mean() < 0.9
    assert (model.predict(prepared, query).argmax(dim=1) != expected).sum() <= 2
