from itertools import combinations

import pytest
import torch
from support import all_distances, distortion, laplacian, messy_graph, metric, path, plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics


def dense_batch_kernel(z, distance, bandwidth):
    operator = laplacian(distance, bandwidth)
    return distortion(metric(z, operator, i) for i in range(len(z)))


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("whole", [True, False])
def test_batch_kernel_is_eqs_6_to_10(seed, dtype, whole, device):
    data, bandwidth = messy_graph(seed), [0.05, 1.0, 0.7][seed % 3]
    n_id = torch.arange(data.num_nodes) if whole else torch.randperm(data.num_nodes)[::2]
    z = torch.randn(len(n_id), [2, 3, 70][seed // 3]).double()
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel", bandwidth=bandwidth)
    value, gradient = both(geometry, z.to(device, dtype), None if whole else n_id)
    expected = both(dense_batch_kernel, z, all_distances(data)[n_id][:, n_id], bandwidth)
    assert_close(value.double(), expected[0], rtol=1e-5, atol=0)
    assert (gradient - expected[1]).norm() <= 1e-5 * expected[1].norm()


@pytest.mark.parametrize("centered", [True, False])
def test_slicing_is_unbiased_over_all_batches(centered):
    data, z = plane(9, k=3), torch.randn(9, 2).double() + 1
    geometry = GeometryPreservingLoss(
        data, estimator="laplacian_slicing", bandwidth=0.3, centered=centered
    )
    total = torch.zeros(9).double()
    for n_id in map(torch.tensor, combinations(range(9), 4)):
        # The terms are tr H² − 2 tr H, and doubling z makes H four times as large.
        once, twice = (geometry.per_node(c * z[n_id], n_id) for c in (1, 2))
        total[n_id] += (twice - 16 * once) / 24
    operator = laplacian(all_distances(data), 0.3)
    expected = torch.stack([metric(z, operator, i).trace() for i in range(9)])
    assert_close(total / 56, expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("width", [2, 40])
def test_uncentred_slicing_is_eq_18(width, device):
    data, n_id = plane(30), torch.randperm(30)[:12]
    block = laplacian(all_distances(data), 0.1)[n_id][:, n_id]

    def literal(z):
        own = [-0.5 * block[i, i] * torch.outer(z[i], z[i]) for i in range(12)]
        return distortion(29 / 11 * metric(z, block, i) - 18 / 11 * own[i] for i in range(12))

    geometry = GeometryPreservingLoss(
        data, estimator="laplacian_slicing", bandwidth=0.1, centered=False
    )
    z = torch.randn(12, width).double()
    assert_close(both(geometry, z.to(device), n_id), both(literal, z), rtol=1e-4, atol=1e-2)


def test_slicing_keeps_its_size_on_gathered_batches():
    data = plane(3000)
    geometry = GeometryPreservingLoss(data, estimator="laplacian_slicing")
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=8, num_companions=16)))
    assert geometry(batch.x, batch) == pytest.approx(float(geometry(data.x)), abs=0.6)


def test_automatic_bandwidth_is_the_median_mean_square():
    data = plane(101)
    expected = all_distances(data).sort().values[:, 1:11].square().mean(1).median()
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel")
    assert geometry.bandwidth == pytest.approx(float(expected), rel=1e-5)
    assert geometry.global_weight == 0


def test_a_capped_table_reports_its_cutoff(recwarn):
    options = {"estimator": "batch_kernel", "bandwidth": 4.0}
    GeometryPreservingLoss(path(50), **options)
    GeometryPreservingLoss(Geodesics(path(5), k=4), **options)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"weight of up to 0\.37"):  # exp(−2² / 4)
        GeometryPreservingLoss(Geodesics(path(50), k=4), **options)
    batch = Batch.from_data_list([AddGeodesics(k=4)(path(50))])
    with pytest.warns(UserWarning, match=r"weight of up to 0\.37"):
        GeometryPreservingLoss(**options)(torch.randn(50, 2), batch)


def test_the_papers_best_circle():
    """On a 36-cycle with h = 200, the best circle has radius 11.40 and distortion −1.851."""
    batch = Batch.from_data_list([AddGeodesics(k=35)(path(36, closed=True))] * 2)
    angle = torch.arange(72) * torch.pi / 18
    circle = torch.stack([angle.cos(), angle.sin()], 1)
    geometry = GeometryPreservingLoss(estimator="batch_kernel", bandwidth=200)
    less, best, more = (float(geometry(r * circle, batch)) for r in (11.3, 11.4, 11.5))
    assert best == pytest.approx(-1.851, abs=1e-3)
    assert best < min(less, more)
