import networkx as nx
import numpy as np
import pytest
import scipy.stats
import torch
from support import all_distances, messy_graph, path, plane, star
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_adj

from pyg_ggae import Geodesics, metrics


def slow_scores(z, true, ks):
    latent, size = torch.cdist(z, z, compute_mode="donot_use_mm_for_euclid_dist").numpy(), len(z)
    true, shares = true.numpy(), []
    for i in range(size):
        others = [j for j in range(size) if j != i and np.isfinite(true[i, j])]
        a, b = (sorted(others, key=d[i].__getitem__) for d in (true, latent))
        if each := [len(set(a[:k]) & set(b[:k])) / k for k in ks if k < len(others)]:
            shares.append(np.mean(each))
    reachable = np.isfinite(true)
    pairs = np.triu(reachable, 1)
    scores = {
        "knn": np.mean(shares),
        "spearman": scipy.stats.spearmanr(true[pairs], latent[pairs])[0],
    }
    for sigma in (0.01, 0.1, 1):
        p, q = (
            (np.exp(-((d / d[reachable].max()) ** 2) / sigma) * reachable).sum(1)
            for d in (true, latent)
        )
        scores[f"kl_{sigma}"] = scipy.stats.entropy(p, q)
    return scores


@pytest.mark.parametrize("seed", range(9))
def test_scores_equal_their_definitions(seed):
    data = messy_graph(seed)
    data.edge_length = (4096 * data.edge_length).round()  # their sums are exact in float32
    z, true = torch.randn(data.num_nodes, 2).double(), all_distances(data)
    expected = pytest.approx(slow_scores(z, true, (1, 3, 10)), rel=1e-9)
    assert metrics.evaluate(z, true, ks=(1, 3, 10)) == expected
    assert metrics.evaluate(z.numpy(), data, ks=(1, 3, 10)) == expected


def test_an_isometry_is_perfect_and_a_constant_is_not():
    points = torch.rand(300, 2).double()
    scores = metrics.evaluate(3 * points, torch.cdist(points, points))
    assert list(scores.values()) == pytest.approx([1, 1, 0, 0, 0], abs=1e-9)
    assert metrics.evaluate(0 * points, torch.cdist(points, points))["spearman"] == 0


def test_tiny_graphs_are_not_perfect_by_default():
    assert metrics.evaluate(torch.randn(9, 2), path(9))["knn"] < 0.8


def test_sampled_sources_agree_with_all(monkeypatch):
    data = plane(1500)
    z = data.x**2
    exact = metrics.evaluate(z, data)
    for module in ("metrics.scores", "metrics.sources"):
        monkeypatch.setattr(f"pyg_ggae.{module}.ALL_SOURCES", 400)
    monkeypatch.setattr(metrics.scores, "_RANKED_PAIRS", 2**16)
    sampled = metrics.evaluate(z, data)
    assert sampled != exact
    for name, value in exact.items():
        assert sampled[name] == pytest.approx(value, rel=0.2 if "kl" in name else 0.02)


def test_recall_accepts_any_of_the_tied():
    z = torch.randn(50, 2)
    assert metrics.recall(z, star(49)) == 1
    line = torch.tensor([[0.0], [1], [5], [2.5]])  # the last two have changed places
    assert metrics.recall(line, path(4), k=1) == 0.75


@pytest.mark.parametrize(
    ("z", "reference", "message"),
    [
        (torch.zeros(4, 2), path(5), "5 nodes"),
        (torch.zeros(4, 2), 2 * torch.ones(4, 4), "diagonal"),
        (torch.zeros(4, 2), -torch.ones(4, 4), "negative"),
        (torch.zeros(4, 2).log(), path(4), "NaN or infinite"),
    ],
)
def test_bad_input(z, reference, message):
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(z, reference)


def test_chosen_sources():
    data = plane(200)
    z, left = data.x.clone(), data.x[:, 0] < 0.3
    z[data.x[:, 0] > 0.7] = 1 + torch.randn(200, 2).abs()[data.x[:, 0] > 0.7]
    assert metrics.recall(z, data, sources=left) == metrics.recall(data.x, data, sources=left)
    assert metrics.recall(z, data, sources=(data.x[:, 0] > 0.7).nonzero().flatten()) < 0.5
    with pytest.raises(ValueError, match="out of range"):
        metrics.evaluate(z, data, sources=torch.tensor([200]))


@pytest.mark.parametrize("places", [1, 3])
def test_no_score_rewards_collapse(places):
    data = Data(edge_index=torch.tensor(list(nx.barabasi_albert_graph(600, 10, 0).edges)).T)
    data.num_nodes = 600
    collapsed, noise = torch.randn(places, 2)[torch.randint(places, (600,))], torch.randn(600, 2)
    for score in (metrics.recall, metrics.strict_recall, lambda *a: metrics.evaluate(*a)["knn"]):
        assert score(collapsed, data) == pytest.approx(score(noise, data), abs=0.03)
    assert metrics.evaluate(0 * noise, data)["kl_0.1"] == np.inf


def test_equal_points_may_share_a_place():
    points = torch.rand(20, 2).double().repeat(15, 1)
    assert metrics.evaluate(points, (points[:, None] - points).norm(dim=2))["knn"] == 1


@pytest.mark.parametrize("seed", range(4))
def test_strict_recall_equals_its_definition(seed):
    data = messy_graph(seed)
    z, graph = torch.randn(data.num_nodes, 2), nx.Graph(data.edge_index.T.tolist())
    order, shares = torch.cdist(z, z).fill_diagonal_(torch.inf).argsort(), []
    for i in graph:
        if adjacent := set(graph[i]) - {i}:
            shares.append(len(adjacent & set(order[i, : len(adjacent)].tolist())) / len(adjacent))
    assert metrics.strict_recall(z, data) == pytest.approx(np.mean(shares))


@pytest.mark.parametrize("score", [metrics.recall, metrics.strict_recall])
def test_a_batch_is_scored_within_its_graphs(score):
    graphs = [plane(60, seed=seed) for seed in range(5)]
    batch = Batch.from_data_list(graphs)
    assert score(batch.x, batch) == pytest.approx(np.mean([score(g.x, g) for g in graphs]))
    labelled = graphs[0].clone().update({"batch": torch.arange(60) % 2})  # as of an experiment
    for call in (lambda: score(labelled.x, labelled), lambda: Geodesics(labelled)):
        with pytest.raises(ValueError, match="rename it"):
            call()


@pytest.mark.parametrize(("factor", "lengths"), [(1, "hops"), (2.5, "hops"), (2.5, "walk")])
def test_an_adjacency_matrix_is_not_taken_for_distances(factor, lengths):
    data = plane(80)
    matrix = factor * to_dense_adj(data.edge_index)[0]
    with pytest.raises(ValueError, match=f"edge_length='{lengths}'"):
        metrics.recall(data.x, matrix)
    expected = metrics.recall(
        data.x, Data(None, data.edge_index, num_nodes=80), edge_length=lengths
    )
    assert metrics.recall(data.x, matrix, edge_length=lengths) == expected
    copies = torch.cat([data.x, data.x[:9]]).double()
    assert metrics.recall(copies, torch.cdist(copies, copies)) == 1
