"""Closed-set training as a task for the loop."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from episodes.files.prefetch import prefetch
from episodes.readers.closed_set.dataset import ClosedSet
from fewshot.closed_set.crops import Crops
from fewshot.closed_set.ensemble import Ensemble
from fewshot.closed_set.evaluation import score_images
from fewshot.closed_set.network import ClosedSetModel
from fewshot.settings import ClosedSetTrainSettings
from fewshot.training.masks import draw_source_images
from fewshot.training.task import Part, split, step_indices
from hypercorr.normalizers import fit_masks, record_losses

# ReVT's and RobustNet's.
RATES = {"adamw": 2e-4, "sgd": 0.01}
# In the encoder's rates. The decoder starts from noise, and has further to go.
DECODER_RATE = 10
# ISW fits its masks after this share of the steps, in so many passes over at most so many images.
MASK_WARM_UP, MASK_PASSES, MASK_IMAGES = 0.1, 10, 500


class ClosedSetTask:
    def __init__(
        self, model: ClosedSetModel, crops: Crops, validation: ClosedSet, settings: ClosedSetTrainSettings
    ) -> None:
        self.model, self.crops, self.validation, self.settings = model, crops, validation, settings
        self.network = model.network
        self.masks_checked = False

    def optimizer(self) -> torch.optim.Optimizer:
        rate = self.settings.lr or RATES[self.settings.optimizer]
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(self.network.parameters(), rate, momentum=0.9, weight_decay=5e-4, fused=True)
        encoder = list(self.network.get_submodule("encoder").parameters())
        rest = [each for name, each in self.network.named_parameters() if not name.startswith("encoder.")]
        groups: list[dict[str, Any]] = [{"params": encoder}, {"params": rest, "lr": DECODER_RATE * rate}]
        return torch.optim.AdamW(groups, rate, weight_decay=0.01, fused=True)

    def batches(self, steps: range) -> Iterator[tuple[Tensor, Tensor]]:
        settings = self.settings
        return prefetch(lambda step: self.crops.batch(step_indices(step, settings.bsz)), steps, settings.nworker)

    def before_step(self, step: int) -> None:
        """ISW warms up, fits its masks and goes on."""
        if not self.masks_checked and step >= int(MASK_WARM_UP * (self.settings.steps or 0)):
            self.masks_checked, crops = True, self.crops
            images = draw_source_images(
                lambda index: crops.scaled(index)[0], len(crops.samples), MASK_IMAGES, self.settings
            )
            fit_masks(self.network, self.model.logits, images, MASK_PASSES, self.settings.seed)

    def parts(self, batch: tuple[Tensor, Tensor]) -> list[Part]:
        """BatchNorm needs the batch whole."""
        return split(*batch, len(batch[0]), self.settings.bsz)

    def losses(self, part: Part) -> dict[str, Tensor]:
        with record_losses(self.network, part.truth) as others:
            logits = self.model.logits(part.inputs)
        return part.losses(logits, others.weighted())

    def validate(self) -> dict[str, float]:
        if not self.validation.samples:
            return {}
        return {"mIoU": score_images(Ensemble([self.model]), self.validation, "validate", self.settings.nworker).miou}
