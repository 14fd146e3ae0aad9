"""BatchNorm statistics for a merged network. The mean of the members' is not those of the mean network."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from episodes.augment import make_recipe
from episodes.files.prefetch import prefetch
from episodes.scenes import open_scenes
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import prefixed
from fewshot.closed_set.crops import Crops
from fewshot.closed_set.model import load_model
from fewshot.settings import MergeSettings, NetworkSettings

BATCHES, BATCH_SIZE = 200, 8


@torch.no_grad()
def recalibrated(merged: Checkpoint, name: Path, settings: MergeSettings) -> Checkpoint:
    """Measure them on a1 crops of the source: `BATCHES` batches, or one epoch if that is fewer."""
    model = load_model(settings.as_kind(NetworkSettings, load=name), checkpoint=merged)
    benchmark = merged.training_settings.get("benchmark")
    source = open_scenes(Path(str(settings.recalibrate)), "train", benchmark, classes=model.classes)
    crops = Crops(source, model.architecture.size, make_recipe("a1"), seed=0)
    for norm in model.network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.reset_running_stats()
            norm.train().momentum = None
    starts = range(0, min(BATCHES * BATCH_SIZE, len(source.scenes)), BATCH_SIZE)
    for images, _ in prefetch(lambda start: crops.batch(range(start, start + BATCH_SIZE)), starts):
        model.logits(images)
    return replace(merged, tensors=prefixed("network", model.network.state_dict()))
