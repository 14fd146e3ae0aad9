"""A user's own backbone or normalizer. Code is imported only when the user names it, and never because a file does."""

import pkgutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from episodes.errors import InputError
from episodes.option_names import spell_option
from hypercorr.normalizers import NORMALIZERS, Factory


@dataclass(frozen=True)
class OwnCode:
    """What Python users may give as objects, where a flag can only name it."""

    backbone: nn.Module | None = None
    normalizer: Factory | None = None

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> "OwnCode":
        """Remove the objects from `keywords`, which leaves only what settings can hold."""
        backbone = keywords.pop("backbone") if isinstance(keywords.get("backbone"), nn.Module) else None
        normalizer = keywords.pop("normalizer") if callable(keywords.get("normalizer")) else None
        return cls(backbone, normalizer)


NO_OWN_CODE = OwnCode()


def import_named(name: str, what: str, form: str) -> Any:
    """`package.module:thing`, looking in the current folder too, as `python -m` would."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the {what} {name}: {error}. Write it as package.module:{form}.") from error


def import_backbone(name: str) -> nn.Module:
    factory = import_named(name, "backbone", "function")
    module = factory if isinstance(factory, nn.Module) or not callable(factory) else factory()
    if not isinstance(module, nn.Module):
        raise InputError(f"{name} must return a torch.nn.Module, but gave {type(module).__name__}.")
    return module


def choose_normalizer(
    asked: str | Factory | None, saved: str | None, checkpoint: Path | None
) -> tuple[str | None, str | Factory | None]:
    """→ the name to record, and what to build; None for no normalizer. `saved` is the checkpoint's, if one is given."""
    own = callable(asked) or ":" in (asked or "")
    if not own and asked not in (None, "none", *NORMALIZERS):
        raise InputError(f"Unknown normalizer {asked!r}. Choose from: none, {', '.join(NORMALIZERS)}, or module:Class.")
    if checkpoint and saved not in (None, *NORMALIZERS):
        if not own:
            raise InputError(
                f"{checkpoint} was made with a normalizer of your own ({saved}), and a checkpoint never imports code. "
                f"Name it with {spell_option('normalizer', 'package.module:Class')}."
            )
    elif checkpoint and asked not in (None, saved or "none"):
        raise InputError(
            f"{checkpoint} was trained with {spell_option('normalizer', saved or 'none')}, not {asked}. Leave that "
            "out: a checkpoint describes its own model."
        )
    if callable(asked):
        return f"{asked.__module__}:{getattr(asked, '__qualname__', type(asked).__name__)}", asked
    name = saved if asked in (None, "none") else asked
    return name, import_named(str(asked), "normalizer", "Class") if own else name
