"""`Segmenter`: fit on a few labelled images, then segment the rest."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args, overload

import numpy as np
from torch import Tensor, nn

from episodes.annotations import Annotated
from episodes.errors import InputError
from episodes.images import ImageLike, IntensityScale, read_image
from episodes.label_options import LabelOptions, MaskValues
from episodes.option_names import spell_option
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import add_prefix, under
from fewshot.inference.checking import check_supports
from fewshot.inference.labellings import Drawn
from fewshot.inference.legend import Legend
from fewshot.inference.originals import find_original
from fewshot.inference.outlines import are_outlines
from fewshot.inference.partial import PartlyTaught
from fewshot.inference.prediction import Prediction
from fewshot.inference.prepared import PreparedMethod
from fewshot.inference.queries import DecodedQuery, as_many, is_one_image, read_ahead, take_batch
from fewshot.inference.saving import pack_supports, unpack_supports
from fewshot.inference.supports import Names, Supports, from_annotated, from_pairs, read_supports
from fewshot.inference.unfinished import describe_unfinished, find_unfinished
from fewshot.models.build import build_model
from fewshot.models.plugins import NO_OWN_CODE, OwnCode
from fewshot.runs.console import say
from fewshot.settings import SegmenterSettings
from fewshot.settings.segment import Drawing
from hypercorr.normalizers import Factory

PathLike = str | os.PathLike


class Fit(NamedTuple):
    supports: Supports
    prepared: PreparedMethod


class Segmenter:
    """Segments images from a few labelled ones. With no arguments it needs no training and no settings.

    Example:
        mask = Segmenter().fit("cell.png", "cell_mask.png").predict("another.png").mask

    Args:
        method: "ridge", "patnet" or "hsnet". By default the checkpoint's, or else the training-free "ridge".
        weights: a checkpoint of ours, or of released PATNet or HSNet. Without one, "patnet" takes the shipped head.
        backbone: a timm name, "package.module:function", or a module that returns a list of feature maps.
        effort: for "ridge". "fast" makes one backbone pass for each image, "normal" also looks closer at small
            objects, and "thorough" also fine-tunes on the supports, which takes about a minute.
        tile: cut supports and queries into tiles of this many pixels; 0 never tiles. By default, a query is tiled
            if it is far larger than the supports and its parts look more like them than the whole does, and a
            panorama is cut into pieces of their shape.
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
        normalizer: str | Factory | None = None,
        **settings: Any,
    ) -> None:
        keywords = {"method": method, "load": weights, "backbone": backbone, "normalizer": normalizer}
        self._build(*read_keywords(**keywords, **settings))

    @classmethod
    def from_settings(
        cls, settings: SegmenterSettings, own: OwnCode = NO_OWN_CODE, checkpoint: Checkpoint | None = None
    ) -> "Segmenter":
        """As the constructor, for a command. `checkpoint` is what `settings.load` holds, if that is read already."""
        segmenter = cls.__new__(cls)
        segmenter._build(settings, own, checkpoint)
        return segmenter

    def _build(self, settings: SegmenterSettings, own: OwnCode, checkpoint: Checkpoint | None = None) -> None:
        self.settings = settings
        self.model = build_model(settings, own, checkpoint=checkpoint).adapting(settings.tfi, settings.tfi_lr)
        self.tile = None if settings.tile is None else int(settings.tile)
        self._fitted: Fit | None = None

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
        partial: bool = False,
        drawn: Drawing | None = None,
    ) -> "Segmenter":
        """Replace the supports: images and their masks, or one path to a labelled folder, LabelMe or COCO files.

        Args:
            names: maps the masks' values to class names, or lists the names in order.
            ignore_index: the mask value that means "ignore".
            background: the background's value, such as 255, or its colour, such as "white" or "#440154".
            mask_values: "classes" if each value in a mask is a class, "objects" if it numbers one object.
            unannotated_as_background: teach images that an export lists with no annotation as background.
            partial: what is not drawn is unknown, not background. For scribbles, or a few objects of many.
            drawn: what partial labels are. "outlines" have background just outside them. "samples" do not, and with
                several classes every pixel then gets one. By default it is told from the images' edges.
        """
        if drawn not in (None, *get_args(Drawing)):
            raise InputError(f"Unknown {spell_option('drawn', drawn)}. Choose from: {', '.join(get_args(Drawing))}.")
        if drawn and not partial:
            raise InputError(f"{spell_option('drawn')} describes partial labels. Add {spell_option('partial', True)}.")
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
        supports = Supports.read(labelled, self.model.architecture.size, self.tile, self.model.method.most_pixels)
        if partial:
            drawn = drawn or ("outlines" if are_outlines(supports.views.in_own_shape()) else "samples")
        self._prepare(replace(supports, drawing=drawn))
        if not partial and (unfinished := find_unfinished(self._require_fitted().prepared)):
            say(describe_unfinished(unfinished))
        return self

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

    def check(self, most: int | None = None) -> list[dict[str, float]]:
        """For each support, the IoU of each of its classes when it is predicted from the other supports.

        A class that no other support shows is scored on a turned and shrunken copy, which is an easier test.
        "thorough" is scored without its fine-tuning. `most` limits the check to the first supports.
        Of partial labels, only the drawn pixels and the background just outside outlines are scored.
        """
        return check_supports(self._require_fitted().prepared, most)

    def support_label(self, image: np.ndarray) -> Prediction | None:
        """If these H×W×3 uint8 pixels are a support's, its own label, with the ignored pixels still marked.

        A partial label is not given: `predict` completes it.
        """
        original = None if self._supports.drawing else find_original(image, self._supports.originals)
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
        batch_size = self._require_fitted().prepared.batch_size
        queries = read_ahead(self._read, as_many(images), workers=math.ceil(batch_size / 2))
        while predictions := deque(self._segment(take_batch(queries, batch_size))):
            while predictions:
                yield predictions.popleft()  # None is kept here while the next images are read.

    def save(self, path: PathLike) -> None:
        """Write the model, the supports and what was fine-tuned on them to one safetensors file."""
        self.checkpoint().save(Path(path).expanduser())

    def checkpoint(self) -> Checkpoint:
        tensors, section = pack_supports(self._supports, self.tile)
        learned = self.model.method.learned_tensors(self._require_fitted().prepared.state)
        return self.model.checkpoint(tensors | add_prefix("learned", learned), segmenter=section)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> "Segmenter":
        """Open what `save` wrote. `settings` are as in the constructor; a backbone of your own must be given again."""
        return cls.from_saved(Path(path).expanduser(), *read_keywords(**settings))

    @classmethod
    def from_saved(cls, path: Path, settings: SegmenterSettings, own: OwnCode = NO_OWN_CODE) -> "Segmenter":
        """As `load`, for a command."""
        if settings.load:
            raise InputError(
                f"{path} is a saved segmenter, which has its own weights. Leave {spell_option('load')} out."
            )
        checkpoint = Checkpoint.read(path)
        if "segmenter" not in checkpoint.sections:
            raise InputError(
                f"{path} holds no supports. Give it as {spell_option('load')} (a Segmenter's `weights`), and fit on "
                "your own."
            )
        if settings.size not in (None, checkpoint.architecture.size):
            raise InputError(f"{path} holds supports of size {checkpoint.architecture.size}. Leave the size out.")
        supports, saved_tile = unpack_supports(checkpoint)
        settings = replace(settings, load=path, tile=saved_tile if settings.tile is None else settings.tile)
        segmenter = cls.from_settings(settings, own, checkpoint)
        try:
            return segmenter._prepare(supports, under("learned", checkpoint.tensors) or None)
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error

    def _prepare(self, supports: Supports, learned: dict[str, Tensor] | None = None) -> "Segmenter":
        method, views, legend = self.model.method, supports.views, supports.legend
        if supports.drawing:
            self._fitted = Fit(supports, PartlyTaught(method, views, legend, supports.drawing, learned))
        else:
            self._fitted = Fit(supports, PreparedMethod(method, views, legend, learned))
        return self

    def _require_fitted(self) -> Fit:
        if self._fitted is None:
            raise InputError("This segmenter has no supports yet. Call fit(images, masks) first.")
        return self._fitted

    @property
    def _supports(self) -> Supports:
        return self._require_fitted().supports

    def _read(self, source: ImageLike) -> DecodedQuery:
        image = read_image(source, scale=self.intensity_scale)
        return DecodedQuery(image, self._require_fitted().prepared.view(image))

    def _segment(self, batch: list[DecodedQuery]) -> list[Prediction]:
        predictions = self._require_fitted().prepared.predict(batch, self.tile)
        if not self._supports.drawing:
            return predictions
        return [self._keep_drawn(query.image, each) for query, each in zip(batch, predictions, strict=True)]

    def _keep_drawn(self, image: np.ndarray, prediction: Prediction) -> Prediction:
        """A partly labelled support keeps its drawn and ignored pixels, and is predicted elsewhere."""
        original = find_original(image, self._supports.originals)
        if original is None or not (given := original.unpack_labels()).any():
            return prediction
        labels = np.where(given == 0, self.legend.to_labels(prediction.mask), given)
        return Prediction(image, Drawn(labels, self.legend), self.legend, prediction.quality, prediction.unfamiliar)


def read_keywords(**keywords: Any) -> tuple[SegmenterSettings, OwnCode]:
    own = OwnCode.take_from(keywords)
    if keywords.get("tfi") is False:
        keywords["tfi"] = "none"
    return SegmenterSettings.from_keywords(**keywords), own
