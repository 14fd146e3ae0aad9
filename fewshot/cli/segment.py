"""`fewshot segment`."""

import json
from dataclasses import fields
from typing import Any

from episodes.errors import InputError
from episodes.store import is_packed_name
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import under
from fewshot.inference.segmenter import Segmenter
from fewshot.inference.supports import read_supports
from fewshot.outputs.mask_folder import MaskFolder
from fewshot.settings import PredictorSettings, SegmentSettings


def segment(settings: SegmentSettings) -> None:
    if is_packed_name(settings.support):
        raise InputError(f"{settings.support} is packed data. Give --support the labelled images themselves.")
    is_saved = settings.support.is_file() and settings.support.suffix.lower() != ".json"
    annotated = None if is_saved else read_supports(settings.support, settings.label_options)
    weights = [path for path in (settings.load, settings.backbone_weights) if path]
    folder = MaskFolder(settings, [*(annotated.files if annotated else [settings.support]), *weights], settings.save)

    given = {field.name: getattr(settings, field.name) for field in fields(PredictorSettings)} | {"tile": settings.tile}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None and key != "load"}
    if annotated:
        segmenter = Segmenter(weights=settings.load, **options).fit(annotated)
    elif settings.load:
        raise InputError(f"{settings.support} is a saved segmenter, which has its own weights. Leave --load out.")
    else:
        segmenter = Segmenter.load(settings.support, **options)
    compute, fitted = segmenter.model.compute, described(segmenter.checkpoint())
    made_with = {"precision": compute.precision, "ignore_index": settings.ignore_index} | fitted
    folder.refuse_changes(made_with)
    if settings.save and settings.resume and settings.save.exists():
        if described(Checkpoint.read(settings.save)) != fitted:
            raise InputError(f"{settings.save} exists, and is not this run's segmenter. Choose another --save.")
    elif settings.save:
        segmenter.save(settings.save)
    folder.write(segmenter.stream, compute, made_with)


def described(fitted: Checkpoint) -> dict[str, Any]:
    """By the flags that make it what it is. Those that change others, as --size does the supports, come first."""
    built, saved = fitted.architecture, fitted.sections.get("segmenter", {})
    return {
        "load": digest(fitted.weights),
        **{name: getattr(built, name) for name in ("method", "backbone", "size", "taps", "tfi", "tfi_lr")},
        "backbone_weights": digest(under("backbone", fitted.tensors), str(built.backbone_checksum)),
        "normalizer": built.options.get("normalizer"),
        "combine": built.options.get("combine", "vote"),
        "tile": saved.get("tile"),
        "support": digest(under("support", fitted.tensors), json.dumps(saved)),
    }
