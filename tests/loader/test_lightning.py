"""Lightning's trainer, which validates under ``inference_mode`` and rebuilds loaders."""

import pytest
import scipy
import torch
from support import plane
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"barebones": True, "accelerator": "cpu", "devices": 1}


class Model(lightning.LightningModule):
    def __init__(self, data, **options):
        super().__init__()
        self.data, self.options, self.gnn, self.losses = data, options, GraphSAGE(2, 4, 2), []

    def training_step(self, batch):
        z = self.gnn(self.data.x, self.data.edge_index)
        self.losses.append(
            self.geometry(z) + self.geometry(self.gnn(batch.x, batch.edge_index), batch)
        )
        return self.losses[-1]

    def validation_step(self, batch):
        if not hasattr(self, "geometry"):  # so it is built, and first called, under inference_mode
            self.geometry = GeometryPreservingLoss(self.data, **self.options)
        self.geometry(self.gnn(self.data.x, self.data.edge_index))

    def predict_step(self, batch):
        return self.gnn(batch.x, batch.edge_index)[: batch.batch_size], batch

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


@pytest.mark.parametrize("metric", ["l2", "linf", "cosine"])
def test_validating_before_fitting(metric):
    data = plane()
    model, trainer = Model(data, metric=metric), lightning.Trainer(max_steps=20, **QUIET)
    trainer.validate(model, GeodesicLoader(data, batch_size=200))
    trainer.fit(
        model,
        GeodesicLoader(data, model.geometry.geodesics, batch_size=200, num_neighbors=[-1, -1]),
    )
    assert model.losses[-1] < 0.8 * model.losses[0]


@pytest.mark.parametrize("in_hook", [False, True])
def test_predicting_keeps_every_argument(in_hook):
    data, nodes = plane(300), torch.arange(100, 250)
    model, table = Model(data), GeometryPreservingLoss(data).geodesics
    sparse = data.clone().update({"x": scipy.sparse.csr_array(data.x.numpy())})
    options = {"batch_size": 64, "num_neighbors": [-1, -1], "shuffle": False, "input_nodes": nodes}
    options |= {"transform": lambda batch: batch.update({"marked": True})}

    def loader():
        return GeodesicLoader(sparse, table, **options)

    if in_hook:
        model.predict_dataloader = loader
    found = lightning.Trainer(**QUIET).predict(model, None if in_hook else loader())
    assert_close(torch.cat([z for z, _ in found]), model.gnn(data.x, data.edge_index)[nodes])
    assert all(
        batch.marked and batch.num_geometry_nodes > batch.batch_size + 20 for _, batch in found
    )
