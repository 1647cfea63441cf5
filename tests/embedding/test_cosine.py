"""``embed(metric="cosine")``, on planted partitions."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from support import path, plane, small_world
from support import value_and_gradient as both
from torch.nn.functional import normalize, one_hot
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN

import pyg_ggae
from pyg_ggae import GGAE, Embedding, GeometryPreservingLoss, _checkpoint, fit, metrics
from pyg_ggae.embedding.cosine import coordinates
from pyg_ggae.graph.table.propagation import SparseMatrix
from pyg_ggae.loss.block import table_block
from pyg_ggae.loss.terms.cosine import drawn_positives

SIZE = 400
Y = torch.arange(SIZE) % 4
OLD = torch.arange(SIZE) < 320


def embed(data, dim=16, **options):
    return pyg_ggae.embed(data, dim, metric="cosine", progress=False, **options)


def planted(inside=0.1, between=0.004, x=None):
    chance = torch.where(Y[:, None] == Y, inside, between).triu(1)
    edges = torch.rand(SIZE, SIZE, generator=torch.Generator().manual_seed(0)) < chance
    return Data(x=x, edge_index=edges.nonzero().T, num_nodes=SIZE)


def counts():
    """Of 80 words, of which each class prefers 20."""
    rate = torch.where(torch.arange(80) % 4 == Y[:, None], 0.5, 0.06)
    return torch.poisson(rate, torch.Generator().manual_seed(0))


def agreement(z):
    return adjusted_rand_score(Y, KMeans(4, n_init=3, random_state=0).fit_predict(z.numpy()))


def accuracy(rows, y, z):
    """Of giving each row the class whose old nodes lie nearest on average."""
    return ((rows @ (one_hot(Y[OLD]).float().T @ z[OLD]).T).argmax(1) == y).float().mean()


@cache
def trained():
    return embed(planted(x=counts()), node_mask=OLD)


def test_the_written_gradient_is_the_losss():
    data = small_world(150).update({"num_nodes": 153})
    geometry = GeometryPreservingLoss(data, metric="cosine", temperature=coordinates.TEMPERATURE)
    z = torch.randn(153, 6).double()
    with torch.random.fork_rng():
        draw = torch.randint(2**31, (153,))
    positive, has_one = drawn_positives(table_block(geometry.geodesics, z.device), None, draw)
    pull = coordinates.attraction(positive[:, None].int(), has_one[:, None].float())

    def directions(z):
        return normalize(z - z[:150].mean(0))

    descent = torch.zeros_like(z)
    coordinates.add_descent(descent, directions(z), SparseMatrix(pull, "cpu"), draw[:150].argsort())
    found = both(lambda z: -(directions(z) * descent).sum() / coordinates.TEMPERATURE / 150, z)[1]
    assert_close(found, both(geometry, z)[1])


@pytest.mark.parametrize(("inside", "between"), [(0.1, 0.004), (0.6, 0.3)])
def test_a_planted_partition_is_recovered_from_the_edges(inside, between, device):
    result = embed(planted(inside, between), device=device)
    assert agreement(result.z) > 0.97
    assert_close(result.z.norm(dim=1), torch.ones(SIZE))
    assert (result.method, result.encoder) == ("coordinates", None)


def test_training_improves_on_its_start():
    data = small_world(1000)
    few, all_steps = (embed(data, 32, steps=steps) for steps in (1, None))
    geometry = GeometryPreservingLoss(data, metric="cosine", temperature=0.15).eval()
    assert geometry(all_steps.z) < geometry(few.z) - 0.2


FEATURES = {
    "counts": lambda x: x.long(),
    "binary": lambda x: x > 0,
    "heavy tails": lambda x: x * (4 * torch.randn(80)).exp() * torch.randn_like(x).exp(),
    "dense, in any unit": lambda x: (x + 0.3 * torch.randn_like(x)).double() * 1e-3 + 1e7 / 3,
    "two": lambda x: torch.stack([Y % 2, Y // 2], 1) + 0.2 * torch.randn(SIZE, 2),
    "one": lambda x: Y + 0.15 * torch.randn(SIZE),
    "images": lambda x: x.byte().view(SIZE, 8, 10),
}


@pytest.mark.parametrize("kind", FEATURES)
def test_features_make_up_for_few_edges(kind):
    data = planted(0.012, 0.0005, FEATURES[kind](counts()))
    result = embed(data)
    assert accuracy(result.z, Y, result.z) > 0.93
    assert accuracy(result.transform(data.x), Y, result.z) > 0.9
    edges_alone = embed(data, method="coordinates").z
    assert accuracy(edges_alone, Y, edges_alone) < 0.85


@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, scipy.sparse.csr_array])
def test_sparse_features_give_what_dense_ones_do(sparse):
    x = counts().index_fill(1, torch.tensor(0), 2).index_fill(0, torch.tensor(5), 0)
    dense, found = (embed(planted(), x=form, steps=3) for form in (x, sparse(x)))
    for rows in (dense.z, found.z), (dense.encoder(x), found.encoder(x)):
        first, second = (normalize(part) @ normalize(part).T for part in rows)
        assert (first - second).abs().mean() < 0.003
    assert_close(first, second, atol=0.01, rtol=0)
    assert_close(found.transform(sparse(x)), found.transform(x))


@pytest.mark.parametrize("method", ["auto", "coordinates"])
def test_held_out_nodes_and_edges_change_nothing_that_is_trained(method):
    data = planted(x=counts())
    edge_mask = torch.rand(data.num_edges) < 0.8
    other = data.edge_subgraph(edge_mask & OLD[data.edge_index].all(0))
    other.x = torch.where(OLD[:, None], data.x, 1e4 * torch.rand_like(data.x))
    options = {"node_mask": OLD, "method": method, "steps": 12}
    first, second = embed(data, edge_mask=edge_mask, **options), embed(other, **options)
    assert torch.equal(first.z[OLD], second.z[OLD])
    if method == "auto":
        assert_close(first.encoder.state_dict(), second.encoder.state_dict(), atol=0, rtol=0)
        assert torch.equal(first.transform(data.x), second.transform(data.x))


def test_new_nodes_by_features_by_edges_and_by_both():
    result, data = trained(), planted(x=counts())
    assert accuracy(result.transform(data.x[~OLD]), Y[~OLD], result.z) > 0.95
    assert accuracy(result.z[~OLD], Y[~OLD], result.z) > 0.95  # isolated, with features
    extended = [result.extend(data), result.extend(planted()), result.extend(planted(), x=data.x)]
    for z in extended:
        assert torch.equal(z[OLD], result.z[OLD])
        assert accuracy(z[~OLD], Y[~OLD], z) > 0.97
    assert torch.equal(extended[0], extended[2])
    assert not torch.allclose(extended[0], extended[1], atol=0.01)


def test_extend_reaches_long_tails_new_components_and_lone_nodes():
    data = planted()
    result = embed(data)
    tail, ring = path(60).edge_index + SIZE - 1, path(40, closed=True).edge_index + SIZE + 59
    z = result.extend(Data(edge_index=torch.cat([data.edge_index, tail, ring], 1), num_nodes=500))
    assert torch.equal(z[:SIZE], result.z)
    assert_close(z.norm(dim=1), torch.ones(500))
    assert (z[SIZE : SIZE + 59] @ z[SIZE - 1]).min() > 0.9
    assert z[459] @ z[460] > 0.8 > 0.3 > z[459] @ z[479]
    assert (result.z @ z[499]).abs().mean() < 0.2
    with pytest.raises(ValueError, match="Leave x= out"):
        result.extend(data, x=counts())


def test_a_new_piece_points_one_way_and_resembles_no_other():
    graph = nx.relabel_nodes(nx.karate_club_graph(), str)
    result = embed(graph, 64, edge_length="hops")
    first, second = (result.extend(nx.compose(graph, nx.path_graph(pair))) for pair in ("ab", "cd"))
    assert first["a"] @ first["b"] > 0.9
    assert abs(first["a"] @ second["c"]) < 0.5


def test_isolated_nodes_without_features_resemble_no_other():
    result = embed(planted().update({"num_nodes": SIZE + 2}), 64)
    assert_close(result.z[SIZE:] @ result.z[SIZE:].T, torch.ones(2, 2))
    assert (result.z[:SIZE] @ result.z[SIZE]).abs().max() < 0.1
    assert result.neighbors(SIZE, 2).tolist() == [-1, -1]
    assert "nodes without edges: 2" in repr(result)


def test_queries_and_scores_go_by_angle():
    result, codes = trained(), torch.randn(5, 16)
    cosine = (result.z @ result.z.T).fill_diagonal_(-2)
    assert torch.equal(result.neighbors([0, 399], 4), cosine[[0, 399]].topk(4).indices)
    assert torch.equal(result.neighbors(z=7 * codes, k=3), (codes @ result.z.T).topk(3).indices)
    assert result.neighbors(z=codes[0].numpy(), k=SIZE + 1)[-1] == -1
    for arguments, message in (({}, "either"), ({"z": codes[:, :3]}, "16 numbers")):
        with pytest.raises(ValueError, match=message):
            result.neighbors(**arguments)
    with pytest.raises(ValueError, match="angles are not path lengths"):
        result.distance(0, 1)

    data = plane()
    flat = embed(data, method="coordinates")
    stretched = flat.z * torch.rand(200, 1)
    assert flat.quality["recall"] == pytest.approx(metrics.recall(flat, data))
    assert flat.quality["recall"] == pytest.approx(metrics.recall(stretched, data, metric="cosine"))
    near = pyg_ggae.Geodesics(data).index[:, :10]
    assert_close(flat.distortion, 1 - (flat.z[near] * flat.z[:, None]).sum(2).mean(1))


@pytest.mark.parametrize(("metric", "order"), [("l2", 2), ("linf", torch.inf)])
def test_neighbours_of_codes_in_the_other_metrics(metric, order):
    z, codes = torch.randn(30, 3), torch.randn(4, 3)
    result = pyg_ggae.embed(path(30), 3, metric=metric, steps=1)
    result.z = z
    expected = torch.cdist(codes, z, order).topk(5, largest=False).indices
    assert torch.equal(result.neighbors(z=codes, k=5), expected)


def test_names_and_columns():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"n{node}")
    x = pd.DataFrame(np.random.default_rng(0).random((35, 3)), [*graph, "new"], list("abc"))
    result = embed(graph, edge_length="walk", x=x[:34][::-1], method="encoder")
    assert_close(result.transform(x[:34][list("cab")]), result.z)
    assert result.neighbors(z=result.z[3], k=1) == ["n3"]
    enlarged = nx.Graph([("new", "n0", {"weight": 2})])
    enlarged.update(graph)
    z = result.extend(enlarged, x=x[list("bca")])
    own = result.transform(x[34:])[0]
    assert torch.equal(z["n5"], result.z[5])
    assert z["new"] @ z["n0"] > own @ z["n0"]
    assert z["new"] @ own > z["n0"] @ own


@pytest.mark.parametrize("has_features", [False, True])
def test_items_through_their_users(has_features):
    data = HeteroData()
    data["user"].num_nodes, data["item"].num_nodes = SIZE, SIZE
    data["user", "buys", "item"].edge_index = torch.cat(
        [planted().edge_index, planted().edge_index.flip(0)], 1
    )
    result = embed(data, node_type="item", x=counts() if has_features else None)
    assert agreement(result.z) > 0.95
    if has_features:
        assert accuracy(result.transform(counts()), Y, result.z) > 0.95
    assert agreement(embed(data).z_dict["user"]) > 0.95


@pytest.mark.parametrize("hops", [None, [5, 5]])
def test_a_gnn_of_ones_own(hops, device, tmp_path):
    data = planted(x=counts())
    result = embed(data, encoder=GCN(80, 32, 2, 16), num_neighbors=hops, device=device, steps=30)
    assert agreement(result.z) > 0.95
    result.save(tmp_path / "file")
    loaded = Embedding.load(tmp_path / "file", encoder=GCN(80, 32, 2, 16))
    assert_close(loaded.transform(data), result.transform(data), atol=1e-3, rtol=0)


def test_the_stock_encoder_on_a_device(device):
    assert agreement(embed(planted(x=counts()).to(device), steps=20).z) > 0.95


def test_saving_and_plotting(tmp_path):
    for result in (embed(planted()), trained()):
        result.save(tmp_path / "file")
        loaded = Embedding.load(tmp_path / "file")
        assert repr(loaded) == repr(result)
        assert torch.equal(loaded.extend(planted(x=counts())), result.extend(planted(x=counts())))
    assert torch.equal(loaded.transform(counts()), result.transform(counts()))
    points = loaded.plot(Y).collections[-1].get_offsets()
    assert agreement(torch.tensor(points.data)) > 0.6


@pytest.mark.parametrize("method", ["auto", "coordinates"])
def test_an_interrupted_run_resumes(method, tmp_path, monkeypatch):
    data, save, saved = planted(x=counts()), _checkpoint.Checkpoint.save, []

    def interrupt(self, done, *arguments, **notes):
        save(self, done, *arguments, **notes)
        saved.append(done)
        if len(saved) == 1:
            raise KeyboardInterrupt

    options = {"method": method, "steps": 20}
    expected, state = embed(data, **options).z, torch.get_rng_state()
    monkeypatch.setattr(_checkpoint.Checkpoint, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        embed(data, checkpoint=tmp_path / "run", **options)
    assert torch.equal(embed(data, checkpoint=tmp_path / "run", **options).z, expected)
    assert saved == sorted(set(saved))
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="another seed"):
        embed(data, checkpoint=tmp_path / "run", seed=1, **options)


def test_a_ggae_rebuilds_what_it_is_told_to_by_angle():
    data = planted(x=counts())
    geometry, wanted = GeometryPreservingLoss(data, metric="cosine").eval(), one_hot(Y).float()
    model = GGAE(torch.nn.Linear(80, 8), torch.nn.Linear(8, 4), geometry, alpha=0.2)
    fit(model, data, reconstruct=wanted, steps=60, lr=0.02, progress=False)
    z = model.encode(data.x)
    error = 1 - (normalize(model.decode(z)) * wanted).sum(1).mean()
    assert error < 0.1
    assert_close(model.recon_loss(z, wanted), error)
    assert_close(model.loss(z, wanted), error + 0.2 * geometry(z))
    with pytest.raises(ValueError, match="399 rows for 400"):
        fit(model, data, reconstruct=wanted[1:])


@pytest.mark.parametrize("x", [None, torch.tensor([[0.0], [1], [5]])])
@pytest.mark.parametrize("size", [2, 3])
def test_tiny_graphs(size, x):
    z = embed(path(size), 8, x=None if x is None else x[:size]).z
    assert_close(z.norm(dim=1), torch.ones(size))


def test_the_default_width_suits_the_metric():
    assert pyg_ggae.embed(path(9), metric="cosine").z.shape == (9, 128)


def test_refusals():
    with pytest.raises(ValueError, match="dim must be a whole number of 2 or more"):
        embed(path(9), 1)
    with pytest.raises(ValueError, match="needs features"):
        embed(path(9), encoder=torch.nn.Embedding(9, 16))
    with pytest.raises(ValueError, match="call embed"):
        pyg_ggae.layout.coordinates(pyg_ggae.Geodesics(path(9)), metric="cosine")
