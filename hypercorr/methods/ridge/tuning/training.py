"""A fixed number of steps, each on one view of a support, so that the time does not depend on their number."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.labels import label_shares
from hypercorr.methods.ridge.tuning.tuned import Tuned
from hypercorr.methods.ridge.tuning.views import Views, choose_zoom

STEPS = 300
WARM_UP = 0.05  # The share of the steps over which the rates rise. They then fall to 0.
ADAPTER_RATE, DECODER_RATE = 1e-3, 3e-3
MEASURED_VIEWS = 8  # From which the tokens' mean and spread are taken.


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
        tuned = Tuned(backbone, classes)
        zoom = choose_zoom(labels, classes)
        tuned.zoom.fill_(zoom)
        views = Views(images, labels, zoom)
        if not views.places:  # Nothing is labelled, so the logits stay at 0.
            return tuned.requires_grad_(False)
        _start(tuned, views)
        groups = [(tuned.adapters, ADAPTER_RATE), (tuned.decoder, DECODER_RATE)]
        optimizer = torch.optim.Adam(
            [{"params": part.parameters(), "lr": rate} for part, rate in groups], betas=(0.9, 0.99), fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (WARM_UP * STEPS), 1, 2 * (1 - step / STEPS))
        )
        for step in range(STEPS):
            image, view_labels = views.draw()
            logits = tuned(image[None])[0]
            shares = label_shares(view_labels[None], classes, logits.shape[1:])[0]
            _loss(logits, backbone.compute.move(shares)).backward()
            torch.nn.utils.clip_grad_norm_(tuned.parameters(), 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            if on_step:
                on_step(step + 1, STEPS)
    return tuned.requires_grad_(False)


@torch.no_grad()
def _start(tuned: Tuned, views: Views) -> None:
    """Standardise the tokens, since those of one domain are far more alike than they differ."""
    images, labels = zip(*(views.draw() for _ in range(MEASURED_VIEWS)), strict=True)
    tokens = torch.cat([tuned.decoder.join(tuned.adapters(image[None])) for image in images])
    variance, mean = torch.var_mean(tokens, (0, 1, 2))
    tuned.decoder.centre.copy_(mean)
    tuned.decoder.spread.copy_((variance + 0.1 * variance.mean() + 1e-8).sqrt())
    shares = label_shares(torch.stack(labels), tuned.classes, (1, 1)).mean((0, 2, 3)) + 1e-3
    tuned.decoder.prior.copy_((shares[1:] / shares[0]).log())


def _loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy plus Dice, for logits [C, h, w] and the share [1 + C, h, w] of each cell that each label covers."""
    log_chances = F.pad(logits.flatten(1), (0, 0, 1, 0)).log_softmax(0)
    shares = shares.flatten(1)
    labelled = shares.sum(0)
    entropy = -(shares * log_chances).sum() / labelled.sum().clamp_min(1)
    chances, shares = log_chances[1:].exp(), shares[1:]
    areas = shares.sum(1)
    dice = 2 * (chances * shares).sum(1) / (chances @ labelled + areas).clamp_min(1)
    present = areas > 0
    return entropy + ((1 - dice) * present).sum() / present.sum().clamp_min(1)
