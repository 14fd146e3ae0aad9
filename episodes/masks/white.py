"""What 255 is in masks of indices or grey levels: the object, one class of several, or "ignore"."""

from collections.abc import Collection
from itertools import pairwise

from episodes.errors import InputError
from episodes.masks.colours import SMALL_INDEX
from episodes.masks.values import MaskSet
from episodes.masks.written import find_free_index
from episodes.option_names import spell_option

# Indices with less than this share of the pixels of both 0 and 255 may be dirt on a binary mask.
_SUSPECT_SHARE = 0.01
# Rounding leaves no more small values than this. More are classes, however finely they are mixed.
_MOST_NOISE_VALUES = 4


def is_binary(masks: MaskSet, ignored: Collection[int], white_is_object: bool) -> bool:
    """Whether each mask holds 0 and either 1 or white."""
    used, white = masks.found - {0, *ignored}, masks.white
    if masks.in_colour or not used <= {1, white} or 1 in ignored:
        return False
    return (white_is_object or white not in used) and not any({1, white} <= held for held in masks.held())


def is_white_void(masks: MaskSet, may_refuse: bool) -> bool:
    """White is void beside small indices, and a class among grey levels. A doubt is an InputError if `may_refuse`."""
    white = masks.white
    others = sorted(value for value in masks.found if 0 < value != white)
    if not others or any(survey.pascal for survey in masks.surveys):
        return True
    if _are_even_levels(sorted([0, *others, white])):
        return False
    if others[0] >= SMALL_INDEX * (white // 255):
        if may_refuse and white in masks.found and others[-1] > white:
            raise _doubt_beside_deep_indices(masks, others)
        return False
    if may_refuse and white in masks.found:
        _refuse_doubt(masks, others)
    return True


def _doubt_beside_deep_indices(masks: MaskSet, indices: list[int]) -> InputError:
    return InputError(
        f'255 in {masks.holder(255)} may mean "ignore", or be a class like {indices[-1]}. If it means "ignore", pass '
        f"{spell_option('ignore_index', 255)}. If it is a class, pass another value to ignore, such as the unused "
        f"{spell_option('ignore_index', find_free_index(indices))}."
    )


def _are_even_levels(levels: list[int]) -> bool:
    """Such as 0, 17, 34, … 255: class indices that were stretched to be seen."""
    steps = [higher - lower for lower, higher in pairwise(levels)]
    return min(steps) > 2 and max(steps) - min(steps) <= 1


def _may_be_noise(masks: MaskSet, indices: list[int]) -> bool:
    """Whether white fills regions and no index does."""
    solid = {value for survey, values in masks.each() for key, value in values.items() if key not in survey.grainy}
    return masks.white in solid and len(indices) <= _MOST_NOISE_VALUES and solid.isdisjoint(indices)


def _refuse_doubt(masks: MaskSet, indices: list[int]) -> None:
    white = masks.white
    with_white = [held for held in masks.held() if white in held]
    are_apart = {0, white} in with_white and all(held <= {0, white} for held in with_white)
    are_mostly_binary = with_white.count({0, white}) > len(masks.surveys) / 2 and indices == [1]
    few = _SUSPECT_SHARE * min(masks.pixels[0], masks.pixels[white])
    are_few = sum(masks.pixels[index] for index in indices) < few
    if are_apart or are_mostly_binary or are_few or _may_be_noise(masks, indices):
        unused = find_free_index(indices)
        raise InputError(
            f"{white} in {masks.holder(white)} may be the object, but beside the index {indices[0]} in "
            f'{masks.holder(indices[0])} it would mean "ignore". If it does, pass '
            f"{spell_option('ignore_index', white)}. If it is a class, pass another value to ignore, such as "
            f"{spell_option('ignore_index', indices[0])} or the unused {unused}."
        )
