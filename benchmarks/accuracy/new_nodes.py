"""Nodes that come with features and no edges, after training: their classes and their links.

In DEAL's split they are given. Elsewhere 16% are new, and a tenth each train and validate.
"""

import copy

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn
from torch.nn.functional import cross_entropy, normalize
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask, to_undirected

from benchmarks.accuracy import probes
from benchmarks.accuracy.methods import inputs, ours
from benchmarks.common import data_folder
from benchmarks.data import label_score, load
from benchmarks.gnn import GCN, adjacency, minimize

JOBS = [
    (name, method)
    for name in ("Cora", "CiteSeer", "Photo", "DEAL")
    for method in ("ours", "features", "ridge", "distilled MLP")
    if (name, method) != ("DEAL", "distilled MLP")
]
HEADER = "data", "method"
COLUMNS = {"accuracy": ".1f", "recall@20": ".3f", "AUC": ".3f", "AP": ".3f"}


def run(name, method, seed, effort):
    data = _split(name, seed)
    if method == "distilled MLP":
        return {"accuracy": _distilled(data, effort)}
    z = _METHODS[method](data, seed, effort)
    if name == "DEAL":
        found = normalize(z)[data.pairs].prod(0).sum(1)
        scores = {"AUC": roc_auc_score, "AP": average_precision_score}
        return {key: score(data.is_link, found) for key, score in scores.items()}
    accuracy = probes.linear(z, data.y, data.train_mask, data.val_mask, ~data.old)
    return {"accuracy": accuracy, "recall@20": _recall(normalize(z), data)}


def _split(name, seed):
    """The graph with the edges among its ``old`` nodes only. The others are its ``links``."""
    if name == "DEAL":
        file = np.load(data_folder() / "DEAL-CiteSeer" / "split.npz")
        part = {key: torch.from_numpy(file[key]).long() for key in file}
        x = torch.zeros(*(part["words"].amax(1) + 1)).index_put_(
            tuple(part["words"]), torch.ones(1)
        )
        pairs = torch.cat([part["positive"], part["negative"]], dim=1)
        return Data(
            x=x,
            edge_index=to_undirected(part["kept"][part["edge_index"]]),
            old=index_to_mask(part["kept"], len(x)),
            pairs=pairs,
            is_link=torch.arange(pairs.size(1)) < part["positive"].size(1),
        )
    data = copy.copy(load(name))
    place = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    share, index = place / data.num_nodes, data.edge_index
    data.old, data.train_mask, data.val_mask = share < 0.84, share < 0.1, (share * 10).floor() == 1
    data.edge_index = index[:, data.old[index].all(0)]
    data.links = index[:, ~data.old[index[0]] & data.old[index[1]]]
    return data


def _recall(z, data):
    """The share of a new node's old neighbours that are among its 20 closest, over those nodes."""
    closest = (z @ z.T).masked_fill(~data.old, -torch.inf).topk(20).indices
    hits = (closest[data.links[0]] == data.links[1, :, None]).any(1).float()
    degree = data.links[0].bincount()
    return float((data.links[0].bincount(hits) / degree)[degree > 0].mean())


def _ours(data, seed, effort):
    result = ours(Data(data.x, data.edge_index), 256, seed, effort, node_mask=data.old)
    return result.z.index_put((~data.old,), result.transform(data.x[~data.old]))


def _tf_idf(data, *_):
    count = (data.x[data.old] != 0).sum(0)
    return normalize(data.x * (1 + ((1 + data.old.sum()) / (1 + count)).log()))


def _ridge(data, *_):
    """Ridge regression from our inputs onto those after six rounds of h ← 0.8·Âh + 0.2·x."""
    x, matrix = inputs(data, data.old), adjacency(data)
    h, known = x, x[data.old]
    for _ in range(6):
        h = 0.8 * (matrix @ h) + 0.2 * x
    penalty = known.square().sum(1).mean() * torch.eye(x.size(1))
    weights = torch.linalg.solve(known.T @ known + penalty, known.T @ h[data.old])
    return torch.where(data.old[:, None], h, x @ weights)


def _distilled(data, effort):
    """GLNN (Zhang et al., 2022): an MLP learns a GCN's probabilities for all old nodes."""
    x, classes = inputs(data, data.old), int(data.y.max()) + 1
    gcn = GCN(data, classes)
    mlp = nn.Sequential(
        nn.Dropout(0.5), nn.Linear(x.size(1), 256), nn.ReLU(), nn.Linear(256, classes)
    )

    def best_logits(model, rows, wanted, *given):
        best = {"val": -1}

        @torch.no_grad()
        def validate(done):
            if done % 10 == 0 or effort.smoke:
                logits = model.eval()(*given)
                score = label_score(logits[data.val_mask], data.y[data.val_mask])
                if score >= best["val"]:
                    best.update(val=score, logits=logits)

        def loss():
            return cross_entropy(model.train()(*given)[rows], wanted[rows])

        minimize(loss, model.parameters(), effort.steps(150), 0.01, 5e-4, validate)
        return best["logits"]

    taught = best_logits(gcn, data.train_mask, data.y).softmax(1)
    return label_score(best_logits(mlp, data.old, taught, x)[~data.old], data.y[~data.old])


_METHODS = {"ours": _ours, "features": _tf_idf, "ridge": _ridge}
