"""Embeddings of width 256, from features and edges, scored with 20 labels a class."""

from itertools import product

from benchmarks.accuracy import probes
from benchmarks.accuracy import study as shared
from benchmarks.graphs.data import masks

_TUNED_ON = "Cora", "CiteSeer", "PubMed", "Photo"
JOBS = [
    *product(
        [*_TUNED_ON, "Computers", "CS", "Actor", "Tolokers"], ["ours", "inputs", "SGC", "DGI"]
    ),
    *product(["Actor", "Tolokers"], ["ours, encoder alone"]),
    *product(_TUNED_ON, ["ours on hops", "ours on plain edges"]),
]


def study(runner, name, method, effort):
    return shared.runs(runner, name, method, 256, _score, range(effort.runs), effort)


def _score(z, data, seed):
    train, val, test = masks(data, seed)
    return {
        "accuracy": probes.linear(z, data.y, train, val, test),
        "NMI": probes.clusters(z, data.y, test),
    }


def report(runner, results):
    columns = {"accuracy": ".1f", "NMI": ".3f", "propagated accuracy": ".1f"}
    columns |= {"propagated NMI": ".3f", "time": ".1f"}
    title = "With features. Actor and Tolokers have their public splits, and Tolokers ROC AUC."
    shared.write(runner, "features", title, results, columns)
