import pytest
import torch
from support import ESTIMATORS, local_and_global, messy_graph, path, plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader, RandomNodeLoader

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("seed", range(4))
def test_all_nodes_in_any_order_equal_the_full_graph(estimator, seed, device):
    data = messy_graph(seed)
    geometry = GeometryPreservingLoss(data, estimator=estimator)
    z = torch.randn(data.num_nodes, 3, device=device).double()
    order = torch.randperm(data.num_nodes)
    assert_close(
        both(lambda z: geometry(z[order], order), z), both(geometry, z), atol=1e-6, rtol=1e-5
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("width", [2, 40])
def test_small_graphs_equal_their_union(estimator, width, device):
    graphs = [plane(size, seed=size) for size in (30, 5, 12)]
    graphs.insert(
        1, Data(x=torch.rand(1, 2), edge_index=path(1).edge_index, edge_length=torch.ones(0))
    )
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate([AddGeodesics()(data) for data in graphs])
    batch = next(iter(DataLoader(dataset, batch_size=4))).to(device)
    options = {"estimator": estimator, "bandwidth": None if estimator in ESTIMATORS[:2] else 0.1}
    union = GeometryPreservingLoss(Batch.from_data_list(graphs), **options)
    z = torch.randn(48, width, device=device).double() / width**0.5
    expected = both(union, z)
    assert_close(both(GeometryPreservingLoss(**options), z, batch), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kept", [torch.arange(9), torch.arange(1, 10), torch.arange(10).flip(0)])
def test_small_graphs_changed_after_the_transform(kept):
    batch = Batch.from_data_list([AddGeodesics()(path(10)).subgraph(kept)] * 2)
    with pytest.raises(ValueError, match="after AddGeodesics"):
        GeometryPreservingLoss()(torch.randn(batch.num_nodes, 2), batch)


def test_index_loader_for_images():
    data = plane(300)
    images = torch.nn.functional.interpolate(data.x.view(300, 2, 1, 1), size=4)
    encoder = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 4), torch.nn.Flatten())
    geometry = GeometryPreservingLoss(data, estimator="stress")
    optimizer = torch.optim.Adam(encoder.parameters(), 0.01)
    for _ in range(20):
        for n_id in torch.utils.data.DataLoader(range(300), batch_size=100, shuffle=True):
            optimizer.zero_grad()
            geometry(encoder(images[n_id]), n_id).backward()
            optimizer.step()
    assert local_and_global(geometry, encoder(images)) < 0.02


def test_ids_are_never_guessed():
    data = plane()
    geometry = GeometryPreservingLoss(data)
    batch = next(iter(RandomNodeLoader(data, num_parts=1, shuffle=True)))
    with pytest.raises(ValueError, match=r"data.n_id = torch.arange\(data.num_nodes\)"):
        geometry(batch.x, batch)
    data.n_id = torch.arange(200)
    batch = next(iter(RandomNodeLoader(data, num_parts=1, shuffle=True)))
    assert_close(geometry(batch.x, batch), geometry(data.x))


def test_ids_of_a_parent_graph_are_refused():
    data = plane().update({"n_id": torch.arange(200)}).subgraph(torch.randperm(200))
    geometry = GeometryPreservingLoss(data)
    with pytest.raises(ValueError, match="another graph"):
        geometry(data.x, next(iter(RandomNodeLoader(data, num_parts=1))))
    with pytest.raises(ValueError, match="another graph"):
        GeodesicLoader(data, geometry.geodesics, batch_size=4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_id", [[0, 100, 200], [7], []])
def test_one_batch_without_pairs_is_a_differentiable_zero(estimator, n_id, device):
    geometry = GeometryPreservingLoss(path(300), estimator=estimator)
    z = torch.randn(len(n_id), 2, device=device)
    value, gradient = both(geometry, z, torch.tensor(n_id, dtype=torch.long))
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_random_batches_of_a_large_graph_stop(estimator, device):
    data = path(50_000)
    geometry = GeometryPreservingLoss(data, estimator=estimator, global_weight=0)
    z = torch.randn(50_000, 2, device=device)
    with pytest.raises(RuntimeError, match=r"almost no pairs.*GeodesicLoader"):
        [geometry(z[n_id], n_id) for n_id in torch.randint(50_000, (5, 64))]
    loader = GeodesicLoader(data, geometry.geodesics, batch_size=5000)
    assert all(geometry(z[batch.n_id], batch) != 0 for batch in loader)


def test_held_out_nodes_do_not_reach_the_loss():
    data, train = plane(), torch.rand(200) < 0.7
    z = torch.randn(200, 3).double()
    value, gradient = both(GeometryPreservingLoss(data, node_mask=train), z)
    expected = both(GeometryPreservingLoss(data.subgraph(train)), z[train])
    assert not gradient[~train].any()
    assert_close((value, gradient[train]), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(9, 2),), "9 rows but the graph has 10"),
        ((torch.zeros(3, 2), torch.arange(4)), "3 rows but n_id has 4"),
        ((torch.zeros(2, 2), torch.tensor([3, 10])), "10 is out of range"),
        ((torch.zeros(2, 2), torch.tensor([3, -1])), "-1 is out of range"),
        ((torch.zeros(10, 2), torch.ones(10, dtype=torch.bool)), "nonzero"),
        ((torch.zeros(10),), r"shape \[nodes, n\]"),
    ],
)
def test_bad_calls(arguments, message):
    with pytest.raises(ValueError, match=message):
        GeometryPreservingLoss(path(10))(*arguments)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (path(10), {"estimator": "strain"}, "must be one of"),
        (path(10), {"bandwidth": -1}, "bandwidth must be"),
        (path(10), {"bandwidth": 1e-3, "estimator": "batch_kernel"}, "sees no pair"),
        (path(10), {"bandwidth": 1e-3}, "sees no pair"),
        (path(10), {"radius": 0.5}, "no pair"),
        (path(10), {"edge_length": torch.zeros(9)}, "no pair"),
        (path(10), {"global_weight": -1}, "global_weight must be"),
        (Geodesics(path(10)), {"edge_length": "hops"}, "to Geodesics"),
        (None, {"estimator": "batch_kernel"}, "Pass bandwidth"),
    ],
)
def test_bad_settings(graph, options, message):
    with pytest.raises(ValueError, match=message):
        GeometryPreservingLoss(graph, **options)


def test_a_loss_without_a_graph_needs_the_transform():
    with pytest.raises(ValueError, match="AddGeodesics"):
        GeometryPreservingLoss()(torch.zeros(10, 2), Batch.from_data_list([path(10)]))
