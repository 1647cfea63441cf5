"""Batches of one shape, and batches without a table."""

import pytest
import torch
from support import ESTIMATORS, plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import GraphSAGE

from pyg_ggae import GGAE, GeodesicLoader, GeometryPreservingLoss


def plain_and_padded(data, table, **options):
    return [
        GeodesicLoader(
            data, table, fixed_shape=is_fixed, generator=torch.Generator().manual_seed(0), **options
        )
        for is_fixed in (False, True)
    ]


@pytest.mark.parametrize("form", [*ESTIMATORS, "neighbors", "cosine"])
@pytest.mark.parametrize("parts", [[900], [500, 300, 100]])
def test_padding_changes_neither_value_nor_gradient(form, parts):
    data = Batch.from_data_list([plane(size) for size in parts]) if parts[1:] else plane(900)
    options = {{"neighbors": "preserve", "cosine": "metric"}.get(form, "estimator"): form}
    geometry, z = GeometryPreservingLoss(data, **options).eval(), torch.randn(900, 3).double()
    loaders = plain_and_padded(data, geometry.geodesics, batch_size=400, num_companions=2)
    for batches in zip(*loaders, strict=True):
        assert batches[0].num_nodes < batches[1].num_nodes == 1200
        assert_close(*(both(lambda z, b=b: geometry(z[b.n_id], b), z) for b in batches))


@pytest.mark.parametrize("links", [False, True])
def test_a_gnn_gives_the_real_nodes_what_it_gives_without_padding(links):
    data, shapes = plane(300), set()
    model = GGAE(GraphSAGE(2, 4, 2), torch.nn.Linear(4, 2), GeometryPreservingLoss(data)).eval()
    options = (
        {"edge_label_index": data.edge_index[:, :2400:20], "neg_sampling": "binary"}
        if links
        else {}
    )
    loaders = plain_and_padded(
        data, model.geometry.geodesics, batch_size=40, num_neighbors=[3, 2], **options
    )
    for plain, padded in zip(*loaders, strict=True):
        z = [model.encode(batch.x, batch.edge_index) for batch in (plain, padded)]
        assert_close(z[1][~padded.is_padding], z[0])
        assert_close(model.loss(z[1], padded.x, padded), model.loss(z[0], plain.x, plain))
        if links:
            assert_close(z[1][padded.edge_label_index], z[0][plain.edge_label_index])
        shapes.add((padded.num_nodes, padded.num_edges, *padded.num_sampled_nodes))
    assert len(shapes) == 1


def test_an_epoch_compiles_one_static_graph():
    torch.compiler.reset()
    data, graphs = plane(700), []
    geometry = GeometryPreservingLoss(data)
    compiled = torch.compile(
        geometry, fullgraph=True, dynamic=False, backend=lambda g, _: graphs.append(g) or g.forward
    )
    for batch in GeodesicLoader(data, geometry.geodesics, batch_size=150, fixed_shape=True):
        compiled(batch.x, batch)
    assert len(graphs) == 1


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_a_padded_step_of_a_ggae_is_one_graph_with_no_input_on_the_cpu(metric):
    torch.compiler.reset()
    data, inputs = plane(700), []
    geometry = GeometryPreservingLoss(data, metric=metric)
    model = GGAE(torch.nn.Linear(2, 4), torch.nn.Linear(4, 2), geometry).to("meta")
    step = torch.compile(
        lambda batch: model.loss(model(batch.x), batch.x, batch),
        fullgraph=True,
        dynamic=False,
        backend=lambda graph, given: inputs.append(given) or graph.forward,
    )
    for batch in GeodesicLoader(data, geometry.geodesics, batch_size=150, fixed_shape=True):
        step(batch.to("meta"))
    assert len(inputs) == 1
    assert {value.device.type for value in inputs[0]} == {"meta"}


def test_padding_is_in_no_mask_and_is_bounded_by_the_graph():
    data = plane(300).update({"train_mask": torch.ones(300, dtype=torch.bool)})
    data.splits = torch.ones(300, 4, dtype=torch.bool)
    for batch in GeodesicLoader(data, batch_size=128, num_neighbors=[9, 9, 9], fixed_shape=True):
        assert torch.equal(batch.train_mask, ~batch.is_padding)
        assert torch.equal(batch.splits.any(1), ~batch.is_padding)
        assert batch.num_nodes <= 128 + 3 * 300 + 4
    assert data.train_mask.all()


@pytest.mark.parametrize("negatives", ["binary", "triplet"])
def test_a_short_batch_of_links_repeats_its_own(negatives):
    data = plane()
    options = {"edge_label_index": data.edge_index[:, :50], "neg_sampling": negatives}
    full, last = GeodesicLoader(data, batch_size=32, fixed_shape=True, shuffle=False, **options)
    assert {k: v.shape for k, v in full if torch.is_tensor(v)} == {
        k: v.shape for k, v in last if torch.is_tensor(v)
    }
    assert last.input_id.tolist() == [*range(32, 50), *range(32, 46)]


def test_inference_needs_no_table():
    data, gnn = plane(), GraphSAGE(2, 4, 2)
    loader = GeodesicLoader(data, batch_size=64, num_neighbors=[-1, -1], shuffle=False)
    z = torch.cat([gnn(batch.x, batch.edge_index)[: batch.batch_size] for batch in loader])
    assert_close(z, gnn(data.x, data.edge_index))
    links = torch.randint(200, (2, 30))
    (batch,) = GeodesicLoader(data, batch_size=30, edge_label_index=links, shuffle=False)
    assert torch.equal(batch.n_id[batch.edge_label_index], links)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_time": torch.zeros(200).long()}, "future"),
        ({"fixed_shape": True, "num_neighbors": [-1]}, "no -1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        GeodesicLoader(plane(), batch_size=4, **options)
