"""The default recipe: a mild zoom that keeps every class for episodes, and RobustNet's crops for closed sets."""

from dataclasses import dataclass

import cv2
import numpy as np
from torchvision.transforms.v2 import functional as F

from episodes.augment.colour import blur, jitter, toss_coin
from episodes.augment.geometry import Pair, Window, count_label_areas, draw_window, mirror, place_window, zoom
from episodes.masks import resize_labels

SMALLEST_CROP = 0.6
CROP_TRIES = 5
# Medical images are often grey, and no photograph of the source domain is.
GREY_SHARE = 0.2


@dataclass(frozen=True)
class DefaultRecipe:
    def view(self, image: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Pair:
        # Stored runs resume from these very draws and roundings.
        window = draw_window_keeping_classes(labels, random)
        picture, labels = zoom(image, window, labels.shape), resize_labels(labels[window], labels.shape)
        mirrored = toss_coin(random)
        for adjust in (F.adjust_brightness, F.adjust_contrast):
            picture = adjust(picture, random.uniform(0.6, 1.4))
        picture = F.adjust_saturation(picture, 0.0 if random.random() < GREY_SHARE else random.uniform(0.5, 1.5))
        return mirror(np.asarray(picture), labels, mirrored)

    def crop(self, image: np.ndarray, labels: np.ndarray, size: int, random: np.random.Generator) -> Pair:
        # Cutting before scaling resizes only the pixels that are kept.
        scale = random.uniform(0.5, 2)
        extent = np.minimum(labels.shape, int(np.ceil(size / scale)))
        centred = draw_window_on_a_class(labels, extent, random) if toss_coin(random) else None
        window = centred or draw_window(labels.shape, extent, random)
        height, width = np.clip(np.round(extent * scale), 1, size).astype(int).tolist()
        # `resize_labels` would shift them by half a pixel against the image.
        labels = cv2.resize(labels[window], (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        image, labels = mirror(np.asarray(zoom(image, window, (height, width))), labels, toss_coin(random))
        image = blur(image, random)
        return jitter(image, random) if toss_coin(random) else image, labels


def draw_window_keeping_classes(labels: np.ndarray, random: np.random.Generator) -> Window:
    """A window that keeps at least half of every class but the background, or else the whole image."""
    shape = np.array(labels.shape)
    needed = count_label_areas(labels)[1:] / 2
    for _ in range(CROP_TRIES):
        window = draw_window(labels.shape, np.ceil(shape * random.uniform(SMALLEST_CROP, 1, 2)).astype(int), random)
        if (count_label_areas(labels[window])[1:] >= needed).all():
            return window
    return place_window(np.zeros_like(shape), shape)


def draw_window_on_a_class(labels: np.ndarray, extent: np.ndarray, random: np.random.Generator) -> Window | None:
    """Centred, as far as the borders allow, on a pixel of a uniformly drawn class; None if all is ignored."""
    present = np.flatnonzero(count_label_areas(labels))
    if not len(present):
        return None
    pixel = random.choice(np.flatnonzero(labels == int(random.choice(present))))
    centre = np.array(np.unravel_index(pixel, labels.shape))
    return place_window(np.clip(centre - extent // 2, 0, labels.shape - extent), extent)
