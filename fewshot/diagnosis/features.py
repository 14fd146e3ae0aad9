"""One pass of the backbone over a set's images, which serves both measures."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.files.prefetch import prefetch
from fewshot.diagnosis.measures import foreground_divergence
from fewshot.runs.console import progress
from fewshot.settings import DiagnoseSettings
from hypercorr.backbone import Backbone

BATCH = 16  # Images at a time. More would only take more memory.


@torch.no_grad()
def observe(
    backbone: Backbone, samples: Sequence[Sample], name: str, settings: DiagnoseSettings
) -> tuple[Tensor, list[float]]:
    """→ the deepest tap's mean for each image [n, D], and DisFB on the finest tap for each image that has one."""
    decoded = prefetch(lambda sample: sample.read(settings.size), samples, settings.nworker)
    pooled: list[Tensor] = []
    divergences: list[float | None] = []
    with progress(name, len(samples), "image", leave=False) as bar:
        while batch := list(islice(decoded, BATCH)):
            images, labels = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
            maps = backbone(images.permute(0, 3, 1, 2))
            if not all(each.isfinite().all() for each in (maps[0], maps[-1])):
                raise InputError(f"{settings.backbone} gives features that are not finite. Check its weights.")
            pooled.append(maps[-1].float().mean(dim=(2, 3)).cpu())
            divergences += map(foreground_divergence, maps[0], labels.to(backbone.device))
            bar.update(len(batch))
    return torch.cat(pooled), [each for each in divergences if each is not None]
