"""Put the mean of trained heads in the package: in float16, and with no adapter, no optimizer and no path."""

from dataclasses import replace
from pathlib import Path

import torch
import tyro

from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import add_prefix
from fewshot.models.shipped import BACKBONES, FOLDER
from fewshot.settings import TrainSettings


def ship(checkpoints: tyro.conf.Positional[tuple[Path, ...]]) -> None:
    members = [Checkpoint.read(path) for path in checkpoints]
    first = members[0]
    model = first.architecture
    if BACKBONES.get(model.method) != model.backbone:
        raise SystemExit(
            f"The package has no place for {model.method} on {model.backbone}. See fewshot/models/shipped.py."
        )
    if any(member.architecture.options.get("normalizer") not in (None, "adapter") for member in members):
        raise SystemExit("An adapter can be left out, but a head needs the normalizer that it was trained with.")
    model = replace(model, options={key: value for key, value in model.options.items() if key != "normalizer"})
    paths = dict.fromkeys(["logpath", "load", "backbone_weights", "mixing_pictures"])
    settings = first.training_settings | paths | {"datapath": str(TrainSettings.datapath)}
    sections = {
        "training": first.sections["training"] | {"settings": settings, "best": None},
        "lineage": {"runs": [run for member in members for run in member.ancestry.runs]},
    }
    keys = [key for key in first.weights if not key.startswith("normalizer.")]
    weights = {key: torch.stack([member.weights[key] for member in members]).mean(0).half() for key in keys}
    Checkpoint(model, add_prefix("head", weights), sections).save(FOLDER / f"{model.method}.safetensors")


if __name__ == "__main__":
    tyro.cli(ship, description=__doc__)
