"""Telling stray pixels from small classes, over a whole set of masks."""

from collections import Counter
from collections.abc import Collection, Sequence

from episodes.masks.colours import SMALL_INDEX, is_grey
from episodes.masks.specks import FEWEST_NOISE_PLACES
from episodes.masks.survey import Survey
from episodes.masks.values import MaskSet

_WHITES = {255, 65535}
# No one paints a class in these levels beside white.
_OFF_WHITES = frozenset(range(250, 255))
_LARGEST_OFF_WHITE_SHARE = 0.05
# An index that recurs in so many masks is meant, however small it is.
_RECURRING = 3


def find_strays(
    surveys: Sequence[Survey], in_colour: bool, meant: Collection[int], listed: int, may_be_binary: bool
) -> list[frozenset[int]]:
    """The stray keys of each mask: specks of a value that no mask draws a shape with, and that is not `meant`.

    `listed` is the number of classes that the user expects, or 0.
    """
    if not any(survey.specks for survey in surveys):
        return [frozenset()] * len(surveys)
    drawn = [
        {_read_value(survey, key, in_colour) for key in survey.counts if key not in survey.specks} for survey in surveys
    ]
    all_drawn = set().union(*drawn, [0] if any(survey.clear_pixels for survey in surveys) else [])
    are_indices = not in_colour and any(0 < value < SMALL_INDEX for value in all_drawn)
    drawn_classes = all_drawn - {0} - (_WHITES if are_indices else set())
    if len(all_drawn) < 2 or listed > len(drawn_classes):
        return [frozenset()] * len(surveys)

    kept = all_drawn | set(meant)
    if are_indices and drawn_classes != {1}:
        kept |= _find_small_indices(surveys, highest=max(drawn_classes) + 1)
    is_binary = may_be_binary and all_drawn <= {0, 1} | _WHITES and all(len(each - {0}) <= 1 for each in drawn)
    strays = []
    for survey, own in zip(surveys, drawn, strict=True):
        unwanted: set[int] = set()
        if is_binary and (own - {0} or 1 not in all_drawn):
            # A binary mask has one foreground value, whatever the other masks use.
            unwanted = {1} | _WHITES if own - {0} else {1}
        wanted = kept - unwanted
        strays.append(frozenset(key for key in survey.specks if _read_value(survey, key, in_colour) not in wanted))
    return strays


def whiten(masks: MaskSet, meant: Collection[int]) -> tuple[MaskSet, list[str]]:
    """Levels just under 255, which rounding leaves in a white object, become 255."""
    off_whites = (masks.found & _OFF_WHITES) - set(meant)
    others = masks.found - _OFF_WHITES - {0, 255}
    if masks.in_colour or not off_whites or 255 not in masks.found:
        return masks, []
    if not all(SMALL_INDEX <= value <= 255 - SMALL_INDEX for value in others):
        return masks, []
    for survey in masks.surveys:
        dimmed = sum(survey.counts.get(level, 0) for level in off_whites - survey.grainy)
        if 255 in survey.counts and dimmed > _LARGEST_OFF_WHITE_SHARE * survey.counts[255]:
            return masks, []
    note = f"{max(off_whites)} is read as 255, as in {masks.holder(max(off_whites))}."
    return masks.changed(lambda value: 255 if value in off_whites else value), [note]


def describe_strays(surveys: Sequence[Survey], strays: Sequence[frozenset[int]]) -> list[str]:
    affected = [(survey, keys) for survey, keys in zip(surveys, strays, strict=True) if keys]
    if not affected:
        return []
    pixels = sum(survey.counts[key] for survey, keys in affected for key in keys)
    survey, keys = affected[0]
    example = f"#{min(keys):06x}" if survey.packed else min(keys)
    return [
        f"{pixels:,} stray pixel(s), such as {example} in {survey.name}, are read as what surrounds them. "
        "To keep such a value as a class, name it."
    ]


def _read_value(survey: Survey, key: int, in_colour: bool) -> int:
    if in_colour:
        return survey.colour_of(key)
    # A coloured speck among grey levels must equal none of them.
    return -key if survey.packed and not is_grey(key) else survey.index_of(key)


def _find_small_indices(surveys: Sequence[Survey], highest: int) -> set[int]:
    """Specks that fit into the numbering of the drawn classes, and recur as dots or lie as a short stroke would."""
    dots: Counter[int] = Counter()
    strokes = set()
    for survey in surveys:
        for index, places in survey.specks.items():
            if places < FEWEST_NOISE_PLACES:
                dots[index] += 1
                if survey.counts[index] > places:
                    strokes.add(index)
    recurring = {index for index, masks in dots.items() if masks >= _RECURRING}
    return {index for index in recurring | strokes if 0 < index <= highest}
