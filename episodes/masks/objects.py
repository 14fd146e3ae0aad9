"""Telling masks that number each object, as Cellpose's and StarDist's do, from masks of many classes."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from statistics import median

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.colours import SMALL_INDEX
from episodes.masks.values import MaskSet
from episodes.option_names import spell_option

MAX_CLASSES = 254

# The share of values that are one patch each. Overlaps cut some objects in two, and most of all in a crowd.
_MOSTLY_WHOLE, _WHOLE_IN_A_CROWD = 0.75, 0.5
# Fewer patches than this are classes unless there are signs of objects, of which 16 bits are the strongest.
_FEW, _FEW_IF_DEEP = 7, 5
# For so many patches, the number of signs that raise a doubt.
_SIGNS_NEEDED = {3: 3, 4: 2, 5: 1, 6: 1}
# Objects of one kind differ in area by less than this factor from the middle one.
_LIKE_AREAS = 2.5
# So many are objects if anything else suggests it.
_SEVERAL = 8
# No scene shows so many classes, each just once.
_CROWD = 30
# Less of a grid of tiles than this is canvas.
_CANVAS_IN_A_GRID = 0.25
_CELLPOSE_ENDING = re.compile(r"_masks$", re.IGNORECASE)


def are_numbered_objects(masks: MaskSet, canvas: int, ignored: Collection[int], has_one_name: bool) -> bool:
    """Whether the values number objects. Where they could as well be classes, it is an InputError."""
    measured = sum(survey.shapes.measured for survey in masks.surveys)
    ids = [held - {canvas, masks.white, *ignored} for held in masks.held()]
    all_ids = set().union(*ids)
    if not measured or len(all_ids) < 2:
        return False
    is_deep = any(survey.deep for survey in masks.surveys)
    is_cellpose = is_deep and all(_CELLPOSE_ENDING.search(Path(survey.name).stem) for survey in masks.surveys)
    count = len(all_ids) if _do_ids_run_on(ids) else max(map(len, ids))
    whole = sum(survey.shapes.whole for survey in masks.surveys) / measured
    is_too_many = len(all_ids) > MAX_CLASSES
    if whole < (_WHOLE_IN_A_CROWD if is_too_many or count >= _CROWD else _MOSTLY_WHOLE):
        return False
    is_ruled = sum(survey.shapes.ruled for survey in masks.surveys) >= measured / 2
    if (is_too_many and (is_deep or not is_ruled)) or (is_cellpose and count >= _FEW_IF_DEEP):
        return True
    is_few = count < (_FEW_IF_DEEP if is_deep else _FEW)
    if is_few and not is_cellpose and (is_ruled or not _may_be_a_few_objects(masks, ids, count)):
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


def _may_be_a_few_objects(masks: MaskSet, ids: list[set[int]], count: int) -> bool:
    """A few classes are often one patch each too, so the fewer the patches, the more signs it takes."""
    shown = [each for each in ids if each]
    has_colours = masks.in_colour or any(survey.palette for survey in masks.surveys)
    is_deep = any(survey.deep for survey in masks.surveys)
    is_counted = _do_ids_run_on(ids) or all(max(each) == len(each) for each in shown)
    is_same_in_all = len(shown) > 1 and all(each == shown[0] for each in shown)
    if count not in _SIGNS_NEEDED or has_colours or is_same_in_all or not (is_counted or is_deep):
        return False
    if max(map(max, shown)) >= SMALL_INDEX and not is_deep:
        return False  # Grey levels.
    are_apart = not any(survey.shapes.touching for survey in masks.surveys)
    signs = [is_deep, are_apart, _have_like_areas(masks, ids), _count_up_to_different_ends(ids)]
    return sum(signs) >= _SIGNS_NEEDED[count]


def _have_like_areas(masks: MaskSet, ids: list[set[int]]) -> bool:
    """Whether most patches are of about one size. The border of the image cuts some objects short."""
    areas = [
        survey.counts[key]
        for (survey, values), own_ids in zip(masks.each(), ids, strict=True)
        for key, value in values.items()
        if value in own_ids
    ]
    middle = median(areas)
    return sum(middle / _LIKE_AREAS <= area <= middle * _LIKE_AREAS for area in areas) >= _MOSTLY_WHOLE * len(areas)


def _do_ids_run_on(ids: list[set[int]]) -> bool:
    """Whether the numbering continues from mask to mask, so that no two masks share a value."""
    total = sum(map(len, ids))
    shown = [each for each in ids if each]
    are_runs = all(max(each) - min(each) < 2 * len(each) for each in shown)
    return are_runs and total == len(set().union(*ids)) and total >= 2 * len(shown)


def _count_up_to_different_ends(ids: list[set[int]]) -> bool:
    """Whether each mask holds 1, 2, … up to its own number of objects. Classes would leave gaps."""
    return all(max(each, default=0) == len(each) for each in ids) and len(set(map(len, ids)) - {0}) >= 3
