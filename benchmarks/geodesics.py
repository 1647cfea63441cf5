"""How fast ``Geodesics`` is, with k = 32. Our times always include reading and cleaning."""

import sys

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra

from benchmarks.common import (
    dimacs_roads,
    isolated,
    knn_graph,
    power_law_graph,
    race,
    row,
    seconds,
)
from benchmarks.plain_search import plain_nearest, symmetric_matrix
from pyg_ggae import Geodesics
from pyg_ggae.graph.clean import clean
from pyg_ggae.graph.read import read_edges


def against_scipy():
    data = knn_graph(100_000)
    matrix, limit = symmetric_matrix(data), float(Geodesics(data).distance[:, -1].median())

    def scipy():  # all sources at once would need 80 GB; small blocks are fastest
        for sources in np.split(np.arange(100_000), 5000):
            dijkstra(matrix, indices=sources, limit=limit)

    ours, theirs = race({"ours": lambda: Geodesics(data)})["ours"], seconds(scipy)
    row("100,000 nodes", f"{ours:.2f} s", f"scipy {theirs:.1f} s", f"{theirs / ours:.0f}×")


def on_threads(threads, function):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    function()
    torch.set_num_threads(before)


def million():
    data, hubs = knn_graph(1_000_000), power_law_graph(1_000_000, 10_000_000)
    matrix = symmetric_matrix(data)
    np.testing.assert_allclose(plain_nearest(matrix, 32)[1], Geodesics(data).distance, rtol=1e-6)
    times = race(
        {
            "two threads": lambda: on_threads(2, lambda: Geodesics(data)),
            "one thread": lambda: on_threads(1, lambda: Geodesics(data)),
            "power law": lambda: on_threads(2, lambda: Geodesics(hubs)),
            "plain search": lambda: on_threads(2, lambda: plain_nearest(matrix, 32)),
            "plain search and scipy's symmetrising": lambda: on_threads(
                2, lambda: plain_nearest(symmetric_matrix(data), 32)
            ),
        },
        rounds=3,
    )
    for name, value in times.items():
        row(name, f"{value:.2f} s", f"{value / times['two threads']:.2f}×")


def build(make, *args):
    Geodesics(make(*args) if make is roads else knn_graph(1000)).coordinates.sum()  # compiles
    data, tables = make(*args), []
    table = seconds(lambda: tables.append(Geodesics(data)))
    landmarks = seconds(lambda: tables[0].coordinates)
    stored = tables[0].index.nbytes + tables[0].distance.nbytes + 8 * data.num_nodes
    return data.num_nodes, table, table + landmarks, stored / tables[0].index.numel()


def roads(share):
    """A connected part of the NE road graph."""
    data = dimacs_roads("NE")
    nodes = clean(read_edges(data)).node[: int(share * data.num_nodes)]
    return data.subgraph(torch.from_numpy(np.sort(nodes)).long())


def growth(make, sizes):
    row("nodes", "table, s", "with landmarks, s", "bytes per pair", "peak GB")
    for size in sizes:
        figures, peak = isolated(build, make, size)
        row(*figures, peak)


PARTS = {
    "scipy": against_scipy,
    "million": million,
    "roads": lambda: growth(roads, [0.1, 1]),
    "growth": lambda: growth(knn_graph, [100_000, 1_000_000, 10_000_000]),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
