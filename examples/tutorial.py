"""The manual's tutorial: a GCN on Cora at several weights of the loss, and a picture of each."""

import argparse

import torch
import torch.nn.functional as F
from matplotlib import pyplot
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN

from pyg_ggae import GeometryPreservingLoss, metrics, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--root", default="data/Planetoid", help="Cora is downloaded here if missing")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--out", default="tutorial.png")
args = parser.parse_args()

data = Planetoid(args.root, "Cora")[0]
geometry = GeometryPreservingLoss(data)


def train(alpha):
    torch.manual_seed(0)
    gnn, head = GCN(data.num_features, 64, 2, 32, dropout=0.5), torch.nn.Linear(32, 7)
    optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 0.01, weight_decay=5e-3)
    for _ in range(args.steps):
        z = gnn(data.x, data.edge_index)
        task = F.cross_entropy(head(z)[data.train_mask], data.y[data.train_mask])
        optimizer.zero_grad()
        (task + alpha * geometry(z)).backward()
        optimizer.step()
    z = gnn.eval()(data.x, data.edge_index).detach()
    return z, (head(z).argmax(1) == data.y)[data.val_mask].float().mean()


embeddings = {}
for alpha in (0, 0.5, 2, 8):
    embeddings[alpha], accuracy = train(alpha)
    scores = {"validation": accuracy, "recall": metrics.recall(embeddings[alpha], data)}
    scores |= geometry.terms(embeddings[alpha])
    print(f"alpha {alpha}", *(f"{name} {value:.3f}" for name, value in scores.items()), sep="  ")

figure, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
for ax, alpha in zip(axes, (0, 2), strict=False):
    plot.distances(embeddings[alpha], data, ax=ax).set_title(f"α = {alpha}")
widest = torch.pca_lowrank(embeddings[2])[2][:, :2]
plot.embedding(embeddings[2] @ widest, color=data.y, ax=axes[2]).set_title(
    "α = 2, the two widest axes"
)
figure.savefig(args.out, dpi=80)
