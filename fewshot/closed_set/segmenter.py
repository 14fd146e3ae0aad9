"""Predicting with one closed-set network, or with several."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from episodes.augment import fit_size
from episodes.errors import InputError
from episodes.images import ImageLike, IntensityScale, read_image, resize_image, shared_scale
from fewshot.closed_set.model import SceneModel, load_model
from fewshot.inference.labellings import from_logits
from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch
from fewshot.inference.prediction import Prediction
from fewshot.inference.queries import DecodedQuery, as_many, is_one_image, read_ahead
from fewshot.settings import EnsembleSettings, NetworkSettings
from hypercorr.normalizers import Factory


class Ensemble:
    """The mean of its models' probabilities. Usually there is one."""

    def __init__(self, models: Sequence[SceneModel]) -> None:
        self.models, self.model = models, models[0]
        self.classes = self.model.classes

    @classmethod
    def open(cls, settings: EnsembleSettings, normalizer: Factory | None = None) -> "Ensemble":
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
        self.ensemble = Ensemble.open(
            EnsembleSettings.from_keywords(load=weights, normalizer=label, **settings), factory
        )
        classes = self.ensemble.classes
        self.legend = Legend.of(classes.names, classes.values, classes.colours, closed_set=True)
        # There are no supports to decide it, so each call takes one from its images.
        self.intensity_scale: IntensityScale | None = None

    def support_label(self, image: np.ndarray) -> Prediction | None:
        """A closed-set network has no supports."""
        return None

    def predict(self, images: Any) -> Any:
        """A `Prediction` for one image, or a list of them for a list. Deep images of a list share one scale."""
        if is_one_image(images):
            return self._segment(self._read(images, None))
        return list(self.stream(list(images)))

    def stream(self, images: ImageLike | Iterable[ImageLike]) -> Iterator[Prediction]:
        """Segment any number of images in flat memory, decoding the next meanwhile.

        Deep images of a list share one intensity scale. Those of an iterator, which cannot be surveyed, have one each.
        """
        sources = as_many(images)
        scale = None if isinstance(sources, Iterator) else shared_scale(list(sources))
        yield from map(self._segment, read_ahead(lambda source: self._read(source, scale), sources, workers=1))

    def _read(self, source: ImageLike, scale: IntensityScale | None) -> DecodedQuery:
        image = read_image(source, scale=scale)
        return DecodedQuery(image, self.ensemble.view(image))

    def _segment(self, query: DecodedQuery) -> Prediction:
        compute = partial(self._predict_patches, query.view)
        return Prediction(query.image, from_logits(compute(), compute, query.image.shape[:2], self.legend), self.legend)

    def _predict_patches(self, view: Tensor) -> list[Patch]:
        return [Patch.whole(self.ensemble.logits(view).cpu())]
