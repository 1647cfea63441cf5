"""GraphSAGE on mini-batches of Cora, with the geometry loss. Needs no compiled PyG extension."""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GraphSAGE

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, metrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--root", default="data/Planetoid", help="Cora is downloaded here if missing")
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--alpha", type=float, default=2.0, help="0 trains the plain GraphSAGE")
args = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
data = Planetoid(args.root, "Cora")[0]
gnn = GraphSAGE(data.num_features, 64, 2, 32, dropout=0.5).to(device)
head = torch.nn.Linear(32, 7).to(device)
optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 0.01, weight_decay=5e-4)

geometry = GeometryPreservingLoss(data)
loader = GeodesicLoader(
    data, geometry.geodesics, batch_size=512, num_neighbors=[10, 10], input_nodes=data.train_mask
)
for _ in range(args.epochs):
    for batch in loader:
        batch = batch.to(device)
        optimizer.zero_grad()
        z = gnn(batch.x, batch.edge_index)
        anchors = slice(batch.batch_size)  # only these are training nodes
        loss = F.cross_entropy(head(z[anchors]), batch.y[anchors])
        loss = loss + args.alpha * geometry(z, batch)
        loss.backward()
        optimizer.step()

data = data.to(device)
z = gnn.eval()(data.x, data.edge_index)
accuracy = (head(z).argmax(1) == data.y)[data.test_mask].float().mean()
print(f"accuracy: {accuracy:.3f}")
print(f"recall: {metrics.recall(z, data):.3f}")
