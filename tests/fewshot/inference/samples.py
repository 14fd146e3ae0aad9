"""Pictures of cells, and a quick segmenter."""

import numpy as np

from episodes.synthetic import cells_scene
from fewshot import Segmenter
from tests.helpers import colour_backbone


def scene(seed):
    image, labels = cells_scene(np.random.default_rng(seed))
    return image.clip(0, 255).astype(np.uint8), labels


IMAGES, LABELS = zip(*map(scene, range(5)), strict=True)
QUERY, TRUTH = scene(9)


def small(**settings):
    return Segmenter(backbone=colour_backbone(), size=128, **settings)
