"""The first step of building a model: what the settings and a checkpoint, taken together, ask for."""

from dataclasses import replace

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.header import Architecture
from fewshot.settings import ModelSettings, NetworkSettings
from hypercorr.backbone.zoo import full_name
from hypercorr.methods import METHODS

TRAINING_FREE = "ridge"


def choose_base_architecture(settings: ModelSettings, saved: Architecture | None, own_module: bool) -> Architecture:
    """The checkpoint's architecture, if the settings agree with it, or else the defaults of the method they name."""
    if saved and saved.closed_set:
        raise InputError(f"{settings.load} is a closed-set network. Use it with `fewshot closed-set`.")
    if saved:
        refuse_conflicts(settings, saved, own_module)
        return saved
    name = settings.method or TRAINING_FREE
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    kind = METHODS[name]
    return Architecture(method=name, backbone=settings.backbone or kind.default_backbone, size=kind.default_size)


def resolve_architecture(
    base: Architecture, settings: ModelSettings, own_module: bool, normalizer: str | None, learned_probe: bool
) -> Architecture:
    """`base` with the size and options that are asked for. What only the built networks can tell is added later."""
    asked = {
        "levels": settings.levels,
        "combine": settings.combine,
        "effort": getattr(settings, "effort", None),  # Training has none.
        "normalizer": normalizer,
        "learned_probe": learned_probe,
    }
    options = base.options | {name: value for name, value in asked.items() if value}
    options.pop("support_size", None)  # It follows from the size, which may have changed.
    unknown = [name for name in options if name not in METHODS[base.method].option_names]
    if unknown:
        setting = "meta" if unknown[0] == "learned_probe" else unknown[0]
        raise InputError(f"{base.method} has no setting {spell_option(setting)}. Leave it out.")
    return replace(base, size=settings.size or base.size, own_module=own_module, options=options)


def refuse_conflicts(settings: NetworkSettings, saved: Architecture, own_module: bool) -> None:
    if saved.own_module and not own_module:
        raise InputError(
            f"{settings.load} was made with a backbone of your own ({saved.backbone}), and a checkpoint never imports "
            f"code. Name it with {spell_option('backbone', 'package.module:function')}."
        )
    other_backbone = not saved.own_module and (
        own_module or (settings.backbone and full_name(settings.backbone) != saved.backbone)
    )
    levels = getattr(settings, "levels", ())
    conflicts = {
        "method": settings.method not in (None, saved.method),
        "backbone": other_backbone,
        "levels": levels and list(levels) != saved.options.get("levels"),
    }
    for name, conflict in conflicts.items():
        if conflict:
            raise InputError(
                f"{settings.load} is a checkpoint for {saved.method} on {saved.backbone}, which does not agree with "
                f"{spell_option(name, getattr(settings, name))}. Leave that out: a checkpoint describes its own model."
            )
