"""Masks that fewshot wrote, among the masks that people drew.

A predicted mask is a palette file with a black 0 for the background, however the supports held theirs. People
correct such masks and add them to their supports, so each must be read in the terms of the masks beside it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from episodes.masks.class_names.reserved import is_background
from episodes.masks.colours import PASCAL_VOID
from episodes.masks.survey import Survey
from episodes.masks.values import MaskSet

# What a predicted mask shows for a class that was painted black.
_GREY_FOR_BLACK = 0x808080


def set_void_aside(survey: Survey, named: Collection[int]) -> Survey:
    """A support's ignored pixels are written back in cream, at whichever index its classes leave free."""
    if survey.palette is None or survey.pascal or PASCAL_VOID in named:
        return survey
    void = {key for key in survey.counts if key and survey.palette[key] == PASCAL_VOID and key not in named}
    return replace(survey.without(void), void_keys=frozenset(void)) if void else survey


def describe_void(surveys: Sequence[Survey]) -> list[str]:
    holders = [survey.name for survey in surveys if survey.void_keys]
    return [f"Pixels in the colour #{PASCAL_VOID:06x}, as in {holders[0]}, are ignored."] if holders else []


def select_drawn(masks: MaskSet) -> MaskSet:
    """The masks that fewshot cannot have written, or all of them if there is none."""
    drawn = [(survey, values) for survey, values in masks.each() if not _may_be_written(survey)]
    if not drawn:
        return masks
    return replace(masks, surveys=[survey for survey, _ in drawn], values=[values for _, values in drawn])


def align_written(masks: MaskSet, background: int, ignored: Collection[int], named: Mapping[int, str]) -> MaskSet:
    """Give the written masks the background of the drawn ones, and the class that had to make way for 0."""
    drawn = select_drawn(masks)
    background = background or max((value for value in drawn.found if is_background(named.get(value, ""))), default=0)
    if background == 0 or drawn is masks or background not in drawn.found:
        return masks
    classes = drawn.found - {background, *ignored}
    moved = {0: background}
    if 0 in classes:
        stand_in = _GREY_FOR_BLACK if masks.in_colour else find_free_index(drawn.found)
        moved |= {} if stand_in in classes else {stand_in: 0}

    def align(survey: Survey, values: dict[int, int]) -> dict[int, int]:
        if survey.binary and survey.palette and len(classes) == 1:
            return {key: min(classes) if key == 1 else moved.get(value, value) for key, value in values.items()}
        if not _may_be_written(survey) or background in values.values():
            return values
        return {key: moved.get(value, value) for key, value in values.items()}

    return replace(masks, values=[align(survey, values) for survey, values in masks.each()])


def find_free_index(taken: Collection[int]) -> int:
    """The lowest from 1 that is not taken."""
    return min(set(range(1, len(taken) + 2)).difference(taken))


def _may_be_written(survey: Survey) -> bool:
    return survey.palette is not None and survey.palette.get(0, 0) == 0
