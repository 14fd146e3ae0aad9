"""The scale at which the network works, and random views of the supports at that scale."""

import math
import random
import statistics
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.labels import IGNORE, label_areas, label_perimeters

VIEW = 224  # The side of what the network sees, which patches of 14, 16 and 32 all divide.
THICKNESS = 10  # Area over perimeter, in pixels, at which objects are best seen: a disc of three or four tokens.
# An image's side is the root of its area. A view shows most of the smallest. The usual is as close as supports are
# seen, since it takes about 16 tiles. Only an image that is larger than the supports goes beyond it.
SMALLEST_SIDE, USUAL_SIDE, LARGEST_SIDE = 280, 672, 1120
MOST_ZOOM = 2.0  # Enlarging further shows nothing new.
SHARPNESS = 1.5  # Supports are kept this much finer than the working scale, so that turning does not blur them.
ON_OBJECT = 0.6  # The share of views that are placed on a class. The others are placed on any labelled pixel.
PLACES = 256  # Pixels of each label, in each support, on which a view may be placed.
# The largest changes to a view. Stronger ones, and turning it upside down, gained nothing.
SCALE_JITTER, STRETCH, TURN = 1.4, 1.15, math.radians(25)
BRIGHTNESS, CONTRAST, SATURATION, TINT = 1.3, 1.3, 1.4, 1.07
SHIFT = 0.7  # How far from a view's centre its chosen pixel may lie, as a share of the way to its edge.
INSIDE = 0.9  # The share of that way which stays within the support. Beyond its edge, a support is mirrored.


def choose_zoom(labels: Sequence[Tensor], classes: int) -> float:
    """→ the factor that makes the thinnest class thick enough, as far as time allows."""
    areas = torch.cat([label_areas(each[None], classes) for each in labels]).sum(0)
    perimeters = torch.stack([label_perimeters(each[None], classes) for each in labels]).sum(0)
    thinness = float((perimeters / areas.clamp_min(1)).max())
    side = statistics.median(each.numel() ** 0.5 for each in labels)
    return min(THICKNESS * thinness, MOST_ZOOM, USUAL_SIDE / side)


def working_size(shape: Sequence[int], zoom: float) -> tuple[int, int]:
    """The height and width at which an image is seen. Its aspect ratio is kept."""
    height, width = shape
    side = (height * width) ** 0.5
    factor = min(max(zoom * side, SMALLEST_SIDE), LARGEST_SIDE) / side
    return max(1, round(height * factor)), max(1, round(width * factor))


def resize_image(image: Tensor, size: Sequence[int]) -> Tensor:
    """image [3, H, W] uint8 → [3, *size] uint8."""
    return F.interpolate(image[None].float(), tuple(size), mode="bilinear", antialias=True)[0].round_().byte()


class Views:
    """A seeded stream of views, made on the host. Each class is as likely to be chosen, however rare it is."""

    def __init__(self, images: Sequence[Tensor], labels: Sequence[Tensor], zoom: float) -> None:
        self.random = random.Random(0)
        self.images: list[Tensor] = []
        self.labels = labels
        self.sizes = [working_size(each.shape, zoom) for each in labels]
        self.places: dict[int, list[tuple[int, Tensor]]] = {}
        """For each label, the supports that show it, and some of its pixels there."""
        for shot, (image, size) in enumerate(zip(images, self.sizes, strict=True)):
            kept = [round(SHARPNESS * side) for side in size]
            self.images.append(resize_image(image.cpu(), kept) if kept[0] < image.shape[1] else image.cpu())
            for label, pixels in _sample_pixels(labels[shot]).items():
                self.places.setdefault(label, []).append((shot, pixels))

    def draw(self) -> tuple[Tensor, Tensor]:
        """→ an image [3, VIEW, VIEW] and its labels [VIEW, VIEW], both uint8."""
        classes = [label for label in self.places if label]
        on_object = classes and (0 not in self.places or self.random.random() < ON_OBJECT)
        shot, pixels = self.random.choice(self.places[self.random.choice(classes) if on_object else 0])
        grid = self._place_view(shot, int(pixels[self.random.randrange(len(pixels))]))
        image, labels = (
            F.grid_sample(source[None].float(), grid, mode, "reflection", align_corners=False)[0]
            for source, mode in [(self.images[shot], "bilinear"), (self.labels[shot][None], "nearest")]
        )
        return self._recolour(image), labels[0].byte()

    def _place_view(self, shot: int, pixel: int) -> Tensor:
        """→ a grid for `grid_sample` that shows this pixel, and as little as it can beyond the support's edges."""
        height, width = self.labels[shot].shape
        target = torch.tensor([(pixel % width + 0.5) / width, (pixel // width + 0.5) / height]) * 2 - 1
        angle, scale, stretch = self.random.uniform(-TURN, TURN), self._factor(SCALE_JITTER), self._factor(STRETCH)
        turn = torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        reach = VIEW * scale * torch.tensor([stretch, 1 / stretch]) / torch.tensor(self.sizes[shot][::-1])
        shift = torch.tensor([self.random.uniform(-SHIFT, SHIFT) for _ in range(2)])
        room = (1 - INSIDE * reach).clamp_min(0)
        centre = (target + shift * reach).clamp(-room, room)
        axes = reach[:, None] * turn * torch.tensor([self.random.choice((-1, 1)), 1])
        return F.affine_grid(torch.cat([axes, centre[:, None]], 1)[None], [1, 1, VIEW, VIEW], align_corners=False)

    def _recolour(self, image: Tensor) -> Tensor:
        image = image.mean(0).lerp(image, self._factor(SATURATION))
        image = image.mean().lerp(image, self._factor(CONTRAST))
        gains = self._factor(BRIGHTNESS) * torch.tensor([self._factor(TINT) for _ in range(3)])
        return (image * gains[:, None, None]).round_().clamp_(0, 255).byte()

    def _factor(self, largest: float) -> float:
        return largest ** self.random.uniform(-1, 1)


def _sample_pixels(labels: Tensor) -> dict[int, Tensor]:
    """labels [H, W] → for each label that is there, the flat indices of at most PLACES pixels, evenly spread."""
    counts = labels.flatten().bincount().tolist()
    runs = torch.from_numpy(labels.numpy().argsort(axis=None, kind="stable")).split(counts)
    return {
        label: run[torch.linspace(0, len(run) - 1, min(len(run), PLACES), dtype=torch.float64).long()]
        for label, run in enumerate(runs)
        if len(run) and label != IGNORE
    }
