"""Episodic training as a task for the loop."""

from collections.abc import Iterator

import torch
from torch import Tensor

from episodes.files.prefetch import prefetch
from episodes.sampling.loader import Augmentation, Batch, Loader
from episodes.sampling.sampler import Episode, Sampler
from fewshot.evaluation.scoring import score_episodes
from fewshot.models.model import Model
from fewshot.settings import TrainSettings
from fewshot.training.masks import draw_source_images
from fewshot.training.meta import MetaLearning
from fewshot.training.task import Part, split, step_indices
from hypercorr.normalizers import fit_masks, record_losses

DECODED_IMAGE_BYTES = 64 * 10**6  # Holds a small data set whole. In a large one, an image seldom recurs soon.
MASK_PASSES, MASK_IMAGES = 2, 100  # ISW keeps only the covariances that react in every pass, so it needs two.


class EpisodicTask:
    def __init__(
        self,
        model: Model,
        sampler: Sampler,
        augmentation: Augmentation | None,
        validation: list[Episode],
        settings: TrainSettings,
    ) -> None:
        self.model, self.sampler, self.validation, self.settings = model, sampler, validation, settings
        # Validation scores what is trained: with the adaptation only if that is being learned.
        self.network = model.method.with_adaptation(MetaLearning(settings.meta)) if settings.meta else model.method
        size = model.architecture.size
        self.loader = Loader(size, size, DECODED_IMAGE_BYTES, augmentation)
        self.validation_loader = Loader(size, size, memory=0)
        self.masks_checked = False

    def optimizer(self) -> torch.optim.Optimizer:
        groups = self.network.parameter_groups(self.settings.lr)
        return torch.optim.Adam(groups, self.settings.lr, fused=True)

    def batches(self, steps: range) -> Iterator[Batch]:
        def load(step: int) -> Batch:
            indices = step_indices(step, self.settings.bsz)
            return self.loader.batch([self.sampler[index] for index in indices], indices[0])

        return prefetch(load, steps, self.settings.nworker)

    def before_step(self, step: int) -> None:
        """ISW needs no warm-up here, as the backbone is trained already."""
        if self.masks_checked:
            return
        self.masks_checked = True
        samples, size = self.sampler.dataset.samples, self.model.architecture.size
        images = draw_source_images(
            lambda index: samples[index].read(size)[0], len(samples), MASK_IMAGES, self.settings
        )
        fit_masks(self.network, self.network.run_normalizers, images, MASK_PASSES, self.settings.seed)

    def parts(self, batch: Batch) -> list[Part]:
        at_once = max(1, self.model.compute.at_once(batch.queries) // self.sampler.shots)
        return split(batch, batch.query_masks, at_once, self.settings.bsz)

    def losses(self, part: Part) -> dict[str, Tensor]:
        batch = part.inputs
        with record_losses(self.network, part.truth) as others:
            logits = self.network.predict(self.network.prepare(batch.supports, batch.support_masks), batch.queries)
        return part.losses(logits, others.weighted())

    def validate(self) -> dict[str, float]:
        if not self.validation:
            return {}
        workers = self.settings.nworker
        scores = score_episodes(self.network, self.validation, self.validation_loader, "validate", workers=workers)
        return {"mIoU": scores.miou, "FB-IoU": scores.fb_iou}
