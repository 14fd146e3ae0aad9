"""`fewshot segment`."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from episodes.errors import InputError
from episodes.store import is_packed_name
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import under
from fewshot.inference.checking import describe_check
from fewshot.inference.segmenter import Segmenter
from fewshot.inference.supports import read_supports
from fewshot.outputs.mask_folder import MaskFolder, refuse_inputs_inside
from fewshot.outputs.pipeline import Predictor
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.runs.run_folder import open_run_folder
from fewshot.settings import PredictorSettings, SegmenterSettings, SegmentSettings

# Each costs a prediction before the first mask is written.
CHECKED_SUPPORTS = 10


def segment(settings: SegmentSettings) -> None:
    if is_packed_name(settings.support):
        raise InputError(f"{settings.support} is packed data. Give --support the labelled images themselves.")
    if (settings.partial or settings.drawn) and is_saved(settings.support):
        raise InputError(f"{settings.support} is fitted already. Leave --partial and --drawn out.")
    with open_run_folder(kinds.SEGMENT, settings.out, resume=settings.resume, overwrite=settings.overwrite) as folder:
        annotated = None if is_saved(settings.support) else read_supports(settings.support, settings.label_options)
        weights = [path for path in (settings.load, settings.backbone_weights) if path]
        inputs = [*(annotated.files if annotated else [settings.support]), *weights]
        masks = MaskFolder(folder, settings, inputs)
        if settings.save:
            refuse_inputs_inside([settings.save], [*inputs, *masks.stems])
            refuse_replacing(settings.save, settings)

        if folder.resumed and settings.size is None:  # The default may have changed since it began.
            settings = replace(settings, size=folder.resumed.made_with.get("size"))
        if annotated:
            segmenter = Segmenter.from_settings(settings).fit(annotated, partial=settings.partial, drawn=settings.drawn)
        else:
            segmenter = Segmenter.from_saved(settings.support, settings)
        say("\n".join(segmenter.describe_supports()))
        compute, fitted = segmenter.model.compute, describe(segmenter.checkpoint())
        made_with = (
            {"precision": compute.precision} | asdict(settings.label_options) | pick_own_flags(settings) | fitted
        )
        folder.refuse_changes(settings, made_with)
        if settings.save and settings.resume and settings.save.exists():
            if describe(Checkpoint.read(settings.save)) != fitted:
                raise InputError(f"{settings.save} exists, and is not this run's segmenter. Choose another --save.")
        elif settings.save:
            segmenter.save(settings.save)
        if not folder.resumed:
            say("\n".join(describe_check(segmenter.check(most=CHECKED_SUPPORTS))))
            if fitted["partial"]:
                say("  Only what the partial labels say is scored, so false alarms elsewhere are not counted.")
        predictor = Predictor(
            legend=segmenter.legend,
            stream=segmenter.stream,
            device=compute.device.type,
            scale=segmenter.intensity_scale,
            support_label=segmenter.support_label,
        )
        masks.write(predictor, made_with)


def is_saved(support: Path) -> bool:
    """Whether it is a saved segmenter, rather than labelled images or a file that lists them."""
    return support.is_file() and support.suffix.lower() not in (".json", ".yaml", ".yml")


def refuse_replacing(save: Path, settings: SegmentSettings) -> None:
    if not save.exists():
        return
    if not (settings.overwrite or settings.resume):
        raise InputError(f"{save} exists. Choose another --save, or add --overwrite.")
    try:
        is_segmenter = "segmenter" in Checkpoint.read(save).sections
    except InputError:
        is_segmenter = False
    if not is_segmenter:
        raise InputError(f"{save} exists, and is not a saved segmenter. Choose another --save.")


def pick_own_flags(settings: SegmentSettings) -> dict[str, Any]:
    """Those that a `Segmenter` has beside its model's."""
    of_model = {field.name for field in fields(PredictorSettings)}
    return {
        field.name: getattr(settings, field.name) for field in fields(SegmenterSettings) if field.name not in of_model
    }


def describe(fitted: Checkpoint) -> dict[str, Any]:
    """By the flags that make it what it is. Those that change others, as --size does the supports, come first.

    Runs that are resumed hold these hashes, so what goes into them must stay the same.
    """
    built, saved = fitted.architecture, fitted.sections["segmenter"]
    effort = built.options.get("effort")
    legend = {part: saved["legend"][part] for part in ("names", "values", "colours")}
    supports = {part: fitted.tensors[f"support.{part}"] for part in ("images", "labels")}
    return {
        "load": digest(fitted.weights),
        **{name: getattr(built, name) for name in ("method", "backbone", "size", "taps", "tfi", "tfi_lr")},
        "backbone_weights": digest(under("backbone", fitted.tensors), str(built.backbone_checksum)),
        "normalizer": built.options.get("normalizer"),
        "combine": built.options.get("combine", "vote"),
        "effort": None if effort == "normal" else effort,
        "tile": saved["tile"],
        "partial": saved.get("drawing") is not None,
        "drawn": saved.get("drawing"),
        "support": digest(supports, json.dumps({"legend": legend, "shape": saved["shape"], "tile": saved["tile"]})),
    }
