"""One closed-set network or several, as they predict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from episodes.augment import fit_size
from episodes.errors import InputError
from episodes.images import resize_image
from episodes.option_names import spell_option
from fewshot.checkpoints.file import Checkpoint
from fewshot.closed_set.network import ClosedSetModel, load_model
from fewshot.models.plugins import NO_OWN_CODE, OwnCode
from fewshot.settings import EnsembleSettings
from hypercorr.compute import Compute


class Ensemble:
    """The mean of its models' probabilities. Usually there is one."""

    def __init__(self, models: Sequence[ClosedSetModel]) -> None:
        self.models, self.model = models, models[0]
        self.table = self.model.table

    @classmethod
    def load(
        cls, settings: EnsembleSettings, own: OwnCode = NO_OWN_CODE, checkpoints: Sequence[Checkpoint] = ()
    ) -> "Ensemble":
        """`checkpoints` are what `settings.load` holds, if the caller has read them already."""
        if not settings.load:
            raise InputError(f"Give {spell_option('load')} a closed-set checkpoint.")
        compute, normalizer = Compute.choose(settings.device, settings.precision), own.normalizer or settings.normalizer
        models: list[ClosedSetModel] = []
        for path, checkpoint in zip(settings.load, checkpoints or map(Checkpoint.read, settings.load), strict=True):
            model = load_model(checkpoint, path, compute, normalizer, settings.size)
            if models and (model.table, model.architecture.size) != (models[0].table, models[0].architecture.size):
                raise InputError(f"{path} has other classes or another size than {settings.load[0]}.")
            models.append(model)
        return cls(models)

    def view(self, image: np.ndarray) -> Tensor:
        """H×W×3 → [1, 3, h, w], at the scale of training."""
        scaled = resize_image(image, fit_size(image.shape, self.model.architecture.size))
        return torch.from_numpy(scaled).permute(2, 0, 1)[None]

    @torch.no_grad()
    def logits(self, view: Tensor) -> Tensor:
        """→ [classes, h, w]"""
        members = [model.logits(view)[0] for model in self.models]
        return members[0] if len(members) == 1 else torch.stack(members).log_softmax(dim=1).logsumexp(dim=0)
