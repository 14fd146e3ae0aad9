"""Training augmentation: crop, flip and colour, all drawn from the generator that is passed in."""

import numpy as np
from PIL import Image
from torchvision.transforms.v2 import functional as F

from episodes.dataset import IGNORE
from episodes.masks import resize_labels

SMALLEST_CROP = 0.6
CROP_TRIES = 5
# Medical images are often grey, and no photograph of the source domain is.
GREY_SHARE = 0.2


def augment(image: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """image H×W×3 and labels H×W → another view of them, of the same size."""
    height, width = labels.shape
    left, top, right, bottom = crop_box(labels, random)
    labels = resize_labels(labels[top:bottom, left:right], (height, width))
    picture = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR, (left, top, right, bottom))
    if random.random() < 0.5:
        picture, labels = F.horizontal_flip(picture), labels[:, ::-1]
    for adjust in (F.adjust_brightness, F.adjust_contrast):
        picture = adjust(picture, random.uniform(0.6, 1.4))
    picture = F.adjust_saturation(picture, 0.0 if random.random() < GREY_SHARE else random.uniform(0.5, 1.5))
    return np.asarray(picture), labels


def crop_box(labels: np.ndarray, random: np.random.Generator) -> tuple[int, int, int, int]:
    """A box (left, top, right, bottom) that keeps at least half of every class, or else the whole image."""
    shape = np.array(labels.shape)
    needed = class_areas(labels) / 2
    for _ in range(CROP_TRIES):
        size = np.ceil(shape * random.uniform(SMALLEST_CROP, 1, 2)).astype(int)
        top, left = corner = random.integers(shape - size + 1)
        bottom, right = corner + size
        if (class_areas(labels[top:bottom, left:right]) >= needed).all():
            return int(left), int(top), int(right), int(bottom)
    return 0, 0, labels.shape[1], labels.shape[0]


def class_areas(labels: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(labels).histogram()[1:IGNORE])
