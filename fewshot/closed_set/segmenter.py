"""Predicting with one closed-set network, or with several."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from episodes.augment import fit_size
from episodes.errors import InputError
from episodes.files.prefetch import prefetch
from episodes.images import ImageLike, read_image, resize_image
from fewshot.closed_set.model import SceneModel, load_model
from fewshot.inference.labellings import KeptLogits
from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch
from fewshot.inference.prediction import Prediction
from fewshot.inference.supports import is_one_image
from fewshot.settings import NetworkSettings, SceneModelSettings
from hypercorr.normalizers import Factory


class Ensemble:
    """The mean of its models' probabilities. Usually there is one."""

    def __init__(self, models: Sequence[SceneModel]) -> None:
        self.models, self.model = models, models[0]
        self.classes = self.model.classes

    @classmethod
    def open(cls, settings: SceneModelSettings, normalizer: Factory | None = None) -> "Ensemble":
        if not settings.load:
            raise InputError("Give --load a closed-set checkpoint.")
        models = [load_model(settings.as_kind(NetworkSettings, load=path), normalizer) for path in settings.load]
        for path, model in zip(settings.load, models, strict=True):
            if (model.classes, model.architecture.size) != (models[0].classes, models[0].architecture.size):
                raise InputError(f"{path} has other classes or another size than {settings.load[0]}.")
        return cls(models)

    def view(self, image: np.ndarray) -> Tensor:
        """H×W×3 → [1, 3, h, w], at the scale of training."""
        scaled = resize_image(image, fit_size(image.shape, self.model.architecture.size))
        return torch.from_numpy(scaled).permute(2, 0, 1)[None]

    @torch.no_grad()
    def logits(self, view: Tensor) -> Tensor:
        """→ [classes, h, w]"""
        members = [model.logits(view)[0] for model in self.models]
        return members[0] if len(members) == 1 else torch.stack(members).log_softmax(dim=1).logsumexp(dim=0)


class SceneSegmenter:
    """Segments images with a network from `fewshot closed-set train`.

    Args:
        weights: a checkpoint, or several for an ensemble.
        normalizer: needed only for a checkpoint with a normalizer of your own: that class.
        **settings: size, precision and device.
    """

    def __init__(
        self,
        weights: str | os.PathLike | Sequence[str | os.PathLike],
        *,
        normalizer: str | Factory | None = None,
        **settings: Any,
    ) -> None:
        label, factory = (None, normalizer) if callable(normalizer) else (normalizer, None)
        self.ensemble = Ensemble.open(SceneModelSettings.of(load=weights, normalizer=label, **settings), factory)
        classes = self.ensemble.classes
        self.legend = Legend.of(classes.names, classes.values, classes.colours, closed_set=True)
        self.intensity_scale = None

    def support_label(self, image: np.ndarray) -> Prediction | None:
        """A closed-set network has no supports."""
        return None

    def predict(self, images: Any) -> Any:
        """A `Prediction` for one image, or a list of them for a list."""
        return next(self.stream([images])) if is_one_image(images) else list(self.stream(images))

    def stream(self, images: Iterable[ImageLike]) -> Iterator[Prediction]:
        """Segment any number of images in flat memory, decoding the next meanwhile."""

        def read(source: ImageLike) -> tuple[np.ndarray, Tensor]:
            image = read_image(source)
            return image, self.ensemble.view(image)

        for image, view in prefetch(read, images, workers=1):
            patch = Patch.whole(self.ensemble.logits(view).cpu())
            yield Prediction(image, KeptLogits(patch, image.shape[:2], self.legend), self.legend)
