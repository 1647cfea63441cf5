"""Free coordinates, on graphs that do not fit their dimension."""

import pytest
import torch
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import smacof
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from pyg_ggae import embed, metrics
from pyg_ggae.transforms import AddLandmarkPE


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
