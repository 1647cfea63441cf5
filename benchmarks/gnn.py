"""The two-layer GNN that every method gets, on one fixed graph.

The layers have the parameters and the values of PyG's. They multiply by scipy's sparse matrices,
which on a CPU is several times faster on a dense graph.
"""

import scipy
import torch
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, matrix, x):
        ctx.matrix = matrix
        return torch.from_numpy(matrix @ x.detach().numpy())

    @staticmethod
    def backward(ctx, outer):
        return None, torch.from_numpy(ctx.matrix.T @ outer.numpy())


class Sparse:
    """A constant sparse matrix, which multiplies tensors."""

    def __init__(self, *arguments):
        self.matrix = scipy.sparse.csr_array(*arguments)

    def __matmul__(self, x):
        return _Product.apply(self.matrix, x)

    def dropped(self, rate):
        values = _drop(torch.from_numpy(self.matrix.data), rate).numpy()
        return Sparse((values, self.matrix.indices, self.matrix.indptr), self.matrix.shape)


def adjacency(data, kind="GCN"):
    """The matrix by which a layer of that kind averages over neighbours."""
    if kind == "GCN":
        index, weight = gcn_norm(data.edge_index, num_nodes=data.num_nodes)
    else:
        index, weight = data.edge_index, 1 / data.edge_index[1].bincount()[data.edge_index[1]]
    return Sparse((weight.numpy(), index.flip(0).numpy()), (data.num_nodes,) * 2)


class GCNLayer(GCNConv):
    def forward(self, x, adjacency):
        return adjacency @ (x @ self.lin.weight.T) + self.bias


class SAGELayer(SAGEConv):
    def forward(self, x, adjacency):
        return adjacency @ (x @ self.lin_l.weight.T) + self.lin_l.bias + x @ self.lin_r.weight.T


class GCN(nn.Module):
    """Two convolutions on ``data``, with ``hidden`` units between them and dropout before each."""

    def __init__(self, data, dim=32, dropout=0.5, hidden=64):
        super().__init__()
        self.x, self.adjacency, self.dropout = Sparse(data.x.numpy()), adjacency(data), dropout
        self.first, self.second = GCNLayer(data.num_features, hidden), GCNLayer(hidden, dim)

    def forward(self):
        rate = self.dropout * self.training
        hidden = self.first(self.x.dropped(rate), self.adjacency).relu()
        return self.second(_drop(hidden, rate), self.adjacency)


class MLP(nn.Module):
    """Reads no edges: dropout, 256 units with GELU and LayerNorm, and a linear layer."""

    def __init__(self, data, dim=32, dropout=0.5):
        super().__init__()
        self.x, self.dropout = Sparse(data.x.numpy()), dropout
        self.first = nn.Linear(data.num_features, 256)
        self.rest = nn.Sequential(nn.GELU(), nn.LayerNorm(256), nn.Linear(256, dim))

    def forward(self):
        x = self.x.dropped(self.dropout * self.training)
        return self.rest(x @ self.first.weight.T + self.first.bias)


def _drop(x, rate):
    return x * torch.rand_like(x).gt_(rate).div_(1 - rate) if rate else x


def minimize(
    loss, parameters, steps, lr=0.01, weight_decay=0.0, after=lambda done: None, decoupled=False
):
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    optimizer = kind(parameters, lr, weight_decay=weight_decay, fused=True)
    for step in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        after(step + 1)
