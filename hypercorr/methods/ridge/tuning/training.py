"""A fixed number of steps, each on one view of a support, so that the time does not depend on their number."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.labels import label_shares
from hypercorr.methods.ridge.tuning.tuned import Tuned
from hypercorr.methods.ridge.tuning.views import Views, choose_zoom

STEPS = 240  # About a minute of one core in float32, with the default backbone.
ADAPTER_RATE, DECODER_RATE = 1e-3, 3e-3
WARM_UP, COOL_DOWN = 0.05, 0.5  # The shares of the steps over which the rates rise from 0, and fall back to it.
LONGEST_GRADIENT = 1.0  # Dice's gradient is huge for a view that shows a sliver of an object.
MEASURED_VIEWS = 8  # From which the tokens' mean and spread are taken.
VARIANCE_FLOOR = 0.1  # As a share of the mean variance, so that a quiet channel is not amplified.
RAREST_SHARE = 1e-3  # A class that those views miss starts as if it covered this much.
# With many classes the steps do not suffice for all, so each counts as far as its Dice score rose in the cool-down.
TRUST_FROM, TRUST_FULLY = 0.3, 0.6


def tune(
    backbone: Backbone,
    images: Sequence[Tensor],
    labels: Sequence[Tensor],
    classes: int,
    on_step: Callable[[int, int], object] | None = None,
) -> Tuned:
    """Fine-tune on images [3, H, W] and labels [H, W], all uint8. `on_step` is told the steps done, and their total."""
    labels = [each.cpu() for each in labels]
    with torch.inference_mode(False), torch.enable_grad(), backbone.compute.exact():
        tuned, zoom = Tuned(backbone, classes), choose_zoom(labels, classes)
        tuned.zoom.fill_(zoom)
        views = Views(images, labels, zoom)
        if views.places:  # With nothing labelled, no class is trusted.
            _calibrate(tuned, views)
            overlaps = torch.zeros(2, classes, device=backbone.device)
            for done, view_overlaps in enumerate(_take_steps(tuned, views), 1):
                if done > (1 - COOL_DOWN) * STEPS:
                    overlaps += view_overlaps
                if on_step:
                    on_step(done, STEPS)
            tuned.trust.copy_(((_dice(overlaps) - TRUST_FROM) / (TRUST_FULLY - TRUST_FROM)).clamp(0, 1))
    return tuned.requires_grad_(False)


@torch.no_grad()
def _calibrate(tuned: Tuned, views: Views) -> None:
    """Standardise the tokens, since those of one domain are far more alike than they differ, and set the priors."""
    images, labels = zip(*(views.draw() for _ in range(MEASURED_VIEWS)), strict=True)
    tokens = torch.cat([tuned.decoder.join(tuned.adapters(image[None])) for image in images])
    variance, mean = torch.var_mean(tokens, (0, 1, 2))
    tuned.decoder.centre.copy_(mean)
    tuned.decoder.spread.copy_((variance + VARIANCE_FLOOR * variance.mean() + 1e-8).sqrt())
    shares = label_shares(torch.stack(labels), tuned.classes, (1, 1)).mean((0, 2, 3)) + RAREST_SHARE
    tuned.decoder.prior.copy_((shares[1:] / shares[0]).log())


def _take_steps(tuned: Tuned, views: Views) -> Iterator[Tensor]:
    """Train, and after each step give its view's overlaps [2, C]."""
    rates = [(tuned.adapters, ADAPTER_RATE), (tuned.decoder, DECODER_RATE)]
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in rates]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / STEPS / WARM_UP, 1, (1 - step / STEPS) / COOL_DOWN)
    )
    for _ in range(STEPS):
        image, labels = views.draw()
        logits = tuned(image[None])[0]
        shares = label_shares(tuned.compute.move(labels[None]), tuned.classes, logits.shape[1:])[0]
        loss, overlaps = _score(logits.flatten(1), shares.flatten(1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(tuned.parameters(), LONGEST_GRADIENT, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        yield overlaps.detach()


def _score(logits: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """logits [C, N], and the share [1 + C, N] of each cell that each label covers → the loss, and overlaps [2, C].

    The loss is cross-entropy, plus Dice's for the classes in view. The overlaps are the two sides of Dice's ratio.
    """
    log_chances = F.pad(logits, (0, 0, 1, 0)).log_softmax(0)
    labelled, areas = shares.sum(0), shares[1:].sum(1)
    entropy = -(shares * log_chances).sum() / labelled.sum().clamp_min(1)
    chances = log_chances[1:].exp()
    overlaps = torch.stack([2 * (chances * shares[1:]).sum(1), chances @ labelled + areas])
    in_view = areas > 0
    return entropy + ((1 - _dice(overlaps)) * in_view).sum() / in_view.sum().clamp_min(1), overlaps


def _dice(overlaps: Tensor) -> Tensor:
    return overlaps[0] / overlaps[1].clamp_min(1)
