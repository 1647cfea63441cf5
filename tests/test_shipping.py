"""Models that leave Python, the scikit-learn transformer, and updates of an embedding."""

import io

import networkx as nx
import onnxruntime
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import plane
from torch import nn
from torch.testing import assert_close

from pyg_ggae import GGAE, GeometryPreservingLoss, embed, metrics
from pyg_ggae.sklearn import GeodesicEmbedding


def exported(module, x):
    return torch.export.export(module, (x[:5],), dynamic_shapes=({0: torch.export.Dim("rows")},))


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_the_stock_encoders_run_in_onnx_runtime(metric):
    x = torch.cat([1e3 + torch.randn(200, 2), (3 * torch.randn(200, 2)).exp()], 1)
    encoder = embed(plane(), 4, x=x, method="encoder", metric=metric, steps=5).encoder
    program = exported(encoder, x)
    assert_close(program.module()(x), encoder(x))
    model = torch.onnx.export(program, input_names=["x"], verbose=False).model_proto
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(found), encoder(x), atol=1e-4, rtol=1e-4)


def test_an_exported_autoencoder_carries_no_table():
    data, file = plane(5000), io.BytesIO()
    model = GGAE(nn.Linear(2, 2), nn.Linear(2, 2), GeometryPreservingLoss(data))
    model.loss(model(data.x), data.x)
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(model.eval(), (torch.rand(5, 2),), dynamic_shapes=((rows,),))
    assert_close(program.module()(data.x), model(data.x))
    torch.export.save(program, file)
    assert file.tell() < model.geometry.geodesics.index.nbytes / 10


def test_scikit_learns_checks():
    check_estimator(GeodesicEmbedding())


def test_in_a_pipeline_and_a_grid_search():
    x, y = make_blobs(240, 5, random_state=0)
    pipeline = make_pipeline(GeodesicEmbedding(random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"geodesicembedding__n_neighbors": [5, 15]}, cv=2).fit(x, y)
    assert search.best_score_ > 0.95


@pytest.mark.parametrize(
    "options",
    [{}, {"preserve": "neighbors"}, {"metric": "linf"}, {"metric": "cosine"}],
)
def test_an_update_stays_in_its_frame_and_follows_the_new_edges(options):
    graph = nx.relabel_nodes(nx.random_partition_graph([100] * 4, 0.08, 0.004, seed=0), str)
    old = embed(graph, 16, **options)
    graph.remove_node("7")
    added = [(str(i), str(i + 150)) for i in range(10, 30)]
    graph.add_edges_from([*added, ("new", "0"), ("new", "1")])
    new, cold = embed(graph, init=old, **options), embed(graph, 16, seed=1, **options)
    kept = [old.names.index(name) for name in new.names[:-1]]
    radius = (old.z - old.z.mean(0)).norm(dim=1).mean()
    assert (new.z[:-1] - old.z[kept]).norm(dim=1).median() < 0.3 * radius
    assert metrics.recall(new, graph) > metrics.recall(cold, graph) - 0.1

    def gap(result):
        first, second = ([result.names.index(n) for n in ends] for ends in zip(*added, strict=True))
        return (result.z[first] - result.z[second]).norm(dim=1).mean()

    assert gap(new) < (gap(old) + gap(cold)) / 2 < gap(old)


def test_an_update_keeps_the_cosine_forms_encoder():
    data = plane()
    old = embed(data, 8, metric="cosine")
    assert_close(embed(data, init=old, metric="cosine").z, old.z)
    fewer = data.edge_subgraph(torch.rand(data.num_edges) < 0.5)
    new = embed(fewer, init=old, metric="cosine")
    assert new.encoder is old.encoder
    assert 0.9 < (new.z * old.z).sum(1).mean() < 1


def test_an_update_refuses_another_goal_and_renumbered_nodes():
    data = plane()
    old = embed(data)
    with pytest.raises(ValueError, match="dim=2"):
        embed(data, 3, init=old)
    with pytest.raises(ValueError, match="old order"):
        embed(data.clone().update({"edge_index": torch.randperm(200)[data.edge_index]}), init=old)


def test_the_transformers_metric_is_the_inputs():
    x = make_blobs(120, 5, random_state=0)[0]
    stretched = x * (1 + 9 * torch.rand(120, 1).numpy())
    first, second = (
        GeodesicEmbedding(metric="cosine", random_state=0).fit(p) for p in (x, stretched)
    )
    assert torch.equal(
        first.result_.edge_index.sort().values, second.result_.edge_index.sort().values
    )
    assert GeodesicEmbedding(output_metric="linf").fit(x).result_.metric == "linf"
    with pytest.raises(ValueError, match="output_metric='linf'"):
        GeodesicEmbedding(metric="linf").fit(x)


@pytest.mark.parametrize(
    "options", [{}, {"preserve": "neighbors"}, {"metric": "cosine", "dim": 16}]
)
def test_many_updates_keep_the_frame_and_the_settings(options):
    graph = nx.random_partition_graph([60] * 4, 0.15, 0.01, seed=0)
    nx.set_edge_attributes(graph, 7.0, "cost")
    first = result = embed(graph, edge_length="cost", k=20, **options)
    for _ in range(12):
        result = embed(graph, init=result)
    centres = [each.z.view(4, 60, -1).mean(1) for each in (first, result)]
    assert (centres[0] - centres[1]).norm(dim=1).max() < 0.3 * torch.pdist(centres[0]).min()
    assert (result.space.form, result.graph.k, result.length_source) == (
        first.space.form,
        20,
        "cost",
    )
    graph.remove_nodes_from([0, 1])
    graph.add_edge("new", 5, cost=7.0)
    assert "1 nodes came, 2 went" in repr(embed(graph, init=result))
