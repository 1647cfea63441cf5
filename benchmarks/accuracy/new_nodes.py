"""Nodes that come with features and no edges, after training: their classes and their links.

Each method gives a row to every node, and may have its own scores for recall. In DEAL's split the
new nodes are given. Elsewhere they are 16% of the nodes, and a tenth each train and validate.
"""

import copy
from functools import lru_cache

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn
from torch.nn.functional import cross_entropy, normalize
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask, to_undirected

from benchmarks.accuracy import probes
from benchmarks.accuracy.methods import convolution, inputs, ours
from benchmarks.accuracy.study import write
from benchmarks.common import data_folder
from benchmarks.graphs.data import label_score, load
from benchmarks.graphs.gnn import GNN, Inputs, minimize

_VOTERS = 20
JOBS = [
    (name, method)
    for name in ("Cora", "CiteSeer", "Photo", "DEAL")
    for method in ("ours", "features", "ridge", "vote", "distilled MLP")
    if (name, method) != ("DEAL", "distilled MLP")
]


def study(runner, name, method, effort):
    def run(seed):
        data = _split(name, seed)
        torch.manual_seed(seed)
        if method == "distilled MLP":
            return {"accuracy": _distilled(data, effort)}
        z, closeness = _METHODS[method](data, name, seed, effort)
        if name == "DEAL":
            found = normalize(z)[data.pairs].prod(0).sum(1)
            scores = {"AUC": roc_auc_score, "AP": average_precision_score}
            return {key: score(data.is_link, found) for key, score in scores.items()}
        closeness = normalize(z) @ normalize(z).T if closeness is None else closeness
        accuracy = probes.linear(z, data.y, data.train_mask, data.val_mask, ~data.old)
        return {"accuracy": accuracy, "recall@20": _recall(closeness, data)}

    seeds = range(effort.runs)
    return [runner.once(effort.key("new", name, method, s), lambda s=s: run(s)) for s in seeds]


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


def _recall(closeness, data):
    """The share of a new node's old neighbours that are among its 20 closest, over those nodes."""
    closest = closeness.masked_fill(~data.old, -torch.inf).topk(20).indices
    hits = (closest[data.links[0]] == data.links[1, :, None]).any(1).float()
    degree = data.links[0].bincount()
    return float((data.links[0].bincount(hits) / degree)[degree > 0].mean())


@lru_cache(12)
def _trained(name, seed, effort):
    data = _split(name, seed)
    return ours(Data(data.x, data.edge_index), 256, seed, effort, node_mask=data.old)


def _ours(data, name, seed, effort):
    result = _trained(name, seed, effort)
    return result.z.index_put((~data.old,), result.transform(data.x[~data.old])), None


def _tf_idf(data):
    count = (data.x[data.old] != 0).sum(0)
    return normalize(data.x * (1 + ((1 + data.old.sum()) / (1 + count)).log()))


def _features(data, *_):
    return _tf_idf(data), None


def _ridge(data, *_):
    """Ridge regression from our inputs onto those after six rounds of h ← 0.8·Âh + 0.2·x."""
    x, convolve = inputs(data, data.old), convolution(data)
    h, known = x, x[data.old]
    for _ in range(6):
        h = 0.8 * convolve(h) + 0.2 * x
    penalty = known.square().sum(1).mean() * torch.eye(x.size(1))
    weights = torch.linalg.solve(known.T @ known + penalty, known.T @ h[data.old])
    return torch.where(data.old[:, None], h, x @ weights), None


def _vote(data, name, seed, effort):
    """The mean of our rows for the 20 old nodes that are nearest in features and in our code.

    For recall, the 20 that are nearest in features vote for themselves and their neighbours.
    """
    result, x = _trained(name, seed, effort), _tf_idf(data)
    with torch.no_grad():
        codes = normalize(result.encoder(data.x) - result.centre)
    similar = (x @ x.T).masked_fill(~data.old, -torch.inf)
    voters = (similar + codes @ codes.T).topk(_VOTERS).indices
    z = torch.where(data.old[:, None], result.z, result.z[voters].mean(1))
    weights, voters = similar.topk(_VOTERS)
    ballots = torch.zeros_like(similar).scatter_(1, voters, weights.square())
    return z, convolution(data)(ballots.T).T


def _distilled(data, effort):
    """GLNN (Zhang et al., 2022): an MLP learns a GCN's probabilities for all old nodes."""
    graph, x, classes = Inputs(data, "GCN", "cpu"), inputs(data, data.old), int(data.y.max()) + 1
    gcn = GNN("GCN", graph.width, classes)
    mlp = nn.Sequential(
        nn.Dropout(0.5), nn.Linear(x.size(1), 256), nn.ReLU(), nn.Linear(256, classes)
    )

    def best_logits(model, given, rows, wanted):
        best = {"val": -1}

        @torch.no_grad()
        def look(done):
            if done % 10 == 0 or effort.smoke:
                logits = model.eval()(given)
                score = label_score(logits[data.val_mask], data.y[data.val_mask])
                if score >= best["val"]:
                    best.update(val=score, logits=logits)

        def loss():
            return cross_entropy(model.train()(given)[rows], wanted[rows])

        minimize(loss, model.parameters(), effort.steps(150), 0.01, 5e-4, look)
        return best["logits"]

    taught = best_logits(gcn, graph, data.train_mask, data.y).softmax(1)
    return label_score(best_logits(mlp, x, data.old, taught)[~data.old], data.y[~data.old])


_METHODS = {"ours": _ours, "features": _features, "ridge": _ridge, "vote": _vote}


def report(runner, results):
    columns = {"accuracy": ".1f", "recall@20": ".3f", "AUC": ".3f", "AP": ".3f"}
    write(runner, "new_nodes", "New nodes, with features and no edges.", results, columns)
