"""The default objective as a whole: its terms, its weights, its target, and what it trains."""

import math
from itertools import product

import pytest
import torch
from support import ESTIMATORS, all_distances, messy_graph, path, plane, small_world
from support import value_and_gradient as both
from torch.nn.functional import pad
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from pyg_ggae import Geodesics, GeometryPreservingLoss, embed, metrics
from pyg_ggae.loss import sources
from pyg_ggae.transforms import AddLandmarkPE, RadiusGraph

forms = pytest.mark.parametrize("preserve", ["distances", "neighbors"])


def train(geometry, start, steps, lr):
    z = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([z], lr)
    for _ in range(steps):
        optimizer.zero_grad()
        geometry(z).backward()
        optimizer.step()
    return z.detach()


def exact(shape):
    """A graph, and the points whose near distances it has."""
    if shape == "chain":
        return path(300), torch.arange(300.0)[:, None]
    if shape == "ring":
        angle = torch.arange(120) * 2 * math.pi / 120
        return path(120, closed=True), torch.stack([angle.cos(), angle.sin()], 1) * 60 / math.pi
    grid = torch.cartesian_prod(torch.arange(25.0), torch.arange(12.0))
    return RadiusGraph(3)(Data(x=grid)), grid


@pytest.mark.parametrize("shape", ["chain", "ring", "sheet"])
@pytest.mark.parametrize("width", [2, 8])
def test_training_stays_at_an_exact_map(shape, width):
    data, points = exact(shape)
    start = pad(points, (0, width - points.size(1))) + 0.01 * torch.randn(len(points), width)
    found = torch.pdist(train(GeometryPreservingLoss(data), start, 300, 0.1))
    true = torch.pdist(points)
    assert (found * true.sum() / found.sum() - true).norm() < 0.01 * true.norm()


@forms
@pytest.mark.parametrize(
    ("data", "width"),
    [*product([plane(400), path(400, closed=True)], [2, 32]), (small_world(400), 32)],
)
def test_each_term_scores_a_good_map_better_than_noise(preserve, width, data):
    structure = Data(edge_index=data.edge_index, edge_length=data.get("edge_length"), num_nodes=400)
    good = embed(structure, width, progress=False).z
    geometry = GeometryPreservingLoss(data, preserve=preserve).eval()
    ours, noise = geometry.terms(good), geometry.terms(torch.randn(400, width))
    assert list(ours) == ["local", "rank", "global"]
    assert [name for name in ours if ours[name] >= noise[name]] == []
    assert geometry(good) < geometry(torch.randn(400, width))


def test_free_coordinates_beat_the_target_which_beats_landmark_isomap():
    data = small_world(1000)
    geometry = GeometryPreservingLoss(data)
    maps = (
        AddLandmarkPE(32)(data).landmark_pe,
        geometry.geodesics.coordinates,
        train(geometry, torch.randn(1000, 32), 150, 0.2),
    )
    isomap, target, trained = (
        (metrics.recall(z, data), metrics.evaluate(z, data, ks=[10])["spearman"]) for z in maps
    )
    assert target[1] > isomap[1] + 0.02
    assert trained[0] > max(isomap[0], target[0]) + 0.03
    assert trained[1] > isomap[1]


def test_neighbors_keeps_adjacent_nodes_nearer_than_distances_does():
    data = small_world(300)
    adjacent, shares = all_distances(data) == 1, {}
    for preserve in ("distances", "neighbors"):
        z = train(GeometryPreservingLoss(data, preserve=preserve), torch.randn(300, 2), 300, 0.1)
        nearest = torch.cdist(z, z).topk(2, largest=False)[1][:, 1:]
        shares[preserve] = adjacent.gather(1, nearest).float().mean()
    assert shares["neighbors"] > shares["distances"] + 0.2
    assert metrics.evaluate(z, data)["spearman"] > 0.35


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_held_weights_add_up_the_terms(estimator):
    geometry = GeometryPreservingLoss(plane(400), estimator=estimator, rank_weight=0.3).eval()
    geometry.global_weight, z = 2.0, torch.randn(400, 3).double()

    def by_hand(z):
        terms = geometry.terms(z)
        return (terms["local"] + 0.3 * terms["rank"] + 2 * terms["global"]) / 3

    assert_close(both(geometry, z), both(by_hand, z))


@pytest.mark.parametrize("seed", range(8))
def test_the_compiled_step_equals_its_terms_in_torch(seed):
    """The CPU has its own code for the default loss, with gradients derived by hand."""
    data = [messy_graph(seed), Batch.from_data_list([plane(300), plane(5, k=2), plane(20)])][
        seed % 2
    ]
    geometry = GeometryPreservingLoss(data).eval()
    n_id = torch.randint(data.num_nodes, (data.num_nodes,))
    z = torch.randn(len(n_id), [1, 3, 6, 40][seed // 2]).double()

    def by_hand(z):
        local, rank, far = geometry.terms(z, n_id).values()
        misfit = min(max((local.item() / 0.03) ** 3, rank.item() - 1), 1)
        return (local + 0.7 * misfit * rank + 10 * misfit * far) / (1 + 10 * misfit)

    assert_close(both(geometry, z, n_id), both(by_hand, z))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@forms
def test_a_row_that_is_not_finite_shows_in_the_loss(preserve, bad, device):
    z = torch.randn(400, 5).index_fill(0, torch.tensor(7), bad).to(device)
    assert not both(GeometryPreservingLoss(plane(400), preserve=preserve), z)[0].isfinite()


def test_a_large_full_graph_draws_its_rows_in_training_only(monkeypatch):
    monkeypatch.setattr(sources, "MOST_READ", 400)
    data = plane(1000)
    geometry, z = GeometryPreservingLoss(data), torch.randn(1000, 2)
    assert 150 < both(geometry, z)[1].any(1).sum() <= 200
    assert len(geometry.per_node(z)) == 1000
    assert metrics.recall(train(geometry, z, 600, 0.05), data) > 0.6
    assert both(geometry.eval(), z)[1].any(1).all()


def test_the_default_weights_give_way_where_the_map_fits():
    data = RadiusGraph(0.3)(Data(x=torch.rand(400, 2)))
    geometry = GeometryPreservingLoss(data, target=torch.randn(400, 2)).eval()
    assert geometry.terms(data.x)["global"] > 0.9  # a useless target
    assert geometry(data.x) < 1e-6
    noise = torch.randn(400, 2)
    assert geometry(noise) > geometry.terms(noise)["local"] + 0.5


@forms
def test_sampling_follows_the_seed_in_training_and_stops_in_evaluation(preserve):
    geometry, z = GeometryPreservingLoss(plane(900), preserve=preserve), torch.randn(900, 4)

    def value(seed):
        torch.manual_seed(seed)
        return geometry(z).item()

    assert value(1) == value(1) != value(2)
    geometry.eval()
    assert value(1) == value(2)
    order = torch.randperm(900)
    assert geometry(z[order], order).item() == pytest.approx(value(1), rel=1e-5)


@forms
def test_the_gradient_knows_nothing_of_earlier_calls(preserve):
    data = plane(400)
    geometry = GeometryPreservingLoss(data, preserve=preserve)
    region = (data.x < 0.6).all(1).nonzero().flatten()

    def gradient(factor):
        torch.manual_seed(0)
        return both(geometry, factor * data.x[region], region)[1]

    first = gradient(1)
    gradient(100)
    assert torch.equal(gradient(1), first)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("given", [False, True])
def test_the_pull_on_one_region_ignores_units(unit, given):
    data = plane(400)
    region = (data.x < 0.6).all(1).nonzero().flatten()
    z, found = 10 * data.x[region] + 0.01 * torch.randn(len(region), 2), []
    for factor in (1, unit):
        options = {
            "edge_length": factor * data.edge_length,
            "target": data.x / factor if given else None,
        }
        found.append(both(GeometryPreservingLoss(data, **options), z, region))
    assert (found[0][1] * z).sum() > 0.5  # a loss that ignores scale would give 0
    assert_close(*found, rtol=1e-3, atol=1e-5)


@forms
def test_held_out_rows_change_nothing_where_negatives_are_sampled(preserve):
    kept, z = torch.rand(900) < 0.7, torch.randn(900, 3)
    geometry = GeometryPreservingLoss(plane(900), node_mask=kept, preserve=preserve).eval()
    value, gradient = both(geometry, z)
    assert not gradient[~kept].any()
    assert_close(both(geometry, torch.where(kept[:, None], z, -z)), (value, gradient))


def test_a_given_target_places_the_components_too(device):
    data = Batch.from_data_list([plane(60), plane(40, seed=1)])
    places = data.x + 3 * data.batch[:, None]
    flat = pad(places.double(), (1, 0)) @ torch.linalg.qr(torch.randn(3, 3).double()).Q
    geometry = GeometryPreservingLoss(data, target=(1e3 * flat + 1e9).numpy())
    assert geometry.terms(places.to(device))["global"] < 1e-5
    assert geometry.terms(data.x.to(device))["global"] > 0.5
    assert GeometryPreservingLoss(data).terms(data.x.to(device))["global"] < 0.02


def test_a_given_target_may_be_unknown_for_held_out_nodes():
    data, kept = plane(), torch.rand(200) < 0.8
    geometry = GeometryPreservingLoss(
        data, node_mask=kept, target=data.x.masked_fill(~kept[:, None], torch.nan)
    )
    assert geometry.terms(torch.where(kept[:, None], data.x, 5))["global"] < 1e-5


def test_wide_noise_is_not_taken_for_a_fit_where_all_stored_distances_tie():
    data = plane(600, k=40)
    geometry, noise = GeometryPreservingLoss(data, edge_length="hops"), torch.randn(600, 256)
    assert geometry.terms(noise)["local"] < 0.01
    assert geometry(noise) > 0.9 > geometry(pad(data.x, (0, 254)))


def test_repeats_of_lone_nodes_count_for_nothing():
    data = path(30).update({"num_nodes": 40})
    geometry, z = GeometryPreservingLoss(data).eval(), torch.randn(40, 2)
    n_id = torch.cat([torch.arange(40), torch.arange(30, 40)])
    assert_close(geometry.terms(z[n_id], n_id), geometry.terms(z))


def test_the_table_cannot_be_swapped():
    with pytest.raises(AttributeError):
        GeometryPreservingLoss(path(9)).geodesics = Geodesics(path(9, closed=True))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (path(9), {"preserve": "angles"}, "'distances' or 'neighbors'"),
        (path(9), {"preserve": "neighbors", "estimator": "normalized"}, "no local term"),
        (path(9), {"preserve": "neighbors", "rank_weight": 0, "global_weight": 0}, "above 0"),
        (path(9), {"rank_weight": math.nan}, "rank_weight must be"),
        (path(9), {"target": torch.eye(8)}, r"shape \[9, m\]"),
        (path(9), {"target": torch.eye(9).log()}, "first: node 0"),
        (path(9), {"target": torch.ones(9, 2)}, "no shape"),
        (path(9), {"target": torch.eye(9), "estimator": "batch_kernel"}, "Give a global_weight"),
        (None, {"target": torch.eye(9)}, "needs the graph"),
    ],
)
def test_bad_settings(graph, options, message):
    with pytest.raises(ValueError, match=message):
        GeometryPreservingLoss(graph, **options)
