"""A GCN on Cora, with the geometry loss added in two lines."""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN
from torch_geometric.transforms import NormalizeFeatures

from pyg_ggae import GeometryPreservingLoss, metrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--root", default="data/Planetoid", help="Cora is downloaded here if missing")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--alpha", type=float, default=2.0, help="0 trains the plain GCN")
args = parser.parse_args()

torch.manual_seed(0)
data = Planetoid(args.root, "Cora", transform=NormalizeFeatures())[0]
gnn, head = GCN(data.num_features, 64, 2, 32, dropout=0.5), torch.nn.Linear(32, 7)
optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 0.01, weight_decay=5e-4)
geometry = GeometryPreservingLoss(data)  # the first line

for _ in range(args.steps):
    optimizer.zero_grad()
    z = gnn(data.x, data.edge_index)
    loss = F.cross_entropy(head(z)[data.train_mask], data.y[data.train_mask])
    loss = loss + args.alpha * geometry(z)  # the second
    loss.backward()
    optimizer.step()

z = gnn.eval()(data.x, data.edge_index)
accuracy = (head(z).argmax(1) == data.y)[data.test_mask].float().mean()
print(f"accuracy: {accuracy:.3f}")
print(f"spearman: {metrics.evaluate(z, data)['spearman']:.3f}")
print(f"recall: {metrics.recall(z, data):.3f}")
