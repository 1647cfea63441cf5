"""Unsupervised objectives for one GCN. Each returns the function that embeds a graph."""

import torch
from torch import nn
from torch.nn.functional import logsigmoid, normalize
from torch_geometric.nn import VGAE, DeepGraphInfomax

from benchmarks.graphs.gnn import GNN, Inputs, minimize
from pyg_ggae import GGAE, GeometryPreservingLoss

_STEPS = 300
_EDGES = 50_000  # a step, at most


def _link_loss(z, index):
    """``GAE.recon_loss``, but with uniform negatives, which need no trip to the host."""
    if index.size(1) > _EDGES:
        index = index[:, torch.randint(index.size(1), (_EDGES,), device=z.device)]
    ends = [z.index_select(0, n_id) for n_id in (*index, torch.randint_like(index[0], len(z)))]
    return -(
        logsigmoid((ends[0] * ends[1]).sum(1)) + logsigmoid(-(ends[0] * ends[2]).sum(1))
    ).mean()


class _Halves(GNN):
    def forward(self, inputs):
        return super().forward(inputs).chunk(2, 1)


def train(method, data, setting, effort, device):
    inputs, index = Inputs(data, "GCN", device), data.edge_index.to(device)
    encoder, lr = GNN("GCN", inputs.width, dropout=0.0), setting
    if method == "GAE":
        model, loss = encoder, lambda: _link_loss(encoder(inputs), index)
    elif method == "VGAE":
        model = VGAE(_Halves("GCN", inputs.width, 64, dropout=0.0))

        def loss():
            return _link_loss(model.encode(inputs), index) + model.kl_loss() / data.num_nodes
    elif method == "DGI":
        model = DeepGraphInfomax(
            32,
            encoder,
            summary=lambda z, *_: z.mean(0).sigmoid(),
            corruption=lambda inputs: (inputs, torch.randperm(data.num_nodes, device=device)),
        )

        def loss():
            return model.loss(*model(inputs))
    else:
        geometry, lr = GeometryPreservingLoss(data, estimator="stress"), 0.01
        if data.x is None:
            model, loss = encoder, lambda: geometry(encoder(inputs))
        else:
            x = normalize(data.x).to(device)
            model = GGAE(encoder, nn.Linear(32, x.size(1)), geometry, alpha=setting)

            def loss():
                return model.loss(model.encode(inputs), x)

    minimize(loss, model.to(device).parameters(), effort.steps(_STEPS), lr)
    encode = getattr(model.eval(), "encode", encoder)
    return lambda graph: encode(Inputs(graph, "GCN", device)).detach().cpu()


_RATES = [0.01, 0.003, 0.001]
SETTINGS = {"GGAE": [0.3, 0.03, 3], "GAE": _RATES, "VGAE": _RATES, "DGI": _RATES}  # ours is α
