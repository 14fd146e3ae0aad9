"""Episodic training as a task for the loop."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.dataset import IGNORE
from episodes.loader import Augmentation, Batch, Loader
from episodes.prefetch import prefetch
from episodes.sampler import Episode, Sampler
from fewshot.checkpoint import Checkpoint
from fewshot.evaluation.scoring import score_episodes
from fewshot.model import Model
from fewshot.run_folder import recorded
from fewshot.settings import TrainSettings

DECODED_IMAGE_BYTES = 64 * 10**6


class EpisodicTask:
    def __init__(self, model: Model, sampler: Sampler, validation: list[Episode], settings: TrainSettings) -> None:
        self.model, self.sampler, self.validation, self.settings = model, sampler, validation, settings
        self.network = model.method
        size = model.architecture.size
        augmentation = Augmentation(settings.seed, settings.views) if settings.augment else None
        self.loader = Loader(size, size, DECODED_IMAGE_BYTES, augmentation)
        self.validation_loader = Loader(size, size, memory=0)

    def batches(self, steps: range) -> Iterator[Batch]:
        def load(step: int) -> Batch:
            indices = range(step * self.settings.bsz, (step + 1) * self.settings.bsz)
            return self.loader.batch([self.sampler[index] for index in indices], indices.start)

        return prefetch(load, steps, self.settings.nworker)

    def losses(self, batch: Batch) -> Iterator[dict[str, Tensor]]:
        """Cross-entropy, averaged over the labelled pixels of the whole batch."""
        compute = self.model.compute
        labelled = max(1, int(torch.count_nonzero(batch.query_masks != IGNORE)))
        step = max(1, compute.at_once(batch.queries) // self.sampler.shots)
        for start in range(0, len(batch.queries), step):
            part = batch[start : start + step]
            logits = self.network.predict(self.network.prepare(part.supports, part.support_masks), part.queries)
            truth = compute.move(part.query_masks).long()
            yield {"loss": F.cross_entropy(logits, truth, ignore_index=IGNORE, reduction="none").sum() / labelled}

    def validate(self) -> dict[str, float]:
        if not self.validation:
            return {}
        workers = self.settings.nworker
        scores = score_episodes(self.network, self.validation, self.validation_loader, "validate", workers=workers)
        return {"mIoU": scores.miou, "FB-IoU": scores.fb_iou}

    def checkpoint(self, tensors: dict[str, Tensor], progress: dict[str, Any]) -> Checkpoint:
        return self.model.checkpoint(tensors, training=progress | {"settings": recorded(self.settings)})
