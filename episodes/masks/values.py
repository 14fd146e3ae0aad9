"""The keys of several masks as one set of values: all indices, or all packed colours."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from episodes.errors import InputError
from episodes.masks.colours import PASCAL_VOID, SMALL_INDEX, WHITE, spell, unpack
from episodes.masks.paints import SAME_PAINT
from episodes.masks.survey import Survey

VIRIDIS_LOW = 0x440154
"""What matplotlib's default colour map shows for an array's lowest value."""

# The share of the border above which a value surrounds the rest, as a canvas does.
_SURROUNDING_SHARE = 0.6


@dataclass(frozen=True)
class MaskSet:
    surveys: Sequence[Survey]
    values: Sequence[dict[int, int]]
    """For each mask, the value of each of its keys."""
    in_colour: bool

    @cached_property
    def pixels(self) -> Counter[int]:
        """How many pixels of all the masks have each value."""
        pixels: Counter[int] = Counter()
        for survey, values in self.each():
            for key, value in values.items():
                pixels[value] += survey.counts[key]
        return pixels

    @property
    def found(self) -> set[int]:
        return set(self.pixels)

    @property
    def white(self) -> int:
        if self.in_colour:
            return WHITE
        return 65535 if 65535 in self.pixels and 255 not in self.pixels else 255

    def each(self) -> Iterable[tuple[Survey, dict[int, int]]]:
        return zip(self.surveys, self.values, strict=True)

    def held(self) -> list[set[int]]:
        """The values of each mask."""
        return [set(values.values()) for values in self.values]

    def holder(self, value: int) -> str:
        """The name of a mask that holds the value."""
        return next(survey.name for survey, values in self.each() if value in values.values())

    def fullest(self) -> Survey:
        return max(self.surveys, key=lambda survey: len(survey.counts))

    def has_black_paint(self) -> bool:
        """Whether some mask tells black from transparency."""
        return any(survey.clear_pixels and 0 in values.values() for survey, values in self.each())

    def surrounds(self, value: int) -> bool:
        shares = [survey.rim[1] for survey, values in self.each() if values.get(survey.rim[0]) == value]
        return sum(shares) > _SURROUNDING_SHARE * len(self.surveys)

    def spell(self, value: int) -> str:
        return spell(value, self.in_colour)

    def describe_ignored(self, ignored: Collection[int]) -> list[str]:
        shown = sorted(self.found.intersection(ignored))
        return [f"Pixels of {', '.join(map(self.spell, shown))} are ignored."] if shown else []

    def changed(self, change: Callable[[int], int]) -> "MaskSet":
        return replace(self, values=[{key: change(value) for key, value in each.items()} for each in self.values])


def find_palette(surveys: Sequence[Survey]) -> dict[int, int] | None:
    """The packed colour of each index that has one, or None if only the masks' colours mean anything."""
    palette: dict[int, int] = {}
    for survey in surveys:
        if survey.in_colour or _has_canvas_beyond_zero(survey):
            return None
        for index in survey.counts if survey.palette else ():
            if palette.setdefault(index, survey.colour_of(index)) != survey.colour_of(index):
                return None
    return palette


def read_as_indices(surveys: Sequence[Survey], known: Collection[int]) -> MaskSet:
    values = [{key: survey.index_of(key) for key in survey.counts} for survey in surveys]
    return _settle_estimates(MaskSet(surveys, values, in_colour=False), known)


def read_as_colours(surveys: Sequence[Survey], known: Collection[int], usual_paint: int | None) -> MaskSet:
    """Beside masks of just one colour, binary masks show that colour too. Alone, they show `usual_paint`."""

    def read(chosen: Sequence[Survey]) -> MaskSet:
        values = [_read_colours(survey, surveys) for survey in chosen]
        return _settle_estimates(MaskSet(chosen, values, in_colour=True), {*known, PASCAL_VOID})

    painted = read([survey for survey in surveys if not survey.binary])
    paints = painted.found - {0}
    if not paints and usual_paint is not None:
        paints = {usual_paint}
    if len(paints) != 1 or painted.has_black_paint() or (WHITE in known and WHITE not in paints):
        return read(surveys)
    paint, painted_values = paints.pop(), iter(painted.values)
    values = [
        {key: paint if key else 0 for key in survey.counts} if survey.binary else next(painted_values)
        for survey in surveys
    ]
    return MaskSet(surveys, values, in_colour=True)


def _has_canvas_beyond_zero(survey: Survey) -> bool:
    """Whether an optimiser has ordered the palette, so that a paint has index 0 and the canvas another."""
    rim, palette = survey.rim[0], survey.palette or {}
    return palette.get(0, 0) != 0 and rim not in (0, 255) and palette.get(rim) in (WHITE, VIRIDIS_LOW)


def _read_colours(survey: Survey, surveys: Sequence[Survey]) -> dict[int, int]:
    if survey.black_paint:
        return dict.fromkeys(survey.counts, 0)
    is_plain = survey.palette is None and not survey.packed
    if is_plain and any(key and not SMALL_INDEX <= key <= 255 for key in survey.counts):
        coloured = next((other.name for other in surveys if other.in_colour or other.palette), "the list of classes")
        raise InputError(
            f"{survey.name} holds class indices, but {coloured} holds colours, and the two cannot be matched. "
            "Save all masks in one way."
        )
    return {key: survey.colour_of(key) for key in survey.counts}


def _settle_estimates(masks: MaskSet, known: Collection[int]) -> MaskSet:
    """JPEG gives one paint a slightly different value in each file: move estimates to the nearest surer value."""
    sure = set(known).union(*(values.values() for survey, values in masks.each() if not survey.estimated))
    settled = {}
    for estimate in sorted({value for survey, values in masks.each() if survey.estimated for value in values.values()}):
        nearest = min(
            sorted(sure), key=lambda other: _measure_distance(other, estimate, masks.in_colour), default=estimate
        )
        if _measure_distance(nearest, estimate, masks.in_colour) <= SAME_PAINT:
            settled[estimate] = nearest
        sure.add(settled.get(estimate, estimate))
    return masks.changed(lambda value: settled.get(value, value)) if settled else masks


def _measure_distance(first: int, second: int, in_colour: bool) -> int:
    return int(np.abs(unpack(first) - unpack(second)).max()) if in_colour else abs(first - second)
