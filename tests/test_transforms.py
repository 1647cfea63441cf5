import math

import pytest
import torch
from support import all_distances, path
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_adj

from pyg_ggae import GeometryPreservingLoss, metrics
from pyg_ggae.transforms import AddGeodesics, AddLandmarkPE, AffinityToLength, KNNGraph, RadiusGraph


@pytest.mark.parametrize("features", [2, 40])
@pytest.mark.parametrize("rule", ["k", "radius"])
def test_point_graphs_equal_brute_force(features, rule, device):
    x = torch.rand(70, features).double() + 1000
    distance = (x[:, None] - x).norm(dim=2).fill_diagonal_(torch.inf)
    if rule == "k":
        transform, joined = KNNGraph(5), distance <= distance.kthvalue(5).values[:, None]
    else:
        radius = float(distance.quantile(0.1)) + 1e-9
        transform, joined = RadiusGraph(radius), distance <= radius
    source = Data(x=x, edge_index=path(70).edge_index, edge_weight=torch.ones(69)).to(device)
    data = transform(source)
    found = to_dense_adj(data.edge_index, edge_attr=data.edge_length, max_num_nodes=70)[0]
    assert_close(found.cpu(), torch.where(joined | joined.T, distance, 0).float())
    assert ("edge_weight" in data, source.num_edges) == (False, 69)


def test_duplicates_and_few_points():
    data = KNNGraph(3)(Data(pos=torch.zeros(20, 2)))
    assert not data.has_self_loops()
    assert data.edge_index[0].bincount().min() >= 3
    assert KNNGraph(10)(Data(pos=torch.rand(3, 2))).num_edges == 6


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("inverse", 4),
        ("neg_log", math.log(4)),
        ("gaussian", math.log(4) ** 0.5),
        ("one_minus", 0.75),
    ],
)
def test_affinities(method, expected):
    data = AffinityToLength(method)(path(4).update({"edge_weight": torch.tensor([0.25, 0, 1])}))
    assert data.edge_length.tolist() == pytest.approx(
        [expected, math.inf, float(method == "inverse")]
    )


@pytest.mark.parametrize(
    ("transform", "data", "message"),
    [
        (KNNGraph(), path(4), "two or more points"),
        (KNNGraph(), Data(x=torch.eye(3).log()), "Row 0"),
        (RadiusGraph(9), Data(x=torch.rand(20_000, 2)), "400,000,000 edges"),
        (AffinityToLength("neg_log"), Data(edge_weight=torch.tensor([2.0])), "holds 2"),
        (AffinityToLength(), path(4), "attr="),
    ],
)
def test_bad_input(transform, data, message):
    with pytest.raises(ValueError, match=message):
        transform(data)


def test_add_geodesics_leaves_its_input_and_prints_its_settings():
    data = path(5)
    assert AddGeodesics(k=2)(data).geodesic_distance[0].tolist() == [1, 2]
    assert set(data.keys()) == {"edge_index", "num_nodes"}
    assert repr(AddGeodesics(k=2)) == "AddGeodesics(edge_length=None, k=2, radius=None)"


@pytest.mark.parametrize("transform", [KNNGraph(4), RadiusGraph(0.4), AddLandmarkPE(3)])
def test_a_batch_is_many_graphs(transform):
    graphs = [KNNGraph(2)(Data(pos=torch.rand(size, 2))) for size in (30, 3, 12)]
    found = transform(Batch.from_data_list(graphs))
    expected = Batch.from_data_list([transform(graph) for graph in graphs])
    assert_close(found.to_dict(), expected.to_dict())
    assert torch.equal(found[2].edge_index, expected[2].edge_index)


def test_a_batch_vector_in_any_order():
    labels = torch.arange(41) % 4 + (torch.arange(41) == 40) * 9
    ends = labels[KNNGraph(3)(Data(pos=torch.rand(41, 2), batch=labels)).edge_index]
    assert torch.equal(*ends)


@pytest.mark.parametrize("transform", [KNNGraph(6), RadiusGraph(1.5)])
@pytest.mark.parametrize("form", [torch.Tensor.clone, torch.Tensor.to_sparse])
def test_copies_of_points_change_no_distance(transform, form):
    distinct = torch.rand(40, 3) * 3
    source = torch.cat([torch.arange(40), torch.randint(5, (300,))])
    expected = all_distances(transform(distinct))[source][:, source]
    data = transform(form(distinct[source]))
    assert_close(all_distances(data), expected)
    assert data.num_edges < 60 * data.num_nodes


def test_the_loss_learns_from_categories():
    data = KNNGraph()(torch.randint(3, (2000, 3)).float())
    geometry, encoder = GeometryPreservingLoss(data), torch.nn.Linear(3, 3)
    encoder.weight.data[1:] *= 0.05
    optimizer = torch.optim.Adam(encoder.parameters(), 0.02)
    for _ in range(100):
        optimizer.zero_grad()
        geometry(encoder(data.x)).backward()
        optimizer.step()
    assert metrics.evaluate(encoder(data.x), data, num_sources=50)["spearman"] > 0.9


@pytest.mark.parametrize("form", [torch.Tensor.clone, torch.Tensor.to_sparse])
def test_cosine(form):
    x = torch.rand(60, 20).double() * (torch.rand(60, 20) < 0.5)
    angle = (normalize(x) @ normalize(x).T).clamp(max=1).acos().fill_diagonal_(torch.inf)
    joined = angle <= angle.kthvalue(5).values[:, None]
    data = KNNGraph(5, metric="cosine")(form(x * (1 + torch.rand(60, 1))))
    found = to_dense_adj(data.edge_index, edge_attr=data.edge_length, max_num_nodes=60)[0]
    assert_close(found, torch.where(joined | joined.T, angle, 0).float())
    with pytest.raises(ValueError, match=r"Row 0 .* all zeros"):
        KNNGraph(metric="cosine")(form(x * torch.arange(60)[:, None]))
