"""Path lengths read off an embedding: the mean relative error, in either metric."""

import time

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.common import data_folder
from benchmarks.graphs.data import load, table
from benchmarks.runner import spread
from pyg_ggae import embed
from pyg_ggae.graph.landmarks.isomap import Landmarks, draw_landmarks
from pyg_ggae.graph.landmarks.stress import all_nodes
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


def study(runner, name, method, dim, effort):
    is_main = method == "linf" and _DIMS.get(name) == dim and load(name).num_nodes < 100_000
    runs = effort.runs if is_main else 1
    keys = [effort.key("distances", name, method, dim, seed) for seed in range(runs)]
    return [runner.once(key, lambda key=key: _run(*key[-4:], effort)) for key in keys]


def _run(name, method, dim, seed, effort):
    data, graph, start = load(name), table(name).whole_graph, time.process_time()
    options = {"seed": seed, "steps": 2 if effort.smoke else None, "progress": False}
    if method == "untrained":
        landmarks = Landmarks(graph, least=max_norm.landmark_count(graph))
        far = all_nodes(graph, table(name).as_arrays(), landmarks).far
        z = torch.from_numpy(far.unit * max_norm.landmark_distances(far, dim)[graph.bfs_id])
    elif method == "GNN":
        torch.manual_seed(seed)
        x, gnn = AddLandmarkPE(dim)(data).landmark_pe, GraphSAGE(dim, 128, 2, dim)
        z = embed(data, dim, x=x, encoder=gnn, metric="linf", **options).z
    else:
        z = embed(data, dim, method="coordinates", metric=method, **options).z
    result, order = {"time": time.process_time() - start}, 2 if method == "l2" else torch.inf

    def error(i, j, true):
        parts = zip(*(part[true > 0].split(2**16) for part in (i, j, true)), strict=True)
        return float(
            torch.cat([((z[a] - z[b]).norm(order, 1) / t - 1).abs() for a, b, t in parts]).mean()
        )

    i, j, true, result["search"] = _pairs(name)
    pairs, near = table(name).induced(torch.arange(data.num_nodes))
    result |= {"error": error(i, j, true), "near": error(*pairs, near)}
    if name == "Jinan":  # the queries whose answers the method never saw
        landmarks = draw_landmarks(graph.num_nodes, max_norm.landmark_count(graph))
        seen = torch.isin(torch.stack([i, j]), torch.from_numpy(graph.node[landmarks])).any(0)
        seen |= (table(name).index[i] == j[:, None]).any(1) | (
            table(name).index[j] == i[:, None]
        ).any(1)
        result["unseen"] = error(i[~seen], j[~seen], true[~seen])
    return result


def _pairs(name):
    """The pairs that are scored, their true distances, and the seconds of one search by scipy."""
    data, size = load(name), load(name).num_nodes
    matrix = to_scipy_sparse_matrix(data.edge_index, data.get("edge_length"), size).tocsr()
    sources = np.random.default_rng(0).permutation(size)[: None if size <= _ALL_PAIRS else _SOURCES]
    start = time.process_time()
    true = torch.from_numpy(dijkstra(matrix, indices=sources))
    seconds = (time.process_time() - start) / len(sources)
    if name == "Jinan":
        queries = torch.from_numpy(
            np.loadtxt(data_folder() / "Jinan" / "W_Jinan_test.queries", delimiter=",")
        )
        return *(queries[:, :2].T.long() - 1), queries[:, 2], seconds
    stride = 1 if size <= _ALL_PAIRS else 7
    i, j = torch.cartesian_prod(torch.from_numpy(sources), torch.arange(size)[::stride]).T
    return i, j, true[:, ::stride].flatten(), seconds


def report(runner, results):
    rows = []
    for (name, method, dim), runs in results.items():
        size = load(name).num_nodes
        errors = [
            spread(runs, key, ".2f", 100) if key in runs[0] else ""
            for key in ("error", "unseen", "near")
        ]
        exact = f"{1000 * runs[0]['search']:.2f}", f"{2 * size**2 / 1e6:,.0f}"
        rows.append(
            [
                name,
                dim,
                method,
                *errors,
                spread(runs, "time", ".0f"),
                f"{4 * size * dim / 1e6:.2f}",
                *exact,
            ]
        )
    header = [
        "data",
        "n",
        "method",
        "error, %",
        "unseen queries",
        "32 nearest",
        "CPU seconds",
        "MB",
    ]
    header += ["an exact search, ms", "all exact pairs, MB"]
    runner.write("distances", "The mean relative error of distances.", header, rows)
