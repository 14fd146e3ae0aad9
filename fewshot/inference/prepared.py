"""A method that is prepared on some supports: it decides how to cut each query, and predicts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fewshot.inference.blocks import Window
from fewshot.inference.labellings import from_logits
from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch
from fewshot.inference.prediction import Prediction
from fewshot.inference.queries import DecodedQuery
from fewshot.inference.scene_detection import SceneDetector
from fewshot.inference.stitching import stitch
from fewshot.inference.tiling import Tiling, is_panorama, is_shaped_like, panorama_piece
from fewshot.inference.views import Views, view_of
from hypercorr.methods import Method

# Each query of a batch is held at its own size too.
LARGEST_BATCH = 16
# With many classes a batch is smaller, so that its logits stay within 256 MB.
BATCH_LOGITS = 2**26


class PreparedMethod:
    def __init__(self, method: Method, supports: Views, legend: Legend) -> None:
        self.method, self.supports, self.legend = method, supports, legend
        self.size = supports.images.shape[-1]
        self._detector = SceneDetector(method.backbone, supports)
        with torch.no_grad():
            self.state = method.prepare(supports.images[None], supports.labels[None], len(legend.names))
            suits_device = method.backbone.compute.at_once(supports.images)
        self.batch_size = max(1, min(LARGEST_BATCH, suits_device, BATCH_LOGITS // (legend.planes * self.size**2)))

    def predict(self, queries: Sequence[DecodedQuery], tile: int | None) -> list[Prediction]:
        """`tile` is as `Segmenter` takes it."""
        planned = [(query, self._choose_tiling(query, tile)) for query in queries]
        # Queries that are taken whole go through the model together.
        whole_logits = self._predict_views(query.view for query, tiling in planned if tiling.is_whole)
        predictions = []
        for query, tiling in planned:
            compute = partial(self._predict_patches, query.image, tiling)
            patches = [Patch.whole(next(whole_logits))] if tiling.is_whole else compute()
            labelling = from_logits(patches, compute, query.image.shape[:2], self.legend)
            predictions.append(Prediction(query.image, labelling, self.legend))
        return predictions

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

    def _predict_patches(self, image: np.ndarray, tiling: Tiling) -> Iterable[Patch]:
        def predict_tiles(windows: Iterable[Window]) -> Iterator[Tensor]:
            return self._predict_views(view_of(image[window], self.size) for window in windows)

        if tiling.is_whole:
            return [Patch.whole(logits) for logits in predict_tiles(tiling.windows())]
        return stitch(predict_tiles, tiling, self.size, self.legend.planes)

    @torch.no_grad()
    def _predict_views(self, views: Iterator[Tensor]) -> Iterator[Tensor]:
        while batch := list(islice(views, self.batch_size)):
            yield from self.method.predict(self.state, torch.stack(batch)).cpu()
