"""The maximum norm: its layout, its loss, and reading distances off a result."""

import networkx as nx
import numpy as np
import pytest
import torch
from support import all_distances, messy_graph, path, plane, small_world, star
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from pyg_ggae import Embedding, GeometryPreservingLoss, embed, fit, metrics
from pyg_ggae._checkpoint import Checkpoint
from pyg_ggae.transforms import DropDirections

metric = pytest.mark.parametrize(("metric", "order"), [("l2", 2), ("linf", torch.inf)])


def structure(data):
    return Data(
        edge_index=data.edge_index, edge_length=data.get("edge_length"), num_nodes=data.num_nodes
    )


def tree(size):
    data = small_world(size)
    return data.edge_subgraph(torch.arange(size - 1))


@pytest.mark.parametrize("data", [tree(400), structure(plane(400))])
def test_it_is_far_truer_than_euclidean_space(data):
    ours, euclidean = embed(data, 16, metric="linf"), embed(data, 16)
    assert metrics.distortion(ours, data) < metrics.distortion(euclidean, data) / 2
    assert "metric='linf' would" in repr(euclidean)
    assert "would" not in repr(ours)


def test_a_star_fits_as_many_axes_as_its_leaves_have_bits():
    """Leaves at the corners of a cube, around its centre, are all exactly 2 apart."""
    assert metrics.distortion(embed(star(8), 4, metric="linf"), star(8)) < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_awkward_graphs(seed):
    data = messy_graph(seed)
    result, true = embed(DropDirections()(data), 24, metric="linf", steps=600), all_distances(data)
    nodes = torch.arange(data.num_nodes)
    found = result.distance(nodes[:, None], nodes)
    assert torch.equal(found.isinf(), true.isinf())
    assert not found[true == 0].any()
    assert metrics.distortion(result, data) < metrics.distortion(embed(data, 24), data) / 2
    apart = torch.cdist(result.z, result.z, torch.inf)[true.isinf()]
    assert apart.min() > 0


def test_components_of_very_different_scales_are_all_true():
    parts = [structure(plane(200, seed=seed)) for seed in range(2)]
    parts[1].edge_length = parts[1].edge_length * 300
    result = embed(Batch.from_data_list(parts), 16, metric="linf")
    for data, z in zip(parts, result.z.split(200), strict=True):
        assert metrics.distortion(z, data, "linf") < 0.02


@metric
def test_distortion_is_its_definition(metric, order):
    data = messy_graph(1)
    z, true = torch.randn(data.num_nodes, 3).double(), all_distances(data)
    counted = (true > 0) & true.isfinite()
    expected = (torch.cdist(z, z, order)[counted] / true[counted] - 1).abs().mean()
    assert metrics.distortion(z, data, metric) == pytest.approx(float(expected))
    assert metrics.recall(z, torch.cdist(z, z, order), metric=metric) == 1


@metric
def test_queries_equal_a_plain_search_and_survive_saving(metric, order, tmp_path):
    data = Batch.from_data_list([structure(plane(90)), structure(plane(3, k=2))])
    embed(data, 5, metric=metric, steps=50).save(tmp_path / "file")
    result, nodes = Embedding.load(tmp_path / "file"), torch.arange(93)
    expected = torch.cdist(result.z.double(), result.z.double(), order)
    expected[data.batch[:, None] != data.batch] = torch.inf
    assert_close(result.distance(nodes[:, None], nodes.numpy()), expected.float())
    assert result.distance(3, 4).item() == pytest.approx(expected[3, 4].item())
    assert result.distance([], []).shape == (0,)

    least, nearest = expected.fill_diagonal_(torch.inf).topk(4, largest=False)
    found = result.neighbors(nodes, 4)
    assert torch.equal(found < 0, least.isinf())
    assert_close(expected.gather(1, found.where(found >= 0, nearest)), least)
    assert torch.equal(result.neighbors(7, 4), found[7])
    for bad, message in (
        ((93, 0), "out of range"),
        ((-1, 0), "out of range"),
        (([1, 2], [1, 2, 3]), "every pair"),
    ):
        with pytest.raises(ValueError, match=message):
            result.distance(*bad)


@pytest.mark.parametrize(
    "names", ["abcde", [(0, 1), (0, 2), (1, 1), (3, 3), (4, 4)], [40, 3, 2, 1, 0]]
)
def test_queries_by_name(names):
    a, b, c, d, e = names
    graph = nx.Graph([(a, b, {"length": 1}), (b, c, {"length": 2}), (d, e, {"length": 5})])
    result = embed(graph, 4, metric="linf")
    assert result.distance(a, c).item() == pytest.approx(3)
    assert result.distance([a, d, a], [b, e, e]).tolist() == pytest.approx([1, 5, np.inf])
    assert result.neighbors(c, 3) == [b, a, None]
    assert result.neighbors([a, d], 1) == [[b], [e]]
    with pytest.raises(ValueError, match="No node is called 4"):
        result.distance(a, 4)


def test_extend_keeps_the_metric():
    data, is_old = structure(plane(600)), torch.rand(600) < 0.9
    result = embed(data, 24, metric="linf", node_mask=is_old, steps=300)
    z = result.extend(data)
    assert torch.equal(z[is_old], result.z[is_old])
    # The new nodes bring short cuts, which the old ones' coordinates know nothing of.
    old, new = (metrics.distortion(z, data, "linf", sources=some) for some in (is_old, ~is_old))
    assert new < 1.5 * old < 0.05


def test_an_interrupted_layout_resumes(tmp_path, monkeypatch):
    data, save, options = tree(100), Checkpoint.save, {"metric": "linf", "steps": 60}

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", interrupted)
        with pytest.raises(KeyboardInterrupt):
            embed(data, 4, checkpoint=tmp_path / "run", **options)
    assert torch.equal(
        embed(data, 4, checkpoint=tmp_path / "run", **options).z, embed(data, 4, **options).z
    )
    with pytest.raises(ValueError, match="metric"):
        embed(data, 4, checkpoint=tmp_path / "run", steps=60)


@pytest.mark.parametrize("parts", [1, 2])
def test_the_terms_are_their_definitions(parts, device):
    data = Batch.from_data_list([plane(60, seed=seed) for seed in range(parts)])
    target, z = torch.randn(data.num_nodes, 3), torch.randn(data.num_nodes, 3).double()
    geometry = GeometryPreservingLoss(data, metric="linf", target=target, global_weight=2)
    table = geometry.geodesics
    true = table.distance.double()
    kernel = torch.exp(-((true / table.spacing[:, None]) ** 2))
    c = kernel / (kernel * true**2).sum(1, keepdim=True)

    def by_hand(z):
        d = (z[table.index] - z[:, None]).abs().amax(2)
        local = 1 - (c * d * true).sum() ** 2 / ((c * true**2).sum() * (c * d**2).sum())
        cosine = torch.cosine_similarity(
            *((v - v.mean(0)).flatten() for v in (z, target.double())), 0
        )
        return (local + 2 * (2 - 2 * cosine.abs())) / 3

    assert_close(both(geometry, z.to(device)), both(by_hand, z), rtol=1e-4, atol=1e-7)


def test_any_encoder_can_be_trained_in_it():
    data, encoder = tree(200), torch.nn.Embedding(200, 12)
    geometry = GeometryPreservingLoss(data, metric="linf")
    fit(encoder, data, geometry, steps=400, lr=0.3)
    z = encoder.weight.detach()
    assert metrics.distortion(geometry.scale(z) * z, data, "linf") < 0.02


def test_the_stock_encoder_follows_it():
    data = plane(300)
    result = embed(data, 8, metric="linf", method="encoder", steps=400)
    assert result.method == "encoder"
    assert_close(result.scale * result.encoder(data.x), result.z, atol=1e-4, rtol=0)
    assert metrics.distortion(result, data) < 0.06


def test_new_points_are_placed_in_it_by_their_features():
    data = plane(300)
    result = embed(data, 8, metric="linf", steps=400)
    assert metrics.distortion(result.transform(data.x), data, "linf") < 0.06
    assert metrics.distortion(result, data) < 0.03


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embed(path(9), metric="l1"), "'l2', 'linf' or 'cosine'"),
        (lambda: embed(path(9), metric="linf", preserve="neighbors"), "gives up"),
        (
            lambda: GeometryPreservingLoss(path(9), metric="linf", estimator="batch_kernel"),
            "Riemannian",
        ),
        (lambda: GeometryPreservingLoss(metric="linf"), "global_weight=0"),
        (
            lambda: GeometryPreservingLoss(path(9), metric="linf", target=torch.eye(9))(
                torch.eye(9, 2)
            ),
            "same axes",
        ),
    ],
)
def test_combinations_that_make_no_sense(call, message):
    with pytest.raises(ValueError, match=message):
        call()
