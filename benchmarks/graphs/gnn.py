"""The two-layer GNN that every method gets, on one fixed graph."""

import torch
from torch import nn
from torch.nn.functional import dropout, embedding_bag
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, degree, to_torch_csr_tensor

_HIDDEN = 64


class Inputs:
    """A graph in the forms that are fastest. Without features, each node has one of its own."""

    def __init__(self, data, kind, device):
        size, index = data.num_nodes, data.edge_index
        if data.x is None:
            self.width, rows = size, torch.arange(size)
            columns, values = rows, torch.ones(size)
        else:
            self.width, (rows, columns) = data.num_features, data.x.nonzero(as_tuple=True)
            values = data.x[rows, columns]
        starts = torch.searchsorted(rows, torch.arange(size))
        self.columns, self.starts, self.values = (t.to(device) for t in (columns, starts, values))
        if kind == "GAT":
            self.edges = add_self_loops(index, num_nodes=size)[0].to(device)
            return
        weight = 1 / degree(index[0], size)[index[0]]
        if kind == "GCN":
            index, weight = gcn_norm(index, num_nodes=size)
        self.edges = to_torch_csr_tensor(index, weight, size).to(device)


class _WeightedSAGE(SAGEConv):
    def message_and_aggregate(self, adj_t, x):
        return adj_t @ x[0]  # the weights hold the mean already


class GNN(nn.Module):
    """A linear map of the sparse features to 64 numbers, then two convolutions."""

    def __init__(self, kind, width, dim=32, dropout=0.5):
        super().__init__()
        layer = {
            "GCN": lambda a, b: GCNConv(a, b, normalize=False),
            "GraphSAGE": _WeightedSAGE,
            "GAT": lambda a, b: GATConv(a, b // 4, heads=4, add_self_loops=False),
        }[kind]
        self.read = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, _HIDDEN)))
        self.first, self.second = layer(_HIDDEN, _HIDDEN), layer(_HIDDEN, dim)
        self.dropout = dropout

    def forward(self, inputs, order=None):
        values = dropout(inputs.values, self.dropout, self.training)
        x = embedding_bag(
            inputs.columns, self.read, inputs.starts, mode="sum", per_sample_weights=values
        )
        hidden = self.first(x if order is None else x[order], inputs.edges).relu()
        return self.second(dropout(hidden, self.dropout, self.training), inputs.edges)


def minimize(loss, parameters, steps, lr=0.01, weight_decay=0.0):
    optimizer = torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
