import copy
import pickle
import random
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from support import CALLS, ESTIMATORS, case, local_and_global, plane
from support import value_and_gradient as both
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch_geometric import loader

from pyg_ggae import GGAE, GeodesicLoader, GeometryPreservingLoss, embed
from pyg_ggae.transforms import AddGeodesics


@pytest.mark.parametrize("form", ["stress", "cosine"])
@pytest.mark.parametrize("call", CALLS)
def test_fake_tensors(call, form):
    geometry, batch, size = case(call, form)
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert both(geometry, torch.empty(size, 3), batch)[1].shape == (size, 3)
    fresh = copy.deepcopy(geometry)
    value = fresh(torch.randn(size, 3, requires_grad=True), batch).item()
    assert 0 < value < {"stress": 3, "cosine": 6}[form]


@pytest.mark.real_device
@pytest.mark.parametrize("estimator", [*ESTIMATORS, "cosine"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_changes_nothing_but_the_rounding_of_z(estimator, dtype, device):
    geometry, _, size = case("full", estimator)
    geometry.eval()
    z = (0.1 * torch.randn(size, 4, device=device)).to(dtype)
    expected = both(geometry, z.float())
    with torch.autocast(device.type, dtype):
        value, gradient = both(geometry, z)
    assert_close(value, expected[0])
    assert (gradient - expected[1]).norm() < 0.01 * expected[1].norm()


@pytest.mark.real_device
@pytest.mark.parametrize(
    ("call", "form"),
    [
        *product(CALLS, ["stress", "cosine"]),
        ("full", "normalized"),
        ("loader", "neighbors"),
        ("full", "linf"),
        ("loader", "linf"),
    ],
)
def test_compiles_to_one_graph(call, form, device):
    torch.compiler.reset()
    geometry, batch, size = case(call, form)
    backend = "inductor" if call == "ids" else "aot_eager"  # one slow, full compilation is enough
    geometry.train((backend, form) != ("inductor", "cosine"))  # Inductor draws other numbers
    compiled = torch.compile(copy.deepcopy(geometry), fullgraph=True, backend=backend)
    for _ in range(2):
        z = torch.randn(size, 3, device=device)
        with torch.random.fork_rng():
            expected = both(geometry, z, batch)
        assert_close(both(compiled, z, batch), expected)


def epoch(name, metric):
    """A loss, and batches that differ in their numbers of nodes, edges and components."""
    data = plane(1500).update({"n_id": torch.arange(1500)})
    geometry = GeometryPreservingLoss(data, metric=metric)
    if name == "graphs":
        graphs = [AddGeodesics()(plane(20 + seed, k=2 + seed % 3, seed=seed)) for seed in range(46)]
        return GeometryPreservingLoss(metric=metric), loader.DataLoader(graphs, 4, shuffle=True)
    ours = partial(GeodesicLoader, data, geometry.geodesics, batch_size=130)
    return geometry, {
        "anchors": ours,
        "hops": partial(ours, num_neighbors=[3, 3]),
        "links": partial(ours, edge_label_index=data.edge_index[:, ::10], neg_sampling_ratio=1),
        "ids": lambda: torch.randperm(1500).split([*range(121, 131), 245]),
        "neighbors": partial(loader.NeighborLoader, data, [3, 3], batch_size=130),
        "saint": partial(loader.GraphSAINTRandomWalkSampler, data, 50, 3, num_steps=12, log=False),
        "clusters": lambda: loader.ClusterLoader(
            loader.ClusterData(data, 24, log=False), batch_size=2
        ),
    }[name]()


@pytest.mark.parametrize(
    "name",
    [
        *("anchors", "hops", "links", "ids", "graphs"),
        *(pytest.param(n, marks=pytest.mark.compiled) for n in ("neighbors", "saint", "clusters")),
    ],
)
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_an_epoch_compiles_at_most_three_graphs(name, metric):
    torch.compiler.reset()
    (geometry, batches), graphs = epoch(name, metric), []
    compiled = torch.compile(
        copy.deepcopy(geometry.eval()),
        fullgraph=True,
        backend=lambda graph, _: graphs.append(graph) or graph.forward,
    )
    for batch in batches:
        z = torch.randn(len(batch) if name == "ids" else batch.num_nodes, 3).double()
        assert_close(both(compiled, z, batch), both(geometry, z, batch), rtol=1e-4, atol=1e-6)
    assert len(graphs) <= 3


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
    trainer = lightning.Trainer(
        max_steps=150, precision="bf16-mixed", barebones=True, devices=1, accelerator="cpu"
    )
    trainer.fit(model, GeodesicLoader(data, geometry.geodesics, batch_size=20))
    assert local_and_global(geometry, model.ggae(data.x)) < 0.02
