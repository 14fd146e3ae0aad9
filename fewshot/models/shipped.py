"""The trained heads that come with the package. docs/model-card.md describes them."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from fewshot.checkpoints.file import Checkpoint
from fewshot.settings import ModelSettings
from hypercorr.backbone.zoo import full_name

FOLDER = Path(__file__).with_name("weights")
BACKBONES = {"patnet": "resnet50.tv_in1k"}

Chosen = TypeVar("Chosen", bound=ModelSettings)


def with_shipped_weights(settings: Chosen) -> Chosen:
    """Name our own head, if the settings name no checkpoint and ask for the model that it fits."""
    backbone = BACKBONES.get(settings.method or "")
    if settings.load or not backbone or not settings.pretrained or ":" in (settings.backbone or ""):
        return settings
    if settings.backbone and full_name(settings.backbone) != backbone:
        return settings
    return replace(settings, load=FOLDER / f"{settings.method}.safetensors")


def is_shipped(path: Path | None) -> bool:
    return path is not None and path.parent == FOLDER


def set_presence_test(checkpoint: Checkpoint, wanted: bool) -> Checkpoint:
    """Its thresholds were measured with our own head's backbone and size, so only that head is given it."""
    options = {name: value for name, value in checkpoint.architecture.options.items() if name != "presence"}
    options |= {"presence": True} if wanted else {}
    return replace(checkpoint, architecture=replace(checkpoint.architecture, options=options))
