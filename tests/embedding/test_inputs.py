"""``embed`` uses all that it is given: edges, features, weights and node types."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy
import torch
from sklearn.linear_model import LogisticRegression
from support import path
from torch.nn.functional import one_hot
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData

import pyg_ggae
from pyg_ggae import Embedding, Geodesics, from_edge_list

Y = torch.arange(800) % 4


def embed(graph, dim=48, **options):
    return pyg_ggae.embed(graph, dim, metric="cosine", progress=False, **options)


def groups(share):
    """Three edges a node, of which this share stay within its group."""
    first = torch.randint(800, (2400,))
    alike = 4 * torch.randint(200, (2400,)) + Y[first]
    second = alike.where(torch.rand(2400) < share, torch.randint(800, (2400,)))
    return Data(edge_index=torch.stack([first, second]), num_nodes=800)


def accuracy(z, y=Y, labels=80):
    model = LogisticRegression(C=10, max_iter=500).fit(z[:labels], y[:labels])
    return model.score(z[labels:], y[labels:])


USELESS = {
    "noise": lambda _: torch.randn(800, 30),
    "an id": lambda _: torch.randperm(800).float(),
    "degrees": lambda graph: one_hot(graph.edge_index.flatten().bincount(minlength=800)),
    "constant": lambda _: torch.ones(800, 3),
}


@pytest.mark.parametrize("kind", USELESS)
def test_useless_features_leave_the_edges_their_say(kind):
    graph = groups(0.7)
    result = embed(graph, x=USELESS[kind](graph))
    assert accuracy(result.z) > accuracy(embed(graph).z) - 0.03 > 0.8
    assert result.quality["share_edges"] > 0.4
    assert_close(result.z.norm(dim=1), torch.ones(800))


def test_useless_edges_leave_the_features_their_say():
    x = torch.randn(800, 24) + 1.3 * one_hot(Y).repeat(1, 6)
    result = embed(groups(0), 128, x=x)
    assert accuracy(result.z, labels=400) > accuracy(x, labels=400) - 0.04
    assert "z holds" in repr(result)
    assert "recall" not in repr(result)
    assert sum(v for k, v in result.quality.items() if "share" in k) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("truth", ["the neighbours' features", "the degree"])
def test_labels_that_follow(truth):
    graph, x = groups(0), torch.randn(800, 3)
    edges = torch.zeros(800, 800).index_put_(tuple(graph.edge_index), torch.tensor(1.0))
    edges = edges.maximum(edges.T).fill_diagonal_(0)
    value = edges.sum(1) if truth == "the degree" else edges @ x[:, 0]
    assert accuracy(embed(graph, 128, x=x).z, value > value.median(), 500) > 0.75  # chance is 0.5


def shop():
    """Users of group g buy at random. Only the features show the groups."""
    data = HeteroData(user={"num_nodes": 800}, item={"num_nodes": 120}, shelf={"num_nodes": 5})
    data["user", "item"].edge_index = torch.stack([torch.randint(n, (3000,)) for n in (800, 120)])
    data["item", "shelf"].edge_index = torch.stack([torch.arange(120), torch.arange(120) % 5])
    data["user"].x = 1e6 + (torch.randn(800, 8) + 4 * one_hot(Y).repeat(1, 2)).double()
    data["item"].x = scipy.sparse.csr_array(one_hot(Y[:120]).repeat(1, 5).numpy())
    return data


def test_each_types_features_count(tmp_path):
    data = shop()
    embed(data, 128).save(tmp_path / "file")
    result = Embedding.load(tmp_path / "file")
    assert accuracy(result.z_dict["user"], labels=400) > 0.95
    assert accuracy(result.z_dict["item"], Y[:120], 80) > 0.9
    model = LogisticRegression(C=10).fit(result.z_dict["user"], Y)
    assert model.score(result.transform(data["user"].x + 0.1, node_type="user"), Y) > 0.9
    assert_close(result.extend(data), result.z_dict)
    for call in (
        lambda: result.transform(data["user"].x),
        lambda: result.transform(torch.eye(8), node_type="shelf"),
    ):
        with pytest.raises(ValueError, match="node_type="):
            call()


def test_a_layout_places_a_point_among_its_own_type():
    data = shop()
    result = pyg_ggae.embed(data, steps=10)
    assert_close(
        result.transform(data["user"].x[:9], node_type="user"), result.z[:9], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_a_bipartite_table_gives_what_hetero_data_does(metric):
    ends = torch.stack([torch.arange(300) % 60, torch.arange(300) % 23])
    data = HeteroData(user={"num_nodes": 60}, item={"num_nodes": 23})
    data["user", "item"].edge_index = ends
    frame = pd.DataFrame({"user": ends[0], "item": [f"i{i}" for i in ends[1].tolist()]})
    table = from_edge_list(frame, source="user", target="item", bipartite=True)
    numbered, named = (pyg_ggae.embed(graph, 8, metric=metric) for graph in (data, table))
    assert_close(named.z_dict, numbered.z_dict)
    assert (
        named.to_frame().loc["item", "i3"].tolist() == numbered.to_frame().loc["item", 3].tolist()
    )
    items = pyg_ggae.embed(table, 8, metric=metric, node_type="item")
    assert items.to_frame().index.tolist() == [f"i{i}" for i in range(23)]

    nearest = torch.cdist(numbered.z_dict["user"][[7]], numbered.z_dict["item"])[0].argsort()[:3]
    assert torch.equal(numbered.neighbors(7, 3, node_type="user", target_type="item"), nearest)
    assert named.neighbors(("user", 7), 3, target_type="item") == [
        f"i{i}" for i in nearest.tolist()
    ]
    rows = numbered.neighbors(63, 4).tolist()
    assert numbered.neighbors(("item", 3), 4) == [
        ("user", r) if r < 60 else ("item", r - 60) for r in rows
    ]
    assert named.neighbors([("item", "i3")], 4) == [[named.names[row] for row in rows]]


def test_a_row_of_x_without_an_edge_is_a_node():
    frame = pd.DataFrame({"user": [1, 1, 2, 3], "item": ["a", "b", "b", "c"]})
    x = pd.DataFrame(np.random.default_rng(0).random((5, 3)), list("edcba"))
    graph = from_edge_list(frame, source="user", target="item", bipartite=True)
    result = embed(graph, 4, x={"item": x})
    assert result.to_frame().loc["item"].index.tolist() == list("abced")
    assert embed(nx.path_graph("abc"), 4, x=x).names == list("abced")


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {}, {"method": "encoder"}])
def test_a_million_hashed_columns_give_what_the_used_ones_do(options):
    graph, narrow = (
        groups(0.7),
        scipy.sparse.random_array((800, 40), density=0.2, random_state=0).tocsr(),
    )
    wide = scipy.sparse.csr_array(
        (narrow.data, narrow.indices * 26_000, narrow.indptr), (800, 2**20)
    )
    first, second = (pyg_ggae.embed(graph, 8, x=x, steps=5, **options) for x in (narrow, wide))
    assert_close(second.z, first.z)
    assert_close(second.transform(wide), first.transform(narrow))
    with pytest.raises(ValueError, match="Expected 1048576 features"):
        second.transform(narrow)


def test_repeated_edges_add_up_and_an_edge_both_ways_counts_once():
    ends, count = groups(0).coalesce().edge_index, torch.randint(1, 5, (2400,))
    ends = ends[:, ends[0] < ends[1]]
    count = count[: ends.size(1)]
    frame = pd.DataFrame({"Source": ends[0], "Target": ends[1], " WEIGHT ": count})
    repeated = frame.loc[frame.index.repeat(count.numpy()), ["Source", "Target"]]
    both = pd.concat([repeated, repeated.set_axis(["Target", "Source"], axis=1)])
    expected, *found = (
        Geodesics(each, edge_length="walk").distance for each in (frame, repeated, both)
    )
    assert_close(found, [expected] * 2)
    with pytest.raises(ValueError, match=r"AffinityToLength\('walk', attr='count'\).*'hops'"):
        Geodesics(frame.rename(columns={" WEIGHT ": "count"}), edge_length="walk")


@pytest.mark.parametrize("offset", [1, 10])
def test_a_full_matrix_of_similarities_gives_its_clusters(offset):
    x = torch.randn(240, 48) + one_hot(Y[:240]).repeat(1, 12)
    assert accuracy(embed(offset + x.corrcoef(), edge_length="walk").z, Y[:240]) > 0.9


def test_features_that_the_method_would_ignore_are_refused():
    with pytest.raises(ValueError, match="reads only the edges"):
        embed(path(9), x=torch.eye(9), method="coordinates")
    with pytest.raises(ValueError, match=r"rows of data\.x are equal"):
        pyg_ggae.embed(path(9), x=torch.ones(9, 2)).transform(torch.ones(1, 2))
