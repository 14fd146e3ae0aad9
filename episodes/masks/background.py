"""Which value of a set of masks is the background."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral

from PIL import ImageColor

from episodes.errors import InputError
from episodes.label_options import BackgroundLike
from episodes.masks.class_names import is_background
from episodes.masks.colours import GREY, SMALL_INDEX, WHITE, is_grey
from episodes.masks.values import VIRIDIS_LOW, MaskSet
from episodes.option_names import spell_option

NO_VALUE = -(1 << 40)
"""Stands for a background that is no value of the masks, because it is transparent or absent."""

_MOST_LISTED = 4
_NO_VALUE_WORDS = ("none", "transparent")
# Matplotlib truncates the top colour of viridis, and other tools round it.
_VIRIDIS_HIGHS = {0xFDE724, 0xFDE725}


@dataclass(frozen=True)
class Background:
    """What the user says is the background, as an index and as a packed colour. A grey is both."""

    text: str
    index: int | None
    colour: int | None


def parse_background(given: BackgroundLike) -> Background:
    is_single = isinstance(given, str | Integral | float)
    text = str(given).strip().lower() if is_single else ",".join(map(str, given))  # type: ignore[arg-type]
    if text in _NO_VALUE_WORDS:
        return Background(text, NO_VALUE, NO_VALUE)
    if re.fullmatch(r"-?[0-9]+", text):
        return Background(text, int(text), int(text) * GREY if 0 <= int(text) <= 255 else None)
    triple = re.fullmatch(r"[(\[]?([0-9]+)[,\s]+([0-9]+)[,\s]+([0-9]+)[)\]]?", text)
    with suppress(ValueError):
        channels = map(int, triple.groups()) if triple else ImageColor.getrgb(text)[:3]
        colour = int.from_bytes(bytes(channels), "big")
        return Background(text, colour // GREY if is_grey(colour) else None, colour)
    raise InputError(
        f"{spell_option('background')} is {text!r}, which is neither a mask value nor a colour. "
        "Give one such as 255, white, '#440154' or 68,1,84, or none."
    )


def find_given(masks: MaskSet, given: Background, palette: Mapping[int, int]) -> int | None:
    """The value that the user means, or None if no mask holds it. Masks may be all object, so 0 is always there."""
    if given.index == NO_VALUE:
        return NO_VALUE
    if masks.in_colour:
        candidates = [given.colour]
    else:
        shown_so = [index for index, colour in palette.items() if colour == given.colour]
        is_number = given.text == str(given.index)
        candidates = [given.index, *shown_so] if is_number else [*shown_so, given.index]
        if given.colour == WHITE:
            candidates += [masks.white, 1] if masks.found <= {0, 1, masks.white} else [masks.white]
    return next((value for value in candidates if value == 0 or value in masks.found), None)


def absent_error(masks: MaskSet, given: Background) -> InputError:
    return InputError(
        f"{spell_option('background')} is {given.text}, which no mask holds. {masks.fullest().name} and the rest "
        f"mostly hold {_list_commonest(masks)}. Give one of those."
    )


def guess_background(masks: MaskSet, named: Mapping[int, str], may_refuse: bool) -> int:
    """0 or black, unless the masks were plainly drawn on another canvas. A doubt is an InputError if `may_refuse`."""
    found, white = masks.found, masks.white
    if named_so := sorted(value for value in found if is_background(named.get(value, ""))):
        # Beside a background of another value, a 0 that has no name is background as well.
        return named_so[0] if not masks.in_colour and (0 in named or len(found) == 2) else 0
    are_indices = not masks.in_colour and any(0 < abs(value) < SMALL_INDEX * (white // 255) for value in found)
    if are_indices or _has_index_palette(masks) or (not masks.in_colour and found <= {0, white}):
        return 0
    guess, doubt = _guess_canvas(masks)
    if guess in named or doubt in named:
        return 0
    if doubt is not None and may_refuse:
        other, case = ("transparent", "black is a paint") if doubt == 0 else ("none", "every value is a class")
        raise InputError(
            f"The background of {masks.holder(doubt)} is in doubt: the masks mostly hold {_list_commonest(masks)}. "
            f"Name it, as in {spell_option('background', masks.spell(doubt) if masks.in_colour else doubt)}, "
            f"or pass {spell_option('background', other)} if {case}."
        )
    return guess


def _has_index_palette(masks: MaskSet) -> bool:
    """Whether a palette shows some value in another colour than its grey, as in the masks that fewshot writes."""
    entries = [entry for survey in masks.surveys for entry in (survey.palette or {}).items()]
    return not masks.in_colour and any(colour != index * GREY for index, colour in entries)


def _list_commonest(masks: MaskSet) -> str:
    return ", ".join(masks.spell(value) for value, _ in masks.pixels.most_common(_MOST_LISTED))


def _guess_canvas(masks: MaskSet) -> tuple[int, int | None]:
    """The likely background, and a value that casts doubt on it."""
    found, white = masks.found, masks.white
    if clear_pixels := sum(survey.clear_pixels for survey in masks.surveys):
        if masks.has_black_paint():
            return (NO_VALUE, None) if masks.pixels[0] < clear_pixels else (0, 0)
        return 0, None
    if len(found) < 2:
        return (white if masks.in_colour and white in found else 0), None
    if 0 in found:
        # A thin white frame is no canvas.
        is_on_white = len(found) > 2 and masks.surrounds(white) and masks.pixels[white] > masks.pixels[0] / 2
        return 0, white if is_on_white else None
    if masks.surrounds(white) or (masks.in_colour and all(white in held for held in masks.held())):
        rival = next((value for value in found - {white} if masks.surrounds(value)), None)
        return white, rival
    if masks.in_colour and VIRIDIS_LOW in found:
        # With more colours, each file has its own scale, so that one colour may be two classes.
        return (VIRIDIS_LOW, None) if found - {VIRIDIS_LOW} <= _VIRIDIS_HIGHS else (0, VIRIDIS_LOW)
    commonest = masks.pixels.most_common(1)[0][0]
    return 0, commonest if len(found) == 2 or masks.surrounds(commonest) else None
