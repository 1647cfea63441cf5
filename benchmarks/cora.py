"""A two-layer GCN on Cora, with and without the loss, on the public split.

α is the least on a grid that reaches Spearman 0.6 and recall 0.6 in a run of its own; no test label
takes part in that choice. The table gives the mean and standard deviation of five further runs.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import NormalizeFeatures

from benchmarks.common import data_folder, row
from pyg_ggae import Geodesics, GeometryPreservingLoss, metrics


class GCN(torch.nn.Module):
    def __init__(self, data):
        super().__init__()
        self.x, self.edge_index = data.x.to_sparse(), data.edge_index
        self.first = GCNConv(data.num_features, 64, cached=True)
        self.second = GCNConv(64, 32, cached=True)
        self.head = torch.nn.Linear(32, 7)

    def forward(self):
        x = self.x.clone()
        F.dropout(x.values(), 0.5, self.training, inplace=True)
        hidden = F.dropout(self.first(x, self.edge_index).relu(), 0.5, self.training)
        return self.second(hidden, self.edge_index)


def scores(z, head, data, mask):
    accuracy = 100 * float((head(z).argmax(1) == data.y)[mask].float().mean())
    return accuracy, metrics.evaluate(z, data)["spearman"], metrics.recall(z, data)


def run(data, table, seed, alpha, **options):
    torch.manual_seed(seed)
    model, geometry = GCN(data), GeometryPreservingLoss(table, **options)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(200):
        optimizer.zero_grad()
        z = model()
        loss = F.cross_entropy(model.head(z)[data.train_mask], data.y[data.train_mask])
        (loss + alpha * geometry(z) if alpha else loss).backward()
        optimizer.step()
    return scores(model.eval()(), model.head, data, data.test_mask)


def summary(results):
    parts = zip(np.mean(results, 0), np.std(results, 0, ddof=1), (1, 3, 3), strict=True)
    return [f"{mean:.{digits}f} ± {spread:.{digits}f}" for mean, spread, digits in parts]


def load():
    return Planetoid(data_folder() / "Planetoid", "Cora", transform=NormalizeFeatures())[0]


if __name__ == "__main__":
    data = load()
    table = Geodesics(data)
    alpha = next(a for a in (1, 1.5, 2, 2.5, 3, 5) if min(run(data, table, 0, a)[1:]) >= 0.6)
    row("objective", "test accuracy", "Spearman", "recall")
    for name, weight, options in [
        ("cross-entropy", 0, {}),
        (f"+ default loss, α = {alpha}", alpha, {}),
        ("+ its local term alone", alpha / 5, {"global_weight": 0}),
        ("+ its global term alone", alpha * 4 / 5, {"global_weight": 1e6}),
        ('+ `"stress"`', alpha, {"estimator": "stress"}),
    ]:
        row(name, *summary([run(data, table, 100 + i, weight, **options) for i in range(5)]))
    y = table.coordinates
    row(
        "untrained landmark coordinates",
        "",
        *scores(y, torch.nn.Identity(), data, data.test_mask)[1:],
    )
