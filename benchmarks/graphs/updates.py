"""1% more edges: ``embed(init=)`` beside a new start, for a classifier trained on the old rows."""

import time

import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data

from benchmarks.graphs.data import load
from benchmarks.runner import spread
from pyg_ggae import embed

_FORMS = {
    "cosine": {"dim": 128, "metric": "cosine", "method": "coordinates"},
    "cosine, with features": {"dim": 256, "metric": "cosine"},
    "l2": {"dim": 32},
}
JOBS = [(name, form) for name in ("Cora", "Photo") for form in _FORMS]
_COLUMNS = {"before": ".1f", "updated": ".1f", "anew": ".1f", "time against anew": ".2f"}


def study(runner, name, form, effort):
    keys = [effort.key("updates", name, form, seed) for seed in range(effort.runs)]
    return [runner.once(key, lambda key=key: _run(name, form, key[-1], effort)) for key in keys]


def _run(name, form, seed, effort):
    torch.manual_seed(seed)
    data, options = load(name), {**_FORMS[form], "seed": seed, "progress": False}
    options["steps"] = 6 if effort.smoke else None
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


def report(runner, results):
    rows = [
        [*job, *(spread(runs, *column) for column in _COLUMNS.items())]
        for job, runs in results.items()
    ]
    runner.write("updates", "Accuracy of the old classifier.", ["data", "form", *_COLUMNS], rows)
