"""30 updates that each change 1% of the edges: a classifier of the first z, and the recall."""

import time

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch_geometric.data import Data

from benchmarks.data import load
from pyg_ggae import embed, metrics

_FORMS = {
    "cosine": {"dim": 128, "metric": "cosine"},
    "cosine, with features": {"dim": 256, "metric": "cosine"},
    "l2": {"dim": 32},
    "linf": {"dim": 16, "metric": "linf"},
    "neighbors": {"preserve": "neighbors"},
}
JOBS = [("Cora", form) for form in _FORMS]
HEADER = "data", "form"
COLUMNS = {"before": ".1f", "updated": ".1f", "anew": ".1f"}
COLUMNS |= {"recall": ".3f", "recall anew": ".3f", "time against anew": ".2f"}


def run(name, form, seed, effort):
    """A tenth of the edges are absent. Each day some of those come, and as many others go."""
    data, quiet = load(name), {"seed": seed, "steps": effort.steps(None), "progress": False}
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    edges, size = edges[:, torch.randperm(edges.size(1))], int(0.9 * edges.size(1))

    def graph(day):
        x = data.x if "features" in form else None
        return Data(x, edges.roll(-day * size // 200, 1)[:, :size], num_nodes=data.num_nodes)

    first = result = embed(graph(0), **_FORMS[form], **quiet)
    days, start = effort.steps(30), time.process_time()
    for day in range(1, days + 1):
        result = embed(graph(day), init=result, **quiet)
    middle = time.process_time()
    fresh = embed(graph(days), **_FORMS[form], **quiet)
    scores = {"time against anew": (middle - start) / days / (time.process_time() - middle)}
    known = torch.rand(data.num_nodes) < 0.1
    probe = (
        KNeighborsClassifier(5) if form == "neighbors" else LogisticRegression(C=10, max_iter=500)
    )
    probe.fit(first.z[known], data.y[known])
    for key, each in (("before", first), ("updated", result), ("anew", fresh)):
        scores[key] = 100 * probe.score(each.z[~known], data.y[~known])
    for key, each in (("recall", result), ("recall anew", fresh)):
        scores[key] = metrics.recall(each, graph(days), num_sources=10 if effort.smoke else 1000)
    return scores
