"""Walk lengths, the table's width on dense graphs, and propagation."""

import itertools
import math

import networkx as nx
import pandas as pd
import pytest
import scipy
import torch
from support import all_distances, assert_same_table, path, small_world
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import erdos_renyi_graph, to_dense_adj, to_undirected

from pyg_ggae import Geodesics, GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics, AddLandmarkPE, AffinityToLength


def matrix(table):
    size = table.num_nodes
    found = torch.full((size, size), torch.inf).scatter(1, table.index.long(), table.distance)
    return found.fill_diagonal_(0)


def weighted(size=7, share=0.5):
    """Each edge is listed once."""
    index = erdos_renyi_graph(size, share)
    index = index[:, index[0] < index[1]]
    return Data(edge_index=index, edge_weight=torch.rand(index.size(1)) ** 3 + 0.01, num_nodes=size)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("has_weights", [False, True])
def test_the_shortest_path_is_the_likeliest_walk(seed, has_weights):
    torch.manual_seed(seed)
    data = weighted()
    data.edge_weight = data.edge_weight if has_weights else None
    affinity = to_dense_adj(data.edge_index, edge_attr=data.edge_weight, max_num_nodes=7)[0]
    affinity = affinity + affinity.T
    affinity += (affinity.sum(1) / (affinity > 0).sum(1)).nan_to_num(1).diag()
    step = (affinity / torch.outer(affinity.sum(1), affinity.sum(1)).sqrt()).tolist()
    likeliest = torch.eye(7).tolist()
    for length in range(2, 8):
        for walk in itertools.permutations(range(7), length):
            chance = math.prod(step[a][b] for a, b in itertools.pairwise(walk))
            likeliest[walk[0]][walk[-1]] = max(likeliest[walk[0]][walk[-1]], chance)
    assert_close(matrix(Geodesics(data, edge_length="walk")), -torch.tensor(likeliest).log())


def test_plain_edges_get_the_entries_of_pygs_gcn():
    index = to_undirected(small_world(40).edge_index)
    data = AffinityToLength("walk")(Data(edge_index=index, num_nodes=40))
    assert_close((-data.edge_length).exp(), gcn_norm(index)[1][: index.size(1)])


def test_every_way_to_give_the_same_affinities_gives_the_same_lengths():
    data = weighted(30, 0.2)
    index, weight = data.edge_index, data.edge_weight
    expected = matrix(Geodesics(data, edge_length="walk"))
    untidy = Data(  # both ways, in two parts, with a loop, and an affinity of 0
        edge_index=torch.cat([index, index.flip(0), index, torch.tensor([[3, 0], [3, 29]])], 1),
        edge_weight=torch.cat([0.75 * weight, weight, weight / 4, torch.tensor([9.0, 0])]),
        num_nodes=30,
    )
    frame = pd.DataFrame({"source": index[0], "target": index[1], "weight": weight})
    graph = nx.empty_graph(30)
    graph.add_weighted_edges_from(zip(*index.tolist(), weight.tolist(), strict=True))
    adj_t = torch.sparse_coo_tensor(index, weight, (30, 30), check_invariants=True)
    scaled = [data.clone().update({"edge_weight": unit * weight}) for unit in (1e-9, 1e9)]
    for form in (untidy, frame, graph, Data(adj_t=adj_t, num_nodes=30), *scaled):
        with pytest.raises(ValueError, match="edge_length='walk' if they are affinities"):
            Geodesics(form)
        assert_close(matrix(Geodesics(form, edge_length="walk")), expected)
        assert_close(matrix(Geodesics(AffinityToLength("walk")(form))), expected)

    counts = Data(edge_index=index, count=weight, num_nodes=30)
    with pytest.raises(ValueError, match=r"AffinityToLength\('walk', attr='count'\)"):
        Geodesics(counts)
    sparse = scipy.sparse.coo_array((weight.numpy(), index.numpy()), (30, 30))
    for form in (AffinityToLength("walk", attr="count")(counts), AffinityToLength("walk")(sparse)):
        assert_close(matrix(Geodesics(form)), expected)
    assert_close(matrix(Geodesics(sparse, edge_length="walk")), expected)


def test_the_cosine_form_takes_walks_on_a_matrix_of_ones():
    data = small_world(30).coalesce()
    ones = scipy.sparse.csr_array(to_dense_adj(data.edge_index)[0].sign().numpy())
    found = GeometryPreservingLoss(ones, metric="cosine").geodesics
    assert_same_table(found, Geodesics(data, edge_length="walk"))


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_bad_affinities(bad):
    with pytest.raises(ValueError, match=r"finite affinities.*first: edge 1"):
        Geodesics(path(3).update({"edge_weight": torch.tensor([1, bad])}), edge_length="walk")


def test_degrees_span_all_edge_types():
    plain, typed = weighted(12), HeteroData()
    typed["a"].num_nodes = 12
    for i, name in enumerate(("x", "y")):
        typed["a", name, "a"].edge_index = plain.edge_index[:, i::2]
        typed["a", name, "a"].edge_weight = plain.edge_weight[i::2]
    expected = matrix(Geodesics(plain, edge_length="walk"))
    assert_close(matrix(Geodesics(typed, edge_length="walk")), expected)
    assert_close(matrix(Geodesics(AffinityToLength("walk")(typed))), expected)


def test_held_out_edges_count_in_no_degree(tmp_path):
    data = weighted(30, 0.3)
    masks = {"node_mask": torch.arange(30) % 5 > 0, "edge_mask": torch.rand(data.num_edges) < 0.8}
    without = data.edge_subgraph(masks["edge_mask"] & masks["node_mask"][data.edge_index].all(0))
    table = Geodesics(data, edge_length="walk", **masks)
    assert_same_table(table, Geodesics(without, edge_length="walk"))
    table.check_graph(data)
    table.save(tmp_path / "table")
    assert torch.equal(Geodesics.load(tmp_path / "table", data, **masks).node_mask, table.node_mask)


def test_the_transforms_take_walk_lengths():
    data = weighted(20, 0.3)
    given = AffinityToLength("walk")(data)
    attached = AddGeodesics(edge_length="walk")(data).geodesic_distance
    assert_close(attached[:, 1], all_distances(given).sort().values[:, 2].float())
    found = AddLandmarkPE(3, edge_length="walk")(Batch.from_data_list([data, data])).landmark_pe
    assert_close(found[20:], AddLandmarkPE(3)(given).landmark_pe)


def test_the_cosine_form_keeps_most_edges_of_a_dense_graph():
    data = Data(edge_index=erdos_renyi_graph(600, 0.25), num_nodes=600)

    def kept(table):
        return matrix(table)[tuple(data.edge_index)].isfinite().float().mean()

    table = GeometryPreservingLoss(data, metric="cosine").geodesics
    assert kept(Geodesics(data, edge_length="walk")) < 0.25 < 0.9 < kept(table)
    assert (table.length_source, Geodesics(path(99), k="degree").k) == ("walk", 32)
    assert Geodesics(data, k="degree", max_pairs=600 * 40).k == 40


def test_propagation_in_hops_is_that_of_the_gcn_matrix(device):
    data, x = small_world(50).update({"num_nodes": 51}), torch.randn(51, 4) + 3
    index, weight = gcn_norm(to_undirected(data.edge_index), num_nodes=51)
    step = to_dense_adj(index, edge_attr=weight)[0]
    rows = own = normalize(x - x.mean(0))
    for _ in range(5):
        rows = normalize(0.7 * normalize(step @ rows) + 0.3 * own)
    assert_close(Geodesics(data).propagate(x.to(device)).cpu(), rows)
    with pytest.raises(ValueError, match=r"shape \[51, n\]"):
        Geodesics(data).propagate(x[1:])


def test_propagation_follows_short_edges():
    data = path(3).update({"edge_length": torch.tensor([1.0, 9.0])})
    rows = Geodesics(data).propagate(torch.eye(3))
    assert rows[1] @ rows[0] > rows[1] @ rows[2] + 0.5
