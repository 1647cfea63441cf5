"""What approximate first-hop rows cost a two-layer GraphSAGE on Cora. Needs pyg-lib.

Accuracy is on the validation split, because the result chooses the recipe.
"""

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import NormalizeFeatures

from benchmarks.common import data_folder, row
from benchmarks.runner import spread
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, metrics

FORMS = {"accuracy": ".1f", "spearman": ".3f", "recall": ".3f", "nodes": ".0f"}


def run(data, table, seed, alpha, make_loader):
    torch.manual_seed(seed)
    gnn, head = GraphSAGE(data.num_features, 64, 2, 32, dropout=0.5), torch.nn.Linear(32, 7)
    optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 0.01, weight_decay=5e-4)
    geometry, loader = GeometryPreservingLoss(table), make_loader()
    for _ in range(75):
        for batch in loader:
            z, size = gnn(batch.x, batch.edge_index), batch.batch_size
            loss = F.cross_entropy(head(z[:size]), batch.y[:size])
            optimizer.zero_grad()
            (loss + alpha * geometry(z, batch) if alpha else loss).backward()
            optimizer.step()
    z = gnn.eval()(data.x, data.edge_index)
    return {
        "accuracy": 100 * float((head(z).argmax(1) == data.y)[data.val_mask].float().mean()),
        "spearman": metrics.evaluate(z, data)["spearman"],
        "recall": metrics.recall(z, data),
        "nodes": batch.num_nodes,
    }


if __name__ == "__main__":
    data = Planetoid(data_folder() / "Planetoid", "Cora", transform=NormalizeFeatures())[0]
    table = Geodesics(data)
    common = {"input_nodes": data.train_mask, "batch_size": 70, "shuffle": True}
    row("batches", "validation accuracy", "Spearman", "recall", "nodes")
    for name, alpha, make in [
        ("no loss", 0, lambda: NeighborLoader(data, [10, 10], **common)),
        ("two hops", 2, lambda: NeighborLoader(data, [10, 10], **common)),
        ("three hops", 2, lambda: NeighborLoader(data, [10, 10, 10], **common)),
        (
            "GeodesicLoader",
            2,
            lambda: GeodesicLoader(data, table, num_neighbors=[10, 10], **common),
        ),
    ]:
        runs = [run(data, table, seed, alpha, make) for seed in range(5)]
        row(name, *(spread(runs, *column) for column in FORMS.items()))
