"""Put a trained head in the package: in float16, and with no optimizer and no path."""

from pathlib import Path

import tyro

from fewshot.checkpoint import Checkpoint
from fewshot.settings import TrainSettings
from fewshot.shipped import BACKBONES, FOLDER
from fewshot.tensor_files import prefixed


def ship(checkpoint: tyro.conf.Positional[Path]) -> None:
    trained = Checkpoint.read(checkpoint)
    model = trained.architecture
    if BACKBONES.get(model.method) != model.backbone:
        raise SystemExit(f"The package has no place for {model.method} on {model.backbone}. See fewshot/shipped.py.")
    paths = dict.fromkeys(["logpath", "load", "backbone_weights", "mixing_pictures"])
    settings = trained.training_settings | paths | {"datapath": str(TrainSettings.datapath)}
    sections = trained.sections | {"training": trained.sections["training"] | {"settings": settings}}
    sections.pop("merge", None)
    weights = {key: value.half() if value.is_floating_point() else value for key, value in trained.weights.items()}
    Checkpoint(model, prefixed("head", weights), sections).save(FOLDER / f"{model.method}.safetensors")


if __name__ == "__main__":
    tyro.cli(ship, description=__doc__)
