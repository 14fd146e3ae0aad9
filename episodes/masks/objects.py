"""Telling masks that number each object, as Cellpose's and StarDist's do, from masks of many classes."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.values import MaskSet
from episodes.option_names import spell_option

MAX_CLASSES = 254

# The share of values that are one patch each. Overlaps cut some objects in two, and most of all in a crowd.
_MOSTLY_WHOLE, _WHOLE_IN_A_CROWD = 0.75, 0.5
# Fewer patches than this are classes, unless 16 bits were chosen to hold them.
_FEW, _FEW_IF_DEEP = 7, 5
# So many are objects if anything else suggests it.
_SEVERAL = 8
# No scene shows so many classes, each just once.
_CROWD = 30
# Less of a grid of tiles than this is canvas.
_CANVAS_IN_A_GRID = 0.25
_CELLPOSE_ENDING = re.compile(r"_masks$", re.IGNORECASE)


def numbers_objects(masks: MaskSet, canvas: int, ignored: Collection[int], has_one_name: bool) -> bool:
    """Whether the values number objects. Where they could as well be classes, it is an InputError."""
    measured = sum(survey.shapes.measured for survey in masks.surveys)
    ids = [held - {canvas, masks.white, *ignored} for held in masks.held()]
    all_ids = set().union(*ids)
    if not measured or len(all_ids) < 2:
        return False
    is_deep = any(survey.deep for survey in masks.surveys)
    is_cellpose = is_deep and all(_CELLPOSE_ENDING.search(Path(survey.name).stem) for survey in masks.surveys)
    count = len(all_ids) if _run_on(ids) else max(map(len, ids))
    whole = sum(survey.shapes.whole for survey in masks.surveys) / measured
    is_too_many = len(all_ids) > MAX_CLASSES
    if whole < (_WHOLE_IN_A_CROWD if is_too_many or count >= _CROWD else _MOSTLY_WHOLE):
        return False
    is_ruled = sum(survey.shapes.ruled for survey in masks.surveys) >= measured / 2
    if (is_too_many and (is_deep or not is_ruled)) or (is_cellpose and count >= _FEW_IF_DEEP):
        return True
    if count < (_FEW_IF_DEEP if is_deep else _FEW) and not is_cellpose:
        return False
    if has_one_name:
        return True

    if is_ruled:
        if not is_cellpose and (not is_deep or masks.pixels[canvas] < _CANVAS_IN_A_GRID * masks.pixels.total()):
            return False
    elif count >= _CROWD or (count >= _SEVERAL and (is_deep or _count_up_to_different_ends(ids))):
        return True
    raise InputError(
        f"In {masks.fullest().name} each value is a single patch, so the {len(all_ids)} values of the masks may be "
        "classes, or may number the objects of one class. Say which with "
        f"{spell_option('mask_values', 'classes')} or {spell_option('mask_values', 'objects')}."
    )


def suggest_objects() -> str:
    return f"If each value numbers one object, pass {spell_option('mask_values', 'objects')}."


def join_objects(masks: MaskSet, canvas: int, ignored: Collection[int]) -> MaskSet:
    """The canvas as 0, each object as 1, and what is ignored as `IGNORE`. Negative values stay, to be refused."""

    def join(value: int) -> int:
        if value in ignored:
            return IGNORE
        if value == canvas:
            return 0
        return value if value < 0 else 1

    return replace(masks.changed(join), in_colour=False)


def _run_on(ids: list[set[int]]) -> bool:
    """Whether the numbering continues from mask to mask, so that no two masks share a value."""
    total = sum(map(len, ids))
    shown = [each for each in ids if each]
    are_runs = all(max(each) - min(each) < 2 * len(each) for each in shown)
    return are_runs and total == len(set().union(*ids)) and total >= 2 * len(shown)


def _count_up_to_different_ends(ids: list[set[int]]) -> bool:
    """Whether each mask holds 1, 2, … up to its own number of objects. Classes would leave gaps."""
    return all(max(each, default=0) == len(each) for each in ids) and len(set(map(len, ids)) - {0}) >= 3
