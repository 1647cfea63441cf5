"""Rows of z are never matched with the wrong nodes."""

import pytest
import torch
import torch_geometric.transforms as T
from support import path, plane
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import RandomNodeLoader

from pyg_ggae import GGAE, GeodesicLoader, Geodesics, GeometryPreservingLoss, baselines


def numbered(data):
    return data.clone().update({"n_id": torch.arange(data.num_nodes)})


def half_of(data):
    return next(iter(RandomNodeLoader(numbered(data), num_parts=2, shuffle=True)))


@pytest.mark.parametrize("sizes", [[20], [20] * 10, [2, 30, 1, 5]])
def test_the_batch_vector_is_no_ids(sizes):
    batch = Batch.from_data_list([path(size) for size in sizes])
    z = torch.randn(batch.num_nodes, 2)
    for labels in (batch.batch, batch.batch.flip(0)):
        with pytest.raises(ValueError, match=r"batch\.batch"):
            GeometryPreservingLoss(batch)(z, labels)
        with pytest.raises(ValueError, match=r"batch\.batch"):
            baselines.SPAE(nn.Identity(), nn.Identity(), batch).loss(z, z, labels)


def test_ids_drawn_with_replacement_are_ids():
    assert GeometryPreservingLoss(path(9))(torch.randn(99, 2), torch.arange(99) % 9) > 0


@pytest.mark.parametrize("other", ["part", "renumbered", "unrelated"])
@pytest.mark.parametrize("loader", ["ours", "pyg"])
def test_batch_of_another_graph(other, loader, tmp_path):
    data = plane(400)
    nodes = {"part": data.x[:, 0] < 0.5, "renumbered": torch.randperm(400)}
    other = data.subgraph(nodes[other]) if other in nodes else plane(400, seed=1)
    batch = half_of(other)
    if loader == "ours":
        batch = next(iter(GeodesicLoader(other, Geodesics(other), batch_size=64)))
    Geodesics(data).save(tmp_path / "table")
    for geometry in map(GeometryPreservingLoss, (data, Geodesics.load(tmp_path / "table"))):
        for _ in range(9):  # it is not only the first calls that are checked
            own = half_of(data)
            geometry(own.x, own)
        with pytest.raises(ValueError, match="another"):
            geometry(batch.x, batch)


def test_other_edges_on_the_same_nodes():
    data, batch = plane(400), half_of(plane(400, seed=1))
    geometry = GeometryPreservingLoss(data, check_graph=False).eval()
    assert geometry(batch.x, batch) == geometry(batch.x, batch.n_id)


def test_masks_loops_and_splits_are_the_same_graph():
    data, kept = plane(400), torch.rand(400) < 0.4
    batch = half_of(T.AddSelfLoops("edge_length")(data))
    for geometry in (
        GeometryPreservingLoss(data, edge_mask=torch.rand(data.num_edges) < 0.4),
        GeometryPreservingLoss(data.edge_subgraph(kept[data.edge_index].all(0))),
        GeometryPreservingLoss(T.RandomLinkSplit(is_undirected=True)(data)[0]),
    ):
        assert geometry(batch.x, batch) > 0


def test_a_large_graph_is_known_by_a_sample_of_its_edges(monkeypatch):
    monkeypatch.setattr("pyg_ggae.graph.reading.ids._MOST_BITS", 2**12)
    geometry, own, other = (
        GeometryPreservingLoss(plane(900)),
        *map(half_of, (plane(900), plane(900, seed=1))),
    )
    assert geometry(own.x, own) > 0
    with pytest.raises(ValueError, match="another"):
        geometry(other.x, other)


def test_foreign_ids_with_a_ready_table():
    data = numbered(plane()).subgraph(torch.randperm(200))
    with pytest.raises(ValueError, match="numbers the nodes in another graph"):
        GeometryPreservingLoss(Geodesics(data))(data.x, Data(n_id=data.n_id))


@pytest.mark.parametrize("batch_size", [8, 200])
@pytest.mark.parametrize("kind", [GGAE, baselines.SPAE])
def test_all_features_with_a_batch(kind, batch_size):
    data = plane()
    geometry = GeometryPreservingLoss(data)
    model = kind(nn.Identity(), nn.Identity(), geometry if kind is GGAE else data).eval()
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=batch_size)))
    assert model.loss(batch.x, data.x[batch.n_id], batch) == model.loss(batch.x, batch.x, batch)
    with pytest.raises(ValueError, match=r"batch\.x"):
        model.loss(batch.x, data.x, batch)
