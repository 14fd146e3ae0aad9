"""report.html: one self-contained page of scores and example episodes."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from episodes.encoding import Colour
from episodes.files import atomic_write
from episodes.images import resize_image
from episodes.loader import Loader
from episodes.masks import resize_labels
from episodes.sampler import Episode
from fewshot.evaluation.metrics import Scores, iou, mean_of_known
from fewshot.evaluation.results import Result, with_spread
from fewshot.evaluation.scoring import predict_masks
from fewshot.overlay import default_colours, overlay
from hypercorr.methods import Method

THUMBNAIL = 224


@dataclass(frozen=True)
class Example:
    rank: str
    title: str
    iou: float
    pictures: dict[str, Image.Image]
    """By their captions."""


@dataclass(frozen=True)
class Section:
    result: Result
    examples: list[Example]


def extremes(scores: Scores) -> list[tuple[str, int, float]]:
    """The rank, position and score of the best, the median and the worst episode or image."""
    ious = [mean_of_known(each[..., 1]) for each in iou(scores.counts)]
    order = np.argsort(ious, kind="stable")
    ranked = {"best": order[-1], "median": order[len(order) // 2], "worst": order[0]}
    return [(rank, int(index), ious[index]) for rank, index in ranked.items()]


def examples(method: Method, loader: Loader, episodes: Sequence[Episode], scores: Scores) -> list[Example]:
    """The extreme episodes, predicted once more."""
    chosen = []
    for rank, index, score in extremes(scores):
        episode = episodes[index]
        batch = loader.batch([episode])
        shown = {
            "support": (batch.supports[0, 0], batch.support_masks[0, 0]),
            "truth": (batch.queries[0], batch.query_masks[0]),
            "prediction": (batch.queries[0], predict_masks(method, batch)[0]),
        }
        pictures = {
            caption: thumbnail(image.permute(1, 2, 0).numpy(), mask.byte().cpu().numpy(), default_colours(1))
            for caption, (image, mask) in shown.items()
        }
        chosen.append(Example(rank, f"{episode.class_name} in {episode.query.id}", score, pictures))
    return chosen


def thumbnail(image: np.ndarray, labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """image H×W×3 and labels h×w."""
    size = max(1, min(2 * THUMBNAIL, round(THUMBNAIL * image.shape[0] / image.shape[1]))), THUMBNAIL
    return overlay(resize_image(image, size), resize_labels(labels, size), colours)


def data_address(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_report(path: Path, header: dict[str, Any], sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("fewshot.evaluation", "."), autoescape=True)
    environment.filters |= {"data_address": data_address, "with_spread": with_spread}
    page = environment.get_template("report.html.jinja").render(header, sections=sections)
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
