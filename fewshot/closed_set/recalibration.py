"""BatchNorm statistics for a merged network. The mean of the members' is not those of the mean network."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from episodes.augment import make_recipe
from episodes.catalog import open_closed_set
from episodes.files.prefetch import prefetch
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.tensor_files import add_prefix
from fewshot.closed_set.crops import Crops
from fewshot.closed_set.network import load_model
from hypercorr.compute import Compute

# Enough crops that more would hardly move a mean.
BATCHES, BATCH_SIZE = 200, 8


@torch.no_grad()
def recalibrate(merged: Checkpoint, name: Path, datapath: Path, compute: Compute) -> Checkpoint:
    """Measure them on a1 crops of the source: `BATCHES` batches, or one epoch if that is fewer."""
    model = load_model(merged, name, compute)
    source = open_closed_set(datapath, "train", merged.training_settings.get("benchmark"), table=model.table)
    crops = Crops(source, model.architecture.size, make_recipe("a1"), seed=0)
    for norm in model.network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.reset_running_stats()
            norm.train().momentum = None
    starts = range(0, min(BATCHES * BATCH_SIZE, len(source.samples)), BATCH_SIZE)
    for images, _ in prefetch(lambda start: crops.batch(range(start, start + BATCH_SIZE)), starts):
        model.logits(images)
    tensors = merged.tensors | add_prefix("network", model.network.state_dict())
    sections = merged.sections | {"merge": merged.sections["merge"] | {"recalibrated": True}}
    return replace(merged, tensors=tensors, sections=sections)
