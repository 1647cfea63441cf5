"""What approximate first-hop rows cost a two-layer GraphSAGE on Cora. Needs pyg-lib.

Accuracy is on the validation split, because the result chooses the recipe.
"""

import torch
import torch.nn.functional as F
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

from benchmarks import cora
from benchmarks.common import row
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss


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
    return cora.scores(z, head, data, data.val_mask), batch.num_nodes


if __name__ == "__main__":
    data = cora.load()
    table, common = (
        Geodesics(data),
        {"input_nodes": data.train_mask, "batch_size": 70, "shuffle": True},
    )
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
        scores, sizes = zip(
            *(run(data, table, seed, alpha, make) for seed in range(5)), strict=True
        )
        row(name, *cora.summary(scores), sum(sizes) // 5)
