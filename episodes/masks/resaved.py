"""Predicted masks that an editor saved again as RGB, beside masks of indices.

Their palette is gone, but fewshot gives the classes of index masks the same colours in every run, in rising order.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from episodes.masks.colours import PASCAL_VOID, WHITE, default_colours, pack, spell
from episodes.masks.objects import MAX_CLASSES
from episodes.masks.survey import Survey

_CLASS_COLOURS: list[int] = pack(np.array(default_colours(MAX_CLASSES))).tolist()
_WRITTEN_COLOURS = {0, WHITE, PASCAL_VOID, *_CLASS_COLOURS}


def select_beside_resaved(surveys: Sequence[Survey]) -> list[Survey]:
    """The other masks, if some may be resaved, and the others hold indices with no colours of their own."""
    others = [survey for survey in surveys if not _may_be_resaved(survey)]
    has_plain = any(survey.palette is None and survey.single_channel for survey in others)
    return others if has_plain and len(others) < len(surveys) and not any(each.in_colour for each in others) else []


def index_resaved(surveys: Sequence[Survey], classes: Sequence[int], used: Set[int], has_named_0: bool) -> list[Survey]:
    """Give indices to the resaved masks. `used` are the values of the other masks: their `classes` and background."""
    index_of = dict(zip([WHITE] if len(classes) == 1 else _CLASS_COLOURS, classes, strict=False))
    if backgrounds := used - set(classes):
        index_of[PASCAL_VOID if has_named_0 and 0 in classes else 0] = min(backgrounds)

    def index(survey: Survey) -> Survey:
        indices = {key: index_of[colour] for key in survey.counts if (colour := survey.colour_of(key)) in index_of}
        unknown = frozenset(survey.counts.keys() - indices.keys())
        if not _may_be_resaved(survey) or unknown - {PASCAL_VOID}:
            return survey
        return replace(survey.without(unknown), indices=indices, void_keys=unknown)

    return [index(survey) for survey in surveys]


def describe_resaved(surveys: Sequence[Survey]) -> list[str]:
    resaved = [survey for survey in surveys if survey.indices is not None]
    if not resaved:
        return []
    meanings = {survey.index_of(key): survey.colour_of(key) for survey in resaved for key in survey.counts}
    listed = ", ".join(f"{spell(colour, in_colour=True)} as {index}" for index, colour in sorted(meanings.items()))
    return [f"Masks in the colours of a predicted mask, such as {resaved[0].name}, are read as indices: {listed}."]


def _may_be_resaved(survey: Survey) -> bool:
    is_rgb = survey.palette is None and not survey.single_channel
    return is_rgb and any(survey.counts) and all(survey.colour_of(key) in _WRITTEN_COLOURS for key in survey.counts)
