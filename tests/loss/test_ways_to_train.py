import copy
import pickle
import random

import numpy as np
import pytest
import torch
from support import ESTIMATORS, messy_graph, plane
from support import value_and_gradient as both
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Batch

from pyg_ggae import GGAE, GeodesicLoader, GeometryPreservingLoss, embed
from pyg_ggae.graph.induced import induced_rows
from pyg_ggae.loss import block
from pyg_ggae.loss.ops import chunked, differences, negatives
from pyg_ggae.loss.terms import rank
from pyg_ggae.transforms import AddGeodesics

CALLS = ["full", "ids", "loader", "graphs"]


def case(call, estimator="stress"):
    """A loss, a batch for it, and the number of rows."""
    form = {"preserve" if estimator == "neighbors" else "estimator": estimator}
    if call == "graphs":
        batch = Batch.from_data_list([AddGeodesics(k=99)(messy_graph(seed)) for seed in range(3)])
        return GeometryPreservingLoss(**form, bandwidth=1), batch, batch.num_nodes
    data = Batch.from_data_list([plane(150), plane(50)])
    geometry = GeometryPreservingLoss(
        data, **form, global_weight=None if estimator == "stress" else 2
    )
    if call == "loader":
        loader = GeodesicLoader(data, geometry.geodesics, batch_size=4, num_neighbors=[2])
        batch = next(iter(loader))
        return geometry, batch, batch.num_nodes
    return (geometry, None, 200) if call == "full" else (geometry, torch.arange(40), 40)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, "neighbors"])
@pytest.mark.parametrize("call", CALLS)
def test_a_step_reads_no_value_and_stays_on_the_device(call, estimator, monkeypatch):
    """Meta tensors have no values, so any trip to the host raises. A GPU's code path runs here."""
    for name in ("distances", "traces", "distances_backward", "traces_backward"):
        monkeypatch.setattr(differences, f"_{name}", getattr(chunked, name))
    monkeypatch.setattr(block, "induce", induced_rows)
    monkeypatch.setattr(rank, "nearest_others", negatives.nearest_in_torch)
    monkeypatch.setattr(negatives, "BUCKET", 128)
    geometry, batch, size = case(call, estimator)
    z = torch.empty(size, 3, device="meta", requires_grad=True)
    loss = geometry(z, None if batch is None else batch.to("meta"))
    loss.backward()
    assert (loss.device.type, loss.shape, z.grad.shape) == ("meta", (), z.shape)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("target", ["meta", "cuda"])
def test_a_table_on_the_host_sends_only_the_batchs_rows(estimator, target):
    if target == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")

    class Copies(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **(kwargs or {}))
            if function is torch.ops.aten._to_copy.default and out.device != args[0].device:
                heights.update(out.shape[:1])
            return out

    for on_host, largest in ((True, 40), (False, 200)):
        options = {"estimator": estimator, "global_weight": 1, "table_on_host": on_host}
        geometry, heights = GeometryPreservingLoss(plane(), **options), set()
        z = torch.randn(40, 3, device=target)
        with Copies():
            assert geometry(z, torch.arange(40)).device == z.device
        assert max(heights) == largest


@pytest.mark.parametrize("call", CALLS)
def test_fake_tensors(call):
    geometry, batch, size = case(call)
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert both(geometry, torch.empty(size, 3), batch)[1].shape == (size, 3)
    fresh = copy.deepcopy(geometry)
    assert 0 < fresh(torch.randn(size, 3, requires_grad=True), batch).item() < 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("call", CALLS)
def test_no_synchronisation_on_cuda_after_warm_up(call, estimator):
    geometry, batch, size = case(call, estimator)
    z = torch.randn(size, 3, device="cuda", requires_grad=True)
    expected = geometry(z.detach().cpu(), batch)
    batch = None if batch is None else batch.to("cuda")
    try:
        for step in range(8):
            torch.cuda.set_sync_debug_mode("error" if step > 5 else "default")
            loss = geometry(z, batch)
            loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(loss.cpu(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_changes_nothing_but_the_rounding_of_z(estimator, dtype, device):
    geometry, _, size = case("full", estimator)
    z = (0.1 * torch.randn(size, 4, device=device)).to(dtype)
    expected = both(geometry, z.float())
    with torch.autocast(device.type, dtype):
        value, gradient = both(geometry, z)
    assert_close(value, expected[0])
    assert (gradient - expected[1]).norm() < 0.01 * expected[1].norm()


@pytest.mark.parametrize(
    ("call", "form"),
    [*((call, "stress") for call in CALLS), ("full", "normalized"), ("loader", "neighbors")],
)
def test_compiles_to_one_graph(call, form, device):
    torch.compiler.reset()
    geometry, batch, size = case(call, form)
    backend = "inductor" if call == "ids" else "aot_eager"  # one slow, full compilation is enough
    compiled = torch.compile(copy.deepcopy(geometry), fullgraph=True, backend=backend)
    for _ in range(2):
        z = torch.randn(size, 3, device=device)
        with torch.random.fork_rng():
            expected = both(geometry, z, batch)
        assert_close(both(compiled, z, batch), expected)


def test_the_table_follows_z_inside_a_compiled_call():
    torch.compiler.reset()
    compiled = torch.compile(GeometryPreservingLoss(plane()), fullgraph=True, backend="eager")
    assert compiled(torch.empty(200, 2, device="meta")).is_meta


def test_compiled_loss_keeps_its_checks():
    torch.compiler.reset()
    geometry = GeometryPreservingLoss(plane(2000), k=2)
    compiled = torch.compile(geometry, fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match="out of range"):
        compiled(torch.randn(8, 2), torch.arange(8) - 1)
    with pytest.raises(RuntimeError, match="GeodesicLoader"):
        [compiled(torch.randn(8, 2), torch.arange(8) + 8 * i) for i in range(5)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_copies_casts_and_state(estimator, device):
    data = plane()
    data.edge_length *= 1e6  # beyond half precision
    geometry, z = GeometryPreservingLoss(data, estimator=estimator), torch.randn(200, 2)
    expected, parent = geometry(z), torch.nn.ModuleList([torch.nn.Linear(2, 2), geometry])
    assert list(parent.state_dict()) == ["0.weight", "0.bias"]
    assert not list(parent.buffers())
    for other in (copy.deepcopy(parent), pickle.loads(pickle.dumps(parent)), parent.half()):
        assert_close(other.to(device)[1](z.to(device)).cpu(), expected)


def test_the_users_random_state_is_left_alone():
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((torch.get_rng_state().numpy(), legacy, random.getstate()))

    data = plane()
    before = states()
    geometry = GeometryPreservingLoss(data)
    geometry.eval()(data.x)
    list(GeodesicLoader(data, geometry.geodesics, batch_size=50, generator=torch.Generator()))
    embed(data, steps=3)
    assert states() == before


@pytest.mark.filterwarnings("ignore")
def test_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.ggae = GGAE(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), geometry)

        def training_step(self, batch):
            return self.ggae.loss(self.ggae(batch.x), batch.x, batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    data = plane()
    geometry = GeometryPreservingLoss(data, estimator="stress")
    model = Model()
    trainer = lightning.Trainer(max_steps=150, precision="bf16-mixed", barebones=True, devices=1)
    trainer.fit(model, GeodesicLoader(data, geometry.geodesics, batch_size=20))
    assert geometry(model.ggae(data.x)) < 0.02
