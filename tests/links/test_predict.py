"""``predict_links``, on graphs with planted rules."""

from functools import cache

import networkx as nx
import pandas as pd
import pytest
import torch
from support import path, plane
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData

from pyg_ggae import Links, from_edge_list, predict_links


def auc(good, bad):
    return (good[:, None] > bad).float().mean()


@cache
def small():
    data = plane(90, k=5)
    return data, predict_links(Data(edge_index=data.edge_index, num_nodes=92))


def test_top_agrees_with_score_and_offers_only_new_links():
    (data, links), nodes = small(), torch.arange(92)
    scores = links.score(nodes[:, None], nodes)
    assert_close(scores, scores.T, atol=1e-3, rtol=1e-4)
    assert scores.diagonal().isinf().all()
    scores[tuple(data.edge_index)] = -torch.inf
    targets, best = links.top(nodes, 92)
    assert_close(best, scores.sort(descending=True).values)
    assert torch.equal(targets < 0, best.isinf())
    assert_close(scores.gather(1, targets[:, :70]), best[:, :70])
    assert torch.equal(links.top([7, 3, 7], 4)[0], targets[[7, 3, 7], :4])
    assert links.top([], 3)[0].shape == (0, 3)


def test_missing_edges_of_a_plane_are_found():
    data = plane(1500)
    once = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    is_hidden = torch.rand(once.size(1)) < 0.1
    links = predict_links(Data(edge_index=once[:, ~is_hidden], num_nodes=1500))
    sources, wanted = once[:, is_hidden]
    assert (links.top(sources, 10)[0] == wanted[:, None]).any(1).float().mean() > 0.9
    assert links.quality["auc"] > 0.99 > 0.6 > links.quality["popularity_auc"]


def test_nothing_leaks_on_a_random_graph():
    quality = predict_links(
        Data(edge_index=torch.randint(3000, (2, 12_000)), num_nodes=3000)
    ).quality
    for name in ("auc", "allocation_auc", "popularity_auc"):
        assert quality[name] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("flips", [False, True])
def test_a_rule_is_learnt_in_its_direction(flips):
    """On a ring, a node points to some of the next eight, or of the previous."""
    sources = torch.arange(400).repeat_interleave(8)
    edges = torch.stack([sources, (sources + torch.arange(1, 9).repeat(400)) % 400])
    edges, is_known = edges.flip(0) if flips else edges, torch.rand(3200) < 0.7
    links = predict_links(Data(edge_index=edges[:, is_known], num_nodes=400), directed=True)
    missing = edges[:, ~is_known]
    assert auc(links.score(*missing), links.score(*missing.flip(0))) > 0.95
    ahead = (links.top(torch.arange(400), 1)[0][:, 0] - torch.arange(400)) % 400
    assert ((ahead > 200) == flips).float().mean() > 0.9


def test_features_find_links_that_no_path_shows():
    x = torch.randn(600, 20).repeat(2, 1) + 0.3 * torch.randn(1200, 20)
    twins = torch.arange(1200).view(2, 600)
    links = predict_links(Data(x, twins[:, :450]))
    assert (links.top(twins[0, 450:], 1)[0][:, 0] == twins[1, 450:]).float().mean() > 0.9


def test_weights_count():
    group, (first, second) = torch.arange(300) % 5, torch.randint(300, (2, 6000))
    frame = pd.DataFrame({"source": first, "target": second})
    frame["weight"] = 1 + 19 * (group[first] == group[second])
    with pytest.raises(ValueError, match="edge_length='walk'"):
        predict_links(frame)
    # Strong ties are as many as chance gives, so they change the scores, and predict nothing.
    weighted, plain = (predict_links(frame, edge_length=how) for how in ("walk", "hops"))
    alike = group[:, None] == group
    assert (
        (weighted.pairs.z @ weighted.pairs.z.T)[alike].mean()
        > 0.5
        > (plain.pairs.z @ plain.pairs.z.T)[alike].mean()
    )


def test_names_types_and_saving(tmp_path):
    rows = [
        (f"u{user}", 15 * (user % 3) + int(i)) for user in range(60) for i in torch.randperm(15)[:6]
    ]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    links = predict_links(from_edge_list(frame, source="user", target="item", bipartite=True))
    items, scores = links.top("u4", 5, node_type="user")
    assert all(item // 15 == 1 and ("u4", item) not in rows for item in items)
    assert links.top(("user", "u4"), 5)[0] == [("item", item) for item in items]
    assert_close(links.score("u4", items, node_type="user", target_type="item"), scores)
    assert links.score(("user", "u4"), ("user", "u7")) == -torch.inf
    table = links.to_frame(5)
    assert table.query("source == 'u4'")["target"].tolist() == items
    assert (table["source_type"] != table["target_type"]).all()
    links.save(tmp_path / "file")
    loaded = Links.load(tmp_path / "file")
    pd.testing.assert_frame_equal(loaded.to_frame(5), table)
    assert repr(loaded) == repr(links)


def test_only_types_that_edges_join_are_offered():
    data = HeteroData({kind: {"num_nodes": 40} for kind in ("user", "item", "shelf")})
    data["user", "item"].edge_index, data["item", "shelf"].edge_index = torch.randint(
        40, (2, 2, 150)
    )
    links = predict_links(data)
    assert {kind for kind, _ in filter(None, links.top(("user", 0), 99)[0])} == {"item"}
    assert {kind for kind, _ in filter(None, links.top(0, 99, node_type="item")[0])} == {
        "user",
        "shelf",
    }
    shelves = links.top(0, 3, node_type="item", target_type="shelf")[0]
    assert torch.equal(links.top(40, 3, target_type="shelf")[0], shelves)
    assert 0 <= shelves.min() <= shelves.max() < 40


def test_the_seed_fixes_the_result_and_the_users_state_is_left_alone(device):
    data, state = Data(edge_index=small()[0].edge_index, num_nodes=92), torch.get_rng_state()
    with torch.inference_mode():
        again = predict_links(data, device=device)
    assert torch.equal(torch.get_rng_state(), state)
    assert again.quality["auc"] == pytest.approx(
        small()[1].quality["auc"], abs=0.01 * (device.type != "cpu")
    )


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (path(30), {}, "29 edges, too few"),
        (nx.complete_graph(15), {}, "Nearly all pairs"),
        (nx.path_graph(99), {"directed": True}, "no directions"),
    ],
)
def test_refusals(graph, options, message):
    with pytest.raises(ValueError, match=message):
        predict_links(graph, **options)


def test_dropped_directions_are_named():
    graph = nx.gnp_random_graph(60, 0.05, seed=0, directed=True)
    assert "directed=True" in repr(predict_links(graph))
