import copy
import math

import pytest
import torch
from scipy.cluster.hierarchy import linkage
from support import all_distances, messy_graph, path, plane
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from benchmarks.paper.networks import small
from pyg_ggae import GGAE, GeometryPreservingLoss, fit, metrics
from pyg_ggae import baselines as B
from pyg_ggae.baselines import grae
from pyg_ggae.baselines.distance import spanning_tree
from pyg_ggae.datasets import SwissRoll


class Map(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, z):
        return self.function(z)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.ELU(), nn.Linear(16, outputs))


def stretch(*factors):
    return Map(lambda z: z * torch.tensor(factors))


def test_a_linear_autoencoder_reaches_the_pca_error():
    x = torch.randn(200, 4) * torch.tensor([3, 2, 0.7, 0.3])
    x -= x.mean(0)
    model = B.AE(nn.Linear(4, 2), nn.Linear(2, 4))
    losses = fit(model, Data(x=x), steps=500, batch_size=200, lr=0.05)
    assert losses[-1] == pytest.approx(
        float(torch.linalg.eigvalsh(x.T @ x / 200)[:2].sum() / 4), 1e-3
    )


def test_vae_agrees_with_torch_distributions():
    model, x = B.VAE(mlp(5, 4), mlp(2, 5), weight=0.5), torch.randn(30, 5)
    model.log_noise.data.fill_(-0.3)
    z, (mean, log_spread) = model.encode(x), model.encoder(x).chunk(2, 1)
    likelihood = Normal(model.decode(z), math.exp(-0.3)).log_prob(x).sum(1)
    divergence = kl_divergence(Normal(mean, log_spread.exp()), Normal(0, 1)).sum(1)
    assert_close(model.loss(z, x), (0.5 * divergence - likelihood).mean())
    assert not torch.equal(z, mean)
    assert torch.equal(copy.deepcopy(model).eval().encode(x), mean)


@pytest.mark.parametrize(
    ("factors", "expected", "tolerance"),
    [
        ((1, 1), 1 / 2, 1e-6),
        ((7, 7), 1 / 2, 1e-6),
        ((1, 2), 17 / 25, 1e-6),
        ((1, 1, 1, 2), 19 / 49, 0.01),
    ],
)
def test_irae(factors, expected, tolerance):
    z = torch.randn(20_000, len(factors))
    assert B.IRAE(None, stretch(*factors)).penalty(z, z) == pytest.approx(expected, abs=tolerance)


def test_geomae_sees_volume_and_not_angles():
    z = 0.5 * torch.randn(50, 2).double()
    shear = Map(lambda z: torch.stack([z[:, 0], z[:, 1] + z[:, 0] ** 2], 1))
    swell = Map(lambda z: torch.stack([z[:, 0].exp(), z[:, 1]], 1))
    assert B.GeomAE(None, shear).penalty(z, z) < 1e-9
    assert_close(B.GeomAE(None, swell).penalty(z, z), 4 * z[:, 0].var(), rtol=1e-4, atol=0)


def test_spae_ignores_similarities():
    x, z, model = torch.randn(40, 3), torch.randn(40, 2), B.SPAE(None, None)
    assert model.penalty(4 * x @ torch.linalg.qr(torch.randn(3, 3)).Q + 1, x) < 1e-10
    assert model.penalty(z, x) > 0.1
    assert_close(model.penalty(30 * z, x), model.penalty(z, x))


@pytest.mark.parametrize("seed", range(4))
def test_spae_graph_uses_the_reachable_pairs_of_the_whole_graph(seed):
    data = messy_graph(seed)
    n_id = torch.randperm(data.num_nodes)[1:]
    z, true = torch.randn(len(n_id), 2), all_distances(data)[n_id][:, n_id].float()
    usable = ((true > 0) & true.isfinite()).triu(1)
    expected = ((z[:, None] - z).norm(dim=2) / true)[usable].log().var()
    model = B.SPAE(None, None, data)
    assert_close(model.penalty(z, None, n_id), expected)
    assert model.penalty(z[:2], None, n_id[:2]) == 0


def test_topoae():
    x = torch.randn(30, 3)
    x[1] = x[0]
    lengths = torch.pdist(x)[spanning_tree(torch.pdist(x), 30)].sort().values
    assert_close(lengths, torch.tensor(linkage(x, "single")[:, 2]).float())
    assert B.TopoAE(None, None).penalty(x / torch.pdist(x).max(), x) < 1e-12
    # Three nodes on a path and a lone one: both trees hold two edges of 1/2 and one of 1.
    data, z = path(3).update({"num_nodes": 4}), torch.tensor([[0.0], [0.5], [1], [4]])
    assert B.TopoAE(None, None, data).penalty(z, None).item() == pytest.approx((3**2 + 2**2) / 4)


def test_bi_lipschitz():
    line = torch.arange(3.0)[:, None] * torch.tensor([1, 0])
    options = {"epsilon": 0.5, "kappa": 2, "threshold": 1.5}
    assert B.BiLipschitzAE(None, stretch(1, 2), path(3), **options).penalty(line, None) == 0
    penalty = B.BiLipschitzAE(None, stretch(0.25, 5), path(3), **options).penalty(line / 10, None)
    assert penalty == pytest.approx(math.log(5) + 0.25**2 + 3**2)


@pytest.mark.parametrize("quadratic", [False, True])
def test_nrae_expansions(quadratic):
    z, step = torch.randn(2, 20, 2)
    for decoder, exact in ((nn.Linear(2, 3), True), (Map(lambda z: z * z.flip(1) + z), quadratic)):
        rebuilt = B.NRAE(None, decoder, z, quadratic=quadratic).expand(z, step)[1]
        assert torch.allclose(rebuilt, decoder(z + step), atol=1e-5) == exact


def test_nrae_weights_neighbours_from_the_whole_set():
    x, data = torch.tensor([[1.0], [2], [10]]), path(2).update({"num_nodes": 3})
    batch = torch.tensor([0, 2])
    for graph, last in ((None, 100 + 5 * 4), (data, 100 + 100)):
        model = B.NRAE(nn.Identity(), stretch(0.0), x, graph, weight=5, k=1)
        assert model.loss(x[batch], x[batch], batch) == (1 + 5 * 4 + last) / 4


def test_grae_lies_between_ae_and_its_target():
    data = plane()
    target = data.x @ torch.randn(2, 2)

    def train(make):
        torch.manual_seed(1)
        model = make(nn.Linear(2, 2), nn.Linear(2, 2))
        return model, fit(model, data, steps=400, batch_size=50, lr=0.2)

    assert train(B.AE)[1] == train(lambda *nets: B.GRAE(*nets, target, weight=0))[1]
    z = train(lambda *nets: B.GRAE(*nets, target, weight=1e4))[0].encode(data.x)
    assert_close(z, (target - target.mean(0)) / target.std(0), atol=0.05, rtol=0)


@pytest.mark.parametrize("most", [2000, 40])
def test_phate_orders_an_arc(most, monkeypatch):
    monkeypatch.setattr(grae, "_MOST_POINTS", most)
    angle = torch.linspace(0, 4, 60 if most > 60 else 300)
    z = B.phate(torch.stack([angle.cos(), angle.sin()], 1), 1)
    assert metrics.evaluate(z, (angle[:, None] - angle).abs())["spearman"] > 0.9
    if most > 60:
        assert z.diff(dim=0).sign().unique().numel() == 1


MODELS = {
    "AE": lambda e, d, data: B.AE(e, d),
    "VAE": lambda e, d, data: B.VAE(mlp(2, 4), d),
    "IRAE": lambda e, d, data: B.IRAE(e, d),
    "GeomAE": lambda e, d, data: B.GeomAE(e, d),
    "SPAE": lambda e, d, data: B.SPAE(e, d),
    "SPAE-graph": lambda e, d, data: B.SPAE(e, d, data),
    "TopoAE": lambda e, d, data: B.TopoAE(e, d),
    "TopoAE-graph": lambda e, d, data: B.TopoAE(e, d, data),
    "NRAE": lambda e, d, data: B.NRAE(e, d, data.x, quadratic=True),
    "NRAE-graph": lambda e, d, data: B.NRAE(e, d, data.x, data),
    "GRAE": lambda e, d, data: B.GRAE(e, d, B.phate(data.x)),
    "Bi-Lipschitz": lambda e, d, data: B.BiLipschitzAE(e, d, data),
    "GGAE": lambda e, d, data: GGAE(e, d, GeometryPreservingLoss(data)),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.real_device
def test_the_trainer_lowers_every_loss(name, device):
    data = plane(120)
    data.x[1] = data.x[0]
    model = MODELS[name](mlp(2, 2), mlp(2, 2), data).to(device)
    before = model.loss(model.encode(data.x.to(device)), data.x.to(device))
    fit(model, data, steps=60, batch_size=64, lr=0.02)
    assert model.loss(model.encode(data.x.to(device)), data.x.to(device)) < 0.8 * before


def test_batches_hold_whole_groups():
    data, seen = Batch.from_data_list([plane(10, seed=seed) for seed in range(6)]), []
    model = B.AE(nn.Linear(2, 2), nn.Linear(2, 2))
    model.loss = lambda z, x, n_id: seen.append(data.batch[n_id].bincount(minlength=6)) or z.sum()
    fit(model, data, steps=3, batch_size=20, groups=data.batch)
    assert torch.stack(seen).unique().tolist() == [0, 10]
    assert sum(seen).tolist() == [10] * 6


def test_all_pairs_of_a_large_graph_are_refused():
    with pytest.raises(ValueError, match="over the limit"):
        B.SPAE(None, None, path(30_000))


@pytest.mark.real_device
def test_fit_unrolls_the_swiss_roll_and_leaves_the_weight_as_it_was(device):
    data, unseen = SwissRoll(3000)[0], SwissRoll(300, split="test")
    geometry = GeometryPreservingLoss(data, estimator="stress")
    model = GGAE(*small(data.x, 2, 2), geometry, alpha=3).to(device)
    fit(model, data, steps=500, batch_size=500, lr=5e-3)
    assert metrics.evaluate(model.encode(unseen.x.to(device)), unseen.distances())["knn"] > 0.97
    assert geometry.global_weight == 10


def test_a_constant_rate_is_plain_adam():
    x, model = torch.randn(20, 3), B.AE(mlp(3, 2), mlp(2, 3))
    twin, expected = copy.deepcopy(model), []
    optimizer = torch.optim.Adam(twin.parameters(), 0.01)
    for _ in range(10):
        optimizer.zero_grad()
        (loss := (twin.decode(twin.encode(x)) - x).square().mean()).backward()
        optimizer.step()
        expected.append(loss.item())
    found = fit(model, Data(x=x), steps=10, batch_size=20, lr=0.01, one_cycle=False)
    assert found == pytest.approx(expected, rel=1e-4)


def test_divergence_is_an_error():
    with pytest.raises(RuntimeError, match="Lower lr"):
        fit(B.AE(mlp(2, 2), mlp(2, 2)), plane(), steps=50, batch_size=50, lr=1e20)
