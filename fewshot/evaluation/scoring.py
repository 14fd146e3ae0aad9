"""Running a method over episodes."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.loader import Batch, Loader
from episodes.prefetch import prefetch
from episodes.sampler import Episode
from fewshot.console import progress
from fewshot.evaluation.metrics import Scores, confusion
from hypercorr.methods import Method

GPU_BATCH = 32


@torch.no_grad()
def predict_masks(method: Method, batch: Batch) -> Tensor:
    """→ foreground [B, h, w] bool. Of the query masks it uses the size alone."""
    logits = method.predict(method.prepare(batch.supports, batch.support_masks), batch.queries)
    odds, size = logits.diff(dim=1), batch.query_masks.shape[1:]
    return (odds if odds.shape[2:] == size else F.interpolate(odds, size, mode="bilinear"))[:, 0] > 0


def score_episodes(
    method: Method,
    episodes: Sequence[Episode],
    loader: Loader,
    description: str,
    batch_size: int | None = None,
    workers: int | None = None,
) -> Scores:
    compute = method.backbone.compute
    step = batch_size or (GPU_BATCH if compute.device.type == "cuda" else 1)
    # A CPU gains nothing from batches, and only single episodes round alike. Masks at their own sizes do not stack.
    if compute.device.type == "cpu" or loader.score_size is None:
        step = 1
    starts = range(0, len(episodes), step)
    batches = prefetch(lambda start: loader.batch(episodes[start : start + step]), starts, workers)
    counts = torch.empty(len(episodes), 2, 2, dtype=torch.int64, device=compute.device)
    with progress(description, len(episodes), "episode", leave=False) as bar:
        for start, batch in zip(starts, batches, strict=True):
            counts[start : start + step] = confusion(predict_masks(method, batch), compute.move(batch.query_masks))
            bar.update(len(batch.queries))
    return Scores(np.array([episode.class_name for episode in episodes]), counts.cpu().numpy())
