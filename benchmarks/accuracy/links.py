"""Link prediction by a GCN that never saw the links: 5% of them validate, and 10% test."""

import copy

import torch
from torch.nn.functional import logsigmoid, normalize
from torch_geometric.utils import negative_sampling, to_undirected

from benchmarks.common import one_cycle
from benchmarks.graphs.data import load
from benchmarks.graphs.gnn import GNN, Inputs
from benchmarks.graphs.protocol import TUNING_SEED
from benchmarks.runner import spread
from pyg_ggae import GeometryPreservingLoss

_LOSSES = {
    "GAE": None,
    "default": {},
    "held weights": {"rank_weight": 1, "global_weight": 1},
    "cosine": {"metric": "cosine"},
}
_DROPOUTS = 0.5, 0.7, 0.85
JOBS = [(name, method) for name in ("Cora", "CiteSeer") for method in _LOSSES]


def study(runner, name, method, effort):
    def run(dropout, seed):
        job = name, method, dropout, seed
        return runner.once(effort.key("links", *job), lambda: _run(*job, effort))

    dropout = max(effort.settings(_DROPOUTS), key=lambda rate: run(rate, TUNING_SEED)["val"])
    return [run(dropout, seed) | {"dropout": dropout} for seed in range(effort.runs)]


def _link_loss(z, index):
    """``GAE.recon_loss``, with uniform negatives."""
    own, near, far = (z[n_id] for n_id in (*index, torch.randint_like(index[0], len(z))))
    return -(logsigmoid((own * near).sum(1)) + logsigmoid(-(own * far).sum(1))).mean()


def _run(name, method, dropout, seed, effort):
    """We score by the cosine of centred codes. GAE keeps the better of that and its own product."""
    from sklearn.metrics import roc_auc_score

    torch.manual_seed(seed)
    whole, seen = load(name), copy.copy(load(name))
    edges = whole.edge_index[:, whole.edge_index[0] < whole.edge_index[1]]
    draw = torch.rand(edges.size(1))
    seen.edge_index = to_undirected(edges[:, draw >= 0.15])
    inputs = Inputs(seen, "GCN", "cpu")
    model = GNN("GCN", inputs.width, dropout=dropout)
    if method == "GAE":
        one_cycle(
            lambda: _link_loss(model(inputs), seen.edge_index),
            model.parameters(),
            effort.steps(200),
            0.01,
        )
    else:
        geometry = GeometryPreservingLoss(seen, **_LOSSES[method])
        one_cycle(lambda: geometry(model(inputs)), model.parameters(), effort.steps(200), 0.01)

    z = model.eval()(inputs).detach()
    forms = [normalize(z - z.mean(0)), *[z] * (method == "GAE")]
    scores = {}
    for split, held in (("val", draw < 0.05), ("test", (draw >= 0.05) & (draw < 0.15))):
        pairs = torch.cat([edges[:, held], negative_sampling(whole.edge_index, len(z), 20_000)], 1)
        is_edge = torch.arange(pairs.size(1)) < held.sum()
        scores[split] = max(roc_auc_score(is_edge, form[pairs].prod(0).sum(1)) for form in forms)
    return scores


def report(runner, results):
    rows = [[*job, runs[0]["dropout"], spread(runs, "test")] for job, runs in results.items()]
    runner.write("links", "Link prediction.", ["data", "method", "dropout", "AUC"], rows)
