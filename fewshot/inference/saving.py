"""Supports to and from the part of a checkpoint that makes it a saved segmenter."""

from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.header import SavedLegend, SavedOriginal, SavedSupports, convert
from fewshot.inference.legend import Legend
from fewshot.inference.originals import Original
from fewshot.inference.supports import Supports
from fewshot.inference.views import Pictures, Views


def pack_supports(supports: Supports, tile: int | None) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, and the `segmenter` section of the header."""
    legend, views = supports.legend, supports.views
    tensors = {"support.images": views.images, "support.labels": views.labels}
    for view, (image, labels) in enumerate(zip(*views.pictures, strict=True) if views.pictures else ()):
        tensors |= {f"pictures.{view}.images": image, f"pictures.{view}.labels": labels}
    for number, original in enumerate(supports.originals):
        tensors[f"originals.{number}"] = torch.tensor(np.frombuffer(original.packed_labels, np.uint8))
    saved = SavedSupports(
        legend=SavedLegend(list(legend.names), list(legend.values), list(legend.colours)),
        shape=views.shape,
        tile=tile,
        background=legend.background,
        intensity_scale=supports.intensity_scale,
        drawing=supports.drawing,
        owners=list(views.owners),
        originals=[SavedOriginal(original.shape, original.image_hash) for original in supports.originals],
    )
    return tensors, msgspec.to_builtins(saved)


def unpack_supports(checkpoint: Checkpoint) -> tuple[Supports, int | None]:
    """The supports and the tile of a checkpoint that has a `segmenter` section."""
    saved, tensors = convert(checkpoint.sections["segmenter"], SavedSupports, "segmenter"), checkpoint.tensors
    legend = Legend(saved.legend.names, saved.legend.values, saved.legend.colours, saved.background)
    numbers, pictures = range(len(tensors["support.labels"])), None
    if "pictures.0.images" in tensors:
        pictures = Pictures(*([tensors[f"pictures.{view}.{part}"] for view in numbers] for part in Pictures._fields))
    views = Views(tensors["support.images"], tensors["support.labels"], saved.shape, saved.owners or numbers, pictures)
    originals = [
        Original(original.shape, original.image_hash, tensors[f"originals.{number}"].numpy().tobytes())
        for number, original in enumerate(saved.originals)
    ]
    return Supports(legend, saved.intensity_scale, views, originals, saved.drawing), saved.tile
