"""`SceneSegmenter`: images in, and a closed-set network's `Prediction`s out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from torch import Tensor

from episodes.images import ImageLike, IntensityScale, read_image, shared_scale
from fewshot.closed_set.ensemble import Ensemble
from fewshot.inference.labellings import from_logits
from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch
from fewshot.inference.prediction import Prediction
from fewshot.inference.queries import DecodedQuery, as_many, is_one_image, read_ahead
from fewshot.models.plugins import OwnCode
from fewshot.settings import EnsembleSettings
from hypercorr.normalizers import Factory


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
        keywords = {"load": weights, "normalizer": normalizer, **settings}
        own = OwnCode.take_from(keywords)
        self.ensemble = Ensemble.load(EnsembleSettings.from_keywords(**keywords), own)

    @classmethod
    def from_settings(cls, settings: EnsembleSettings) -> "SceneSegmenter":
        segmenter = cls.__new__(cls)
        segmenter.ensemble = Ensemble.load(settings)
        return segmenter

    @cached_property
    def legend(self) -> Legend:
        table = self.ensemble.table
        return Legend.of(table.names, table.values, table.colours, closed_set=True)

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
