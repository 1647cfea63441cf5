"""The rank term and its negatives, against slow and literal versions."""

import math

import pytest
import torch
from support import all_distances, messy_graph, plane, small_world
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch

from pyg_ggae import GeometryPreservingLoss
from pyg_ggae.loss.ops import differences, negatives


def literal_rank(z, n_id, table, preserve, within_components):
    """The manual's formula, pair by pair, for a batch small enough that nothing is sampled."""
    first = {node: n_id.tolist().index(node) for node in n_id.tolist()}
    first = {node: i for node, i in first.items() if table.distance[node, 0] < math.inf}
    pairs = []  # weight, distance to the positive, distances to the negatives
    for node, i in first.items():
        stored, spacing = table.distance[node].double(), float(table.spacing[node])
        chosen = stored.isfinite() & (stored <= stored[:10][-1])
        if preserve == "neighbors":
            chosen &= stored < 2 * max(stored[0], spacing / 3) * (1 - 1e-6)
        kernel = {
            int(j): math.exp(-((length / spacing) ** 2))
            for j, length in zip(table.index[node, chosen], stored[chosen], strict=True)
            if int(j) in first
        }
        others = [
            j
            for other, j in first.items()
            if other != node and other not in kernel
            if not within_components or table.component[other] == table.component[node]
        ]
        unit = spacing if preserve == "distances" else 1
        far = (z[others] - z[i]).norm(dim=1) / unit
        for j, weight in kernel.items():
            pairs.append((weight / sum(kernel.values()), (z[first[j]] - z[i]).norm() / unit, far))

    rows, total = sum(pair[0] for pair in pairs), 0
    mean = sum(weight * near for weight, near, _ in pairs) / rows
    mean_square = sum(weight * near**2 for weight, near, _ in pairs) / rows
    for weight, near, far in (pair for pair in pairs if len(pair[2])):
        if preserve == "distances":
            own, crowd = ((d**2 + 0.1 * mean_square) ** -8 for d in (near, far.sort()[0][:8]))
            crowd = crowd.sum()
        else:
            own, crowd = (1 / (1 + (d / mean) ** 2) for d in (near, far))
            crowd = 256 * crowd.mean()
        total = total - weight * torch.log(own / (own + crowd))
    return total / rows


GRAPHS = {
    "plane": (lambda: plane(120), False),
    "small world": (lambda: small_world(120), False),
    "batch": (lambda: Batch.from_data_list([plane(70), plane(30), plane(4, k=2)]), True),
    **{f"messy {seed}": (lambda seed=seed: messy_graph(seed), False) for seed in (0, 1, 2)},
}


@pytest.mark.parametrize("preserve", ["distances", "neighbors"])
@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("width", [2, 9])
def test_equals_its_literal_form(preserve, name, width, device):
    data, within_components = GRAPHS[name][0](), GRAPHS[name][1]
    geometry = GeometryPreservingLoss(data, preserve=preserve)
    n_id = torch.randint(data.num_nodes, (150 if preserve == "distances" else 33,))  # with repeats
    z = torch.randn(len(n_id), width).double()
    expected = both(literal_rank, z, n_id, geometry.geodesics, preserve, within_components)
    found = both(lambda z: geometry.terms(z, n_id)["rank"], z.to(device))
    assert_close(found, expected, rtol=1e-5, atol=1e-7)


def sampling_case(size, width):
    z, own = torch.randn(size, width).double(), torch.arange(size)
    group = torch.randint(-1, 2, (size,))
    skipped = torch.cdist(z, z).topk(min(size, 6), largest=False)[1]
    skipped = torch.where(group[skipped] == group[:, None], skipped, own[:, None]).int()
    return z, skipped, group, torch.randint(2**31, (size,))


def assert_allowed(others, skipped, group):
    owner, column = (others != torch.arange(len(others))[:, None]).nonzero(as_tuple=True)
    other = others[owner, column]
    assert ((group[other] == group[owner]) & (group[owner] >= 0)).all()
    assert not (skipped[owner] == other[:, None]).any()
    assert len(torch.stack([owner, other]).unique(dim=1).T) == len(owner)


@pytest.mark.parametrize(("size", "width"), [(1, 3), (5, 2), (256, 7), (257, 4), (1501, 18)])
def test_the_cpu_kernel_equals_the_torch_code(size, width, monkeypatch):
    monkeypatch.setattr(differences, "CHUNK", 2**19)  # two buckets at a time
    z, skipped, group, draw = sampling_case(size, width)
    positive = torch.rand(skipped.shape) < 0.7
    others = negatives.nearest_others(z, skipped, positive, group, draw)
    monkeypatch.setattr(negatives, "_nearest_in_buckets", negatives.nearest_in_buckets)
    assert torch.equal(others, negatives.nearest_others(z, skipped, positive, group, draw))
    assert_allowed(others, skipped.where(positive, torch.arange(size)[:, None]), group)


def test_cells_too_keep_their_precision_far_from_the_origin():
    z, skipped, group, draw = sampling_case(600, 3)
    near, far = (
        negatives.nearest_others((z + a).float(), skipped, skipped >= 0, group, draw)
        for a in (0, 300)
    )
    assert (near == far).float().mean() > 0.95


def test_negatives_stay_hard_in_a_large_batch():
    """A random sample of one bucket's size would hold the nearest of 20,000 once in 78 times."""
    z, own = torch.rand(20_000, 3), torch.arange(20_000)
    others = negatives.nearest_others(
        z, own[:, None].int(), own[:, None] < 0, 0 * own, torch.randint(2**31, own.shape)
    )
    nearest = torch.cdist(z[:500], z).topk(2, largest=False)[1][:, 1]
    assert (others[:500, 0] == nearest).float().mean() > 0.4


def test_random_negatives_are_uniform():
    _, skipped, group, _ = sampling_case(40, 2)
    allowed = (group == group[:, None]) & (group >= 0)
    allowed = allowed.scatter(1, skipped.long(), False)
    counts = torch.zeros(40, 40)
    for draw in torch.randint(2**31, (1000, 40)):
        others = negatives.random_others(skipped, group, draw, 5)
        counts.scatter_add_(1, others.long(), torch.ones(40, 5))
    assert_allowed(others, skipped, group)
    expected = allowed * 5 / ((group == group[:, None]).sum(1, keepdim=True) - 1)
    assert (counts.fill_diagonal_(0) / 1000 - expected).abs().max() < 0.07


def test_the_neighbors_global_term_is_a_correlation(device):
    data = plane(9, k=3)  # so few that every pair is drawn
    geometry, z = GeometryPreservingLoss(data, preserve="neighbors"), torch.randn(9, 2).double()
    assert all_distances(data).isfinite().all()
    wanted = torch.pdist(geometry.geodesics.coordinates.double())
    expected = both(lambda z: 1 - torch.stack([torch.pdist(z), wanted]).corrcoef()[0, 1], z)
    assert_close(both(lambda z: geometry.terms(z)["global"], z.to(device)), expected)
