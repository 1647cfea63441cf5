"""``predict_links`` with its defaults, beside heuristics, by each benchmark's own score, in %."""

import time
from itertools import product
from unittest.mock import patch

import numpy as np
import scipy
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data, HeteroData

from benchmarks.common import data_folder
from benchmarks.data import load
from pyg_ggae import embed, predict_links
from pyg_ggae.links import predict

_SEAL = "USAir", "NS", "PB", "Yeast", "Celegans", "Power", "Router", "Ecoli"
_OTHERS = (
    "CiteSeer, hard",
    "CiteSeer",
    "PubMed",
    "Cora-ML",
    "ddi",
    "Photo",
    "BlogCatalog",
    "Gowalla",
)
_HEURISTICS = "resource allocation", "Adamic-Adar", "popularity"
JOBS = list(
    product(_SEAL + _OTHERS, ["ours", "ours without the cosine", "z[i] @ z[j]", *_HEURISTICS])
)
HEADER = "data", "method"
COLUMNS = {"score": ".2f", "seconds": ".0f"}


def study(trials, name, method):
    """All ten official splits where there are that many, and otherwise three runs."""
    count = 10 if name in (*_SEAL, "Cora-ML") and not trials.effort.smoke else trials.effort.runs
    return [trials.once(name, method, seed=seed) for seed in range(count)]


def _file(name):
    file = np.load(data_folder() / "links" / f"{name}.npz")
    return {key: torch.from_numpy(file[key].astype(np.int64)) for key in file}


def _hidden_tenth(pairs, seed):
    is_hidden = torch.rand(len(pairs), generator=torch.Generator().manual_seed(seed)) < 0.1
    return pairs[~is_hidden], pairs[is_hidden]


def split(name, seed, part="test"):
    """The graph, and the positive and negative pairs of its test. Recall has no negatives."""
    x = None
    if name in _SEAL:
        file, size = _file("seal"), int(_file("seal")[f"{name}_num_nodes"])
        pairs, hidden, others = (
            file[f"{name}_edges"],
            *(file[f"{name}_test_{k}"][seed] for k in ("pos", "neg")),
        )
        keys = [ends.amin(1) * size + ends.amax(1) for ends in (pairs, hidden)]
        pairs = pairs[~torch.isin(*keys)]
    elif name.startswith(("CiteSeer", "PubMed")):
        file, x = _file(f"heart-{name.split(',')[0].lower()}"), load(name.split(",")[0]).x
        pairs, hidden, size = file["train_pos"], file[f"{part}_pos"], len(x)
        others = file[f"{part}_hard" if "hard" in name else f"{part}_neg"]
    elif name == "Cora-ML":
        file, size = _file("dirlinkbench-cora_ml"), 2810
        pairs, hidden, others = (
            file[key][seed] for key in ("train_pos", f"{part}_pos", f"{part}_neg")
        )
    elif name == "ddi":
        file = _file("ogbl-ddi")
        pairs, hidden = ((file["part"] == n).nonzero() for n in (1, 3 if part == "test" else 2))
        others, size = file[f"{part}_neg"], len(file["part"])
    elif name == "Gowalla":
        file, others = _file("gowalla"), None
        users, size = len(file["train_counts"]), len(file["train_counts"]) + 40_981
        pairs, hidden = (
            torch.stack(
                [torch.repeat_interleave(file[f"{k}_counts"]), file[f"{k}_items"] + users], 1
            )
            for k in ("train", "test")
        )
        pairs, hidden = (pairs, hidden) if part == "test" else _hidden_tenth(pairs, seed)
    else:
        ends, size, others = load(name).edge_index.T, load(name).num_nodes, None
        pairs, hidden = _hidden_tenth(ends[ends[:, 0] < ends[:, 1]], seed)
        hidden = torch.cat([hidden, hidden.flip(1)])
    return Data(x, pairs.T.contiguous(), num_nodes=size), hidden, others


def _ours(name, data, seed):
    if name == "Gowalla":  # its users and its places are two node types
        users = int(data.edge_index[0].max()) + 1
        typed = HeteroData(user={"num_nodes": users}, place={"num_nodes": data.num_nodes - users})
        typed["user", "place"].edge_index = data.edge_index - torch.tensor([[0], [users]])
        data = typed
    links = predict_links(data, directed=name == "Cora-ML", seed=seed, progress=False)
    return links.score, lambda nodes: links.top(nodes, 20)[0]


def _without_cosine(graph, **_):
    return Data(z=torch.zeros(graph.num_nodes, 1))


def _by_rows(name, method, data, seed):
    """A heuristic, from whole rows of its scores. On Gowalla it takes three steps, and not two."""
    edges = scipy.sparse.csr_array(
        (np.ones(data.num_edges, "f"), data.edge_index.numpy()), (data.num_nodes,) * 2
    )
    edges = (edges + edges.T).sign()
    degree, z = edges.sum(1), None
    share = 1 / (np.log(degree.clip(2)) if method == "Adamic-Adar" else degree.clip(1))
    onward = scipy.sparse.diags_array(share) @ edges
    if method == "z[i] @ z[j]":
        z = embed(data, metric="cosine", seed=seed, progress=False).z

    def rows(nodes):
        if z is not None:
            return z[nodes] @ z.T
        if method == "popularity":
            return torch.from_numpy(np.outer(degree[nodes.numpy()], degree))
        found = edges[nodes.numpy()] @ onward
        return torch.from_numpy((found @ onward if name == "Gowalla" else found).toarray())

    def score(i, j):
        found = torch.empty(i.shape)
        for nodes in i.unique().split(1024):
            own = (nodes[0] <= i) & (i <= nodes[-1])
            found[own] = rows(nodes)[torch.searchsorted(nodes, i[own]), j[own]]
        return found

    def top(nodes):
        barred = torch.from_numpy(edges[nodes.numpy()].toarray() > 0).scatter_(
            1, nodes[:, None], True
        )
        barred[:, : int(data.edge_index[0].max() + 1) * (name == "Gowalla")] = True
        return rows(nodes).masked_fill_(barred, -torch.inf).topk(20).indices

    return score, lambda nodes: torch.cat([top(some) for some in nodes.split(1024)])


def judged(name, score, top, hidden, others):
    if others is None:  # recall@20
        nodes, own, counts = hidden[:, 0].unique(return_inverse=True, return_counts=True)
        is_found = (top(nodes)[own] == hidden[:, 1:]).any(1)
        return float((own.bincount(is_found) / counts).mean())
    good, bad = score(*hidden.T), score(*others.unbind(-1))
    if name in _SEAL:
        return roc_auc_score([1] * len(good) + [0] * len(bad), torch.cat([good, bad]))
    if name in ("Cora-ML", "ddi"):  # Hits@100 and Hits@20
        return float((good > bad.topk(100 if name == "Cora-ML" else 20).values[-1]).float().mean())
    rank = 1 + ((bad > good[:, None]).sum(1) + (bad >= good[:, None]).sum(1)) / 2
    return float((1 / rank).mean())  # MRR


def run(name, method, seed, effort):
    (data, hidden, others), start = split(name, seed), time.perf_counter()
    if method.startswith("ours"):
        with patch.object(predict, "embed", embed if method == "ours" else _without_cosine):
            scorers = _ours(name, data, seed)
    else:
        scorers = _by_rows(name, method, data, seed)
    score = 100 * judged(name, *scorers, hidden, others)
    return {"score": score, "seconds": time.perf_counter() - start}
