"""Generated blood smears, in which every image shows every class. One labelled image is enough to segment the rest."""

import numpy as np

SIZE = 320
CLASSES = ("background", "red cell", "white cell")
RED_CELL, WHITE_CELL = 1, 2

PLASMA = (238, 214, 222)
RED_RIM, RED_CENTRE = (200, 96, 116), (226, 150, 162)
CYTOPLASM, NUCLEUS = (190, 168, 216), (96, 52, 142)
# A cell that would touch another is left out, so these are upper limits.
MOST_WHITE_CELLS, MOST_RED_CELLS = 3, 30


def draw_smear(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image and its labels, both uint8. The labels are positions in `CLASSES`."""
    random = np.random.default_rng(seed)
    image, labels = np.full((SIZE, SIZE, 3), PLASMA, float), np.zeros((SIZE, SIZE), np.uint8)
    for label in [WHITE_CELL] * MOST_WHITE_CELLS + [RED_CELL] * MOST_RED_CELLS:
        centre = random.uniform(0.05 * SIZE, 0.95 * SIZE, 2)
        radius = random.uniform(32, 42) if label == WHITE_CELL else random.uniform(15, 20)
        distance = draw_blob(random, centre, radius, roughness=0.03)
        if labels[distance < 1.2].any():
            continue
        inside = distance < 1
        labels[inside] = label
        if label == WHITE_CELL:
            image[inside] = CYTOPLASM
            image[draw_blob(random, centre, 0.55 * radius, roughness=0.14) < 1] = NUCLEUS
        else:
            image[inside] = RED_CENTRE + distance[inside, None] * np.subtract(RED_RIM, RED_CENTRE)
    stain, grain = random.uniform(0.93, 1.04, 3), random.normal(0, 5, (SIZE, SIZE, 1))
    return (stain * image + grain).clip(0, 255).astype(np.uint8), labels


def draw_blob(random: np.random.Generator, centre: np.ndarray, radius: float, roughness: float) -> np.ndarray:
    """Each pixel's distance from the centre, where 1 is the blob's wavy outline."""
    rows, columns = np.mgrid[:SIZE, :SIZE] - centre[:, None, None]
    angle = np.arctan2(rows, columns)
    waves = sum(np.sin(lobes * angle + random.uniform(0, 2 * np.pi)) for lobes in (2, 3, 4))
    return np.hypot(rows, columns) / (radius * (1 + roughness * waves))
