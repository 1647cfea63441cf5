"""The two-layer GNN that every method gets, on one fixed graph.

The layers have the parameters and the values of PyG's. They sum by ``embedding_bag``, forward and
backward, which on a CPU is several times faster on a dense graph.
"""

import torch
from torch import nn
from torch.nn.functional import embedding_bag
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.utils import add_self_loops


class Sparse:
    """A pattern of entries, listed by rows and also by columns."""

    def __init__(self, rows, columns, shape):
        self.by_row = self._listed(rows, columns, shape[0])
        self.by_column = self._listed(columns, rows, shape[1])
        self.turn = self.by_row[3].argsort()[self.by_column[3]].int()

    @staticmethod
    def _listed(keys, others, size):
        keys, order = keys.sort(stable=True)
        starts = torch.searchsorted(keys, torch.arange(size, device=keys.device))
        return keys.int(), others[order].int(), starts.int(), order

    def times(self, x, values=None):
        """The product with ``x``. The ``values`` go by rows, are constants, and default to 1."""
        turned = None if values is None else values.index_select(0, self.turn)
        return _Product.apply(x, (*self.by_row[1:3], values), (*self.by_column[1:3], turned))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, matrix, transposed):
        ctx.transposed = transposed
        return _bags(x, *matrix)

    @staticmethod
    def backward(ctx, outer):
        return _bags(outer, *ctx.transposed), None, None


def _bags(x, columns, starts, values):
    x = x.detach().contiguous()
    return embedding_bag(columns, x, starts, mode="sum", per_sample_weights=values)


class Inputs:
    """A graph's features and edges. Without features, each node has one of its own."""

    def __init__(self, data, kind, device):
        size, index = data.num_nodes, data.edge_index.to(device)
        if data.x is None:
            self.width, self.values = size, torch.ones(size, device=device)
            entries = [torch.arange(size, device=device)] * 2
        else:
            x = data.x.to(device)
            self.width, self.values, entries = x.size(1), x[x != 0], x.nonzero(as_tuple=True)
        self.features = Sparse(*entries, (size, self.width))
        if kind != "GraphSAGE":
            index = add_self_loops(index, num_nodes=size)[0]
        self.edges = Sparse(index[1], index[0], (size, size))
        self.degree = index[1].bincount(minlength=size).clamp(min=1)[:, None]


class _Features:
    """The sparse features with the given values."""

    def __init__(self, pattern, values):
        self.pattern, self.values = pattern, values

    def __matmul__(self, weight):
        return self.pattern.times(weight, self.values)


class _GCN(GCNConv):
    def forward(self, x, inputs):
        scale = inputs.degree**-0.5
        return scale * inputs.edges.times(scale * (x @ self.lin.weight.T)) + self.bias


class _GraphSAGE(SAGEConv):
    def forward(self, x, inputs):
        mean = inputs.edges.times(x @ self.lin_l.weight.T) / inputs.degree
        return mean + self.lin_l.bias + x @ self.lin_r.weight.T


LAYERS = {"GCN": _GCN, "GraphSAGE": _GraphSAGE}


class GNN(nn.Module):
    """Two convolutions, with ``hidden`` numbers between them and dropout before each."""

    def __init__(self, kind, width, dim=32, dropout=0.5, hidden=64):
        super().__init__()
        self.first, self.second = LAYERS[kind](width, hidden), LAYERS[kind](hidden, dim)
        self.dropout = dropout

    def forward(self, inputs):
        rate = self.dropout * self.training
        x = _Features(inputs.features, _drop(inputs.values, rate))
        return self.second(_drop(self.first(x, inputs).relu(), rate), inputs)


class MLP(nn.Module):
    """Reads no edges: dropout, 256 units with GELU and LayerNorm, and a linear layer."""

    def __init__(self, width, dim=32, dropout=0.5):
        super().__init__()
        self.first, self.dropout = nn.Linear(width, 256), dropout
        self.rest = nn.Sequential(nn.GELU(), nn.LayerNorm(256), nn.Linear(256, dim))

    def forward(self, inputs):
        values = _drop(inputs.values, self.dropout * self.training)
        return self.rest(inputs.features.times(self.first.weight.T, values) + self.first.bias)


def _drop(x, rate):
    return x * torch.rand_like(x).gt_(rate).div_(1 - rate) if rate else x


def minimize(loss, parameters, steps, lr=0.01, weight_decay=0.0, after=lambda done: None):
    optimizer = torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)
    for step in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        after(step + 1)
