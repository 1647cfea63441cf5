"""With features, n = 256: 20 labels a class, or public splits on Actor and Tolokers (AUC)."""

from itertools import product

from benchmarks.accuracy import probes
from benchmarks.accuracy.embeddings import measured
from benchmarks.data import load, masks

_TUNED_ON = "Cora", "CiteSeer", "PubMed", "Photo"
JOBS = [
    *product(
        [*_TUNED_ON, "Computers", "CS", "Actor", "Tolokers"], ["ours", "inputs", "SGC", "DGI"]
    ),
    *product(["Actor", "Tolokers"], ["ours, encoder alone"]),
    *product(_TUNED_ON, ["ours on hops", "ours on plain edges"]),
]
HEADER = "data", "method"
COLUMNS = {"accuracy": ".1f", "NMI": ".3f", "propagated accuracy": ".1f"}
COLUMNS |= {"propagated NMI": ".3f", "time": ".1f"}


def run(name, method, seed, effort):
    data, (train, val, test) = load(name), masks(load(name), seed)

    def score(z):
        accuracy = probes.linear(z, data.y, train, val, test)
        return {"accuracy": accuracy, "NMI": probes.clusters(z, data.y, test)}

    return measured(data, method, 256, score, seed, effort)
