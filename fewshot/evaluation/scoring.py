"""Running a method over episodes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.loader import Batch, Loader
from episodes.prefetch import prefetch
from episodes.sampler import Episode
from fewshot import processes
from fewshot.console import progress
from fewshot.evaluation.metrics import Scores, confusion
from hypercorr.methods import Method

GPU_BATCH = 32

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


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

    def count(batch: Batch) -> Tensor:
        return confusion(predict_masks(method, batch), compute.move(batch.query_masks))

    counts = count_all(episodes, loader.batch, count, (2, 2), description, step, workers)
    return Scores(np.array([episode.class_name for episode in episodes]), counts)


def count_all(
    items: Sequence[Item],
    load: Callable[[Sequence[Item]], Loaded],
    count: Callable[[Loaded], Tensor],
    shape: tuple[int, ...],
    description: str,
    step: int = 1,
    workers: int | None = None,
) -> np.ndarray:
    """Each item's counts, [items, *shape]. The processes share the batches, and all get the whole result."""
    starts = processes.share(range(0, len(items), step))
    batches = prefetch(lambda start: load(items[start : start + step]), starts, workers)
    counted = []
    with progress(description, len(items), "image", leave=False) as bar:
        for batch in batches:
            counted.append(count(batch))
            bar.update(min(len(counted[-1]) * processes.count(), len(items) - bar.n))
    counts = torch.zeros(len(items), *shape, dtype=torch.int64)
    if counted:
        counts[starts[0] : starts[-1] + step] = torch.cat(counted)
    return processes.summed(counts).numpy()
