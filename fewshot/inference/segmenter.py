"""`Segmenter`: fit on a few labelled images, then segment the rest."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from torch import nn

from episodes.annotations import Annotated
from episodes.errors import InputError
from episodes.images import ImageLike, IntensityScale, read_image
from episodes.label_options import LabelOptions, MaskValues
from fewshot.checkpoints.file import Checkpoint
from fewshot.inference.labellings import Drawn
from fewshot.inference.legend import Legend
from fewshot.inference.originals import find_original
from fewshot.inference.prediction import Prediction
from fewshot.inference.prepared import PreparedMethod
from fewshot.inference.queries import DecodedQuery, as_many, is_one_image, read_ahead, take_batch
from fewshot.inference.saving import pack_supports, unpack_supports
from fewshot.inference.supports import Names, Supports, from_annotated, from_pairs, read_supports
from fewshot.inference.tiling import SMALLEST_TILE, is_panorama, is_shaped_like
from fewshot.inference.views import view_of
from fewshot.models.build import build_model
from fewshot.settings import PredictorSettings
from hypercorr.methods import Method
from hypercorr.normalizers import Factory

PathLike = str | os.PathLike


class Fitted:
    """Supports, and the method prepared on them. Where they include panoramas, it is prepared in two ways."""

    def __init__(self, method: Method, supports: Supports, tile: int | None) -> None:
        self.supports = supports
        self._on_views = PreparedMethod(method, supports.views, supports.legend)
        self._on_pieces = self._on_views
        if supports.pieces and tile is None:
            self._on_pieces = PreparedMethod(method, supports.pieces, supports.legend)
        self.usual = self.prepared_for(supports.views.shape)
        self.usual.prepare()

    def prepared_for(self, shape: Sequence[int]) -> PreparedMethod:
        """Panoramas teach whole only if the query is squashed alike."""
        support = self.supports.views.shape
        return self._on_views if is_panorama(support) and is_shaped_like(shape, support) else self._on_pieces


class Segmenter:
    """Segments images from a few labelled ones. With no arguments it needs no training and no settings.

    Example:
        mask = Segmenter().fit("cell.png", "cell_mask.png").predict("another.png").mask

    Args:
        method: "ridge", "patnet" or "hsnet". By default the checkpoint's, or else the training-free "ridge".
        weights: a checkpoint of ours, or of released PATNet or HSNet. Without one, "patnet" takes the shipped head.
        backbone: a timm name, "package.module:function", or a module that returns a list of feature maps.
        tile: cut supports and queries into tiles of this many pixels; 0 never tiles. By default, a query is tiled
            if it is far larger than the supports and its parts look more like them than the whole does, and a
            panorama is cut into pieces of their shape.
        normalizer: needed only for a checkpoint with a normalizer of your own: that class.
        tfi: test-time adaptation: "paper", "search" or "support"; False turns it off. By default our own PATNet
            checkpoints use "support", and others none.
        checkpoint: what `weights` holds, if it has been read already.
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
        checkpoint: Checkpoint | None = None,
        **settings: Any,
    ) -> None:
        if tile is True or (tile and tile < SMALLEST_TILE):
            raise InputError(f"A tile must have at least {SMALLEST_TILE} pixels a side, or 0 for no tiling.")
        name, module = (None, backbone) if isinstance(backbone, nn.Module) else (backbone, None)
        label, factory = (None, normalizer) if callable(normalizer) else (normalizer, None)
        chosen = PredictorSettings.of(method=method, load=weights, backbone=name, normalizer=label, **settings)
        model = build_model(chosen, module, factory, checkpoint=checkpoint)
        self.model = model.adapting("none" if tfi is False else tfi, chosen.tfi_lr)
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

        Args:
            names: maps the masks' values to class names, or lists the names in order.
            ignore_index: the mask value that means "ignore".
            background: the background's value, such as 255, or its colour, such as "white" or "#440154".
            mask_values: "classes" if each value in a mask is a class, "objects" if it numbers one object.
            unannotated_as_background: teach images that an export lists with no annotation as background.
        """
        options = LabelOptions(
            ignore_index=ignore_index,
            background=None if background is None else str(background),
            mask_values=mask_values,
            unannotated_as_background=unannotated_as_background,
        )
        if masks is not None:
            labelled = from_pairs(images, masks, names, options)
        elif names is None and isinstance(images, Annotated):
            labelled = from_annotated(images)
        elif names is None and isinstance(images, str | os.PathLike):
            labelled = from_annotated(read_supports(Path(images), options))
        else:
            raise InputError("Give fit a mask for each image, or just the path of a folder or file of labelled images.")
        return self._prepare(Supports.read(labelled, self.model.architecture.size, self.tile))

    @property
    def legend(self) -> Legend:
        """The classes' names, values and colours, and the value of the background."""
        return self._supports.legend

    @property
    def intensity_scale(self) -> IntensityScale | None:
        """How deep images become 8-bit. The supports decide it, for themselves and for every query."""
        return self._supports.intensity_scale

    def describe_supports(self) -> list[str]:
        """Lines that say what was understood: how many supports there are, and each class's share of the pixels."""
        return self._supports.describe()

    def support_label(self, image: np.ndarray) -> Prediction | None:
        """If these H×W×3 uint8 pixels are a support's, its own label, with the ignored pixels still marked."""
        original = find_original(image, self._supports.originals)
        if original is None:
            return None
        return Prediction(image, Drawn(original.unpack_labels(), self.legend), self.legend)

    @overload
    def predict(self, images: ImageLike) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: Iterable[ImageLike]) -> list[Prediction]: ...
    def predict(self, images: Any) -> Prediction | list[Prediction]:
        """Segment one image, or each of a list."""
        if is_one_image(images):
            return self._segment([self._read(images)])[0]
        return list(self.stream(images))

    def stream(self, images: ImageLike | Iterable[ImageLike]) -> Iterator[Prediction]:
        """Segment any number of images in flat memory, decoding the next ones meanwhile."""
        batch_size = self._require_fitted().usual.batch_size
        queries = read_ahead(self._read, as_many(images), workers=math.ceil(batch_size / 2))
        while predictions := deque(self._segment(take_batch(queries, batch_size))):
            while predictions:
                yield predictions.popleft()  # None is kept here while the next images are read.

    def save(self, path: PathLike) -> None:
        """Write the model, the resized supports, and their labels at full size to one safetensors file."""
        self.checkpoint().save(Path(path).expanduser())

    def checkpoint(self) -> Checkpoint:
        tensors, section = pack_supports(self._supports, self.tile)
        return self.model.checkpoint(tensors, segmenter=section)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> "Segmenter":
        """Open what `save` wrote. `settings` are as in the constructor; a backbone of your own must be given again."""
        checkpoint = Checkpoint.read(Path(path).expanduser())
        if "segmenter" not in checkpoint.sections:
            raise InputError(f"{path} holds no supports. Give it as weights (--load), and fit on your own.")
        if settings.get("size", checkpoint.architecture.size) != checkpoint.architecture.size:
            raise InputError(f"{path} holds supports of size {checkpoint.architecture.size}. Leave the size out.")
        supports, tile = unpack_supports(checkpoint)
        settings.setdefault("tile", tile)
        return cls(weights=path, checkpoint=checkpoint, **settings)._prepare(supports)

    def _prepare(self, supports: Supports) -> "Segmenter":
        self._fitted = Fitted(self.model.method, supports, self.tile)
        return self

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("This segmenter has no supports yet. Call fit(images, masks) first.")
        return self._fitted

    @property
    def _supports(self) -> Supports:
        return self._require_fitted().supports

    def _read(self, source: ImageLike) -> DecodedQuery:
        image = read_image(source, scale=self.intensity_scale)
        return DecodedQuery(image, view_of(image, self.model.architecture.size))

    def _segment(self, batch: list[DecodedQuery]) -> list[Prediction]:
        fitted, predictions = self._require_fitted(), []
        for prepared, queries in groupby(batch, key=lambda query: fitted.prepared_for(query.image.shape)):
            predictions += prepared.predict(list(queries), self.tile)
        return predictions
