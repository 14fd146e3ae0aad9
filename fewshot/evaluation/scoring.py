"""Running a method over episodes."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Event
from typing import TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.files.prefetch import prefetch
from episodes.sampling.loader import Batch, Loader, Members
from episodes.sampling.sampler import Episode
from fewshot.evaluation.metrics import Scores, confusion
from fewshot.runs import console, processes
from fewshot.runs.stopping import defer_stop
from hypercorr.methods import Method

# Episodes at a time, which keeps a GPU busy within a few gigabytes.
GPU_BATCH = 32
# A killed run loses no more work than this, and saving costs next to nothing.
SAVE_SECONDS = 5

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Progress:
    """What lets counting stop and go on."""

    counts: Tensor
    """Those of the first items, which need no counting."""
    keep: Callable[[Tensor], None]
    """Is given all the counts so far: every few seconds, before Ctrl-C or SIGTERM acts, and at the end."""


@torch.no_grad()
def predict_masks(method: Method, batch: Batch) -> Tensor:
    """→ foreground [B, h, w] bool. Of the query masks it uses the size alone."""
    logits = method.predict(method.prepare(batch.supports, batch.support_masks), batch.queries)
    return find_foreground(logits, batch.query_masks.shape[1:])


@torch.no_grad()
def predict_mask(method: Method, members: Members) -> Tensor:
    """As `predict_masks`, for one episode whose images may have their own shapes → [h, w]."""
    query, *supports = (torch.from_numpy(image).permute(2, 0, 1) for image in members.images)
    state = method.fit(supports, [torch.from_numpy(mask) for mask in members.masks[1:]])
    (logits,) = method.examine(state, [query]).logits([0])
    return find_foreground(logits[None], members.masks[0].shape)[0]


def find_foreground(logits: Tensor, size: Sequence[int]) -> Tensor:
    odds = logits.diff(dim=1)
    return (odds if odds.shape[2:] == tuple(size) else F.interpolate(odds, tuple(size), mode="bilinear"))[:, 0] > 0


def score_episodes(
    method: Method,
    episodes: Sequence[Episode],
    loader: Loader,
    description: str,
    batch_size: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Scores:
    compute = method.backbone.compute
    step = batch_size or (GPU_BATCH if compute.device.type == "cuda" else 1)
    # A CPU gains nothing from batches, and only single episodes round alike. Masks at their own sizes do not stack.
    if compute.device.type == "cpu" or loader.score_size is None:
        step = 1

    def count(batch: Batch) -> Tensor:
        return confusion(predict_masks(method, batch), compute.move(batch.query_masks))

    def count_one(members: Members) -> Tensor:
        return confusion(predict_mask(method, members)[None], compute.move(torch.from_numpy(members.masks[0]))[None])

    if loader.most_pixels:
        counts = count_all(
            episodes, lambda one: loader.members(one[0]), count_one, (2, 2), description, 1, workers, progress
        )
    else:
        counts = count_all(episodes, loader.batch, count, (2, 2), description, step, workers, progress)
    images = [[sample.id for sample in (episode.query, *episode.supports)] for episode in episodes]
    return Scores(np.array([episode.class_name for episode in episodes]), counts, np.array(images))


def count_all(
    items: Sequence[Item],
    load: Callable[[Sequence[Item]], Loaded],
    count: Callable[[Loaded], Tensor],
    shape: tuple[int, ...],
    description: str,
    step: int = 1,
    workers: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Each item's counts, [items, *shape]. The processes share the batches, and all get the whole result.

    They take one batch each in a round, so what is counted is always the first items, however many processes go on.
    """
    counts = torch.zeros(len(items), *shape, dtype=torch.int64)
    done = len(progress.counts) if progress else 0
    if progress and done:
        counts[:done] = progress.counts
    stride, offset = step * processes.count(), step * processes.rank()
    batches = prefetch(
        lambda start: load(items[start : start + step]), range(done + offset, len(items), stride), workers
    )
    # Reading counts waits for the GPU, so they stay there until they are needed.
    pending: dict[int, Tensor] = {}
    saved_at = time.monotonic()
    with (
        console.progress(description, len(items), "image", leave=False, initial=done) as bar,
        defer_stop() if progress else nullcontext(Event()) as stop,
    ):
        for first in range(done, len(items), stride):
            if first + offset < len(items):
                pending[first + offset] = count(next(batches))
            end = min(first + stride, len(items))
            bar.update(end - first)
            wishes = torch.tensor([stop.is_set(), time.monotonic() - saved_at > SAVE_SECONDS], dtype=torch.int64)
            stopped, due = processes.add_up(wishes).tolist() if progress else (False, False)
            if stopped or due or end == len(items):
                for start in list(pending):
                    counts[start : start + step] = pending.pop(start)
                processes.add_up(counts[done:end])
                if progress:
                    progress.keep(counts[:end])
                done, saved_at = end, time.monotonic()
            if stopped:
                raise KeyboardInterrupt
    if stop.is_set():  # It came during the last save.
        raise KeyboardInterrupt
    return counts.numpy()
