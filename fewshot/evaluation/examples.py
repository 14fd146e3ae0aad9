"""The best, median and worst episodes, as small pictures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from episodes.images import resize_image
from episodes.masks import resize_labels
from episodes.masks.colours import default_colours
from episodes.masks.encoding import Colour
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Episode
from fewshot.evaluation.metrics import Scores, iou, mean_of_known
from fewshot.evaluation.scoring import predict_mask
from fewshot.inference.overlay import overlay
from hypercorr.methods import Method

THUMBNAIL = 224


@dataclass(frozen=True)
class Example:
    rank: str
    title: str
    iou: float
    pictures: dict[str, str]
    """JPEG files in base64, by their captions."""


def find_extremes(scores: Scores) -> list[tuple[str, int, float]]:
    """The rank, position and score of the best, the median and the worst episode or image."""
    ious = [mean_of_known(each[..., 1]) for each in iou(scores.counts)]
    order = np.argsort(ious, kind="stable")
    ranked = {"best": order[-1], "median": order[len(order) // 2], "worst": order[0]}
    return [(rank, int(index), ious[index]) for rank, index in ranked.items()]


def make_episode_examples(method: Method, loader: Loader, episodes: Sequence[Episode], scores: Scores) -> list[Example]:
    """The extreme episodes, predicted once more."""
    chosen = []
    for rank, index, score in find_extremes(scores):
        episode = episodes[index]
        members, shots = loader.members(episode), len(episode.supports)
        shown = {
            "support" if shots == 1 else f"support 1 of {shots}": (members.images[1], members.masks[1]),
            "truth": (members.images[0], members.masks[0]),
            "prediction": (members.images[0], predict_mask(method, members).byte().cpu().numpy()),
        }
        pictures = {caption: make_thumbnail(*pair, default_colours(1)) for caption, pair in shown.items()}
        chosen.append(Example(rank, f"{episode.class_name} in {episode.query.id}", score, pictures))
    return chosen


def make_thumbnail(image: np.ndarray, labels: np.ndarray, colours: Sequence[Colour]) -> str:
    """image H×W×3 and labels h×w → one of an example's pictures."""
    size = max(1, min(2 * THUMBNAIL, round(THUMBNAIL * image.shape[0] / image.shape[1]))), THUMBNAIL
    buffer = io.BytesIO()
    overlay(resize_image(image, size), resize_labels(labels, size), colours).save(buffer, "JPEG", quality=85)
    return base64.b64encode(buffer.getvalue()).decode()


def open_picture(picture: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(picture)))
