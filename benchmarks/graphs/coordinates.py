"""Methods that see the graph alone. Each takes ``(data, dim, setting, seed, effort, device)``."""

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.graphs.pairs import PairLengths
from pyg_ggae import embed
from pyg_ggae.graph.landmarks.isomap import Landmarks
from pyg_ggae.graph.search.full import distances_by_id
from pyg_ggae.graph.search.sampled import as_graph

_PAIRS = 2_000_000  # for PyMDE


def structure(data):
    return Data(
        edge_index=data.edge_index, edge_length=data.get("edge_length"), num_nodes=data.num_nodes
    )


def embedded(data, dim, seed, effort, **options):
    steps = 2 if effort.smoke else None
    return embed(structure(data), dim, seed=seed, steps=steps, progress=False, **options)


def ours(data, dim, setting, seed, effort, device):
    return embedded(data, dim, seed, effort).z


def ours_for_neighbors(data, dim, setting, seed, effort, device):
    return embedded(data, dim, seed, effort, preserve="neighbors").z


def _affinities(data):
    """The row-normalised adjacency, made symmetric."""
    matrix = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes).tocsr().astype(float)
    matrix = matrix.multiply(1 / matrix.sum(1)).tocsr()
    return matrix + matrix.T


def graph_tsne(data, dim, setting, seed, effort, device):
    """openTSNE on the graph's own affinities, from a spectral start."""
    from openTSNE import TSNE, affinity

    affinities = affinity.PrecomputedAffinities(_affinities(data))
    model = TSNE(dim, initialization="spectral", n_jobs=torch.get_num_threads(), random_state=seed)
    return torch.tensor(np.array(model.fit(affinities=affinities)))


def umap(data, dim, min_dist, seed, effort, device):
    """UMAP's layout stage on the adjacency matrix, with its default epochs and spectral start."""
    from umap.umap_ import find_ab_params, simplicial_set_embedding

    adjacency = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes)
    start = "spectral", np.random.RandomState(seed), "euclidean", {}
    schedule = 1.0, *find_ab_params(1.0, min_dist), 1.0, 5, None
    z = simplicial_set_embedding(None, adjacency, dim, *schedule, *start, False, {}, False)[0]
    return torch.from_numpy(z)


def landmarks(data, dim, setting, seed, effort, device):
    return torch.from_numpy(Landmarks(as_graph(structure(data), None, None)).coordinates(dim))


def _matrix(data):
    """The lengths, rescaled to a mean of 1 as the peers expect, and that unit."""
    length = data.get("edge_length", torch.ones(data.num_edges)).double()
    unit = float(length.mean())
    length = (length / unit).clamp(min=1e-3)
    return to_scipy_sparse_matrix(data.edge_index, length, data.num_nodes).tocsr(), unit


def sgd2(data, dim, iterations, seed, effort, device):
    import s_gd2

    matrix, unit = _matrix(data)
    edges = matrix.tocoo()
    once = edges.row < edges.col
    ends, length = (edges.row[once], edges.col[once]), edges.data[once]
    z = s_gd2.layout_sparse(*ends, 200, length, t_max=iterations, random_seed=seed)
    return unit * torch.from_numpy(z)


def pymde(data, dim, loss, seed, effort, device):
    """``preserve_distances`` on the edges and about two million pairs, from landmark Isomap.

    Its own sampler searches from every node, which takes hours on the larger graphs.
    """
    import pymde

    matrix, unit = _matrix(data)
    size, random = data.num_nodes, np.random.default_rng(seed)
    origins = random.permutation(size)[: max(200, 20_000_000 // size)]
    share, edges = _PAIRS / len(origins) / size, matrix.tocoo()
    parts = [(edges.row, edges.col, edges.data)]
    graph = as_graph(matrix, None, None)
    for some in np.array_split(origins, len(origins) // 20):
        found = distances_by_id(graph, some)
        i, j = np.nonzero((random.random(found.shape) < share) & np.isfinite(found) & (found > 0))
        parts.append((some[i], j, found[i, j]))
    i, j, length = (torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True))
    pairs = torch.stack([i, j], 1).long().sort().values
    start = landmarks(data, dim, None, seed, effort, device) / unit
    start = start + 0.1 * torch.randn_like(start)
    start -= start.mean(0)
    pairs, distortion = pairs.to(device), getattr(pymde.losses, loss)(length.float().to(device))
    problem = pymde.MDE(size, dim, pairs, distortion, device=device)
    if device == "cpu":  # the same objective, without PyMDE's large temporary arrays
        problem.average_distortion = lambda z: distortion(PairLengths.apply(z, pairs)).mean()
    return unit * problem.embed(start.to(device), max_iter=effort.steps(300)).cpu()


# Each method with the settings that it may choose from.
METHODS = {
    "embed": (ours, [None]),
    "neighbors": (ours_for_neighbors, [None]),
    "t-SNE": (graph_tsne, [None]),
    "UMAP": (umap, [0.1, 0.001]),
    "s_gd2": (sgd2, [30]),
    "PyMDE": (pymde, ["Absolute", "Quadratic", "WeightedQuadratic"]),
}
