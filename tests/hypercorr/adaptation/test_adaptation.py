"""The contract that every adaptation keeps, and each one's own promise."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from episodes.catalog import open_dataset
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Sampler
from fewshot.models.build import build_model
from fewshot.settings import ModelSettings
from hypercorr.adaptation import ADAPTATIONS, PaperSchedule, Search
from hypercorr.adaptation.anchors import LossCurve, spline_slope
from hypercorr.adaptation.probe import LabelledTokens, Probe
from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.features import anchor_cosine
from hypercorr.methods import METHODS
from hypercorr.methods.base import IGNORE
from tests import oracle
from tests.helpers import BACKBONE, colour_backbone, overlap, pictures, random_episodes, relative_error, run

SIZE = (48, 56)
episodes = partial(random_episodes, size=SIZE)
ADAPTING = [name for name in ADAPTATIONS if name != "none"]


def build(tfi, precision="float32", method="patnet", **options):
    torch.manual_seed(0)
    model = METHODS[method](Backbone(colour_backbone(), compute=Compute.choose("cpu", precision)), **options).eval()
    model.adaptation = ADAPTATIONS[tfi]()
    return model


@pytest.mark.parametrize("tfi", ADAPTING)
@pytest.mark.parametrize("normalizer", [None, "san-saw"])
def test_each_episode_of_a_batch_adapts_alone(tfi, normalizer, monkeypatch):
    method = build(tfi, combine="mean", normalizer=normalizer)
    images, labels, queries = episodes(2, 3)
    labels[1, 0] = 0
    alone = [run(method, images[index, None], labels[index, None], queries[index, None]) for index in range(2)]
    monkeypatch.setattr(Compute, "at_once", lambda *_: 16)  # as on a GPU
    together = run(method, images, labels, queries)
    assert relative_error(together, torch.cat(alone)) < 1e-3
    assert (
        relative_error(together, run(build("none", combine="mean", normalizer=normalizer), images, labels, queries))
        > 1e-2
    )


@pytest.mark.parametrize("tfi", ADAPTING)
def test_nothing_carries_over_to_the_next_query(tfi):
    method, (images, labels, _), queries = build(tfi), episodes(1, 2), pictures(2, *SIZE)
    before = {key: value.clone() for key, value in method.state_dict().items()}
    with torch.inference_mode():
        prepared = method.prepare(images, labels)
        first, _, again = (method.predict(prepared, queries[index, None]) for index in (0, 1, 0))
    assert torch.equal(first, again)
    assert torch.equal(first, run(method, images, labels, queries[:1]))
    assert all(torch.equal(value, before[key]) for key, value in method.state_dict().items())
    assert all(parameter.grad is None for parameter in method.parameters())


@pytest.mark.parametrize("tfi", ADAPTING)
@pytest.mark.parametrize("case", ["empty prediction", "empty", "full", "all ignored", "blank image"])
def test_degenerate_episodes_stay_finite(tfi, case):
    method, (images, labels, queries) = build(tfi, "bfloat16"), episodes(1, 1)
    if case == "empty prediction":
        method.hpn_learner.decoder2[2].bias.data[1] = -1000
    elif case == "blank image":
        images.zero_()
    else:
        labels.fill_({"full": 1, "all ignored": IGNORE}.get(case, 0))
    logits = run(method, images, labels, queries)
    assert logits.isfinite().all()
    assert case != "empty prediction" or not logits.argmax(dim=1).any()


@pytest.mark.parametrize("tfi", ADAPTING)
def test_classes_follow_their_numbers(tfi):
    method, (images, labels, queries) = build(tfi, combine="mean"), episodes(1, 2)
    labels[0, 0, -20:, -30:] = 2
    swapped = torch.tensor([0, 2, 1], dtype=torch.uint8)[labels.long()]
    logits = run(method, images, labels, queries, classes=2)
    assert relative_error(run(method, images, swapped, queries, classes=2)[:, [0, 2, 1]], logits) < 1e-3


@pytest.fixture(scope="module")
def trained(checkpoint):
    return build_model(ModelSettings(load=checkpoint, backbone=BACKBONE, precision="float32", device="cpu"))


def cell_episodes(cells, shots, count):
    sampler = Sampler(open_dataset("custom", cells), shots, seed=0)
    return [Loader(64, 64, 0).batch([episode]) for episode in sampler.take(count)]


@pytest.mark.parametrize(("shots", "rate"), [(1, 1e-3), (2, 5e-3)])
def test_the_paper_schedule_ends_where_the_textbook_does(trained, cells, shots, rate):
    method, batch = trained.adapting("paper", rate).method, cell_episodes(cells, shots, 1)[0]
    with torch.no_grad():
        curve = LossCurve(method, method.prepare(batch.supports, batch.support_masks), method.pyramid(batch.queries))
        angle = PaperSchedule(rate).choose(curve, method.anchors[0])
    pyramids = (method.pyramid(images) for images in (batch.queries, batch.supports[0]))
    levels = [[[tap.permute(0, 3, 1, 2) for tap in taps] for taps in pyramid] for pyramid in pyramids]
    episode, state = (*levels, batch.support_masks[0], (64, 64)), dict(method.state_dict())
    tuned = oracle.tfi(state, *episode, rate=rate)

    start, end = (anchor_cosine(each["anchors.0"]).acos().item() for each in (state, tuned))
    assert abs(end - start) > 0.1
    assert abs(angle - end) < 0.15 * abs(end - start)
    with torch.no_grad():
        fall = oracle.tfi_loss(state, *episode) - oracle.tfi_loss(tuned, *episode)
        assert curve(start) - curve(end) == pytest.approx(fall.item(), rel=0.1)


@given(st.floats(0, math.pi), st.floats(0.3, 2.8))
def test_the_search_ends_near_the_lowest_point(lowest, start):
    anchors = torch.tensor([[1, 0], [math.cos(start), math.sin(start)]])
    found = Search().choose(lambda angle: (angle - lowest) ** 2, anchors)
    assert abs(found - lowest) < 0.1
    assert Search().choose(lambda _: 0.0, anchors) == pytest.approx(start, abs=1e-3)


@given(st.floats(0, math.pi))
def test_the_spline_has_the_slope_of_a_smooth_curve(angle):
    assert spline_slope(lambda at: math.cos(2 * at))(angle) == pytest.approx(-2 * math.sin(2 * angle), abs=0.1)


@pytest.mark.parametrize("method", ["patnet", "hsnet"])
def test_the_probe_learns_the_supports_labels(cells, method):
    """The head is untrained, so whatever is right comes from the adaptation."""
    batch = cell_episodes(cells, 2, 1)[0]
    scores = {
        tfi: overlap(
            run(build(tfi, method=method), *list(vars(batch).values())[:3]).argmax(1) == 1, batch.query_masks == 1
        )
        for tfi in ("none", "support")
    }
    assert scores["support"] > 0.2 + scores["none"]


@given(st.integers(0, 1000), st.sampled_from([1, 3, 40]), st.sampled_from([0.1, 1.0, 30.0]))
def test_descent_lowers_the_loss_on_any_features(seed, width, scale):
    random = torch.Generator().manual_seed(seed)
    tokens = scale * torch.randn(2, 60, width, generator=random) + 5
    foreground = (tokens[..., :1] + scale * torch.randn(2, 60, 1, generator=random) > 5).float()
    examples = LabelledTokens.balanced(tokens, torch.stack([1 - foreground, foreground], dim=3))
    weights = torch.randn(2, 1, width + 1, generator=random).requires_grad_()
    assert relative_error(examples.gradient(weights), torch.autograd.grad(examples.loss(weights), weights)[0]) < 1e-3
    assert examples.loss(Probe(width, learned=False).descend(examples)) < examples.loss(0 * weights)
