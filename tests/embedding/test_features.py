"""The forms in which ``embed`` takes features and names."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from support import plane
from torch.testing import assert_close

from pyg_ggae import Embedding, GeodesicLoader, Geodesics, GeometryPreservingLoss, embed, metrics
from pyg_ggae.transforms import KNNGraph

FORMS = {
    "float64": torch.Tensor.double,
    "sparse tensor": torch.Tensor.to_sparse,
    "array with another axis": lambda x: x.numpy()[:, None],
    "DataFrame": lambda x: pd.DataFrame(x.numpy()),
    "scipy matrix": lambda x: scipy.sparse.csr_matrix(x.numpy()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("method", ["coordinates", "encoder"])
def test_forms_of_features(form, method, tmp_path):
    x = plane().x * (torch.rand(200, 2) < 0.9)
    expected, result = (embed(rows, 3, steps=5, method=method) for rows in (x, form(x)))
    assert_close(result.z, expected.z, atol=1e-3, rtol=0)
    assert_close(expected.transform(form(x)), expected.transform(x))
    result.save(tmp_path / "map")
    new = torch.rand(20, 2)
    found = Embedding.load(tmp_path / "map").transform(new)
    assert_close(found, expected.transform(new), atol=1e-3, rtol=0)


def test_names_come_back_and_frames_go_by_their_labels(tmp_path):
    graph = nx.relabel_nodes(nx.path_graph(60), lambda i: f"n{i}")
    x = pd.DataFrame({"along": np.arange(60.0), "odd": np.arange(60) % 2}, index=list(graph))
    embed(nx.to_pandas_edgelist(graph), 1, x=x.sample(frac=1), steps=200).save(tmp_path / "map")
    result = Embedding.load(tmp_path / "map")
    z = dict(zip(result.names, result.z, strict=True))
    assert abs(z["n50"] - z["n10"]) == pytest.approx(40, abs=0.5)
    assert abs(result.transform(x[["odd", "along"]])[20] - z["n20"]) < 1


def test_a_distance_matrix_with_features_beside_it():
    points = torch.rand(80, 3)
    result = embed(torch.cdist(points, points).numpy(), 3, x=points, edge_length="values")
    assert (torch.pdist(result.transform(points)) - torch.pdist(points)).abs().mean() < 0.03


def test_padded_names_are_found_as_the_edge_list_spelled_them():
    roads = pd.DataFrame({"source": ["a ", " b"], "target": ["b", "c "], "length": [1.0, 2.0]})
    result = embed(roads, 3, metric="linf")
    assert result.distance(roads["source"], roads["target"]).tolist() == pytest.approx([1, 2])


def test_every_second_input_is_lined_up_by_name():
    graph = nx.relabel_nodes(nx.grid_2d_graph(7, 5), lambda node: f"n{5 * node[0] + node[1]}")
    known = pd.DataFrame([divmod(i, 5) for i in range(35)], list(graph), dtype=float)
    edges = nx.to_pandas_edgelist(graph)  # whose nodes are sorted as text
    result = embed(edges)
    assert metrics.recall(result, graph) == pytest.approx(metrics.recall(result.z, edges))
    assert metrics.recall(result.extend(graph), edges) == pytest.approx(
        metrics.recall(result, graph)
    )
    in_order = torch.tensor(known.loc[result.names].to_numpy())
    assert GeometryPreservingLoss(edges, target=known).terms(in_order)["global"] < 1e-6
    assert (
        result.plot(known[0] + 0.5).collections[-1].get_array().tolist()
        == (in_order[:, 0] + 0.5).tolist()
    )
    assert torch.equal(Geodesics(edges, node_mask=known[0] < 4).node_mask, in_order[:, 0] < 4)
    with pytest.raises(ValueError, match="lacks 1 of the names, such as 'n3'"):
        embed(edges, x=known.drop("n3"))


def test_an_index_that_may_or_may_not_number_the_nodes_is_asked_about():
    data = plane()
    frame = pd.DataFrame(data.x.numpy()).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"x\.sort_index\(\)"):
        embed(data, x=frame)
    result = embed(data, x=frame.sort_index())
    assert_close(result.transform(data.x), result.z, atol=1e-4, rtol=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_points_keep_their_columns_and_their_metric(metric):
    frame = pd.DataFrame(torch.rand(200, 3).numpy(), columns=list("abc"))
    result = embed(KNNGraph(metric=metric)(frame), 3)
    factor = 7 if metric == "cosine" else 1
    assert_close(result.transform(factor * frame[list("cab")]), result.z, atol=1e-3, rtol=0)


def test_metrics_read_lengths_as_the_embedding_did_and_take_points():
    data = plane(100)
    result = embed(data, 8, metric="linf", edge_length="hops", steps=20)
    assert metrics.distortion(result, data) == pytest.approx(result.quality["error"])
    assert metrics.recall(data.x, data.x) == metrics.recall(data.x, KNNGraph()(data.x)) > 0.9


def test_zeros_and_ones_are_neither_a_mask_nor_ids():
    data, mask = plane(), (torch.arange(200) >= 150).long()
    with pytest.raises(ValueError, match=r"mask\.bool\(\)"):
        GeodesicLoader(data, Geodesics(data), batch_size=9, input_nodes=mask)
    (batch,) = GeodesicLoader(data, Geodesics(data), batch_size=99, input_nodes=mask.bool())
    assert sorted(batch.n_id[:50].tolist()) == list(range(150, 200))
