"""Generated graphs, and slow, obvious oracles."""

import numpy as np
import torch
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra
from torch_geometric.data import Batch, Data

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics, KNNGraph

ESTIMATORS = ["normalized", "stress", "batch_kernel", "laplacian_slicing"]
CALLS = ["full", "ids", "loader", "graphs"]


def messy_graph(seed):
    """Ties, zero lengths, duplicates, loops, one-way edges, and often several components."""
    random = np.random.default_rng(seed)
    size = int(random.integers(5, 90))
    index = random.integers(size, size=(2, int(size * random.uniform(0.6, 4))))
    index = np.hstack([index, index[::-1, : size // 3], [[0, 1], [0, 2]]])
    count = index.shape[1]
    length = [random.random(count), random.integers(4, size=count) / 2, np.ones(count)][seed % 3]
    length[-1] = 1
    return Data(
        edge_index=torch.tensor(index), edge_length=torch.tensor(length), num_nodes=size + 2
    )


def plane(size=200, k=8, seed=0):
    """The k-nearest graph of random points in the unit square, which are also its features."""
    return KNNGraph(k)(Data(x=torch.rand(size, 2, generator=torch.Generator().manual_seed(seed))))


def complete(points):
    """A graph whose shortest paths are exactly the distances between ``points``."""
    index = torch.combinations(torch.arange(len(points))).t()
    return Data(edge_index=index, edge_length=torch.pdist(points.double()), num_nodes=len(points))


def path(size, closed=False):
    nodes = torch.arange(size if closed else size - 1)
    return Data(edge_index=torch.stack([nodes, (nodes + 1) % size]), num_nodes=size)


def small_world(size, seed=0):
    """Each node joins two earlier ones, at random."""
    node = torch.arange(1, size).repeat(2)
    draw = torch.rand(len(node), generator=torch.Generator().manual_seed(seed))
    return Data(edge_index=torch.stack([node, (node * draw).long()]), num_nodes=size)


def star(leaves):
    ends = torch.arange(1, leaves + 1)
    return Data(edge_index=torch.stack([torch.zeros_like(ends), ends]), num_nodes=leaves + 1)


def case(call, estimator="stress"):
    """A loss, a batch for it in one of the ways of ``CALLS``, and the number of rows."""
    argument = {"neighbors": "preserve", "cosine": "metric", "linf": "metric"}
    form = {argument.get(estimator, "estimator"): estimator}
    if call == "graphs":
        form |= {"global_weight": 0} if estimator == "linf" else {}  # they store no target for it
        batch = Batch.from_data_list([AddGeodesics(k=99)(messy_graph(seed)) for seed in range(3)])
        return GeometryPreservingLoss(**form, bandwidth=1), batch, batch.num_nodes
    data = Batch.from_data_list([plane(250), plane(50)])
    geometry = GeometryPreservingLoss(
        data, **form, global_weight=None if estimator in ("stress", "cosine") else 2
    )
    if call == "loader":
        loader = GeodesicLoader(data, geometry.geodesics, batch_size=4, num_neighbors=[2])
        batch = next(iter(loader))
        return geometry, batch, batch.num_nodes
    return (geometry, None, 300) if call == "full" else (geometry, torch.arange(40), 40)


def all_distances(data):
    """Every shortest path, by scipy."""
    matrix = np.full((data.num_nodes, data.num_nodes), np.inf)
    length = data.edge_length.double().numpy() if "edge_length" in data else 1.0
    for ends in (data.edge_index, data.edge_index.flip(0)):
        np.minimum.at(matrix, tuple(ends.numpy()), length)
    return torch.from_numpy(dijkstra(csgraph_from_dense(matrix, null_value=np.inf)))


def laplacian(distance, bandwidth):
    """Eqs. 6 and 7."""
    kernel = torch.exp(-(distance**2) / bandwidth)
    inverse = torch.diag(1 / kernel.sum(1))
    corrected = inverse @ kernel @ inverse
    return (torch.diag(1 / corrected.sum(1)) @ corrected - torch.eye(len(kernel))) / (bandwidth / 4)


def metric(z, operator, i):
    """Eq. 8."""
    pick = torch.zeros_like(operator)
    pick[i, i] = 1
    return 0.5 * z.T @ (torch.diag(operator[i]) - pick @ operator - operator.T @ pick) @ z


def distortion(metrics):
    """Eq. 10."""
    return torch.stack([torch.trace(h @ h - 2 * h) for h in metrics]).mean()


def value_and_gradient(function, z, *args):
    z = z.detach().clone().requires_grad_()
    value = function(z, *args)
    return value.detach().cpu(), torch.autograd.grad(value, z)[0].cpu()


def local_and_global(geometry, z):
    """Those two terms' part of the loss. Unlike the others, they vanish on a true embedding."""
    terms = geometry.terms(z)
    return sum(geometry.weights[name] * terms[name] for name in ("local", "global"))


def assert_same_table(table, other):
    for name in ("index", "distance", "spacing", "component", "coordinates"):
        assert torch.equal(getattr(table, name).cpu(), getattr(other, name).cpu()), name
