import copy

import pytest
import torch
from support import plane
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import MLP, GraphSAGE

from pyg_ggae import GGAE, GeometryPreservingLoss, baselines, fit, metrics


def test_the_history_adds_up_and_the_loss_is_left_alone():
    data = plane()
    geometry = GeometryPreservingLoss(data, rank_weight=0.5, global_weight=2, precision_weight=0)
    before = dict(vars(geometry))
    history = fit(nn.Linear(2, 3), data, geometry, steps=25, batch_size=64)
    local, rank, shape = (torch.tensor(history.terms[name]) for name in ("local", "rank", "global"))
    assert_close(torch.tensor(history), (local + 0.5 * rank + 2 * shape) / 3)
    assert len(history) == history.best_step == 25
    assert vars(geometry) == before


@pytest.mark.parametrize("num_neighbors", [None, [5]])
@pytest.mark.parametrize("kind", ["GGAE", "SPAE"])
@pytest.mark.real_device
def test_gnn_encoders(kind, num_neighbors, device):
    data, parts = plane(300), (GraphSAGE(-1, 2, 1), nn.Linear(2, 2))
    model = (
        GGAE(*parts, GeometryPreservingLoss(data))
        if kind == "GGAE"
        else baselines.SPAE(*parts, data)
    )
    history = fit(
        model, data, steps=150, batch_size=99, lr=0.05, num_neighbors=num_neighbors, device=device
    )
    assert metrics.evaluate(model.cpu().encode(data.x, data.edge_index), data)["spearman"] > 0.95
    assert history.terms["recon"][-1] < 0.3 * history.terms["recon"][0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_image_encoders_of_any_float_type(dtype):
    data = plane()
    images = (255 * data.x).byte()[:, :, None, None].expand(-1, -1, 3, 3)
    encoder = nn.Sequential(nn.Conv2d(2, 2, 3), nn.Flatten()).to(dtype)
    fit(encoder, Data(x=images), GeometryPreservingLoss(data), steps=100, lr=0.01)
    assert encoder[0].weight.dtype == dtype
    assert metrics.evaluate(encoder(images.to(dtype)), data)["spearman"] > 0.97


def test_validation_nodes_are_never_trained_on_and_stop_the_run():
    data, held_out, trained = plane(300), torch.arange(300) % 5 == 0, []
    encoder = nn.Embedding(300, 2)
    encoder.register_forward_pre_hook(lambda m, ids: trained.extend(ids * m.training))
    before = encoder.weight.detach().clone()
    graph = Data(edge_index=data.edge_index, num_nodes=300)
    fit(encoder, graph, GeometryPreservingLoss(data), steps=40, validation=held_out)
    assert torch.equal(torch.cat(trained).unique(), (~held_out).nonzero().flatten())
    assert torch.equal(encoder.weight[held_out], before[held_out])

    x = torch.randn(300, 400)  # noise can only be learned by heart
    model = baselines.AE(nn.Linear(400, 8), MLP([8, 256, 400], norm=None))
    history = fit(model, Data(x=x), steps=1000, batch_size=60, lr=3e-3, validation=held_out)
    assert history.best_step < len(history) < 1000
    error = float(model.loss(model.encode(x[held_out]), x[held_out]))
    assert error == pytest.approx(history.validation[history.best_step], rel=1e-4)


class Doubling(nn.Linear):
    factor = 1

    def forward(self, x):
        return Doubling.factor * super().forward(x)


def test_a_checkpoint_belongs_to_one_run(tmp_path, monkeypatch):
    data, options = plane(), {"steps": 20, "checkpoint": tmp_path / "run"}
    geometry, first, again = GeometryPreservingLoss(data), GraphSAGE(2, 4, 2), GraphSAGE(2, 4, 2)
    assert fit(first, data, geometry, **options) == fit(again, data, geometry, **options)
    assert_close(again.state_dict(), first.state_dict())
    for other in ({"act": "tanh"}, {"aggr": "max"}, {"dropout": 0.5}, {"out_channels": 3}):
        with pytest.raises(ValueError, match="another model"):
            fit(GraphSAGE(2, 4, 2, **other), data, geometry, **options)
    with pytest.raises(ValueError, match="another plan"):
        fit(again, data, geometry, lr=0.1, **options)

    options["checkpoint"] = tmp_path / "other"
    fit(Doubling(2, 2), data, geometry, **options)
    monkeypatch.setattr(Doubling, "factor", 2)
    changed = Doubling(2, 2)
    before = copy.deepcopy(changed.state_dict())
    with pytest.raises(ValueError, match="another model"):
        fit(changed, data, geometry, **options)
    assert_close(changed.state_dict(), before)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (plane(), {"geometry": None}, TypeError, "bare encoder"),
        (plane(seed=1), {}, ValueError, "another graph"),
        (Data(x=plane().x.double() + 1e9), {}, ValueError, "Subtract its mean"),
        (plane(), {"validation": torch.arange(200)}, ValueError, "leave some"),
        (plane(), {"num_neighbors": [3]}, ValueError, "GNN only"),
    ],
)
def test_bad_input(data, options, error, message):
    with pytest.raises(error, match=message):
        fit(nn.Linear(2, 2), data, **{"geometry": GeometryPreservingLoss(plane()), **options})


@pytest.mark.parametrize("other", [{"k": 2}, {"target": torch.eye(200, 2)}, {"rank_weight": 3}])
def test_a_checkpoint_belongs_to_one_loss(other, tmp_path):
    data, options = plane(), {"steps": 2, "checkpoint": tmp_path / "run"}
    fit(nn.Linear(2, 2), data, GeometryPreservingLoss(data), **options)
    with pytest.raises(ValueError, match=r"another (loss|model)"):
        fit(nn.Linear(2, 2), data, GeometryPreservingLoss(data, **other), **options)


def test_a_gnn_sees_nothing_of_the_nodes_that_the_loss_holds_out():
    data, kept, gnn = plane(), torch.rand(200) < 0.8, GraphSAGE(3, 2, 1)
    data.x = torch.cat([data.x, ~kept[:, None]], 1)
    before = gnn.convs[0].lin_l.weight.detach().clone()
    fit(gnn, data, GeometryPreservingLoss(data, node_mask=kept), steps=5)
    assert (gnn.convs[0].lin_l.weight != before).any(0).tolist() == [True, True, False]


def test_a_validation_loss_that_is_not_finite_stops_the_run():
    data, encoder = plane(), nn.Linear(2, 2)
    encoder.register_forward_pre_hook(lambda _, inputs: inputs[0].log())
    data.x[0] = -1
    with pytest.raises(RuntimeError, match="validation loss is nan"):
        fit(encoder, data, GeometryPreservingLoss(data), steps=10, validation=torch.arange(40))


def test_a_gnn_gets_no_edge_that_the_loss_holds_out():
    data, gnn, seen = plane(), GraphSAGE(2, 2, 1), []
    first, second = data.edge_index
    is_hidden = (first + second) % 3 == 0
    gnn.register_forward_pre_hook(lambda _, given: seen.append(given[1]))
    one_way = ~(is_hidden & (first < second))
    fit(gnn, data, GeometryPreservingLoss(data, edge_mask=one_way), steps=2)
    assert seen
    assert all(torch.equal(edges, data.edge_index[:, ~is_hidden]) for edges in seen)
