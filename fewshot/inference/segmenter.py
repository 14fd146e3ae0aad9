"""`Segmenter`: fit on a few labelled images, then segment the rest."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor, nn

from episodes.annotations import Annotated
from episodes.errors import InputError
from episodes.files.prefetch import prefetch
from episodes.images import ImageLike, read_image, resize_image
from episodes.label_options import LabelOptions, MaskValues
from fewshot.checkpoints.file import Checkpoint
from fewshot.inference import tiling
from fewshot.inference.labellings import Drawn, KeptLogits
from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch
from fewshot.inference.originals import find_original
from fewshot.inference.prediction import Prediction
from fewshot.inference.scene_detection import ScaleJudge
from fewshot.inference.supports import Names, Supports, from_annotated, from_pairs, is_one_image, read_supports
from fewshot.models.build import build_model
from fewshot.settings import PredictorSettings
from hypercorr.normalizers import Factory

PathLike = str | os.PathLike

# Each query of a batch is held at its own size too.
LARGEST_BATCH = 16


@dataclass(frozen=True)
class Fitted:
    supports: Supports
    prepared: Any
    judge: ScaleJudge


class Segmenter:
    """Segments images from a few labelled ones. With no arguments it needs no training and no settings.

    Args:
        method: "ridge", "patnet" or "hsnet". By default the checkpoint's, or else the training-free "ridge".
        weights: a checkpoint of ours, or of released PATNet or HSNet. Without one, "patnet" takes the shipped head.
        backbone: a timm name, "package.module:function", or a module that returns a list of feature maps.
        tile: cut supports and queries into tiles of this many pixels; 0 never tiles. By default, a query is tiled
            if it is far larger than the supports and its parts look more like them than the whole does.
        normalizer: needed only for a checkpoint with a normalizer of your own: that class.
        tfi: test-time adaptation: "paper", "search" or "support"; False turns it off. By default our own PATNet
            checkpoints use "support", and others none.
        **settings: the other model flags of the command line: backbone_weights, pretrained, taps, levels, size,
            combine, tfi_lr, precision and device.
    """

    def __init__(
        self,
        method: str | None = None,
        weights: PathLike | None = None,
        *,
        backbone: str | nn.Module | None = None,
        tile: int | None = None,
        normalizer: str | Factory | None = None,
        tfi: str | Literal[False] | None = None,
        **settings: Any,
    ) -> None:
        if tile is True or (tile and tile < tiling.SMALLEST_TILE):
            raise InputError(f"A tile must have at least {tiling.SMALLEST_TILE} pixels a side, or 0 for no tiling.")
        name, module = (None, backbone) if isinstance(backbone, nn.Module) else (backbone, None)
        label, factory = (None, normalizer) if callable(normalizer) else (normalizer, None)
        chosen = PredictorSettings.of(method=method, load=weights, backbone=name, normalizer=label, **settings)
        self.model = build_model(chosen, module, factory).adapting("none" if tfi is False else tfi, chosen.tfi_lr)
        self.tile = None if tile is None else int(tile)
        self._fitted: Fitted | None = None

    def fit(
        self,
        images: ImageLike | Sequence[ImageLike] | Annotated,
        masks: ImageLike | Sequence[ImageLike] | None = None,
        *,
        names: Names | None = None,
        ignore_index: int | None = None,
        background: str | int | None = None,
        mask_values: MaskValues | None = None,
        unannotated_as_background: bool = False,
    ) -> "Segmenter":
        """Replace the supports: images and their masks, or one path to a labelled folder, LabelMe or COCO files.

        `names` maps the masks' values to class names, or lists the names in order.
        """
        size = self.model.architecture.size
        options = LabelOptions(
            ignore_index=ignore_index,
            background=None if background is None else str(background),
            mask_values=mask_values,
            unannotated_as_background=unannotated_as_background,
        )
        if masks is not None:
            return self._prepare(from_pairs(images, masks, names, options, size, self.tile))
        if names is not None or not isinstance(images, str | os.PathLike | Annotated):
            raise InputError("Give fit a mask for each image, or just the path of a folder or file of labelled images.")
        annotated = images if isinstance(images, Annotated) else read_supports(Path(images), options)
        return self._prepare(from_annotated(annotated, size, self.tile))

    @property
    def legend(self) -> Legend:
        return self._require_fitted().supports.legend

    @property
    def intensity_scale(self) -> Any:
        return None

    def describe_supports(self) -> list[str]:
        return []

    def support_label(self, image: np.ndarray) -> Prediction | None:
        """If these H×W×3 uint8 pixels are a support's, its own label, with the ignored pixels still marked."""
        original = find_original(image, self._require_fitted().supports.originals)
        return original and Prediction(image, Drawn(original.unpack_labels(), self.legend), self.legend)

    @overload
    def predict(self, images: ImageLike) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: Iterable[ImageLike]) -> list[Prediction]: ...
    def predict(self, images: Any) -> Prediction | list[Prediction]:
        """Segment one image, or each of a list."""
        if is_one_image(images):
            return self._segment([self._read(images)])[0]
        return list(self.stream(images))

    def stream(self, images: Iterable[ImageLike]) -> Iterator[Prediction]:
        """Segment any number of images in flat memory, decoding the next ones meanwhile."""
        step = self._batch_size()
        loaded = prefetch(self._read, images, workers=math.ceil(step / 2))
        while batch := list(islice(loaded, step)):
            yield from self._segment(batch)

    def save(self, path: PathLike) -> None:
        """Write the model and the supports, resized, to one safetensors file."""
        self.checkpoint().save(Path(path).expanduser())

    def checkpoint(self) -> Checkpoint:
        supports = self._require_fitted().supports
        tensors = {"support.images": supports.images, "support.labels": supports.labels}
        legend = {key: getattr(supports.legend, key) for key in ("names", "values", "colours")}
        header = {"legend": legend, "shape": supports.shape, "tile": self.tile}
        return self.model.checkpoint(tensors, segmenter=header)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> "Segmenter":
        """Open what `save` wrote. `settings` are as in the constructor; a backbone of your own must be given again."""
        checkpoint = Checkpoint.read(Path(path).expanduser())
        if "segmenter" not in checkpoint.sections:
            raise InputError(f"{path} holds no supports. Give it as weights (--load), and fit on your own.")
        header, tensors = checkpoint.sections["segmenter"], checkpoint.tensors
        legend = Legend.of(**header["legend"])
        supports = Supports(tensors["support.images"], tensors["support.labels"], legend, header["shape"])
        settings = {"tile": header["tile"]} | settings
        if settings.get("size", checkpoint.architecture.size) != checkpoint.architecture.size:
            raise InputError(f"{path} holds supports of size {checkpoint.architecture.size}. Leave the size out.")
        return cls(weights=path, **settings)._prepare(supports)

    @torch.no_grad()
    def _prepare(self, supports: Supports) -> "Segmenter":
        prepared = self.model.method.prepare(supports.images[None], supports.labels[None], len(supports.legend.names))
        self._fitted = Fitted(supports, prepared, ScaleJudge(self.model.method.backbone, supports))
        return self

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("This segmenter has no supports yet. Call fit(images, masks) first.")
        return self._fitted

    @torch.no_grad()
    def _batch_size(self) -> int:
        return min(LARGEST_BATCH, self.model.compute.at_once(self._require_fitted().supports.images))

    def _read(self, source: ImageLike) -> tuple[np.ndarray, Tensor]:
        image = read_image(source)
        return image, self._view(image)

    def _view(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy(resize_image(image, self.model.architecture.size)).permute(2, 0, 1)

    def _segment(self, batch: list[tuple[np.ndarray, Tensor]]) -> list[Prediction]:
        legend = self._require_fitted().supports.legend
        plans = [self._windows(image, view) for image, view in batch]
        whole = self._logits(view for (_, view), places in zip(batch, plans, strict=True) if len(places) < 2)
        predictions = []
        for (image, _), places in zip(batch, plans, strict=True):
            tiles = self._logits(self._view(image[place]) for place in places)
            logits = next(whole) if len(places) < 2 else tiling.stitch(tiles, places, image.shape)
            predictions.append(Prediction(image, KeptLogits(Patch.whole(logits), image.shape[:2], legend), legend))
        return predictions

    @torch.no_grad()
    def _logits(self, views: Iterator[Tensor]) -> Iterator[Tensor]:
        step = self._batch_size()
        while batch := list(islice(views, step)):
            yield from self.model.method.predict(self._require_fitted().prepared, torch.stack(batch)).cpu()

    def _windows(self, image: np.ndarray, whole: Tensor) -> list[tiling.Window]:
        """The query's tiles, or none to take it whole."""
        if self.tile is not None:
            return tiling.windows(image.shape, (self.tile, self.tile)) if self.tile else []
        return self._require_fitted().judge.tiles(image.shape, whole, lambda window: self._view(image[window]))
