"""Seeded few-shot tasks from many real domains, with each image and mask at the size of its file."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

IGNORE = 255
IMAGES_OF_A_CLASS = 36
# Which supports are drawn matters more than which queries, so there are many small tasks.
TASKS_AND_QUERIES = {1: (8, 4), 5: (4, 8)}
# A domain with many classes gets this share of the tasks for each.
SHARE_AMONG_MANY = 4
PASCAL_CLASSES = {2: "bicycle", 3: "bird", 5: "bottle", 7: "car", 9: "chair", 12: "dog", 15: "person", 16: "plant"}
CAMVID_CLASSES = {0: "sky", 1: "building", 2: "pole", 3: "road", 4: "pavement", 5: "tree", 6: "sign", 8: "car"}
CAMVID_VOID = 11


@dataclass(frozen=True)
class Example:
    image: Path
    mask: Path
    value: int | None = None
    """The class's value in a mask of many classes, or None in a black and white mask."""
    void: int = IGNORE

    def read_labels(self) -> np.ndarray:
        """H×W: 1 for the class, 0 for the rest, and `IGNORE`."""
        if self.value is None:
            return (np.array(Image.open(self.mask).convert("L")) > 127).astype(np.uint8)
        values = np.array(Image.open(self.mask))
        return np.where(values == self.void, IGNORE, values == self.value).astype(np.uint8)


@dataclass(frozen=True)
class Task:
    domain: str
    name: str
    supports: list[Example]
    queries: list[Example]
    clean: list[Path]
    """Images of the domain that do not show the class, if the data set has any."""


def list_tasks(data: Path, shots: int, seed: int = 0) -> list[Task]:
    tasks = []
    for domain, name, examples in list_classes(data):
        draw = random.Random(f"{domain} {name} {shots} {seed}")
        count, queries = TASKS_AND_QUERIES[shots]
        clean = sorted((data / "domains" / domain).glob("_absent/images/*"))
        for _ in range(count // SHARE_AMONG_MANY if domain in ("pascal", "camvid") else count):
            chosen = draw.sample(examples, shots + queries)
            tasks.append(
                Task(domain, name, chosen[:shots], chosen[shots:], draw.sample(clean, min(queries, len(clean))))
            )
    return tasks


def list_classes(data: Path) -> Iterator[tuple[str, str, list[Example]]]:
    """Each class's domain, name and examples."""
    for masks in sorted(data.glob("domains/*/*/masks")):
        images = sorted(masks.with_name("images").iterdir())
        yield (
            masks.parent.parent.name,
            masks.parent.name,
            [Example(each, masks / f"{each.stem}.png") for each in images],
        )

    truth = data / "ISIC/ISIC2018_Task1_Training_GroundTruth"
    lesions = sorted(data.glob("ISIC/ISIC2018_Task1-2_Training_Input/*.jpg"))
    yield "isic", "lesion", thin_out([Example(each, truth / f"{each.stem}_segmentation.png") for each in lesions])

    masks_of_lungs = sorted(data.glob("LungSegmentation/masks/*.png"))
    scans = data / "LungSegmentation/CXR_png"
    yield "lung", "lung", thin_out([Example(scans / each.name.replace("_mask", ""), each) for each in masks_of_lungs])

    voc = data / "VOCdevkit/VOC2012"
    pairs = [(voc / f"JPEGImages/{each.stem}.jpg", each) for each in sorted(voc.glob("SegmentationClass/*.png"))]
    yield from split_by_class("pascal", pairs, PASCAL_CLASSES, IGNORE)

    frames = data / "CamVid/day_test"
    pairs = [(each, frames / f"masks/{each.stem}.png") for each in sorted(frames.glob("images/*"))]
    yield from split_by_class("camvid", pairs, CAMVID_CLASSES, CAMVID_VOID)


def split_by_class(
    domain: str, pairs: list[tuple[Path, Path]], names: dict[int, str], void: int
) -> Iterator[tuple[str, str, list[Example]]]:
    areas = [Image.open(mask).histogram() for _, mask in pairs]
    for value, name in names.items():
        showing = [Example(*pair, value, void) for pair, area in zip(pairs, areas, strict=True) if area[value]]
        yield domain, name, thin_out(showing)


def thin_out(examples: list[Example]) -> list[Example]:
    return examples[:: max(1, len(examples) // IMAGES_OF_A_CLASS)][:IMAGES_OF_A_CLASS]


def overlap(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The IoU of a boolean mask with `Example.read_labels`."""
    predicted, truth = predicted & (labels != IGNORE), labels == 1
    return float((predicted & truth).sum() / max(1, (predicted | truth).sum()))
