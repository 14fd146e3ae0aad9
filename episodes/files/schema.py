"""JSON from a file that anyone may have written, checked against the types that declare its format."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

Ranges = Mapping[str, tuple[float, float]]

_WORDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false", NoneType: "null"}


def parsed(value: Any, kind: Any, where: str, ranges: Ranges) -> Any:
    """`value` as a `kind`, or a ValueError that names the field.

    `ranges` bounds the numbers in the fields of each name. A dataclass takes no fields but its own, whereas a
    TypedDict passes over others.
    """
    if kind in _WORDS:
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise _wrong(value, where, _WORDS[kind])
        if kind in (int, float) and (limits := ranges.get(where.rpartition(".")[2])):
            require(limits[0] <= value <= limits[1], f"{where} must be from {limits[0]} to {limits[1]}")
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for other in arguments[1:]:
            with suppress(ValueError):
                return parsed(value, other, where, ranges)
        return parsed(value, arguments[0], where, ranges)
    if origin is Literal and value not in arguments:
        raise _wrong(value, where, f"one of {', '.join(map(str, arguments))}")
    if origin is Literal or kind is Any:
        return value
    if origin in (list, tuple, Sequence):
        counted = origin is tuple and ... not in arguments
        if not isinstance(value, list) or (counted and len(value) != len(arguments)):
            raise _wrong(value, where, f"a list of {len(arguments)}" if counted else "a list")
        items = [parsed(item, arguments[place if counted else 0], where, ranges) for place, item in enumerate(value)]
        return tuple(items) if origin is tuple else items
    if not isinstance(value, dict):
        raise _wrong(value, where, "a JSON object")
    if origin is dict:
        return {key: parsed(item, arguments[1], where, ranges) for key, item in value.items()}
    declared, required = _declared(kind)
    for name in sorted(required - value.keys()):
        raise ValueError(f"{where}.{name} is missing")
    known = {name: parsed(value[name], each, f"{where}.{name}", ranges) for name, each in declared if name in value}
    for name in sorted(value.keys() - known.keys()) if is_dataclass(kind) else ():
        raise ValueError(f"{where} has the unknown field {reprlib.repr(name)}")
    return kind(**known)


def require(condition: object, problem: str) -> None:
    """For what types cannot say, such as that two fields agree."""
    if not condition:
        raise ValueError(problem)


@cache
def _declared(kind: Any) -> tuple[list[tuple[str, Any]], set[str]]:
    """Each field's type, and the fields that must be there."""
    if is_typeddict(kind):
        required = set(kind.__required_keys__)
    else:
        required = {each.name for each in fields(kind) if each.default is each.default_factory is MISSING}
    return list(get_type_hints(kind).items()), required


def _wrong(value: object, where: str, expected: str) -> ValueError:
    return ValueError(f"{where} must be {expected}, not {reprlib.repr(value)}")
