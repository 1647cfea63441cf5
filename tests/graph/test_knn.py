import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.sparse import csgraph

from pyg_ggae import Geodesics, embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.graph.reading import knn
from pyg_ggae.graph.reading.short_cuts import are_short_cuts
from pyg_ggae.transforms import KNNGraph


@pytest.mark.parametrize("outlier", [0, 1e30])
@pytest.mark.parametrize("is_own", [True, False])
def test_the_search_by_cells_finds_nearly_all_of_the_nearest(outlier, is_own, monkeypatch):
    monkeypatch.setattr(knn, "_MOST_COMPARED", 0)
    monkeypatch.setattr(knn, "_PROBED_CELLS", 16)
    both = 1e6 + torch.randn(4300, 5).double() @ torch.randn(5, 40).double()
    points = both[:4000]
    points[-1] += outlier
    queries = points if is_own else both[4000:]
    found = torch.from_numpy(knn.find_knn(points, queries, 10))[:300]
    true = torch.cdist(queries[:300], points, compute_mode="donot_use_mm_for_euclid_dist")
    assert (true.gather(1, found) <= true.kthvalue(10, keepdim=True).values).float().mean() > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_short_cuts_are_the_edges_without_a_detour_along_the_backbone(seed):
    x = SwissRoll.points(400, seed=seed)[0].double()
    length, near = (part[:, 1:].numpy() for part in torch.cdist(x, x).topk(11, largest=False))
    edges = np.zeros((2, 400, 400))
    for matrix, k in zip(edges, (5, 10), strict=True):
        np.put_along_axis(matrix, near[:, :k], length[:, :k], 1)
    backbone = np.maximum(edges[0], csgraph.minimum_spanning_tree(edges[1]).toarray())
    detour = np.take_along_axis(csgraph.dijkstra(backbone, directed=False), near, 1)
    found = are_short_cuts(near, length)
    assert found.any()
    assert (found == (detour > 4 * length)).mean() > 0.998  # the tree may join pieces elsewhere


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_a_sparse_roll_is_unrolled(seed):
    x, chart = SwissRoll.points(1000, seed=seed)
    assert metrics.evaluate(embed(x), torch.cdist(chart, chart), num_sources=99)["spearman"] > 0.98
    assert KNNGraph(drop_short_cuts=True)(x).num_edges < KNNGraph()(x).num_edges


def test_dropping_short_cuts_keeps_two_clusters_joined():
    x = torch.cat([torch.rand(8, 2), 9 + torch.rand(8, 2)])
    assert Geodesics(KNNGraph(drop_short_cuts=True)(x)).component_size.tolist() == [16]


def test_the_tree_survives_flushed_subnormal_numbers():
    code = (
        "import torch; from pyg_ggae.transforms import KNNGraph; torch.set_flush_denormal(True);"
        "KNNGraph()(torch.randint(9, (2000, 8)) * (torch.rand(2000, 8) < 0.3))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
