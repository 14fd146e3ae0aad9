"""Two generated domains: colourful shapes to train on, and a stained-slide look to test on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIZE = 128
SHAPES = {"triangle": 3, "square": 4, "pentagon": 5, "hexagon": 6, "octagon": 8, "disc": 40}
# Each kind's colour, and the grain of its texture in cells a side.
CELLS = {"nucleus": ((88, 48, 138), 64), "fibre": ((70, 150, 190), 8), "red cell": ((196, 62, 84), 16)}
TISSUE = (224, 176, 200)

Scene = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def noise(random: np.random.Generator, grain: int) -> np.ndarray:
    """SIZE×SIZE×1 smooth noise of about unit size, with `grain` bumps a side."""
    coarse = Image.fromarray(random.standard_normal((grain, grain), np.float32))
    return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))[..., None]


def two_places(random: np.random.Generator) -> np.ndarray:
    """Two points [2, 2] on opposite sides of the middle."""
    angle = random.uniform(0, 2 * np.pi)
    offset = 0.27 * SIZE * np.array([np.cos(angle), np.sin(angle)])
    return SIZE / 2 + np.stack([offset, -offset]) + random.uniform(-8, 8, (2, 2))


def shapes_scene(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two polygons on a plain ground. Each class keeps a colour, which varies a little."""
    canvas = Image.new("L", (SIZE, SIZE))
    for kind, place in zip(random.permutation(len(SHAPES)).tolist(), two_places(random), strict=False):
        circle = (*place, random.uniform(26, 40))
        corners = list(SHAPES.values())[kind]
        ImageDraw.Draw(canvas).regular_polygon(circle, corners, random.uniform(0, 360), fill=kind + 1)
    bits = np.arange(len(SHAPES) + 1)[:, None] >> np.arange(3) & 1
    colours = 50 + 160 * bits + random.normal(0, 12, bits.shape)
    colours[0] = random.uniform(100, 150) + random.normal(0, 8, 3)
    labels = np.asarray(canvas)
    return colours[labels] + 14 * noise(random, int(random.integers(4, 64))), labels


def cells_scene(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Irregular textured blobs in mottled tissue, under uneven light."""
    image, labels = TISSUE + 12 * noise(random, 24), np.zeros((SIZE, SIZE), np.uint8)
    rows, columns = np.mgrid[:SIZE, :SIZE]
    for kind, (row, column) in zip(random.permutation(len(CELLS)).tolist(), two_places(random), strict=False):
        colour, grain = list(CELLS.values())[kind]
        inside = np.hypot(rows - row, columns - column) + 5 * noise(random, 6)[..., 0] < random.uniform(24, 34)
        image[inside], labels[inside] = (colour + 12 * noise(random, grain))[inside], kind + 1
    return image * (random.uniform(0.9, 1.05) + 0.04 * noise(random, 2)), labels


DOMAINS: dict[str, tuple[Scene, list[str]]] = {
    "shapes": (shapes_scene, list(SHAPES)),
    "cells": (cells_scene, list(CELLS)),
}


def write_domain(name: str, folder: Path, count: int) -> Path:
    """Write `count` scenes as images/, masks/ and classes.txt."""
    scene, classes = DOMAINS[name]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(["background", *classes]) + "\n")
    for index in range(count):
        image, labels = scene(np.random.default_rng(index))
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(folder / "images" / f"{index:03}.png")
        Image.fromarray(labels).save(folder / "masks" / f"{index:03}.png")
    return folder
