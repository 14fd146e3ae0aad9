"""A network of segmentation_models.pytorch, with its normalizers, classes and preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from episodes.errors import InputError
from episodes.readers.closed_set.table import ClassTable
from fewshot.checkpoints.ancestry import digest
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.header import Architecture
from fewshot.checkpoints.tensor_files import add_prefix, read_tensors
from fewshot.models.build import load_weights, suggesting_local_weights
from fewshot.models.plugins import choose_normalizer
from fewshot.settings import NetworkSettings
from hypercorr.backbone.zoo import create_network, full_name, load_state
from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.normalizers import Factory, insert_normalizers

NETWORKS = ("deeplabv3plus", "segformer")
DEFAULT_ENCODER = "resnet50"
# Its decoders need sides that divide by the encoder's widest stride.
WIDEST_STRIDE = 32


@dataclass(frozen=True)
class ClosedSetModel:
    network: nn.Module
    architecture: Architecture
    compute: Compute

    @property
    def table(self) -> ClassTable:
        return ClassTable.from_json(self.architecture.options["classes"])

    def logits(self, images: Tensor) -> Tensor:
        """images [B, 3, H, W] uint8 → float32 [B, classes, H, W]."""
        height, width = images.shape[2:]
        mean, std = (self.compute.move(torch.tensor(self.architecture.options[key])) for key in ("mean", "std"))
        inputs = (self.compute.move(images) / 255 - mean[:, None, None]) / std[:, None, None]
        inputs = F.pad(inputs, (0, -width % WIDEST_STRIDE, 0, -height % WIDEST_STRIDE), mode="replicate")
        with self.compute.running():
            logits = self.network(inputs.contiguous(memory_format=torch.channels_last))
        return logits[..., :height, :width].float()

    def checkpoint(self, tensors: dict[str, Tensor], **sections: Any) -> Checkpoint:
        return Checkpoint(self.architecture, add_prefix("network", self.network.state_dict()) | tensors, sections)


def create_model(
    settings: NetworkSettings, classes: ClassTable, scored: Sequence[int], chosen: Sequence[int], seed: int
) -> tuple[ClosedSetModel, str | None]:
    """→ the model, and a hash of its encoder if that is pretrained. SAN and SAW treat the `chosen` classes."""
    if ":" in (settings.backbone or ""):
        raise InputError("A closed-set encoder is a timm name. For a network of your own, see insert_normalizers.")
    name = full_name(settings.backbone or DEFAULT_ENCODER)
    config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    label, factory = choose_normalizer(settings.normalizer, None, None)
    options = {"classes": classes.to_json(), "scored": list(scored), "mean": config.mean, "std": config.std}
    options |= {"normalizer": label, "chosen": list(chosen)} if label else {}
    method = (settings.method or NETWORKS[0]).lower().replace("+", "plus")
    architecture = Architecture(method=method, backbone=name, size=int(settings.size or 0), options=options)

    network, state = create_bare_network(architecture, seed), None
    if settings.backbone_weights:
        state = read_tensors(settings.backbone_weights)[0]
    elif settings.pretrained:
        with suggesting_local_weights():
            state = create_network(name, True, None).state_dict()
    encoder = network.get_submodule("encoder.model")
    if state:
        load_state(encoder, state, name)
    origin = digest(encoder.state_dict()) if state else None
    return complete_model(network, architecture, factory, Compute.choose(settings.device, settings.precision)), origin


def load_model(
    checkpoint: Checkpoint,
    path: Path,
    compute: Compute,
    normalizer: str | Factory | None = None,
    size: int | None = None,
) -> ClosedSetModel:
    """The model of the `checkpoint` that was read from `path`."""
    saved = checkpoint.architecture
    if not saved.closed_set:
        raise InputError(f"{path} is a few-shot model, {saved.method}. Use it with `fewshot evaluate` or `segment`.")
    _, factory = choose_normalizer(normalizer, saved.options.get("normalizer"), path)
    model = complete_model(create_bare_network(saved, 0), replace(saved, size=size or saved.size), factory, compute)
    load_weights(model.network, checkpoint.weights, path)
    return model


def create_bare_network(architecture: Architecture, seed: int) -> nn.Module:
    try:
        import segmentation_models_pytorch as smp
    except ImportError as error:
        raise InputError("Closed-set networks need an extra: pip install segmentation-models-pytorch") from error
    if architecture.method not in NETWORKS:
        raise InputError(f"Unknown closed-set method {architecture.method!r}. Choose from: {', '.join(NETWORKS)}.")
    encoder, classes = f"tu-{full_name(architecture.backbone)}", len(architecture.options["classes"]["names"])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        try:
            return smp.create_model(architecture.method, encoder, encoder_weights=None, classes=classes)
        except Exception as error:  # timm and smp refuse an unsuitable encoder in many ways.
            raise ModelError(
                f"{architecture.backbone} cannot be the encoder of {architecture.method} ({error}). Try a ResNet."
            ) from error


def complete_model(
    network: nn.Module, architecture: Architecture, normalizer: str | Factory | None, on: Compute
) -> ClosedSetModel:
    if normalizer:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # Encoders that are to be averaged must start alike.
            classes = len(architecture.options["classes"]["names"])
            insert_normalizers(network, normalizer, classes, architecture.options["chosen"])
    network.to(on.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return ClosedSetModel(network.eval(), architecture, on)
