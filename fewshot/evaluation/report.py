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
from torch import Tensor

from episodes.files import atomic_write
from episodes.images import resize_image
from episodes.loader import Loader
from episodes.masks import resize_labels
from episodes.sampler import Episode
from fewshot.evaluation.metrics import Scores, iou
from fewshot.evaluation.results import Result, with_spread
from fewshot.evaluation.scoring import predict_masks
from fewshot.overlay import default_colours, overlay
from hypercorr.methods import Method

THUMBNAIL = 224


@dataclass(frozen=True)
class Example:
    rank: str
    episode: Episode
    iou: float
    pictures: dict[str, Image.Image]
    """The first support, the truth and the prediction."""


@dataclass(frozen=True)
class Section:
    result: Result
    examples: list[Example]


def examples(method: Method, loader: Loader, episodes: Sequence[Episode], scores: Scores) -> list[Example]:
    """The best, the median and the worst episode, predicted once more."""
    ious = np.nan_to_num(iou(scores.counts)[:, 1])
    order = np.argsort(ious, kind="stable")
    chosen = []
    for rank, index in {"best": order[-1], "median": order[len(order) // 2], "worst": order[0]}.items():
        batch = loader.batch([episodes[index]])
        pictures = {
            "support": thumbnail(batch.supports[0, 0], batch.support_masks[0, 0]),
            "truth": thumbnail(batch.queries[0], batch.query_masks[0]),
            "prediction": thumbnail(batch.queries[0], predict_masks(method, batch)[0]),
        }
        chosen.append(Example(rank, episodes[index], float(ious[index]), pictures))
    return chosen


def thumbnail(image: Tensor, mask: Tensor) -> Image.Image:
    """image [3, H, W] and mask [h, w]."""
    small = resize_image(image.permute(1, 2, 0).numpy(), THUMBNAIL)
    return overlay(small, resize_labels(mask.byte().cpu().numpy(), THUMBNAIL), default_colours(1))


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
