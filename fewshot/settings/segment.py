"""`fewshot segment`, and `Segmenter`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from episodes.errors import InputError
from fewshot.settings.groups import LabelSettings, PredictorSettings, QuerySettings

# Backbones shrink an image 32-fold.
SMALLEST_TILE = 32
# More tiles of one image teach little that is new.
TILES_PER_SUPPORT = 8

# What partial labels are: whole objects, or scribbles and patches that stop short of the edge.
Drawing = Literal["outlines", "samples"]


@dataclass(frozen=True, kw_only=True)
class SegmenterSettings(PredictorSettings):
    """A field here is a flag of `segment`, a keyword of `Segmenter`, and part of `segmenter.settings`."""

    tile: int | None = None
    """Cut supports and queries into tiles of this many pixels; 0 never tiles. Default: decided for each query."""

    def __post_init__(self) -> None:
        if self.tile is True or (self.tile and self.tile < SMALLEST_TILE):
            raise InputError(f"A tile must have at least {SMALLEST_TILE} pixels a side, or 0 for no tiling.")
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(LabelSettings, SegmenterSettings, QuerySettings):
    """Segment your images from a few labelled ones."""

    support: Path
    """The labelled images: a folder with images/ and masks/, LabelMe files, COCO JSON, or a saved segmenter."""
    save: Path | None = None
    """Also write the fitted segmenter to this file."""
    partial: bool = False
    """What the supports leave undrawn is unknown, not background: for scribbles, or a few objects of many."""
    drawn: Drawing | None = None
    """With --partial: outlines have background just outside them, and samples do not. Default: told from the images."""
