"""Values that could be lengths are used or asked about, and labels are not."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
import torch_geometric.transforms as T
from scipy.spatial import Delaunay
from support import assert_same_table, path, plane
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

from pyg_ggae import Geodesics, baselines, classical
from pyg_ggae.transforms import AffinityToLength

VALUES = torch.tensor([1, 2, 4])


@pytest.mark.parametrize("name", ["length", "distance", "edge_length"])
def test_lengths_by_name_are_used(name):
    assert Geodesics(path(4).update({name: VALUES})).distance[0].tolist() == [1, 3, 7]


@pytest.mark.parametrize("name", ["weight", "travel_time", "travelTime", "year", "w", "Entfernung"])
@pytest.mark.parametrize("form", [torch.Tensor.float, torch.Tensor.numpy, torch.Tensor.tolist])
def test_other_numbers_are_asked_about(name, form):
    data = path(4).update({name: form(VALUES)})
    with pytest.raises(ValueError, match=f"edge_length='{name}'"):
        Geodesics(data)
    assert Geodesics(data, edge_length=name).distance[0].tolist() == [1, 3, 7]


@pytest.mark.parametrize("name", ["edge_type", "edge_label", "time", "edge_time", "e_id", "y"])
def test_labels_and_time_stamps_are_no_lengths(name):
    assert Geodesics(path(4).update({name: VALUES})).distance[0].tolist() == [1, 2, 3]


def test_two_candidates_and_weights_of_one():
    with pytest.raises(ValueError, match=r"length and distance .*edge_length='length'"):
        Geodesics(path(4).update({"length": VALUES, "distance": VALUES}))
    assert Geodesics(path(4).update({"lanes": 2 * VALUES, "length": VALUES})).distance.max() == 7
    assert Geodesics(path(4).update({"weight": torch.ones(3)})).distance.max() == 3


def test_as_many_edges_as_nodes():
    cycle = path(3, closed=True)
    assert Geodesics(cycle.clone().update({"y": VALUES})).distance.max() == 1
    with pytest.raises(ValueError, match="weight"):
        Geodesics(cycle.update({"weight": VALUES}))
    graph = nx.cycle_graph(3)
    nx.set_edge_attributes(graph, 2, "toll")
    with pytest.raises(ValueError, match="toll"):
        Geodesics(graph)


def test_weights_that_came_through_pyg():
    with pytest.raises(ValueError, match="edge_length='weight'"):
        Geodesics(from_networkx(nx.karate_club_graph()))


def test_positions():
    pos = torch.rand(200, 2)
    mesh = Data(pos=pos, face=torch.tensor(Delaunay(pos).simplices.T).long())
    assert_same_table(Geodesics(T.FaceToEdge()(mesh.clone()), edge_length="pos"), Geodesics(mesh))
    with pytest.raises(ValueError, match="edge_length='pos'"):
        Geodesics(path(200).update({"pos": pos}))


@pytest.mark.parametrize(
    "pos",
    [
        torch.tensor([0, 1, 3, 7]) + 1_700_000_000_000_000_000,
        [[1.7e9 + step] for step in (0, 1, 3, 7)],
        np.array([7, 6, 4, 0], np.uint8),
        np.array([7, 6, 4, 0], np.uint32),
    ],
)
def test_positions_keep_their_precision(pos):
    table = Geodesics(path(4).update({"pos": pos}), edge_length="pos")
    assert table.distance[0].tolist() == [1, 3, 7]


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, np.array, torch.tensor])
def test_affinity_matrix(form):
    matrix = form(np.array([[1, 0.5, 0], [0.5, 1, 0.25], [0, 0.25, 1]]))
    assert Geodesics(AffinityToLength()(matrix)).distance[0].tolist() == [2, 6]


def test_a_tiny_affinity_stays_an_edge():
    weight = torch.tensor([1e-50], dtype=torch.float64)
    assert AffinityToLength()(path(2).update({"edge_weight": weight})).edge_length.isfinite()


def test_a_saved_table_remembers_its_lengths(tmp_path):
    data = path(4).update({"cost": VALUES, "weight": VALUES.flip(0)})
    Geodesics(data, edge_length="cost").save(tmp_path / "named")
    assert Geodesics.load(tmp_path / "named", data).distance[0].tolist() == [1, 3, 7]
    Geodesics(data, edge_length=VALUES).save(tmp_path / "given")
    with pytest.raises(ValueError, match="edge_length= again"):
        Geodesics.load(tmp_path / "given", data)


def weighted_twins():
    data = plane(60)
    return data, Data(x=data.x, edge_index=data.edge_index, cost=data.edge_length)


@pytest.mark.parametrize("name", ["SPAE", "TopoAE", "BiLipschitzAE", "NRAE"])
def test_baselines_take_edge_length(name):
    (data, other), parts = weighted_twins(), [nn.Linear(2, 2), nn.Linear(2, 2)]
    parts += [data.x] * (name == "NRAE")
    losses = []
    for graph, source in ((data, None), (other, "cost")):
        torch.manual_seed(0)
        model = getattr(baselines, name)(*parts, graph, edge_length=source)
        losses.append(model.loss(model.encode(data.x), data.x))
    assert losses[0] == losses[1]


@pytest.mark.parametrize("name", sorted(set(classical.__all__) - {"KernelPCA"}))
def test_classical_methods_take_edge_length(name):
    (data, other), method = weighted_twins(), getattr(classical, name)
    expected = method(n_landmarks=10).fit_transform(data)
    found = method(n_landmarks=10, edge_length="cost").fit_transform(other)
    np.testing.assert_allclose(found, expected, atol=1e-6)
