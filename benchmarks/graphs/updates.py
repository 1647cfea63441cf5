"""1% more edges: the accuracy of a classifier that was trained on the old embedding."""

import time

import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data

from benchmarks.data import load
from pyg_ggae import embed

_FORMS = {
    "cosine": {"dim": 128, "metric": "cosine", "method": "coordinates"},
    "cosine, with features": {"dim": 256, "metric": "cosine"},
    "l2": {"dim": 32},
}
JOBS = [(name, form) for name in ("Cora", "Photo") for form in _FORMS]
HEADER = "data", "form"
COLUMNS = {"before": ".1f", "updated": ".1f", "anew": ".1f", "time against anew": ".2f"}


def run(name, form, seed, effort):
    data = load(name)
    options = {**_FORMS[form], "seed": seed, "steps": effort.steps(None), "progress": False}
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    x = data.x if "features" in form else None
    earlier, later = (
        Data(x, part, num_nodes=data.num_nodes)
        for part in (edges[:, torch.rand(edges.size(1)) > 0.01], edges)
    )
    results, seconds = {"before": embed(earlier, **options)}, []
    for key, init in (("updated", results["before"]), ("anew", None)):
        start = time.process_time()
        results[key] = embed(later, init=init, **options)
        seconds.append(time.process_time() - start)
    known = torch.rand(data.num_nodes) < 0.1
    probe = LogisticRegression(C=10, max_iter=300).fit(results["before"].z[known], data.y[known])
    scores = {key: 100 * probe.score(r.z[~known], data.y[~known]) for key, r in results.items()}
    return {**scores, "time against anew": seconds[0] / seconds[1]}
