"""From settings, or a checkpoint, to a method that is ready to run."""

import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from episodes.errors import InputError
from fewshot.checkpoints.file import Architecture, Checkpoint
from fewshot.checkpoints.tensor_files import prefixed, read_tensors, under
from fewshot.models.plugins import choose_normalizer, import_backbone
from fewshot.models.shipped import BACKBONES, with_shipped_weights
from fewshot.settings import ModelSettings, NetworkSettings, flag
from hypercorr.adaptation import ADAPTATIONS, PaperSchedule
from hypercorr.backbone import Backbone
from hypercorr.backbone.zoo import full_name
from hypercorr.compute import Compute
from hypercorr.methods import METHODS, Method
from hypercorr.methods.correlation.method import CorrelationMethod
from hypercorr.normalizers import Factory

TRAINING_FREE = "ridge"


@dataclass(frozen=True)
class Model:
    method: Method
    architecture: Architecture

    @property
    def compute(self) -> Compute:
        return self.method.backbone.compute

    def checkpoint(self, tensors: dict[str, Tensor], **sections: Any) -> Checkpoint:
        backbone = prefixed("backbone", self.method.backbone.own_state or {})
        return Checkpoint(self.architecture, backbone | prefixed("head", self.method.state_dict()) | tensors, sections)

    def adapting(self, tfi: str | None = None, rate: float | None = None) -> "Model":
        """Have the method adapt at test time: as asked, else as the checkpoint says, else as it does by default."""
        method, saved = self.method, self.architecture
        tfi = tfi or saved.tfi or ("support" if saved.options.get("learned_probe") else method.default_tfi)
        if tfi not in ADAPTATIONS:
            raise InputError(f"Unknown adaptation --tfi {tfi}. Choose from: {', '.join(ADAPTATIONS)}.")
        if tfi != "none" and not isinstance(method, CorrelationMethod):
            raise InputError(f"{saved.method} is fitted to the supports already, and takes no --tfi {tfi}.")
        if tfi not in method.adaptations:
            raise InputError(f"--tfi {tfi} tunes PATNet's anchors, and {saved.method} has none. Use --tfi support.")
        if rate and tfi != "paper":
            raise InputError(f"--tfi-lr is the rate of --tfi paper, not of --tfi {tfi}. Leave it out.")
        rate = (rate or saved.tfi_lr) if tfi == "paper" else None
        if isinstance(method, CorrelationMethod):
            method.adaptation = PaperSchedule(rate) if rate else ADAPTATIONS[tfi]()
        return Model(method, replace(saved, tfi=tfi, tfi_lr=rate))


def build_model(
    settings: ModelSettings,
    module: nn.Module | None = None,
    normalizer: Factory | None = None,
    *,
    seed: int | None = None,
    meta: bool = False,
) -> Model:
    """The model, not yet `adapting`. `module` and `normalizer` stand in for those that the settings name.

    Only with a `seed` may a head start untrained. `meta` gives it a probe to learn, if it has none.
    """
    if seed is None and module is None:
        settings = with_shipped_weights(settings)
    compute = Compute.choose(settings.device, settings.precision)
    checkpoint = Checkpoint.read(settings.load) if settings.load else None
    own_module = module is not None or ":" in (settings.backbone or "")
    if checkpoint and checkpoint.architecture.closed_set:
        raise InputError(f"{settings.load} is a closed-set network. Use it with `fewshot closed-set`.")
    if checkpoint:
        refuse_conflicts(settings, checkpoint.architecture, own_module)
    name = checkpoint.architecture.method if checkpoint else settings.method or TRAINING_FREE
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    kind = METHODS[name]
    if kind.needs_training and not checkpoint and seed is None:
        shipped = f" Ours fit only the pretrained {BACKBONES[name]}." if name in BACKBONES else ""
        raise InputError(
            f"{name} needs trained weights.{shipped} Give a checkpoint with --load (in Python, weights=), such as the "
            f"best.safetensors of `fewshot train`, or use {TRAINING_FREE}, which needs none."
        )
    checkpoint = checkpoint or Checkpoint(
        Architecture(method=name, backbone=settings.backbone or kind.default_backbone, size=kind.default_size), {}
    )
    saved = checkpoint.architecture
    options = saved.options | {key: value for key in ("levels", "combine") if (value := getattr(settings, key))}
    trained_size = options.pop("support_size", None) or saved.size
    label, factory = choose_normalizer(normalizer or settings.normalizer, options.get("normalizer"), settings.load)
    options |= {key: value for key, value in {"normalizer": label, "learned_probe": meta}.items() if value}
    for key in options.keys() - inspect.signature(kind).parameters.keys():
        raise InputError(f"{name} has no setting {flag('meta' if key == 'learned_probe' else key)}. Leave it out.")

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        if own_module and module is None:
            module = import_backbone(str(settings.backbone))
        backbone = build_backbone(settings, checkpoint, module, compute)
        method = kind(backbone, **options | ({"normalizer": factory} if factory else {}))
    if settings.load:
        new = {} if saved.options.get("learned_probe") else prefixed("probe", under("probe", method.state_dict()))
        load_weights(method, new | checkpoint.weights, settings.load)
    size = settings.size or saved.size
    predicts_with_ours = checkpoint.sections and seed is None
    if predicts_with_ours and isinstance(method, CorrelationMethod) and method.support_size_for(size, trained_size):
        method.support_size = options["support_size"] = trained_size
    architecture = replace(
        saved,
        backbone=(settings.backbone or backbone.name) if own_module else backbone.name,
        size=size,
        own_module=own_module,
        backbone_checksum=backbone.checksum,
        taps=backbone.taps,
        options=options | ({"levels": method.levels} if hasattr(method, "levels") else {}),
    )
    return Model(method.to(compute.device).eval(), architecture)


def build_backbone(settings: ModelSettings, checkpoint: Checkpoint, module: nn.Module | None, on: Compute) -> Backbone:
    saved = checkpoint.architecture
    state = under("backbone", checkpoint.tensors) or None
    if state is None and settings.backbone_weights:
        state = read_tensors(settings.backbone_weights)[0]
    source = saved.backbone if module is None else module
    pretrained = settings.pretrained or settings.load is not None
    backbone = Backbone(source, settings.taps or saved.taps, state=state, pretrained=pretrained, compute=on)
    if saved.backbone_checksum not in (None, backbone.checksum):
        raise InputError(
            f"{settings.load} was made with other weights for {saved.backbone} than "
            f"{settings.backbone_weights or 'those found now'}. Give the original ones with --backbone-weights."
        )
    if saved.taps and backbone.taps != saved.taps:
        raise InputError(f"{settings.load} was made with taps {saved.taps}. Leave --taps out.")
    return backbone


def refuse_conflicts(settings: NetworkSettings, saved: Architecture, own_module: bool) -> None:
    if saved.own_module and not own_module:
        raise InputError(
            f"{settings.load} was made with a backbone of your own ({saved.backbone}), and a checkpoint never imports "
            "code. Name it with --backbone package.module:function (in Python, backbone=)."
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
                f"{flag(name)} {getattr(settings, name) or ''}. Leave that out: a checkpoint describes its own model."
            )


def load_weights(network: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"{path} is a checkpoint for another model, or is incomplete. {detail}") from error
