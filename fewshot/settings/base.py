"""What all settings share: their ranges, and their spelling as flags and as keywords."""

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from episodes.errors import InputError
from episodes.option_names import spell_option

# The papers resize images, and score masks, at this square.
BENCHMARK_SIZE = 400

Kind = TypeVar("Kind", bound="Settings")


@dataclass(frozen=True, kw_only=True)
class Settings:
    RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        **dict.fromkeys(["bsz", "episodes", "runs", "val_every", "val_episodes", "save_every"], (1, 10**7)),
        **dict.fromkeys(["steps", "niter", "seed", "views", "tile"], (0, math.inf)),
        **dict.fromkeys(["branch_steps", "donor", "images"], (1, math.inf)),
        **dict.fromkeys(["lr", "branch_lr", "tfi_lr"], (1e-12, 10)),
        "cache_gb": (0, 10**6),
        "size": (32, 1024),
        "score_size": (32, 4096),
        "fold": (0, 4),
        "nworker": (0, 256),
    }

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "nshot" and value == ():
                raise InputError(f"{spell_option('nshot')} needs a number, such as 1 or 5.")
            low, high = self.RANGES.get(field.name, (-math.inf, math.inf))
            if isinstance(value, int | float) and not low <= value <= high:
                allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"{spell_option(field.name)} must be {allowed}, not {value}.")
            choices = [
                choice for kind in types_in(field.type) if get_origin(kind) is Literal for choice in get_args(kind)
            ]
            if choices and value is not None and value not in choices:
                raise InputError(f"Unknown {field.name} {value!r}. Choose from: {', '.join(choices)}.")

    @classmethod
    def from_keywords(cls: type[Kind], **keywords: Any) -> Kind:
        """From Python's looser spelling: text for a path, and one value or a list for several."""
        declared = {field.name: field.type for field in fields(cls)}
        return cls(**{name: convert_keyword(value, declared.get(name)) for name, value in keywords.items()})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def types_in(annotation: Any) -> tuple[Any, ...]:
    """The annotation and its arguments, such as a union's members."""
    return annotation, *get_args(annotation)


def takes_paths(annotation: Any) -> bool:
    return Path in types_in(annotation)


def convert_keyword(value: Any, annotation: Any) -> Any:
    if value is not None and get_origin(annotation) is tuple:
        several = [value] if isinstance(value, str | os.PathLike | int | float) else value
        return tuple(convert_keyword(each, get_args(annotation)[0]) for each in several)
    return Path(value).expanduser() if value is not None and takes_paths(annotation) else value
