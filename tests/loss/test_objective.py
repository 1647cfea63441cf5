"""The default objective as a whole: its terms, its weights, its target, and what it trains."""

import math
from itertools import combinations, product

import pytest
import torch
from support import CALLS, ESTIMATORS, all_distances, case, messy_graph, path, plane, small_world
from support import value_and_gradient as both
from torch.nn.functional import pad
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, embed, metrics
from pyg_ggae.loss import sources
from pyg_ggae.loss.terms import alignment
from pyg_ggae.transforms import AddGeodesics, AddLandmarkPE, RadiusGraph

forms = pytest.mark.parametrize("preserve", ["distances", "neighbors"])


def train(geometry, start, steps, lr):
    z = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([z], lr)
    for _ in range(steps):
        optimizer.zero_grad()
        geometry(z).backward()
        optimizer.step()
    return z.detach()


def logarithm(stress):
    return (1 + 1e4 * stress).log() / math.log(10_001)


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
    assert list(ours) == ["local", "precision", "rank", "global"]
    del ours["precision"]  # in hops, wide noise has edges of nearly one length too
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
    geometry.global_weight, geometry.precision_weight, z = 2.0, 0.7, torch.randn(400, 3).double()

    def by_hand(z):
        terms = geometry.terms(z)
        near = terms["local"] + 0.7 * terms["precision"] + 0.3 * terms["rank"]
        return (near + 2 * terms["global"]) / 3

    assert_close(both(geometry, z), both(by_hand, z))


def test_setting_one_weight_changes_no_other():
    table, names = Geodesics(plane(400)), ("rank_weight", "global_weight", "precision_weight")
    defaults = {name: getattr(GeometryPreservingLoss(table), name) for name in names}
    assert 0 < defaults["rank_weight"] <= 0.7
    for size, value in product((1, 2, 3), (0, 1.5)):
        for changed in combinations(names, size):
            given = dict.fromkeys(changed, value)
            geometry = GeometryPreservingLoss(table, **given)
            assert {name: getattr(geometry, name) for name in names} == defaults | given


@pytest.mark.parametrize("seed", range(8))
def test_the_compiled_primitives_give_the_loss_that_torch_alone_does(seed, monkeypatch):
    data = [messy_graph(seed), Batch.from_data_list([plane(300), plane(5, k=2), plane(20)])][
        seed % 2
    ]
    geometry = GeometryPreservingLoss(data).eval()
    n_id = torch.randint(data.num_nodes, (data.num_nodes,))
    z = torch.randn(len(n_id), [1, 3, 6, 40][seed // 2]).double()

    def operators_and_result():
        with torch.profiler.profile() as profile:
            result = both(geometry, z, n_id)
        return {e.name[10:] for e in profile.events() if e.name.startswith("pyg_ggae::")}, result

    compiled, expected = operators_and_result()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    plain, found = operators_and_result()
    assert plain <= {"checked_ids", "count_pairs"}
    assert {"distances", "nearest_in_buckets"} <= compiled - plain
    assert_close(found, expected, rtol=1e-3, atol=1e-5)


def test_the_default_loss_is_the_weighted_sum_of_its_terms():
    geometry, z = GeometryPreservingLoss(small_world(300)).eval(), torch.randn(300, 4).double()
    factors = {"local": 1 / 11, "precision": 2 / 11, "rank": 0.7 / 11, "global": 10 / 11}
    assert geometry.weights == pytest.approx(factors)
    expected = both(lambda z: sum(factors[n] * term for n, term in geometry.terms(z).items()), z)
    assert_close(both(geometry, z), expected)


def test_a_wide_graph_gets_less_of_the_rank_term():
    radius, spacing = (
        1000 / 12**0.5,
        11**0.5,
    )  # of a path, whose ten nearest are 1, 1, ..., 5, 5 away
    for options in ({}, {"target": 1e4 * torch.arange(1000.0)[:, None]}):
        weights = GeometryPreservingLoss(path(1000), **options).weights
        assert 11 * weights["rank"] == pytest.approx(0.7 * (3 * spacing / radius) ** 0.5, rel=0.02)


def batch_of_kind(kind, form):
    """A loss, a batch, and a nearly true map of that."""
    if kind in CALLS:
        geometry, batch, size = case(kind, form)
        return geometry, batch, torch.randn(size, 3)
    data = plane(400)
    options = {{"neighbors": "preserve", "cosine": "metric"}.get(form, "estimator"): form}
    if kind == "one graph":
        batch = Batch.from_data_list([AddGeodesics()(data)])
        return GeometryPreservingLoss(**options), batch, data.x
    geometry = GeometryPreservingLoss(data, **options)
    if kind == "cluster":
        n_id = (data.x < 0.5).all(1).nonzero().flatten()
        return geometry, n_id, data.x[n_id]
    links = {"edge_label_index": data.edge_index[:, ::9]} if kind == "links" else {}
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=40, **links)))
    return geometry, batch, batch.x


@pytest.mark.parametrize("form", ["stress", "normalized", "neighbors", "cosine"])
@pytest.mark.parametrize("kind", [*CALLS, "one graph", "cluster", "anchors", "links"])
@pytest.mark.parametrize("noise", [0.003, 0.1])
def test_the_gradient_in_training_is_that_of_the_value(kind, form, noise):
    geometry, batch, z = batch_of_kind(kind, form)
    z = 7 * (z + noise * torch.randn_like(z)).double()

    def value(z):
        torch.manual_seed(1)
        return geometry(z, batch)

    gradient = both(value, z)[1]
    for direction in (z, torch.randn_like(z), gradient):
        direction = 1e-7 * direction / direction.std()
        slope = (value(z + direction) - value(z - direction)) / 2
        scale = float(gradient.norm() * direction.norm())
        assert_close(slope, (gradient * direction).sum(), rtol=0, atol=1e-4 * scale)


def test_the_same_rows_give_the_same_gradient_however_they_are_named():
    data = plane(2000)
    geometry = GeometryPreservingLoss(data).eval()
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=32, num_companions=16)))
    z = 10 * batch.x + 0.02 * torch.randn_like(batch.x)
    assert_close(both(geometry, z, batch.n_id), both(geometry, z, batch))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("term", ["local", "precision", "rank", "global"])
def test_a_second_derivative_is_refused(estimator, term):
    z = torch.randn(200, 2, requires_grad=True)
    value = GeometryPreservingLoss(plane(), estimator=estimator).terms(z)[term]
    with pytest.raises(RuntimeError, match="second derivatives"):
        torch.autograd.grad(value, z, create_graph=True)


@pytest.mark.parametrize("sizes", [(40, 40), (41, 40), (70, 10)])
def test_components_may_overlap_only_if_they_were_passed_as_separate_graphs(sizes, tmp_path):
    batch = Batch.from_data_list([path(size) for size in sizes])
    z = torch.cat([torch.arange(float(size)) for size in sizes])[:, None]
    Geodesics(batch).save(tmp_path / "table")
    for separate in (batch, Geodesics.load(tmp_path / "table")):
        assert GeometryPreservingLoss(separate).terms(z)["rank"] < 0.1
    one = Data(edge_index=batch.edge_index, num_nodes=len(z))
    assert GeometryPreservingLoss(one).terms(z)["rank"] > 1
    assert GeometryPreservingLoss().terms(z, AddGeodesics()(one))["rank"] > 1


def test_a_reused_block_follows_the_width_and_the_type_of_z():
    data = Batch.from_data_list([plane(100), plane(30)])
    geometry = GeometryPreservingLoss(data).eval()
    with torch.inference_mode():
        geometry(torch.randn(130, 2))
    for z in (torch.randn(130, 2), torch.randn(130, 2), torch.randn(130, 5).double()):
        assert_close(both(geometry, z), both(geometry, z, torch.arange(130)))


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


def test_exact_edges_outweigh_a_wrong_target():
    data = plane(400)
    bent = data.x + 0.2 * data.x.flip(1) ** 2
    maps = [
        train(GeometryPreservingLoss(data, target=bent, precision_weight=e), data.x, 150, 3e-4)
        for e in (None, 0)
    ]
    errors = [1 - torch.stack([torch.pdist(z), torch.pdist(data.x)]).corrcoef()[0, 1] for z in maps]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("seed", range(4))
def test_the_precision_term_finds_exact_edges(seed):
    """A thinned graph's paths zigzag, so stress blames even the true map."""
    data = plane(1000, seed=seed)
    data = data.edge_subgraph(torch.rand(data.num_edges) < 0.2)
    geometry = GeometryPreservingLoss(data)
    terms = geometry.terms(data.x.double())
    assert terms["local"] > 0.02
    assert_close(2 * terms["precision"], logarithm(terms["local"]), atol=1e-6, rtol=0)


def test_the_precision_term_in_hops_equals_its_closed_form():
    z = torch.randn(60, 3).double()
    length = (z - z.roll(1, 0)).norm(dim=1)
    stress = 1 - length.mean() ** 2 / length.square().mean()
    terms = GeometryPreservingLoss(path(60, closed=True)).terms(z)
    assert_close(2 * terms["precision"], logarithm(stress) + logarithm(terms["local"]))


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


def test_asking_for_the_scale_changes_no_later_loss():
    data, z = plane(), torch.randn(200, 2, requires_grad=True)
    asked, fresh = (GeometryPreservingLoss(data, bandwidth=0.05).eval() for _ in range(2))
    scale = asked.scale(z)
    assert asked(z) == fresh(z)
    assert fresh.scale(z) == scale


@pytest.mark.parametrize(("seed", "width"), product(range(4), [1, 3, 40]))
def test_each_frame_is_turned_as_an_svd_turns_it(seed, width):
    torch.manual_seed(seed)
    frame = torch.randint(12, (90,)).index_fill(0, torch.arange(3), -1)
    frames = alignment._Frames(frame, 12)
    target, z = (frames.centred(torch.randn(90, n).double()) for n in (min(width, 5), width))
    expected = torch.zeros_like(z)
    for rows in (frame == label for label in range(12)):
        left, size, right = torch.linalg.svd(target[rows].T @ z[rows], full_matrices=False)
        expected[rows] = target[rows] @ (left * (size > 1e-9)) @ right
    assert_close(frames.turned(target, z), expected, atol=1e-5, rtol=0)
