"""The one decision on what the values in a set of masks mean.

Its steps are: drop stray pixels, choose between indices and colours, find the background, join numbered objects,
fold binary masks to 0 and 1, and find what is ignored. Supports, custom data and closed-set data all go through it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from episodes.dataset import IGNORE
from episodes.label_options import LabelOptions
from episodes.masks.background import absent_error, find_given, guess_background, parse_background
from episodes.masks.class_names import Names, is_background, is_class, is_ignored
from episodes.masks.colours import PASCAL_VOID
from episodes.masks.lookup import Lookup
from episodes.masks.naming import choose_names, count_named_classes, find_only_class, name_binary, name_values
from episodes.masks.objects import are_numbered_objects, join_objects
from episodes.masks.resaved import describe_resaved, index_resaved, select_beside_resaved
from episodes.masks.strays import describe_strays, find_strays, whiten
from episodes.masks.survey import Survey
from episodes.masks.values import MaskSet, find_palette, read_as_colours, read_as_indices
from episodes.masks.white import is_binary, is_white_void
from episodes.masks.written import align_written, describe_void, select_drawn, set_void_aside
from episodes.option_names import spell_option


@dataclass(frozen=True, kw_only=True)
class Known:
    """What a trained network expects of masks. It settles doubts that the masks alone would leave."""

    in_colour: bool
    values: frozenset[int]
    """The indices or packed colours of its classes."""
    ignored: frozenset[int]
    two_classes: bool


@dataclass(frozen=True, kw_only=True)
class Meaning:
    masks: MaskSet
    background: int
    ignored: frozenset[int]
    names: Names
    named: Mapping[int, str]
    """The name of each value that has one."""
    palette: Mapping[int, int]
    """The packed colour of each index that has one."""
    strays: Sequence[frozenset[int]]
    binary: bool = False
    """Whether the values were folded to 0 and 1, so that they are no longer those of the files."""
    objects: bool = False
    notes: tuple[str, ...] = ()
    """Sentences on the pixels that are not read as they are stored."""

    @property
    def members(self) -> list[int]:
        """The values that are classes, in rising order."""
        return [value for value in sorted(self.masks.found - self.ignored) if self._is_class(value)]

    def _is_class(self, value: int) -> bool:
        if value in self.named:
            return not is_background(self.named[value]) and (value == 0 or value != self.background)
        return value != self.background

    def make_lookups(self, labels: Mapping[int, int], clear_label: int) -> list[Lookup]:
        """How to read each mask, given the label of each value and of transparent pixels."""
        lookups = []
        for (survey, values), strays in zip(self.masks.each(), self.strays, strict=True):
            table = {key: labels[value] for key, value in values.items()} | dict.fromkeys(survey.void_keys, IGNORE)
            if survey.clear_key is not None:
                table[survey.clear_key] = clear_label
            lookups.append(Lookup(table, strays, survey.estimated, self.objects))
        return lookups


def understand(
    surveys: Sequence[Survey], options: LabelOptions, names: Names, known: Known | None = None, closed_set: bool = False
) -> Meaning:
    """In a `closed_set` the background is a class like any other, so nothing hangs on which value it is."""
    named = {*names.by_index, *names.by_colour, *(known.values if known else ())}
    if options.background is not None and is_class(names.by_index.get(0, "background")):
        named.add(parse_background(options.background).index or 0)  # Beside a class 0 it is written in cream.
    surveys = [set_void_aside(survey, named) for survey in surveys]
    if not (known or closed_set) and (indexed := select_beside_resaved(surveys)):
        alone = understand(indexed, options, names)
        if not (alone.binary or alone.masks.in_colour):
            surveys = index_resaved(surveys, alone.members, alone.masks.found - alone.ignored, 0 in alone.named)
    names = choose_names(names, surveys)
    meaning = _read_values(surveys, options, names, known)
    meaning = _find_background(meaning, options, names, known, closed_set)
    meaning = replace(meaning, masks=align_written(meaning.masks, meaning.background, meaning.ignored, meaning.named))
    may_fold = known is None or known.two_classes
    if _has_objects(meaning, options, names, known):
        meaning = _join_objects(meaning, surveys, options, names)
    elif may_fold and is_binary(meaning.masks, meaning.ignored, _may_be_binary(surveys, options, names, known)):
        meaning = _fold_binary(meaning, names)
    elif known is None:
        meaning = _ignore_void(meaning, options)
    if not meaning.binary:
        meaning = replace(meaning, named=name_values(meaning.masks, meaning.named, names, options, meaning.background))
    return _heed_no_data(meaning, options)


def _read_values(surveys: Sequence[Survey], options: LabelOptions, names: Names, known: Known | None) -> Meaning:
    """The masks' values without the strays, and what the user has named or ignored."""

    def is_in_colour(chosen: Sequence[Survey]) -> bool:
        return bool(names.by_colour) or (known is not None and known.in_colour) or find_palette(chosen) is None

    in_colour = is_in_colour([survey.without(survey.specks) for survey in surveys])
    meant = _find_meant(options, names, known, in_colour)
    if not in_colour and any(survey.pascal for survey in surveys):
        meant.add(IGNORE)
    may_be_binary = _may_be_binary(surveys, options, names, known)
    strays = find_strays(surveys, in_colour, meant, len(names.in_order), may_be_binary)
    notes = describe_strays(surveys, strays) + describe_void(surveys) + describe_resaved(surveys)
    surveys = [survey.without(keys) for survey, keys in zip(surveys, strays, strict=True)]

    in_colour = is_in_colour(surveys)
    meant = _find_meant(options, names, known, in_colour)
    named = names.by_colour if in_colour else names.by_index
    ignored = {value for value, name in named.items() if is_ignored(name)}
    if in_colour:
        paints = known.values - {0} if known and known.two_classes and known.in_colour else set()
        paints = paints or {colour for colour, name in named.items() if colour and is_class(name)}
        masks = read_as_colours(surveys, meant, usual_paint=min(paints) if len(paints) == 1 else None)
    else:
        masks, whitened = whiten(read_as_indices(surveys, meant), meant)
        notes += whitened
        ignored |= set() if options.ignore_index is None else {options.ignore_index}
    if known and known.in_colour == in_colour:
        ignored |= {value for value in known.ignored if value not in named}
    palette = {} if in_colour else find_palette(surveys) or {}
    return Meaning(
        masks=masks,
        background=0,
        ignored=frozenset(ignored),
        names=names,
        named=named,
        palette=palette,
        strays=strays,
        notes=tuple(notes),
    )


def _find_meant(options: LabelOptions, names: Names, known: Known | None, in_colour: bool) -> set[int]:
    """The values that the user or a network has spoken of."""
    named = names.by_colour if in_colour else names.by_index
    meant: set[int | None] = {value for value, name in named.items() if not is_background(name)}
    if not in_colour:
        meant -= (
            {0} if find_only_class(names) else set()
        )  # A single name is the foreground's, though on the first line.
        meant.add(options.ignore_index)
    if options.background is not None:
        given = parse_background(options.background)
        meant.add(given.colour if in_colour else given.index)
    if known and known.in_colour == in_colour:
        meant |= known.values | known.ignored
    return {value for value in meant if value is not None}


def _may_be_binary(surveys: Sequence[Survey], options: LabelOptions, names: Names, known: Known | None) -> bool:
    """Whether white may be the only class, as far as anything but the masks' values can tell."""
    if options.ignore_index in (255, 65535) or any(survey.pascal for survey in surveys):
        return False
    if known is not None:
        return known.two_classes
    # A list in order names only what the masks show, so it cannot make void of white.
    return bool(names.in_order) or count_named_classes(names) <= 1


def _find_background(
    meaning: Meaning, options: LabelOptions, names: Names, known: Known | None, closed_set: bool
) -> Meaning:
    masks = meaning.masks
    if options.background is not None:
        given = parse_background(options.background)
        drawn = select_drawn(masks)
        background = find_given(drawn, given, find_palette(drawn.surveys) or {})
        if background is None:
            background = find_given(masks, given, meaning.palette)
        if background is not None:
            return replace(meaning, background=background)
        if known is None:
            raise absent_error(masks, given)
    # A list of as many names as there are values says that each is a class.
    is_settled = closed_set or len(names.in_order) == len(masks.found - {0})
    named = dict.fromkeys(meaning.ignored, "void") | dict(meaning.named)
    if not masks.in_colour and len(named) == 1 and find_only_class(names):
        named.pop(0, None)  # A single name is the foreground's, though on the first line.
    return replace(meaning, background=guess_background(select_drawn(masks), named, may_refuse=not is_settled))


def _has_objects(meaning: Meaning, options: LabelOptions, names: Names, known: Known | None) -> bool:
    if options.mask_values is not None:
        return options.mask_values == "objects" and not is_binary(meaning.masks, meaning.ignored, True)
    if (known is not None and not known.two_classes) or count_named_classes(names) > 1:
        return False
    return are_numbered_objects(meaning.masks, meaning.background, meaning.ignored, count_named_classes(names) == 1)


def _join_objects(meaning: Meaning, surveys: Sequence[Survey], options: LabelOptions, names: Names) -> Meaning:
    """Even a single pixel is an object here, so the strays are put back."""
    masks = read_as_colours(surveys, (), None) if meaning.masks.in_colour else read_as_indices(surveys, ())
    ignored, white = set(meaning.ignored), masks.white
    if masks.in_colour:
        ignored.add(PASCAL_VOID)
    elif options.ignore_index is None and white != meaning.background and {0, white} not in masks.held():
        # White is an object's number only if the numbering comes anywhere near it.
        ignored |= {white} if max(masks.found - {white}) < white // 2 else set()
    objects = sum(len(held - ignored - {meaning.background}) for held in masks.held())
    note = f"The masks number each object, so their {objects:,} objects are one class."
    return Meaning(
        masks=join_objects(masks, meaning.background, ignored),
        background=0,
        ignored=frozenset({IGNORE} if masks.found & ignored else ()),
        names=names,
        named=name_binary(names, 1),
        palette={},
        strays=[frozenset()] * len(surveys),
        binary=True,
        objects=True,
        notes=(note, *masks.describe_ignored(ignored)),
    )


def _fold_binary(meaning: Meaning, names: Names) -> Meaning:
    """The background as 0 and the object as 1, however each mask holds them."""
    masks, white = meaning.masks, meaning.masks.white
    is_inverted = meaning.background in (1, white)

    def fold(value: int) -> int:
        return value if value in meaning.ignored else int((value != 0) != is_inverted)

    return replace(
        meaning,
        masks=masks.changed(fold),
        background=0,
        named=name_binary(names, 0 if is_inverted else white),
        palette={fold(index): colour for index, colour in meaning.palette.items()},
        binary=True,
    )


def _ignore_void(meaning: Meaning, options: LabelOptions) -> Meaning:
    """Add the value that means "ignore" by custom, unless the user has said what it is."""
    masks = meaning.masks
    void = PASCAL_VOID if masks.in_colour else masks.white
    if void in meaning.named or void == meaning.background:
        return meaning
    if masks.in_colour:
        is_void = options.ignore_index in (None, IGNORE)
    else:
        is_void = options.ignore_index is None and is_white_void(
            masks, may_refuse=count_named_classes(meaning.names) <= 1
        )
    return replace(meaning, ignored=meaning.ignored | {void}) if is_void else meaning


def _heed_no_data(meaning: Meaning, options: LabelOptions) -> Meaning:
    """Tools that burn shapes into a raster declare 0 as no-data. Beside one class it can only be the background."""
    surveys, notes = meaning.masks.surveys, list(meaning.notes)
    if declared := [survey.name for survey in surveys if survey.no_data_pixels]:
        notes.append(f"Pixels that are declared as no-data, as in {declared[0]}, are ignored.")
    declared = [survey.name for survey in surveys if survey.zero_is_no_data and 0 in survey.counts]
    is_settled = options.background is not None or is_background(meaning.named.get(0, ""))
    if not declared or 0 in meaning.ignored or (is_settled and meaning.background == 0):
        return replace(meaning, notes=tuple(notes))
    if len(meaning.masks.found - meaning.ignored - {0}) > 1:
        fix = f"If it is background, pass {spell_option('background', 0)}."
        notes.append(f"{declared[0]} declares 0 as no-data, so 0 is ignored. {fix}")
        return replace(meaning, ignored=meaning.ignored | {0}, notes=tuple(notes))
    notes.append(f"{declared[0]} declares 0 as no-data, but beside a single class 0 is read as background.")
    named = {value: name for value, name in meaning.named.items() if value}
    return replace(meaning, named=named, notes=tuple(notes))
