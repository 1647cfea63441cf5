"""Link prediction by a GCN that never saw the links: 5% of them validate, and 10% test."""

import copy
from functools import partial

import torch
from torch.nn.functional import logsigmoid, normalize
from torch_geometric.utils import negative_sampling, to_undirected

from benchmarks.common import one_cycle
from benchmarks.data import load
from benchmarks.gnn import GCN
from pyg_ggae import GeometryPreservingLoss

_LOSSES = {
    "GAE": None,
    "default": {},
    "both weights at 1": {"rank_weight": 1, "global_weight": 1, "precision_weight": 0},
    "cosine": {"metric": "cosine"},
}
_DROPOUTS = 0.5, 0.7, 0.85
JOBS = [(name, method) for name in ("Cora", "CiteSeer") for method in _LOSSES]
HEADER = "data", "method"
COLUMNS = {"dropout": None, "AUC": ".3f"}


def study(trials, *job):
    dropout = trials.best(job, _DROPOUTS)
    return trials.repeat(*job, dropout, dropout=dropout)


def _link_loss(z, index):
    """``GAE.recon_loss``, with uniform negatives."""
    own, near, far = (z[n_id] for n_id in (*index, torch.randint_like(index[0], len(z))))
    return -(logsigmoid((own * near).sum(1)) + logsigmoid(-(own * far).sum(1))).mean()


def run(name, method, dropout, seed, effort):
    """We score by the cosine of centred z. GAE keeps the better of that and its own product."""
    from sklearn.metrics import roc_auc_score

    whole, seen = load(name), copy.copy(load(name))
    edges = whole.edge_index[:, whole.edge_index[0] < whole.edge_index[1]]
    draw = torch.rand(edges.size(1))
    seen.edge_index = to_undirected(edges[:, draw >= 0.15])
    model = GCN(seen, dropout=dropout)
    if method == "GAE":
        loss = partial(_link_loss, index=seen.edge_index)
    else:
        loss = GeometryPreservingLoss(seen, **_LOSSES[method])
    one_cycle(lambda: loss(model()), model.parameters(), effort.steps(200), 0.01)

    z = model.eval()().detach()
    forms = [normalize(z - z.mean(0)), *[z] * (method == "GAE")]
    scores = {}
    for split, held in (("val", draw < 0.05), ("AUC", (draw >= 0.05) & (draw < 0.15))):
        pairs = torch.cat([edges[:, held], negative_sampling(whole.edge_index, len(z), 20_000)], 1)
        is_edge = torch.arange(pairs.size(1)) < held.sum()
        scores[split] = max(roc_auc_score(is_edge, form[pairs].prod(0).sum(1)) for form in forms)
    return scores
