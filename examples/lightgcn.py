"""PyG's LightGCN as a recommender, with one more line for the geometry loss.

The folder holds train.txt and test.txt, as in LightGCN's repository for Gowalla: each line is a
user's number, and then the numbers of that user's items.
"""

import argparse
import time
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.nn import LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from pyg_ggae import GeometryPreservingLoss

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--seconds", type=float, default=200, help="for the searches and the training")
parser.add_argument("--steps", type=int, default=10_000, help="the most")
parser.add_argument("--alpha", type=float, default=0.2, help="0 trains with BPR alone")
parser.add_argument("--temperature", type=float, default=0.05)
parser.add_argument("--lr", type=float, default=0.05)
parser.add_argument("--l2", type=float, default=1e-3)
parser.add_argument("--validate", action="store_true", help="score a tenth of train.txt instead")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
torch.manual_seed(args.seed)


def read(name):
    lines = [list(map(int, line.split())) for line in (args.folder / name).read_text().splitlines()]
    return torch.tensor([(line[0], item) for line in lines for item in line[1:]]).T


class SymmetricProduct(torch.autograd.Function):
    """torch would transpose the matrix for each gradient, which takes most of a CPU's time."""

    @staticmethod
    def forward(ctx, matrix, x):
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx, outer):
        return None, ctx.matrix @ outer


train, test = read("train.txt"), read("test.txt")
num_users, num_items = (torch.cat([train, test], dim=1).amax(1) + 1).tolist()
if args.validate:
    is_kept = torch.rand(train.size(1)) < 0.9
    train, test = train[:, is_kept], train[:, ~is_kept]
edges = train + torch.tensor([[0], [num_users]])  # the items are numbered after the users
data = Data(edge_index=to_undirected(edges), num_nodes=num_users + num_items)
normalized = gcn_norm(data.edge_index, num_nodes=data.num_nodes, add_self_loops=False)
adjacency = to_torch_csr_tensor(*normalized, size=data.num_nodes)

model = LightGCN(data.num_nodes, 64, num_layers=3, normalize=False)
torch.nn.init.normal_(model.embedding.weight, std=0.1)  # as its authors do
for conv in model.convs:
    conv.message_and_aggregate = SymmetricProduct.apply
optimizer = torch.optim.Adam(model.parameters(), args.lr, fused=True)

start, steps = time.perf_counter(), 0
if args.alpha:
    geometry = GeometryPreservingLoss(data, metric="cosine", temperature=args.temperature)
while (left := 1 - max((time.perf_counter() - start) / args.seconds, steps / args.steps)) > 0:
    users, liked = edges[:, torch.randint(edges.size(1), (32_768,))]
    others = num_users + torch.randint_like(liked, num_items)
    z, n_id = model.get_embedding(adjacency), torch.cat([users, liked, others])
    own, *items = z.index_select(0, n_id).chunk(3)
    scores = [(own * rows).sum(1) for rows in items]
    loss = model.recommendation_loss(*scores, node_id=n_id, lambda_reg=args.l2)
    if args.alpha:
        loss = loss + args.alpha * geometry(z)
    optimizer.zero_grad()
    loss.backward()
    optimizer.param_groups[0]["lr"] = args.lr * min(1, 2 * left)
    optimizer.step()
    steps += 1

z, recalls = model.get_embedding(adjacency).detach(), []
known, wanted = (
    torch.sparse_coo_tensor(pairs, torch.ones(pairs.size(1)), (num_users, num_items))
    for pairs in (train, test)
)
for users in test[0].unique().split(1024):
    is_known, is_wanted = (pairs.index_select(0, users).to_dense() for pairs in (known, wanted))
    best = (z[users] @ z[num_users:].T - 1e9 * is_known).topk(20).indices
    recalls.append(is_wanted.gather(1, best).sum(1) / is_wanted.sum(1))
print(f"steps: {steps}")
print(f"recall@20: {torch.cat(recalls).mean():.4f}")
