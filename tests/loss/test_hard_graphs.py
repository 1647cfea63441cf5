"""Awkward graphs give a finite loss and gradient, and training on them learns their geometry."""

import numpy as np
import pytest
import torch
from support import ESTIMATORS, path, plane, star
from support import value_and_gradient as both
from torch_geometric.data import Data
from torch_geometric.datasets import HeterophilousGraphDataset, Planetoid, TUDataset
from torch_geometric.loader import DataLoader

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, embed, metrics
from pyg_ggae.transforms import AddGeodesics, KNNGraph


def twelve_decades():
    data = plane(300)
    data.edge_length = 10 ** (12 * torch.rand(data.num_edges) - 6)
    return data.edge_subgraph(data.edge_index[0] < data.edge_index[1])


def berlin(real):
    links = np.loadtxt(real("roads/berlin-mpfc_net.tntp"), comments=("<", "~"), usecols=(0, 1, 3))
    links = torch.tensor(links)
    return Data(edge_index=links[:, :2].t().long() - 1, edge_length=links[:, 2], num_nodes=975)


GENERATED = {
    "duplicates": lambda: KNNGraph(12)(Data(x=torch.rand(100, 2).repeat(3, 1))),
    "twelve decades": twelve_decades,
    "graded decades": lambda: path(300).update({"edge_length": torch.logspace(-6, 6, 299)}),
}
REAL = {
    "Berlin": berlin,
    "CiteSeer": lambda real: Planetoid(real("Planetoid/CiteSeer/raw").parents[1], "CiteSeer")[0],
    "Tolokers": lambda real: HeterophilousGraphDataset(
        real("Heterophilous/tolokers/raw").parents[1], "Tolokers"
    )[0],
}


def assert_learns(data, width, estimator="stress"):
    geometry = GeometryPreservingLoss(data, estimator=estimator)
    z = torch.randn(data.num_nodes, width, requires_grad=True)
    before, optimizer = metrics.recall(z, data, num_sources=200), torch.optim.Adam([z], 0.3)
    for _ in range(60):
        optimizer.zero_grad()
        geometry(z).backward()
        assert z.grad.isfinite().all()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.95
    assert metrics.recall(z, data, num_sources=200) > before + 0.15


@pytest.mark.parametrize("estimator", ["normalized", "stress"])
@pytest.mark.parametrize("name", [*GENERATED, *REAL])
def test_training_beats_a_random_z(name, estimator, request):
    data = GENERATED[name]() if name in GENERATED else REAL[name](request.getfixturevalue("real"))
    assert_learns(data, 8, estimator)


@pytest.mark.parametrize("width", [1, 512])
def test_extreme_widths(width):
    assert_learns(plane(200), width)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", [*GENERATED, "one edge"])
@pytest.mark.parametrize("width", [1, 5])
def test_finite(name, estimator, width, device):
    data = path(2) if name == "one edge" else GENERATED[name]()
    z = torch.randn(data.num_nodes, width, device=device)
    value, gradient = both(GeometryPreservingLoss(data, estimator=estimator), z)
    assert value.isfinite()
    assert gradient.isfinite().all()


@pytest.mark.parametrize("name", GENERATED)
def test_free_coordinates(name):
    data = GENERATED[name]()
    data.num_nodes, data.x = data.num_nodes, None
    assert metrics.recall(embed(data).z, data) > metrics.recall(torch.randn(300, 2), data) + 0.2


def test_a_star_with_a_million_leaves():
    data = star(1_000_000)
    geometry = GeometryPreservingLoss(data)
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=64, num_neighbors=[5])))
    for size, argument in ((batch.num_nodes, batch), (data.num_nodes, None)):
        value, gradient = both(geometry, torch.randn(size, 2), argument)
        assert 0 < value < geometry(torch.zeros(size, 2), argument)
        assert gradient.isfinite().all()


def test_real_proteins_in_batches(real):
    root = real("TU/ENZYMES/raw_cleaned").parents[1]
    dataset = TUDataset(root, "ENZYMES", cleaned=True, transform=AddGeodesics())[:128]
    geometry = GeometryPreservingLoss()
    for batch in DataLoader(dataset, batch_size=32):
        value, gradient = both(geometry, torch.randn(batch.num_nodes, 3), batch)
        assert geometry(batch.geodesic_coordinates[:, :3], batch) < 0.3 * value
        assert gradient.isfinite().all()
