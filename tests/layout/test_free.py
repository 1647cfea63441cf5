"""Free coordinates, on graphs that do not fit their dimension."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import smacof
from support import all_distances
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.data import load
from pyg_ggae import Geodesics, embed, layout, metrics
from pyg_ggae.layout.knn import refine_knn
from pyg_ggae.transforms import AddLandmarkPE, RadiusGraph


@pytest.mark.parametrize(("dim", "cost"), [(2, 0), (8, 0.03), (32, 0)])
def test_a_small_world_against_stress_on_all_pairs(dim, cost):
    """In a middling dimension, the gain in recall costs some Spearman."""
    node = torch.arange(1, 500).repeat(2)
    data = Data(edge_index=torch.stack([node, (node * torch.rand(998)).long()]), num_nodes=500)
    true = shortest_path(to_scipy_sparse_matrix(data.edge_index), directed=False, unweighted=True)
    start = AddLandmarkPE(dim, normalize=False)(data).landmark_pe.double().numpy()
    plain, ours = smacof(true, init=start, n_init=1, max_iter=100)[0], embed(data, dim).z
    assert metrics.recall(ours, data) > metrics.recall(plain, data) + 0.02
    own, other = (metrics.evaluate(z, data)["spearman"] for z in (ours, plain))
    assert own > other - cost


def test_far_distances_that_are_all_alike():
    """A clique, a star, and a star of zero lengths: their distances have no spread."""
    spokes = torch.stack([torch.zeros(59).long(), torch.arange(1, 60)])
    index = torch.cat([torch.combinations(torch.arange(60)).T, spokes + 60, spokes + 120], 1)
    data = Data(edge_index=index, edge_length=(index[0] < 120).float(), num_nodes=180)
    clique, star, point = (torch.pdist(z).mean() for z in embed(data, 16).z.split(60))
    assert (clique, star, point) == pytest.approx((1, 2, 0), abs=0.15)


def test_free_coordinates_recover_a_solid_in_its_own_unit():
    points = torch.rand(400, 3)
    data = RadiusGraph(0.6)(points)
    for unit in (1e-9, 1e9):
        z = layout.coordinates(Geodesics(data, edge_length=unit * data.edge_length), 3)
        assert (torch.pdist(z / unit) - torch.pdist(points)).abs().mean() < 0.015


def test_the_nearest_in_the_map_are_found_within_components():
    for dim in (2, 16):
        z, bounds = torch.randn(3000, 5) @ torch.randn(5, dim), np.array([0, 2, 1000, 3000])
        lists = np.arange(3000, dtype=np.int32)[:, None]
        for seed in range(5):
            lists = refine_knn(z.numpy(), lists, bounds, seed)
        true = 1000 + torch.cdist(z[1000:], z[1000:]).topk(11, largest=False)[1][:, 1:].numpy()
        assert (true[:, :, None] == lists[1000:, None]).any(2).mean() > 0.95
        assert lists[0].tolist() == [1] + [0] * 19
        assert lists[2:1000].max() < 1000 <= lists[1000:].min()


def test_neighbours_first():
    data = Data(edge_index=torch.tensor(list(nx.powerlaw_cluster_graph(900, 2, 0.6, 0).edges)).T)
    data.num_nodes = 900
    plain, ours = (embed(data, preserve=name).z for name in ("distances", "neighbors"))
    for score in (metrics.recall, metrics.strict_recall):
        assert score(ours, data) > score(plain, data) + 0.1
    assert (
        metrics.evaluate(ours, data)["spearman"] > 0.5 * metrics.evaluate(plain, data)["spearman"]
    )


def test_on_cora_adjacent_nodes_lie_nearer_than_those_two_hops_apart(real):
    real("Planetoid/Cora/raw/ind.cora.graph")
    data = load("Cora-largest")
    true, z = all_distances(data), embed(data).z
    one, two = (torch.cdist(z, z)[true == hops].median() for hops in (1, 2))
    assert one < two
    assert metrics.recall(z, data) > 0.46


def test_copies_share_a_place_and_categories_keep_theirs():
    x = torch.randint(3, (1500, 3)).float()
    z = embed(x, 3, method="coordinates").z
    assert len(z.unique(dim=0)) == 27
    assert np.corrcoef(torch.pdist(z[:300]), torch.pdist(x[:300]))[0, 1] > 0.97
