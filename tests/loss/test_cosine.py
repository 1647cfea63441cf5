"""The cosine form, against a slow and literal version."""

import math

import pytest
import torch
from support import messy_graph, path, plane, small_world
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch, HeteroData

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics


def literal(z, n_id, table, draw, temperature=0.5, bandwidth=None):
    """The manual's formula, row by row, given the random number of each."""
    first = {node: n_id.tolist().index(node) for node in n_id.tolist()}
    first = {node: i for node, i in first.items() if table.distance[node, 0] < math.inf}
    centred = z - z[list(first.values())].mean(0)
    shuffled, height = sorted(first.values(), key=lambda i: draw[i]), max(32, z.size(1))

    def cos(i, j):
        return torch.cosine_similarity(centred[i], centred[j], dim=0)

    terms = []
    for node, i in first.items():
        h = bandwidth or float(table.spacing[node]) ** 2
        pairs = zip(table.index[node].tolist(), table.distance[node].tolist(), strict=True)
        kernel = {first[j]: math.exp(-(d**2) / h) for j, d in pairs if j in first and d**2 < 30 * h}
        start = shuffled.index(i) // height * height
        negatives = [j for j in shuffled[start : start + height] if j != i]
        if kernel and negatives:
            left = (draw[i] % 2**16 + 0.5) / 2**16 * sum(kernel.values())
            positive = next(j for j, weight in kernel.items() if (left := left - weight) <= 0)
            crowd = sum((cos(i, j) / temperature).exp() for j in negatives) / len(negatives)
            terms.append((1 - cos(i, positive)) / temperature + crowd.log())
    return sum(terms) / len(terms)


GRAPHS = {
    "plane": lambda: plane(65),  # its last bucket has one row
    "small world": lambda: small_world(100),
    **{f"messy {seed}": lambda seed=seed: messy_graph(seed) for seed in range(3)},
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("options", [{}, {"temperature": 0.05, "bandwidth": 3}])
@pytest.mark.parametrize("is_whole", [True, False])
def test_equals_its_literal_form_in_training_mode(name, options, is_whole):
    data = GRAPHS[name]()
    geometry = GeometryPreservingLoss(data, metric="cosine", **options)
    n_id = torch.arange(data.num_nodes) if is_whole else torch.randint(data.num_nodes, (70,))
    z = torch.randn(len(n_id), 5 if is_whole else 40).double() + 2
    with torch.random.fork_rng():
        draw = torch.randint(2**31, n_id.shape).tolist()
    expected = both(lambda z: literal(z, n_id, geometry.geodesics, draw, **options), z)
    assert_close(both(geometry, z, None if is_whole else n_id), expected)


def test_first_and_second_derivatives_match_finite_differences():
    geometry = GeometryPreservingLoss(small_world(40), metric="cosine")
    z = torch.randn(40, 3).double().requires_grad_()

    def seeded(z):
        torch.manual_seed(1)
        return geometry(z)

    assert torch.autograd.gradcheck(seeded, z)
    assert torch.autograd.gradgradcheck(seeded, z, fast_mode=True)


def test_on_average_the_positives_count_by_the_kernel():
    geometry, z = GeometryPreservingLoss(small_world(20), metric="cosine"), torch.randn(20, 3)
    table, unit = geometry.geodesics, torch.nn.functional.normalize(z - z.mean(0))
    kernel, cos = (-((table.distance / table.spacing[:, None]) ** 2)).exp(), unit @ unit.T
    near = (kernel * cos.gather(1, table.index.long())).sum(1) / kernel.sum(1)
    expected = 2 * (1 - near) + ((2 * cos).exp().fill_diagonal_(0).sum(1) / 19).log()
    found = torch.stack([geometry.per_node(z) for _ in range(1500)]).mean(0)
    assert_close(found, expected, atol=0.12, rtol=0)


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_only_the_angles_about_the_mean_count(unit):
    geometry, z = GeometryPreservingLoss(plane(), metric="cosine").eval(), torch.randn(200, 4)
    moved = unit * (z @ torch.linalg.qr(torch.randn(4, 4)).Q + 5)
    assert_close(geometry(moved), geometry(z))
    assert geometry.terms(z) == {"rank": geometry(z)}
    assert_close(geometry.per_node(z).mean(), geometry(z))


def test_noise_and_collapse_score_badly_and_stay_finite():
    geometry = GeometryPreservingLoss(path(400, closed=True), metric="cosine").eval()
    angle = torch.arange(400.0)[:, None] * torch.arange(1, 9) * 2 * math.pi / 400
    assert geometry(torch.cat([angle.cos(), angle.sin()], 1)) < 0.4
    for z in (torch.randn(400, 16), torch.zeros(400, 16), torch.full((400, 16), 0.3)):
        value, gradient = both(geometry, z)
        assert value > 1.9
        assert gradient.isfinite().all()
    for n_id in (torch.arange(0), torch.tensor([3]), torch.tensor([3, 200])):
        value, gradient = both(geometry, torch.randn(len(n_id), 4), n_id)
        assert value == 0 == gradient.abs().sum()


def test_held_out_nodes_change_nothing():
    data, mask, z = small_world(300), torch.rand(300) < 0.6, torch.randn(300, 4).double()
    geometry = GeometryPreservingLoss(data, metric="cosine", node_mask=mask).eval()
    without = GeometryPreservingLoss(
        data.edge_subgraph(mask[data.edge_index].all(0)), metric="cosine"
    ).eval()
    value, gradient = both(geometry, z.where(mask[:, None], 50))
    assert_close((value, gradient[mask]), both(without, z[mask], mask.nonzero().flatten()))
    assert not gradient[~mask].any()


def test_small_graphs_give_what_their_batch_gives_as_one_graph():
    graphs = [small_world(20 + seed, seed) for seed in range(4)]
    batch = Batch.from_data_list([AddGeodesics(edge_length="walk")(graph) for graph in graphs])
    z, table = torch.randn(batch.num_nodes, 4).double(), Geodesics(batch, edge_length="walk")
    table.index = batch.geodesic_offset + torch.arange(batch.num_nodes)[:, None]  # tied alike
    table.distance, table.spacing = batch.geodesic_distance, batch.geodesic_spacing
    with torch.random.fork_rng():
        draw = torch.randint(2**31, (batch.num_nodes,)).tolist()
    expected = both(literal, z, torch.arange(batch.num_nodes), table, draw)
    assert_close(both(GeometryPreservingLoss(metric="cosine"), z, batch), expected)


def test_users_and_items_in_a_loader():
    data = HeteroData()
    data["user"].num_nodes, data["item"].num_nodes = 60, 40
    data["user", "buys", "item"].edge_index = torch.randint(40, (2, 300))
    geometry = GeometryPreservingLoss(data, metric="cosine").eval()
    loader = GeodesicLoader(data, geometry.geodesics, batch_size=30, input_nodes="user")
    batch, z = next(iter(loader)), torch.randn(100, 4)
    n_id = {"user": batch["user"].n_id, "item": 60 + batch["item"].n_id}
    found = geometry({kind: z[ids] for kind, ids in n_id.items()}, batch)
    plain = GeometryPreservingLoss(data.to_homogeneous(), metric="cosine").eval()
    ids = torch.cat(list(n_id.values()))
    assert found == plain(z[ids], ids) > 1


def test_given_lengths_are_kept():
    data = plane()
    assert GeometryPreservingLoss(data, metric="cosine").geodesics.length_source == "edge_length"
    table = GeometryPreservingLoss(path(9), metric="cosine", edge_length="hops", k=2).geodesics
    assert table.distance[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preserve": "distances"}, "angles are not path lengths"),
        ({"estimator": "normalized"}, "no local term"),
        ({"global_weight": 1}, "no weights"),
        ({"rank_weight": 2}, "no weights"),
        ({"target": torch.rand(9, 2)}, "no global term"),
        ({"temperature": 0}, "0.02 or more"),
        ({"metric": "l2", "temperature": 1}, "cosine"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        GeometryPreservingLoss(path(9), **{"metric": "cosine", **options})


def test_it_has_no_scale():
    with pytest.raises(ValueError, match="not path lengths"):
        GeometryPreservingLoss(path(9), metric="cosine").scale(torch.randn(9, 2))
