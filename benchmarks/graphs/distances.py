"""Path lengths read off an embedding: the mean relative error, in %."""

import time

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.common import data_folder
from benchmarks.data import load, table
from pyg_ggae import embed
from pyg_ggae.graph.landmarks.isomap import Landmarks, draw_landmarks
from pyg_ggae.graph.stress import all_nodes
from pyg_ggae.layout import max_norm
from pyg_ggae.transforms import AddLandmarkPE

_DIMS = {"Jinan": 64, "PhDs": 10, "power": 10, "Facebook": 10, "Luxembourg": 64, "NY": 64}
_FLAT = [("Jinan", 2), ("spot", 3), ("spot", 8), ("Cora-largest", 2), ("Actor", 10), ("Actor", 64)]
JOBS = [
    *((name, method, dim) for name, dim in _DIMS.items() for method in ("linf", "l2", "untrained")),
    ("Jinan", "GNN", 64),
    *((name, method, dim) for name, dim in _FLAT for method in ("linf", "l2")),
]
_ALL_PAIRS, _SOURCES = 5000, 100  # the most nodes for all pairs, and the sources beyond that
HEADER = "data", "method", "n"
COLUMNS = {"error": ".2f", "unseen queries": ".2f", "32 nearest": ".2f", "CPU s": ".0f"}


def study(trials, name, method, dim):
    is_main = method == "linf" and _DIMS.get(name) == dim and load(name).num_nodes < 100_000
    return trials.repeat(name, method, dim, is_single=not is_main)


def run(name, method, dim, seed, effort):
    data, graph, start = load(name), table(name).whole_graph, time.process_time()
    options = {"seed": seed, "steps": effort.steps(None), "progress": False}
    if method == "untrained":
        landmarks = Landmarks(graph, least=max_norm.landmark_count(graph))
        far = all_nodes(graph, table(name).as_arrays(), landmarks).far
        z = torch.from_numpy(far.unit * max_norm.landmark_distances(far, dim)[graph.bfs_id])
    elif method == "GNN":
        x, gnn = AddLandmarkPE(dim)(data).landmark_pe, GraphSAGE(dim, 128, 2, dim)
        z = embed(data, dim, x=x, encoder=gnn, metric="linf", **options).z
    else:
        z = embed(data, dim, metric=method, **options).z
    result, order = {"CPU s": time.process_time() - start}, 2 if method == "l2" else torch.inf

    def error(i, j, true):
        parts = zip(*(part[true > 0].split(2**16) for part in (i, j, true)), strict=True)
        ratios = torch.cat([(z[a] - z[b]).norm(order, 1) / length for a, b, length in parts])
        return 100 * float((ratios - 1).abs().mean())

    i, j, true = _pairs(name)
    pairs, near = table(name).induced(torch.arange(data.num_nodes))
    result |= {"error": error(i, j, true), "32 nearest": error(*pairs, near)}
    if name == "Jinan":  # the queries whose answers the method never saw
        landmarks = draw_landmarks(graph.num_nodes, max_norm.landmark_count(graph))
        seen = torch.isin(torch.stack([i, j]), torch.from_numpy(graph.node[landmarks])).any(0)
        for first, second in ((i, j), (j, i)):
            seen |= (table(name).index[first] == second[:, None]).any(1)
        result["unseen queries"] = error(i[~seen], j[~seen], true[~seen])
    return result


def _pairs(name):
    """The pairs that are scored, and their true distances."""
    if name == "Jinan":
        file = data_folder() / "Jinan" / "W_Jinan_test.queries"
        queries = torch.from_numpy(np.loadtxt(file, delimiter=","))
        return *(queries[:, :2].T.long() - 1), queries[:, 2]
    data, size = load(name), load(name).num_nodes
    matrix = to_scipy_sparse_matrix(data.edge_index, data.get("edge_length"), size).tocsr()
    count, stride = (size, 1) if size <= _ALL_PAIRS else (_SOURCES, 7)
    sources = np.random.default_rng(0).permutation(size)[:count]
    i, j = torch.cartesian_prod(torch.from_numpy(sources), torch.arange(size)[::stride]).T
    return i, j, torch.from_numpy(dijkstra(matrix, indices=sources))[:, ::stride].flatten()
