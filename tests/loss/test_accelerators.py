"""What a step must and must not do on an accelerator, be it a card or the pretend one."""

import gc
import weakref
from importlib import import_module

import pytest
import torch
from support import CALLS, ESTIMATORS, case, plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE

from pyg_ggae import GGAE, GeodesicLoader, Geodesics, GeometryPreservingLoss, embed, fit, metrics
from pyg_ggae._devices import send
from pyg_ggae.graph.table import geodesics
from pyg_ggae.loss import numerics

FORMS = [*ESTIMATORS, "neighbors", "cosine", "linf"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("call", CALLS)
def test_a_step_equals_the_cpus_and_reads_nothing_back(call, form, accelerator, request):
    geometry, batch, size = case(call, form)
    z = torch.randn(size, 3).double()
    expected = both(geometry.eval(), z, batch)
    z, batch = z.to(accelerator).requires_grad_(), None if batch is None else batch.to(accelerator)
    for _ in range(5):
        assert_close(both(geometry, z, batch), expected, rtol=1e-4, atol=1e-6)

    if accelerator.type == "pretend":
        state = request.getfixturevalue("pretend")
        geometry.train()(z, batch).backward()
        geometry.terms(z, batch)
        assert state.reads == state.blocking_uploads == 0
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        geometry.train()(z, batch).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_pretend_accelerator_notices_what_a_card_would(pretend):
    values = torch.ones(3, device="pretend")
    with pytest.raises(RuntimeError, match="both"):
        values + torch.ones(3)
    assert (values.sum().item(), len(values[values > 0]), values.cpu().tolist()) == (3, 3, [1] * 3)
    assert pretend.reads == 3
    before = pretend.blocking_uploads
    values[torch.arange(2)], torch.ones(3).to("pretend"), send(torch.ones(3), "pretend")
    assert pretend.blocking_uploads == before + 2
    pretend.tf32, matrix = True, torch.full((1, 1), 1.0001).to("pretend")
    assert (matrix @ matrix).item() == 1


@pytest.mark.parametrize("call", ["MLP", "GNN", "sampled GNN", "encoder", "cosine", "free cosine"])
@pytest.mark.parametrize("home", ["cpu", "pretend"])
def test_training_never_waits_between_two_checks(call, home, pretend, monkeypatch):
    monkeypatch.setattr(import_module("pyg_ggae.training.fit"), "_INTERVAL", (99, 99))

    def waits(steps):
        data, options = plane(60).to(home), {"steps": steps, "device": "pretend"}
        before = pretend.reads + pretend.blocking_uploads
        if call == "encoder":
            embed(data, method="encoder", **options)
        elif "cosine" in call:
            embed(
                data,
                8,
                metric="cosine",
                method="coordinates" if "free" in call else "auto",
                **options,
            )
        else:
            encoder = torch.nn.Linear(2, 2) if call == "MLP" else GraphSAGE(2, 2, 1)
            model = GGAE(encoder, torch.nn.Linear(2, 2), GeometryPreservingLoss(data))
            fit(model, data, num_neighbors=[2] if "sampled" in call else None, **options)
        return pretend.reads + pretend.blocking_uploads - before

    assert waits(6) == waits(8)


@pytest.mark.parametrize("call", ["full", "loader"])
def test_a_steps_operations_do_not_grow_with_its_size(call, pretend):
    def count(size):
        data = plane(size)
        geometry, batch = GeometryPreservingLoss(data), None
        if call == "loader":
            loader = GeodesicLoader(data, geometry.geodesics, batch_size=size // 3)
            batch = next(iter(loader)).to("pretend")
        z = torch.randn(size if batch is None else batch.num_nodes, 32, device="pretend")
        for _ in range(6):
            pretend.operations.clear()
            torch.autograd.grad(geometry(z.requires_grad_(), batch), z)
        return pretend.operations.total()

    assert 0 < count(1200) == count(3000)


@pytest.mark.parametrize("components", [1, 2])
def test_the_gradient_near_the_optimum_is_right_under_tf32(components, accelerator, request):
    data = plane(600)
    data = data.edge_subgraph((data.edge_index % components).diff(dim=0)[0] == 0)
    geometry = GeometryPreservingLoss(data)
    z = geometry.geodesics.coordinates[:, :8] @ torch.linalg.qr(torch.randn(8, 8)).Q
    z = z + 1e-3 * z.std() * torch.randn_like(z)
    expected = both(lambda z: geometry.terms(z)["global"], z.double())[1]
    if accelerator.type == "pretend":
        request.getfixturevalue("pretend").tf32 = True
    else:
        torch.set_float32_matmul_precision("high")
        request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    found = both(lambda z: geometry.terms(z)["global"], z.to(accelerator))[1]
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.real_device
@pytest.mark.parametrize("form", ["stress", "cosine", "linf"])
@pytest.mark.parametrize("call", CALLS)
def test_a_step_can_be_captured_in_a_cuda_graph(call, form, accelerator):
    geometry, batch, size = case(call, form)
    z = torch.randn(size, 3, device=accelerator, requires_grad=True)
    geometry, batch = geometry.eval(), None if batch is None else batch.to(accelerator)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            torch.autograd.grad(geometry(z, batch), z)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        gradient = torch.autograd.grad(geometry(z, batch), z)[0]
    z.data.normal_()
    graph.replay()
    assert_close(gradient.cpu(), both(geometry, z, batch)[1], rtol=1e-3, atol=1e-5)


@pytest.fixture
def mps(pretend, monkeypatch):
    pretend.like_mps = True
    monkeypatch.setattr(numerics, "WITHOUT_TF32", ("cpu", "pretend"))
    return torch.device("pretend", 0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("call", CALLS)
def test_the_loss_needs_nothing_that_mps_lacks(call, form, mps):
    geometry, batch, size = case(call, form)
    z = torch.randn(size, 3)
    expected = both(geometry.eval(), z, batch)
    if call == "graphs":
        batch.edge_length = batch.edge_length.float()
    found = both(geometry, z.to(mps), None if batch is None else batch.to(mps))
    assert_close(found[0], expected[0], rtol=1e-3, atol=1e-4)
    assert (found[1] - expected[1]).norm() < 1e-2 * expected[1].norm()


def test_fit_and_embed_need_nothing_that_mps_lacks(mps):
    data = plane(150).to(mps)
    model = GGAE(GraphSAGE(2, 8, 1, 2), torch.nn.Linear(2, 2), GeometryPreservingLoss(data))
    held_out = torch.arange(20, device=mps)
    history = fit(model, data, steps=20, lr=0.05, device=mps, validation=held_out)
    assert history[-1] < history[0]
    result = embed(data, steps=10)
    assert metrics.recall(result.z.to(mps), data) > 0.9
    assert result.transform(data.x).shape == (150, 2)
    for method in ("auto", "coordinates"):
        found, expected = (
            embed(data, 16, metric="cosine", method=method, device=device).quality["recall"]
            for device in (mps, "cpu")
        )
        assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_id", [torch.arange(40), None])
def test_a_table_on_the_host_keeps_nothing_on_the_device(estimator, n_id, accelerator):
    def on_device():
        gc.collect()
        tensors = [o for o in gc.get_objects() if issubclass(type(o), torch.Tensor)]
        return {id(t): weakref.ref(t) for t in tensors if t.device == accelerator}

    z, before = torch.randn(200 if n_id is None else 40, 3), on_device()
    table = Geodesics(plane(), k=199).to(accelerator)
    options = {"estimator": estimator, "global_weight": 1}
    geometry = GeometryPreservingLoss(table, **options, table_on_host=True)
    del table
    expected = both(GeometryPreservingLoss(geometry.geodesics, **options), z, n_id)
    assert_close(both(geometry, z.to(accelerator), n_id), expected, rtol=1e-3, atol=1e-4)
    assert on_device().keys() <= before.keys()


@pytest.mark.parametrize(("on_host", "home"), [(True, "cpu"), (False, "meta")])
def test_the_table_goes_where_it_should_inside_a_compiled_call(on_host, home):
    torch.compiler.reset()
    geometry, graphs = GeometryPreservingLoss(plane(), table_on_host=on_host), []
    compiled = torch.compile(
        geometry, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward
    )
    for _ in range(2):
        assert compiled(torch.empty(200, 2, device="meta")).is_meta
    assert geometry._source._table.device.type == home
    assert [len(graph.graph.output_node().args[0]) for graph in graphs] == [1]  # the loss alone


def test_copies_of_a_table_search_the_landmarks_once(device, monkeypatch):
    search, calls = geodesics.refined_coordinates, []
    monkeypatch.setattr(geodesics, "refined_coordinates", lambda *a: calls.append(1) or search(*a))
    table = Geodesics(plane())
    moved = table.to(device)
    assert moved.coordinates.device == device
    assert torch.equal(moved.coordinates.cpu(), table.coordinates)
    assert len(calls) == 1
