"""A method that is prepared on some supports: it decides how to cut each query, and predicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot.inference.blocks import Window
from fewshot.inference.labellings import from_logits
from fewshot.inference.legend import Legend
from fewshot.inference.likeness import Seen, see
from fewshot.inference.logits import Patch
from fewshot.inference.prediction import Prediction
from fewshot.inference.queries import DecodedQuery
from fewshot.inference.scene_detection import SceneDetector
from fewshot.inference.stitching import stitch
from fewshot.inference.tiling import Tiling, is_panorama, is_shaped_like, panorama_piece
from fewshot.inference.views import Pictures, TileViews, Views, view_of
from hypercorr.backbone.caching import KeptFeatures
from hypercorr.methods import Finding, Method

# Each query of a batch is held at its own size too.
LARGEST_BATCH = 16
# With many classes a batch is smaller, so that its logits stay within 256 MB.
BATCH_LOGITS = 2**26
# Enough for the features of ten supports and their close-ups, so that checking them needs few new passes.
SUPPORT_FEATURE_BYTES = 2**27
# A method that takes tiles in their own shape gives logits finer than its size. This much of that is kept.
FINER_LOGITS = 2


class PreparedMethod:
    """`learned` is what `Method.learned_tensors` gave for these supports, if they were saved."""

    def __init__(
        self, method: Method, supports: Views, legend: Legend, learned: Mapping[str, Tensor] | None = None
    ) -> None:
        self.method, self.supports, self.legend = method, supports, legend
        self.size = supports.images.shape[-1]
        squares = Pictures(list(supports.images), list(supports.labels))
        self.pictures = supports.in_own_shape() if method.most_pixels else squares
        self._detector = SceneDetector(method.backbone, supports)
        self._support_features = KeptFeatures(SUPPORT_FEATURE_BYTES)
        with self._keeping_features():
            self.state = method.fit(self.pictures.images, self.pictures.labels, len(legend.names), learned)
            suits_device = method.backbone.compute.at_once(supports.images)
        self.batch_size = max(1, min(LARGEST_BATCH, suits_device, BATCH_LOGITS // (legend.planes * self.size**2)))

    def fit_without_tuning(self, views: Sequence[int]) -> Any:
        """A state like `state`, from some of the supports' views."""
        images, labels = ([part[view] for view in views] for part in self.pictures)
        with self._keeping_features():
            return self.method.fit(images, labels, len(self.legend.names), learned={})

    def see(self, view: int) -> Seen:
        """The tokens of one of the supports' views, from the features that the fit left."""
        image, labels = (part[view] for part in self.pictures)
        with self._keeping_features():
            return see(self.method, image, labels, self.size, len(self.legend.names))

    def view(self, image: np.ndarray) -> Tensor:
        """An H×W×3 image as the method takes it."""
        return view_of(image, self.size, self.method.most_pixels)

    def predict(self, queries: Sequence[DecodedQuery], tile: int | None) -> list[Prediction]:
        """`tile` is as `Segmenter` takes it."""
        planned = [(query, self._choose_tiling(query, tile)) for query in queries]
        # Square views of whole queries go through the model together.
        batched = self._predict_views(query.view for query, tiling in planned if tiling.is_whole)
        predictions = []
        for query, tiling in planned:
            quality, unfamiliar = None, None
            if tiling.is_whole and not self.method.most_pixels:
                patches: Iterable[Patch] = [Patch.whole(next(batched))]
            else:
                finding = self._examine(query.image, tiling, query.view)
                patches, quality, unfamiliar = self._join(finding, tiling), finding.quality, finding.unfamiliar
            again = partial(self._predict_again, query.image, tiling)
            labelling = from_logits(patches, again, query.image.shape[:2], self.legend)
            predictions.append(Prediction(query.image, labelling, self.legend, quality, unfamiliar))
        return predictions

    @contextmanager
    def _keeping_features(self) -> Iterator[None]:
        """Unless the backbone has a cache already, or runs on a GPU, where a pass costs less than looking it up."""
        backbone = self.method.backbone
        before = backbone.cache
        if before is None and backbone.device.type == "cpu":
            backbone.cache = self._support_features
        try:
            with torch.no_grad():
                yield
        finally:
            backbone.cache = before

    def _choose_tiling(self, query: DecodedQuery, tile: int | None) -> Tiling:
        shape, support = query.image.shape, self.supports.shape
        if tile is not None:
            return Tiling.cover(shape, (tile, tile)) if tile else Tiling.whole(shape)
        if is_panorama(shape) and not is_shaped_like(shape, support):
            # Squashed whole, it would always look less like the supports than its parts do. So a piece is judged.
            tiling = Tiling.cover(shape, panorama_piece(shape, support))
            pieces = tiling.windows()
            is_scene = self._detector.is_scene(query.image[pieces[len(pieces) // 2]])
        else:
            tiling = Tiling.whole(shape)
            is_scene = self._detector.is_scene(query.image, query.view)
        return Tiling.cover(shape, support) if is_scene else tiling

    def _examine(self, image: np.ndarray, tiling: Tiling, whole: Tensor | None = None) -> Finding:
        if tiling.is_whole:
            return self.method.examine(self.state, [self.view(image) if whole is None else whole])
        return self.method.examine(self.state, TileViews(image, tiling.windows(), self.view))

    def _predict_again(self, image: np.ndarray, tiling: Tiling) -> Iterable[Patch]:
        return self._join(self._examine(image, tiling), tiling)

    def _join(self, finding: Finding, tiling: Tiling) -> Iterable[Patch]:
        if tiling.is_whole:
            return [Patch.whole(logits.cpu()) for logits in finding.logits([0])]
        places = {(rows.start, columns.start): index for index, (rows, columns) in enumerate(tiling.windows())}

        def predict_tiles(windows: Iterable[Window]) -> Iterator[Tensor]:
            indices = (places[rows.start, columns.start] for rows, columns in windows)
            return (logits.cpu() for logits in finding.logits(indices))

        side = FINER_LOGITS * self.size if self.method.most_pixels else self.size
        return stitch(predict_tiles, tiling, side, self.legend.planes)

    @torch.no_grad()
    def _predict_views(self, views: Iterator[Tensor]) -> Iterator[Tensor]:
        while batch := list(islice(views, self.batch_size)):
            yield from self.method.predict(self.state, torch.stack(batch)).cpu()
