"""How fast ``Geodesics`` is, with k = 32. Our times always include reading and cleaning."""

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra

from benchmarks.common import (
    dimacs_roads,
    header,
    isolated,
    knn_graph,
    power_law_graph,
    race,
    row,
    run_parts,
    seconds,
)
from benchmarks.plain_search import plain_nearest, symmetric_matrix
from pyg_ggae import Geodesics, GeometryPreservingLoss


def against_scipy():
    data = knn_graph(100_000)
    matrix, limit = symmetric_matrix(data), float(Geodesics(data).distance[:, -1].median())

    def scipy():  # all sources at once would need 80 GB; small blocks are fastest
        for sources in np.split(np.arange(100_000), 5000):
            dijkstra(matrix, indices=sources, limit=limit)

    ours, theirs = race({"ours": lambda: Geodesics(data)})["ours"], seconds(scipy)
    header("10-NN graph", "Geodesics", "Dijkstra with a limit", "ratio")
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
    header("a million nodes", "time", "against two threads")
    for name, value in times.items():
        row(name, f"{value:.2f} s", f"{value / times['two threads']:.2f}×")


def build(make, *arguments):
    GeometryPreservingLoss(knn_graph(1000)), GeometryPreservingLoss(power_law_graph(1000, 4000))
    data = make(*arguments)
    table, loss = (
        seconds(lambda call=call: call(data)) for call in (Geodesics, GeometryPreservingLoss)
    )
    return data.num_nodes, table, loss, f"{loss / table:.1f}×"


def ready():
    header("graph", "nodes", "table, s", "a ready loss, s", "ratio", "peak GB")
    for name, *make in (
        ("10-NN, with lengths", knn_graph, 1_000_000),
        ("Florida's roads, in hops", dimacs_roads, "FLA"),
        ("power law, in hops", power_law_graph, 1_000_000, 10_000_000),
    ):
        figures, peak = isolated(build, *make)
        row(name, *figures, peak)


PARTS = {"scipy": against_scipy, "million": million, "ready": ready}

if __name__ == "__main__":
    run_parts("geodesics", PARTS)
