import subprocess
import sys

import numpy as np
import pytest
import torch
from support import all_distances, assert_same_table, complete, messy_graph, path, plane, star
from torch_geometric.data import Batch, Data

from pyg_ggae import Geodesics, GeometryPreservingLoss
from pyg_ggae.graph.search.full import distances_by_id
from pyg_ggae.graph.table.induced import induce, induced_rows


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(("k", "radius"), [(1, None), (7, None), (500, None), (None, 1.5), (5, 1)])
def test_distances_equal_scipy(seed, k, radius):
    data = messy_graph(seed)
    table, truth = Geodesics(data, k=k, radius=radius), all_distances(data)
    truth.fill_diagonal_(torch.inf)
    (owner, other), distance = table.induced(torch.arange(data.num_nodes))
    torch.testing.assert_close(distance, truth[owner, other].float())
    for i, true in enumerate(truth):
        expected = true[true <= (radius or 1e9)].sort().values[:k]
        torch.testing.assert_close(distance[owner == i], expected.float())
        assert len(other[owner == i].unique()) == len(expected)


def test_wide_radius_table_is_measured_exactly():
    data = plane(600)
    counts = (all_distances(data) <= 0.3).sum(1) - 1
    table = Geodesics(data, k=None, radius=0.3)
    assert table.index.size(1) == counts.max() > 128
    assert torch.equal(table.distance.isfinite().sum(1), counts)


@pytest.mark.parametrize("size", [3, 150])
def test_induced_numbers_pairs_by_position(size, device):
    table = Geodesics(path(500), k=4).to(device)
    n_id = 100 + torch.randperm(size + 1)[:size]
    index, distance = table.induced(n_id)
    gap = (n_id[:, None] - n_id).abs()
    expected = {(i, j, int(gap[i, j])) for i, j in ((gap > 0) & (gap <= 2)).nonzero().tolist()}
    assert set(zip(*index.tolist(), distance.tolist(), strict=True)) == expected
    assert distance.device.type == device.type


@pytest.mark.parametrize("seed", range(10))
def test_both_ways_to_induce_agree(seed):
    table = Geodesics(messy_graph(seed), k=5)
    n_id = torch.randint(table.num_nodes, (4 * seed + 1,))
    assert all(map(torch.equal, induce(table.index, n_id), induced_rows(table.index, n_id)))


def test_a_length_equal_to_the_radius_is_kept():
    lengths = torch.full((9,), 0.1, dtype=torch.float64)
    assert Geodesics(path(10), edge_length=lengths, k=None, radius=0.3).index.size(1) == 6


def test_induced_with_repeats_and_with_nothing():
    table = Geodesics(path(6), k=2)
    assert table.induced(torch.tensor([2, 3, 2]))[0].tolist() == [[0, 1, 2], [1, 0, 1]]
    assert table.induced(torch.tensor([], dtype=torch.long))[0].shape == (2, 0)


def test_ties_are_spread_over_a_hubs_leaves():
    table = Geodesics(star(2000), k=8)
    assert (table.distance[1:] == torch.tensor([1.0] + [2.0] * 7)).all()
    chosen = table.index[1:, 1:].flatten().bincount()[1:]
    assert chosen.max() < 25  # 7 on average
    assert (chosen == 0).sum() < 20


def test_same_table_at_any_thread_count():
    data, before = plane(40_000), torch.get_num_threads()
    del data.edge_length
    tables = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            tables.append(GeometryPreservingLoss(data, k=8).geodesics)
    finally:
        torch.set_num_threads(before)
    assert_same_table(*tables)


def test_landmark_coordinates_recover_each_flat_component():
    clouds = [torch.rand(size, 2) for size in (400, 9, 9, 2, 1)]
    table = Geodesics(Batch.from_data_list([complete(points) for points in clouds]))
    for points, y in zip(clouds, table.coordinates.split([400, 9, 9, 2, 1]), strict=True):
        torch.testing.assert_close(torch.pdist(y), torch.pdist(points), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_masks_equal_removal(seed):
    data = messy_graph(seed)
    nodes = torch.rand(data.num_nodes) < 0.8
    nodes[:3] = True
    kept = data.edge_subgraph(nodes[data.edge_index].all(0))
    assert_same_table(Geodesics(data, node_mask=nodes), Geodesics(kept))

    edges = torch.rand(data.num_edges) < 0.8
    pair = data.edge_index.sort(0).values.t() @ torch.tensor([1000, 1])
    kept = data.edge_subgraph(~torch.isin(pair, pair[~edges]))  # a reverse must not leak it
    assert_same_table(Geodesics(data, edge_mask=edges), Geodesics(kept))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "both None"),
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"radius": float("nan")}, "radius must be"),
        ({"node_mask": torch.tensor([0, 1])}, "index_to_mask"),
        ({"edge_mask": torch.zeros(9, dtype=torch.bool)}, "no edges"),
        ({"max_pairs": 50}, "about 90 pairs"),
        ({"node_type": "paper"}, "HeteroData only"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        Geodesics(path(10), **options)


@pytest.mark.parametrize("data", [Data(x=torch.rand(4, 2)), path(1, closed=True)])
def test_no_edges(data):
    with pytest.raises(ValueError, match=r"no edges.*KNNGraph"):
        Geodesics(data)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory the Linux way")
def test_a_table_that_would_fill_memory_is_refused_under_a_cap():
    script = """
import psutil, pytest, resource, torch
from torch_geometric.data import Data
from pyg_ggae import Geodesics, GeometryPreservingLoss
torch.set_num_threads(2)
leaves = torch.arange(1, 200_000)
data = Data(edge_index=torch.stack([0 * leaves, leaves]), num_nodes=200_000)
Geodesics(data, k=2)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
with pytest.raises(ValueError, match="320.0 GB.*k=32"):
    Geodesics(data, k=None, radius=2)
with pytest.raises(ValueError, match="320.0 GB.*bandwidth"):
    GeometryPreservingLoss(data, estimator="batch_kernel", bandwidth=1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_scaffold_joins_the_pieces_for_the_global_term_alone():
    whole = path(40)
    broken = Data(edge_index=whole.edge_index[:, torch.arange(39) % 10 != 9], num_nodes=40)
    table, plain = Geodesics(broken, scaffold=whole), Geodesics(broken)
    assert torch.equal(table.index, plain.index)
    assert table.component_size.tolist() == [40]
    line = torch.arange(40.0)[:, None]
    torch.testing.assert_close(torch.pdist(table.coordinates), torch.pdist(line), atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="scaffold has 39 nodes"):
        Geodesics(broken, scaffold=path(39))


@pytest.mark.parametrize("decades", [0, 1, 12])
@pytest.mark.parametrize("seed", range(3))
def test_full_searches_equal_scipys(decades, seed):
    """Equal lengths take breadth-first search, similar ones bands, and wild ones a heap."""
    data = [plane(1500), messy_graph(1), path(700)][seed]
    data.edge_length = 10 ** (decades * torch.rand(data.num_edges))
    nodes = np.arange(0, data.num_nodes, 13)
    found = distances_by_id(Geodesics(data).whole_graph, nodes)
    np.testing.assert_allclose(found, all_distances(data)[nodes], rtol=1e-6)
