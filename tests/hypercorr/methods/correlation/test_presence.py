import pytest
import torch

from hypercorr.backbone import Backbone
from hypercorr.features import unit
from hypercorr.labels import IGNORE
from hypercorr.methods import METHODS
from hypercorr.methods.correlation import presence
from tests.helpers import colour_backbone, pictures, run

SIDE = 96
PAINTS = {1: (250, 0, 0), 2: (0, 0, 250)}


def draw(classes_of_each, seed):
    """Greenish images with a square of each class that is listed for them, and their labels."""
    images = pictures(len(classes_of_each), SIDE, SIDE, seed) // 4
    images[:, 1] += 120
    labels = torch.zeros(len(images), SIDE, SIDE, dtype=torch.uint8)
    for number, classes in enumerate(classes_of_each):
        for label in classes:
            top, left = 48 * (label - 1) + 8, 8 * (number % 8)
            labels[number, top : top + 32, left : left + 32] = label
            images[number, :, top : top + 32, left : left + 32] = torch.tensor(PAINTS[label])[:, None, None]
    return images, labels


def build(name, **options):
    torch.manual_seed(0)
    method = METHODS[name](Backbone(colour_backbone()), **options).eval()
    [*method.hpn_learner.parameters()][-1].data[1] += 20  # A head that marks every pixel.
    return method


@pytest.mark.parametrize("name", ["patnet", "hsnet"])
@pytest.mark.parametrize("supports", [[[1, 2]] * 3, [[1], [1], [2], [2], []]])
@pytest.mark.parametrize("most_tokens", [presence.MOST_TOKENS, 60])
def test_only_absent_classes_are_suppressed(name, supports, most_tokens, monkeypatch):
    monkeypatch.setattr(presence, "MOST_TOKENS", most_tokens)
    (images, labels), (queries, _) = draw(supports, 0), draw([[1, 2], [1], [2], []], 1)
    labels[:, :, -16:] = IGNORE
    plain, tested = (run(build(name, presence=each), images[None], labels[None], queries, 2) for each in (False, True))
    marked = (tested[:, 1:] > 0).any(dim=(2, 3))
    assert (plain[:, 1:] > 0).all()
    assert marked.tolist() == [[True, True], [True, False], [False, True], [False, False]]
    assert torch.equal(tested[:, 1:][marked], plain[:, 1:][marked])


@pytest.mark.parametrize("supports", [[[1]], [[1], [], []]])
def test_a_class_with_one_support_is_absent_from_a_plain_image(supports):
    images, labels = draw(supports, 0)
    logits = run(build("patnet", presence=True), images[None], labels[None], draw([[], [1]], 1)[0])
    assert (logits[:, 1] > 0).any(dim=(1, 2)).tolist() == [False, True]


def test_each_episode_of_a_batch_has_its_own_test():
    images, labels = draw([[1, 2]] * 2, 0)
    supports = torch.stack([images, images]), torch.stack([labels == 1, labels == 2]).byte()
    logits = run(build("patnet", presence=True), *supports, draw([[2], [2]], 1)[0])
    assert (logits[:, 1] > 0).any(dim=(1, 2)).tolist() == [False, True]


def test_the_score_needed_is_that_of_fits_without_each_support():
    random = torch.Generator().manual_seed(0)
    tokens, targets = torch.randn(3, 20, 8, generator=random), torch.rand(3, 20, 1, generator=random).round()
    centre, coefficients, needed = presence.fit_presence(tokens[None], torch.cat([1 - targets, targets], dim=2)[None])
    rows = torch.cat([unit(tokens - centre[0]), torch.ones(3, 20, 1)], dim=2)

    def regress(shots):
        inputs, outputs = rows[shots].flatten(0, 1), targets[shots].flatten()
        return torch.linalg.solve(inputs.T @ inputs + presence.PENALTY * torch.eye(9), inputs.T @ outputs)

    peaks = torch.stack([(rows[shot] @ regress([shot - 1, shot - 2])).max() for shot in range(3)])
    whole = regress([0, 1, 2])
    torch.testing.assert_close(coefficients.flatten(), whole[:-1])
    torch.testing.assert_close(needed[0, 0] + whole[-1], presence.NEEDED_SHARE * peaks.mean())
