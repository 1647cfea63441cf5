"""With features, n = 256: 20 labels a class, or the public splits (AUC with two classes)."""

import copy
from itertools import product
from statistics import fmean

import torch

from benchmarks.accuracy import probes
from benchmarks.accuracy.embeddings import measured
from benchmarks.data import load, masks

_ALIKE = "Cora", "CiteSeer", "PubMed", "Photo", "Computers", "CS"  # neighbours share labels
_UNLIKE = "Actor", "Wisconsin", "minesweeper", "Tolokers", "squirrel"
_USELESS = {
    "noise": lambda degree: torch.randn(len(degree), 100),
    "an id": lambda degree: torch.arange(len(degree)).float(),
    "one-hot degrees": lambda degree: torch.nn.functional.one_hot(degree).float(),
}
JOBS = [
    *product(_ALIKE + _UNLIKE, ["ours", "edges alone", "inputs", "SGC", "inputs and SGC"]),
    *product(["Cora", "PubMed"], [f"ours, x is {kind}" for kind in _USELESS]),
    *product(_ALIKE, ["DGI"]),
]
HEADER = "data", "method"
COLUMNS = {"accuracy": ".1f", "NMI": ".3f", "propagated accuracy": ".1f"}
COLUMNS |= {"propagated NMI": ".3f"}


def run(name, method, seed, effort):
    """Where there are ten public splits, the three runs share them out."""
    data, (method, _, useless) = copy.copy(load(name)), method.partition(", x is ")
    if useless:
        data.x = _USELESS[useless](data.edge_index[0].bincount(minlength=data.num_nodes))
    splits = [masks(data, split) for split in (range(seed, 10, 3) if name in _UNLIKE else [seed])]

    def score(z):
        accuracy = fmean(probes.linear(z, data.y, *split) for split in splits)
        return {"accuracy": accuracy, "NMI": probes.clusters(z, data.y, splits[0][2])}

    return measured(data, method, 256, score, seed, effort)
