from itertools import combinations

import numpy as np
import pytest
import torch

from hypercorr.normalizers.kmeans import above_lowest_cluster, centres


def least_error(ordered, clusters):
    cuts = combinations(range(1, len(ordered)), clusters - 1)
    return min(sum(run.var() * len(run) for run in np.split(ordered, cut)) for cut in cuts)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 7, 8, 9, 12])
@pytest.mark.parametrize("clusters", [2, 3, 5])
def test_no_partition_is_better(count, clusters):
    values = torch.randn(4, count, dtype=torch.float64) ** 3
    values[0], values[1] = values[0].round(), values[1].relu()
    ordered = values.sort(dim=1).values
    errors = (ordered[:, :, None] - centres(ordered, clusters)[:, None]).square().amin(dim=2).sum(dim=1)
    assert errors.tolist() == pytest.approx([least_error(row.numpy(), min(clusters, count)) for row in ordered])


@pytest.mark.parametrize("most", [None, 100])
def test_the_lowest_of_clear_clusters_is_left_out(most):
    cluster = torch.randint(5, (3, 1000))
    assert torch.equal(above_lowest_cluster(cluster + 0.1 * torch.rand(3, 1000), 5, most), cluster > 0)


def test_fewer_distinct_values_than_clusters():
    values = torch.tensor([[0.0] * 9, [0.1] * 9, [0.1] * 6 + [0.7] * 3])
    assert torch.equal(above_lowest_cluster(values, 3), values > 0.5)
