"""The change of style against which ISW measures covariances. It moves no pixel."""

import math
import random

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

JITTERS = (
    (transforms.adjust_brightness, 0.2, 1.8),
    (transforms.adjust_contrast, 0.2, 1.8),
    (transforms.adjust_saturation, 0.2, 1.8),
    (transforms.adjust_hue, -0.3, 0.3),
)
BLUR_SIGMAS = (0.15, 1.3)


def jitter_style(images: Tensor, seed: int, pass_index: int = 0, batch_index: int = 0) -> Tensor:
    """uint8 images [B, 3, H, W] → each with a colour jitter and a blur of its own, set by the arguments alone."""
    draws = random.Random(f"{seed}/{pass_index}/{batch_index}")
    altered = []
    for image in images:
        for jitter, low, high in draws.sample(JITTERS, len(JITTERS)):
            image = jitter(image, draws.uniform(low, high))
        sigma = draws.uniform(*BLUR_SIGMAS)
        radius = min(math.ceil(4 * sigma), min(image.shape[1:]) - 1)
        altered.append(transforms.gaussian_blur(image, [2 * radius + 1] * 2, [sigma] * 2))
    return torch.stack(altered)
