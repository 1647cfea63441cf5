from copy import deepcopy
from pathlib import Path

import pytest
import torch
from support import path, plane, small_world
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE

from pyg_ggae import GGAE, GeodesicLoader, GeometryPreservingLoss, fit, metrics


def test_with_the_papers_estimator_it_is_eq_11():
    data = plane()
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel")
    model = GGAE(nn.Linear(2, 3), nn.Linear(3, 2), geometry, alpha=0.3)
    z = model.encode(data.x)
    expected = nn.functional.mse_loss(model.decode(z), data.x) + 0.3 * geometry(z)
    assert_close(model.loss(z, data.x), expected)


def test_default_loss_ignores_the_unit_of_the_features():
    data, decoder, z = plane(), nn.Linear(2, 2, bias=False), torch.randn(200, 2)
    model = GGAE(nn.Identity(), decoder, GeometryPreservingLoss(data))
    expected = model.loss(z, data.x)
    decoder.weight.data *= 1000
    assert_close(model.loss(z, 1000 * data.x), expected)
    with pytest.raises(ValueError, match="shape of x"):
        model.loss(z, data.x[:, :1])


def test_a_gnn_learns_geometry_and_features(device):
    data = plane(400)
    data.x -= 0.5
    model = GGAE(GraphSAGE(2, 2, 1), nn.Linear(2, 2), GeometryPreservingLoss(data)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    loader = GeodesicLoader(data, model.geometry.geodesics, batch_size=20, num_neighbors=[-1])
    for _ in range(15):
        for batch in loader:
            batch = batch.to(device)
            optimizer.zero_grad()
            model.loss(model.encode(batch.x, batch.edge_index), batch.x, batch).backward()
            optimizer.step()
    z = model.cpu().encode(data.x, data.edge_index)
    assert metrics.evaluate(z, data)["spearman"] > 0.97
    assert (model.decode(z) - data.x).square().mean() < 0.02 * data.x.var()


class Recorder(nn.Module):
    def forward(self, z):
        self.z = z.detach()
        return z


def test_the_decoder_gets_codes_of_a_fit_size_even_from_batches_of_one_region():
    data, decoder = plane(400), Recorder()
    model = GGAE(nn.Identity(), decoder, GeometryPreservingLoss(data))
    z, region = 5 + 1e-3 * data.x.double(), (data.x > 0.5).long() @ torch.tensor([1, 2])
    for r in range(400):
        n_id = (region == r % 4).nonzero().flatten()
        model.loss(z[n_id], 9 * data.x[n_id], n_id)
    model.loss(z * torch.inf, data.x)  # an overflow, whose step a GradScaler would skip
    assert_close(model.decode(z), 2 * (z - z.mean(0)) / (z - z.mean(0)).std(), atol=0.25, rtol=0)
    assert_close(model.decode(z[:1]), model.decode(z)[:1])
    other = GGAE(nn.Identity(), decoder, model.geometry).double()
    other.load_state_dict(model.state_dict())
    assert_close(other.decode(z), model.decode(z))


@pytest.mark.parametrize("steps", [0, 3])
def test_the_gradient_in_training_is_that_of_the_value(steps):
    data = plane(30)
    model = GGAE(nn.Identity(), nn.Linear(3, 2), GeometryPreservingLoss(data)).double()
    z = torch.randn(30, 3).double().requires_grad_()
    for _ in range(steps):
        model.loss(torch.randn_like(z), data.x)
    assert torch.autograd.gradcheck(
        torch.enable_grad()(lambda z: deepcopy(model).loss(z, data.x)), z
    )


def test_small_features_do_not_collapse_the_codes():
    data = small_world(300)
    data.x = torch.eye(300) / 300
    geometry, recalls = GeometryPreservingLoss(data), []
    for is_autoencoder in (True, False):
        encoder = nn.Sequential(nn.Linear(300, 64, bias=False), nn.Linear(64, 16))
        model = GGAE(encoder, nn.Linear(16, 300), geometry) if is_autoencoder else encoder
        fit(model, data, None if is_autoencoder else geometry, steps=150, lr=0.01, progress=False)
        recalls.append(metrics.recall(encoder(data.x), data))
    assert recalls[0] > recalls[1] - 0.1 > 0.7


def test_a_decoder_that_was_saved_without_moments_reads_the_codes_as_they_are():
    data, parts = plane(), nn.ModuleDict({"encoder": nn.Linear(2, 3), "decoder": nn.Linear(3, 2)})
    model = GGAE(nn.Linear(2, 3), nn.Linear(3, 2), GeometryPreservingLoss(data))
    model.load_state_dict(parts.state_dict())
    model.loss(model.encode(data.x), data.x)
    assert_close(model.decode(model.encode(data.x)), parts.decoder(parts.encoder(data.x)))


def test_checkpoints_of_released_versions_resume(tmp_path):
    (tmp_path / "run").write_bytes((Path(__file__).parents[1] / "data/ggae_v2.npz").read_bytes())
    data, steps = path(12).update({"x": torch.arange(12.0)[:, None] / 6 - 1}), []
    model = GGAE(nn.Linear(1, 1), nn.Linear(1, 1), GeometryPreservingLoss(data))
    model.encoder.register_forward_pre_hook(lambda encoder, _: steps.append(encoder.training))
    assert len(fit(model, data, steps=300, lr=0.1, checkpoint=tmp_path / "run")) == 300
    assert sum(steps) < 300
    assert_close(model.decode(model.encode(data.x)), data.x, atol=0.011, rtol=0)  # as then


def test_recon_loss_is_the_error_on_the_rows_that_the_geometry_reads():
    data = plane()
    model = GGAE(nn.Linear(2, 3), nn.Linear(3, 2), GeometryPreservingLoss(data))
    loader = GeodesicLoader(data, model.geometry.geodesics, batch_size=8, num_neighbors=[3])
    batch = next(iter(loader))
    z = model.encode(batch.x)
    errors = (model.decode(z) - batch.x)[: batch.num_geometry_nodes].square()
    assert_close(model.recon_loss(z, batch.x, batch), errors.mean())


def test_an_averaged_model_decodes_as_the_model_does():
    data = plane()
    model = GGAE(nn.Linear(2, 4), nn.Linear(4, 2), GeometryPreservingLoss(data))
    average, addresses = (
        torch.optim.swa_utils.AveragedModel(model),
        [b.data_ptr() for b in model.buffers()],
    )
    sum(model.loss(model(data.x), data.x) for _ in range(2)).backward()
    average.update_parameters(model)
    assert [buffer.data_ptr() for buffer in model.buffers()] == addresses
    assert model.code_mean.any()
    assert_close(average.module.decode(average(data.x)), model.decode(model(data.x)))
