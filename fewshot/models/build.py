"""From settings, or a checkpoint, to a method that is ready to run: resolve its architecture, create it, load it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.header import Architecture
from fewshot.checkpoints.tensor_files import add_prefix, read_tensors, under
from fewshot.models.architecture import TRAINING_FREE, choose_base_architecture, resolve_architecture
from fewshot.models.model import Model
from fewshot.models.plugins import NO_OWN_CODE, OwnCode, choose_normalizer, import_backbone
from fewshot.models.shipped import BACKBONES, is_shipped, set_presence_test, with_shipped_weights
from fewshot.settings import ModelSettings
from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.errors import DownloadError, ModelError
from hypercorr.methods import METHODS, Method


def build_model(settings: ModelSettings, own: OwnCode = NO_OWN_CODE, *, checkpoint: Checkpoint | None = None) -> Model:
    """A model to predict with, not yet `adapting`. A method that needs training must have trained weights.

    Args:
        own: stands in for the backbone and the normalizer that the settings name.
        checkpoint: what `settings.load` holds, if the caller has read it already.
    """
    if own.backbone is None:
        settings = with_shipped_weights(settings)
    checkpoint = checkpoint or (Checkpoint.read(settings.load) if settings.load else None)
    if not checkpoint:
        refuse_untrained(settings.method or TRAINING_FREE)
    elif is_shipped(settings.load):
        checkpoint = set_presence_test(checkpoint, True)
    model = assemble(settings, checkpoint, own)
    # The released PATNet and HSNet, which have no sections, keep the behaviour of their own code at every size.
    if not checkpoint or checkpoint.sections:
        saved = checkpoint.architecture if checkpoint else model.architecture
        model.method.adjust_to_size(model.architecture.size, saved.options.get("support_size") or saved.size)
    return with_resolved_options(model)


def build_trainable(
    settings: ModelSettings, *, seed: int, meta: bool = False, checkpoint: Checkpoint | None = None
) -> Model:
    """A model to train: that of `settings.load`, or else one with weights drawn from `seed`.

    Args:
        meta: gives it a probe to learn, if it has none.
        checkpoint: what `settings.load` holds, if the caller has read it already.
    """
    checkpoint = checkpoint or (Checkpoint.read(settings.load) if settings.load else None)
    checkpoint = checkpoint and set_presence_test(checkpoint, False)
    return with_resolved_options(assemble(settings, checkpoint, seed=seed, meta=meta))


def assemble(
    settings: ModelSettings,
    checkpoint: Checkpoint | None,
    own: OwnCode = NO_OWN_CODE,
    seed: int = 0,
    meta: bool = False,
) -> Model:
    compute = Compute.choose(settings.device, settings.precision)

    module, normalizer = own.backbone, own.normalizer or settings.normalizer
    own_module = module is not None or ":" in (settings.backbone or "")
    base = choose_base_architecture(settings, checkpoint.architecture if checkpoint else None, own_module)
    label, factory = choose_normalizer(normalizer, base.options.get("normalizer"), settings.load)
    architecture = resolve_architecture(base, settings, own_module, label, learned_probe=meta)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if own_module and module is None:
            module = import_backbone(str(settings.backbone))
        backbone = create_backbone(settings, architecture, checkpoint, module, compute)
        options = architecture.options | ({"normalizer": factory} if factory else {})
        method = METHODS[architecture.method](backbone, **options)

    if checkpoint:
        load_method(method, checkpoint, settings.load)
    name = (settings.backbone or backbone.name) if own_module else backbone.name
    built = replace(architecture, backbone=name, backbone_checksum=backbone.checksum, taps=backbone.taps)
    return Model(method.to(compute.device).eval(), built)


def refuse_untrained(name: str) -> None:
    if name in METHODS and METHODS[name].needs_training:
        shipped = f" Ours fit only the pretrained {BACKBONES[name]}." if name in BACKBONES else ""
        raise InputError(
            f"{name} needs trained weights.{shipped} Give {spell_option('load')} (a Segmenter's `weights`) a "
            f"checkpoint, such as the best.safetensors of `fewshot train`, or use {TRAINING_FREE}, which needs none."
        )


def with_resolved_options(model: Model) -> Model:
    options = {**model.architecture.options, **model.method.resolved_options()}
    return Model(model.method, replace(model.architecture, options=options))


def create_backbone(
    settings: ModelSettings,
    architecture: Architecture,
    checkpoint: Checkpoint | None,
    module: nn.Module | None,
    compute: Compute,
) -> Backbone:
    """Its weights are the checkpoint's if that holds any, else those of `backbone_weights`, else its own."""
    state = (under("backbone", checkpoint.tensors) if checkpoint else None) or None
    if state is None and settings.backbone_weights:
        state = read_tensors(settings.backbone_weights)[0]
    source = architecture.backbone if module is None else module
    pretrained = settings.pretrained or checkpoint is not None
    taps = settings.taps or architecture.taps
    with suggesting_local_weights():
        backbone = Backbone(source, taps, state=state, pretrained=pretrained, compute=compute)
    if architecture.backbone_checksum not in (None, backbone.checksum):
        raise InputError(
            f"{settings.load} was made with other weights for {architecture.backbone} than "
            f"{settings.backbone_weights or 'those found now'}. Give the original ones with "
            f"{spell_option('backbone_weights')}."
        )
    if architecture.taps and backbone.taps != architecture.taps:
        raise InputError(f"{settings.load} was made with taps {architecture.taps}. Leave {spell_option('taps')} out.")
    return backbone


@contextmanager
def suggesting_local_weights() -> Iterator[None]:
    """If a backbone cannot be downloaded, say how to give a file of its weights."""
    try:
        yield
    except DownloadError as error:
        raise ModelError(f"{error} Name the file with {spell_option('backbone_weights')}.") from error


def load_method(method: Method, checkpoint: Checkpoint, path: Path | None) -> None:
    """Meta-training may start from a checkpoint with no probe, and then keeps the new one's first values."""
    weights = checkpoint.weights
    if not checkpoint.architecture.options.get("learned_probe"):
        weights = add_prefix("probe", under("probe", method.state_dict())) | weights
    load_weights(method, weights, path)


def load_weights(network: nn.Module, state: dict[str, Tensor], path: Path | None) -> None:
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"{path} is a checkpoint for another model, or is incomplete. {detail}") from error
