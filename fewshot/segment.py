"""`fewshot segment`."""

from dataclasses import fields
from typing import Any

from episodes.errors import InputError
from episodes.store import is_packed_name
from fewshot.mask_folder import refuse_overwriting, write_outputs
from fewshot.queries import find_queries, output_stems
from fewshot.run_folder import choose_folder
from fewshot.segmenter import Segmenter
from fewshot.settings import PredictorSettings, SegmentSettings
from fewshot.supports import read_supports


def segment(settings: SegmentSettings) -> None:
    out = choose_folder(settings.out, "segment", reuse=True)
    stems = output_stems(find_queries(settings.query))
    if is_packed_name(settings.support):
        raise InputError(f"{settings.support} is packed data. Give --support the labelled images themselves.")
    is_saved = settings.support.is_file() and settings.support.suffix.lower() != ".json"
    annotated = None if is_saved else read_supports(settings.support, settings.ignore_index)
    inputs = [*stems, *(annotated.files if annotated else [settings.support])]
    weights = [path for path in (settings.load, settings.backbone_weights) if path]
    refuse_overwriting(settings, inputs + weights, settings.save)

    given = {field.name: getattr(settings, field.name) for field in fields(PredictorSettings)} | {"tile": settings.tile}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None and key != "load"}
    if annotated:
        segmenter = Segmenter(weights=settings.load, **options).fit(annotated)
    elif settings.load:
        raise InputError(f"{settings.support} is a saved segmenter, which has its own weights. Leave --load out.")
    else:
        segmenter = Segmenter.load(settings.support, **options)
    if settings.save:
        segmenter.save(settings.save)
    write_outputs(segmenter.stream, segmenter.model.compute, stems, out)
