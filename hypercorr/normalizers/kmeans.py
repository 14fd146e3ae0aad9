"""Exact k-means on a line, for many sets of values at once and with no read from the device.

Clusters of sorted values are runs, and the best runs have the largest sum of total² / length. Dynamic programming adds
one run at a time, in O(n log n) each.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def above_lowest_cluster(values: Tensor, clusters: int, most: int | None = None) -> Tensor:
    """values [B, n] → whether each lies outside its row's lowest cluster. None does in a constant row.

    With `most`, the clusters are fitted to at most that many evenly spaced sorted values.
    """
    ordered = values.sort(dim=1).values
    lowest = ordered[:, :1].double()  # measuring from here keeps equal values exactly equal to their centre
    step = -(-values.shape[1] // most) if most else 1
    return values - lowest > centres(ordered[:, ::step] - lowest, clusters)[:, :2].mean(dim=1, keepdim=True)


def centres(ordered: Tensor, clusters: int) -> Tensor:
    """Sorted float64 values [B, n] → the rising centres [B, min(clusters, n)]."""
    count = ordered.shape[1]
    clusters = min(clusters, count)
    totals = F.pad(ordered.cumsum(dim=1), (1, 0))
    ends = torch.arange(count + 1, device=ordered.device).expand_as(totals)
    scores = run_scores(totals, torch.zeros_like(ends), ends)
    choices = []
    for _ in range(clusters - 2):
        scores, starts = add_run(scores, totals)
        choices.append(starts)
    bounds = [ends[:, -1:]]
    if clusters > 1:
        bounds.append((scores + run_scores(totals, ends, bounds[0])).argmax(dim=1, keepdim=True))
    for starts in reversed(choices):
        bounds.append(starts.gather(1, bounds[-1]))
    rising = torch.cat([ends[:, :1], *reversed(bounds)], dim=1)
    return totals.gather(1, rising).diff(dim=1) / rising.diff(dim=1)


def run_scores(totals: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Running totals [B, n + 1] → total² / length of the runs from `starts` up to `ends`. Empty runs are ruled out."""
    lengths = ends - starts
    sums = totals.gather(1, ends) - totals.gather(1, starts)
    return (sums * sums / lengths).masked_fill_(lengths <= 0, -torch.inf)


def add_run(scores: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
    """Each prefix's best score [B, n + 1] → that with one more run, and where this run starts.

    The best start never falls as the end rises. So each round solves the ends midway between those already solved,
    searching only between their starts. Laid end to end, those ranges always fit into n + ends slots.
    """
    rows, size = scores.shape
    improved = torch.full_like(scores, -torch.inf)
    best = torch.zeros_like(scores, dtype=torch.long)
    for power in reversed(range((size - 1).bit_length())):
        gap = 1 << power
        midway = slice(gap, size, 2 * gap)
        count = len(range(size)[midway])
        slots = torch.arange(size + count - 1, device=scores.device)
        solved = best[:, :: 2 * gap]
        limit = solved[:, count:] if solved.shape[1] > count else size - 1
        openings = best.new_zeros(rows, len(slots)).scatter_(1, solved[:, 1:count] + slots[1:count], 1)
        owners = openings.cumsum(dim=1)
        starts = (slots - owners).clamp(max=limit)
        tried = scores.gather(1, starts) + run_scores(totals, starts, owners * (2 * gap) + gap)
        top = scores.new_full((rows, count), -torch.inf).scatter_reduce_(1, owners, tried, "amax")
        winners = starts.masked_fill(tried < top.gather(1, owners), size - 1)
        best[:, midway] = best.new_full((rows, count), size - 1).scatter_reduce_(1, owners, winners, "amin")
        improved[:, midway] = top
    return improved, best
