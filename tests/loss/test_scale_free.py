import pytest
import scipy.linalg
import torch
from support import all_distances, complete, messy_graph, path, plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss
from pyg_ggae.transforms import RadiusGraph

scale_free = pytest.mark.parametrize("estimator", ["normalized", "stress"])


def test_stress_is_zero_on_an_isometry(device):
    points = torch.rand(80, 3)
    geometry = GeometryPreservingLoss(complete(points), estimator="stress")
    z = (7 * points @ torch.linalg.qr(torch.randn(5, 3)).Q.T + 3).to(device)
    assert geometry.per_node(z).max() < 1e-10
    assert geometry.terms(z)["local"] < 1e-6
    assert geometry.terms(z)["global"] < 1e-5
    assert geometry.scale(z) == pytest.approx(1 / 7, rel=1e-5)


@pytest.mark.parametrize("stretch", [1, 2, 5])
def test_normalized_approaches_its_closed_form(stretch, device):
    """H is proportional to diag(a², 1), except at the rim of the grid."""
    expected, errors = 1 - (stretch**2 + 1) ** 2 / (2 * (stretch**4 + 1)), []
    for side in (20, 100):
        grid = torch.cartesian_prod(*[torch.arange(float(side))] * 2)
        geometry = GeometryPreservingLoss(
            RadiusGraph(4)(Data(x=grid)), estimator="normalized", global_weight=0, k=36
        )
        z = grid * torch.tensor([stretch, 1])
        errors.append(abs(float(geometry(z.to(device))) - expected))
    assert errors[1] < min(0.005, errors[0])


@scale_free
@pytest.mark.parametrize("width", [2, 50])
@pytest.mark.parametrize("bandwidth", [None, 0.02])
def test_local_terms_equal_their_dense_formulas(estimator, width, bandwidth, device):
    data = plane(60)
    distance, index = (part[:, 1:33] for part in all_distances(data).sort())
    h = distance[:, :10].square().mean(1) if bandwidth is None else torch.full((60,), bandwidth)
    kernel = torch.exp(-distance.square() / h[:, None]) * (distance.square() / h[:, None] < 30)
    if estimator == "normalized":
        kernel = kernel * ((h[index] / h[:, None]) ** 1.5).clamp(1 / 8, 8)
    c = kernel / (kernel * distance.square()).sum(1, keepdim=True)

    def dense(z):
        step = z[index] - z[:, None]
        if estimator == "stress":
            d = step.norm(dim=2)
            return 1 - (c * d * distance).sum() ** 2 / ((c * distance**2).sum() * (c * d**2).sum())
        metrics = torch.einsum("ij,ija,ijb->iab", c, step, step)
        rank = (c > 0).sum(1).clamp(max=width).double().mean()
        return 1 - torch.einsum("iaa->i", metrics).mean() ** 2 / (
            rank * metrics.square().sum() / 60
        )

    geometry = GeometryPreservingLoss(
        data,
        estimator=estimator,
        bandwidth=bandwidth,
        rank_weight=0,
        global_weight=0,
        precision_weight=0,
    )
    z = torch.randn(60, width).double()
    assert_close(both(geometry, z.to(device)), both(dense, z), rtol=1e-4, atol=1e-7)
    assert_close(geometry.per_node(z).mean(), geometry(z))


@pytest.mark.parametrize("seed", range(12))
def test_global_term_is_procrustes_per_component(seed, device):
    data = messy_graph(seed) if seed else plane(600)
    geometry = GeometryPreservingLoss(
        data, rank_weight=0, global_weight=3, precision_weight=0
    ).eval()
    n_id = torch.randperm(data.num_nodes)[: data.num_nodes - seed % 3]
    z = torch.randn(len(n_id), [1, 2, 5, 40][seed % 4]).double()
    table, fit, size_y, size_z = geometry.geodesics, 0, 0, 0
    for label in table.component.unique():
        rows = table.component[n_id] == label
        y, part = table.coordinates[n_id[rows], : z.size(1)].double(), z[rows]
        y, part = y - y.mean(0), part - part.mean(0)
        fit += scipy.linalg.svdvals(y.T @ part).sum()
        size_y, size_z = size_y + y.square().sum(), size_z + part.square().sum()
    misalignment = 2 - 2 * fit / (size_y * size_z).sqrt()
    expected = (geometry.per_node(z, n_id).mean() + 3 * misalignment) / 4
    assert_close(geometry(z.to(device), n_id).cpu(), expected, rtol=0, atol=1e-5)


@scale_free
def test_gradient_matches_finite_differences(estimator):
    data = Batch.from_data_list([plane(12, seed=1), plane(9, seed=2)])
    z = torch.randn(21, 3).double().requires_grad_()
    geometry = GeometryPreservingLoss(data, estimator=estimator, rank_weight=1, global_weight=2)
    assert torch.autograd.gradcheck(geometry, z)


@scale_free
@pytest.mark.parametrize("factor", [1e-9, 1e-3, 1e9])
@pytest.mark.parametrize("batched", [False, True])
def test_invariances(estimator, factor, batched, device):
    data = plane(300)
    geometry = GeometryPreservingLoss(data, estimator=estimator).eval()
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=8))) if batched else None
    z = torch.randn(batch.num_nodes if batched else 300, 3, device=device)
    value, gradient = both(geometry, z, batch)
    turn = torch.linalg.qr(torch.randn(3, 3, device=device)).Q
    assert_close(geometry(factor * (z @ turn + 5), batch).cpu(), value)

    other = GeometryPreservingLoss(
        data, edge_length=factor * data.edge_length, estimator=estimator
    ).eval()
    assert_close(both(other, z, batch), (value, gradient))
    assert other.scale(z, batch) == pytest.approx(factor * geometry.scale(z, batch), rel=1e-4)


@scale_free
@pytest.mark.parametrize("constant", [0.0, 0.1, 3e7])
@pytest.mark.parametrize("data", [plane(), messy_graph(1)])
def test_constant_z_scores_worst(estimator, constant, data, device):
    geometry = GeometryPreservingLoss(data, estimator=estimator)
    z = torch.full((data.num_nodes, 2), constant, device=device)
    (value, gradient), terms = both(geometry, z), geometry.terms(z)
    assert [terms["local"].item(), terms["global"].item()] == pytest.approx([1, 2])
    assert gradient.isfinite().all()
    assert 0 < geometry(torch.randn(data.num_nodes, 2, device=device)) < value
    with pytest.raises(ValueError, match="no scale"):
        geometry.scale(torch.zeros(data.num_nodes, 2))


@scale_free
@pytest.mark.parametrize("jitter", [0, 1e-6, 1e-4])
@pytest.mark.parametrize("copies", [14, 42])
def test_duplicates_do_not_saturate_the_local_term(estimator, jitter, copies):
    points = torch.rand(150, 2).double()
    points = torch.cat(
        [points, points[: 42 // copies].repeat(copies, 1) + jitter * torch.randn(42, 2)]
    )
    geometry = GeometryPreservingLoss(
        complete(points), estimator=estimator, rank_weight=0, global_weight=0, precision_weight=0
    )
    assert geometry(points + 1e-3 * torch.randn(192, 2)) < 0.25
    assert geometry(torch.randn(192, 2)) > 0.4


def test_a_long_path_does_not_underflow():
    z = torch.arange(1_000_000.0)[:, None]
    assert (
        GeometryPreservingLoss(
            path(1_000_000), k=2, global_weight=0, rank_weight=0, precision_weight=0
        )(z)
        < 1e-5
    )


@scale_free
def test_per_node_points_at_the_damage(estimator):
    data = plane(400)
    z = data.x.clone()
    z[123] += 0.5
    assert GeometryPreservingLoss(data, estimator=estimator).per_node(z).argmax() == 123
