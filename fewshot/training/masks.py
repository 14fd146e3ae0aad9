"""The source images on which ISW fits its masks."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from episodes.files.prefetch import prefetch
from fewshot.settings import LoopSettings

FEWEST_IMAGES = 8  # With fewer, which covariances react is left to chance.
TRAINED_PER_IMAGE = 200  # A short run fits on fewer images, so that fitting stays a small part of it.


def draw_source_images(
    read: Callable[[int], np.ndarray], available: int, most: int, settings: LoopSettings
) -> Callable[[int], Iterator[Tensor]]:
    """For each pass, up to `most` images [1, 3, H, W]."""
    count = min(most, max(FEWEST_IMAGES, int(settings.steps or 0) * settings.bsz // TRAINED_PER_IMAGE))

    def images(pass_index: int) -> Iterator[Tensor]:
        chosen = np.random.default_rng([settings.seed, 4, pass_index]).permutation(available)[:count]
        for image in prefetch(read, chosen.tolist(), settings.nworker):
            yield torch.tensor(image).permute(2, 0, 1)[None]

    return images
