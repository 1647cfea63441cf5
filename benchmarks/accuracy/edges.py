"""From the edges, n = 128: accuracy on ogbn-arxiv, micro-F1 on BlogCatalog, and seconds."""

from benchmarks.accuracy import probes
from benchmarks.accuracy.embeddings import measured
from benchmarks.data import load

_METHODS = "ours", "ours on hops", "ours on plain edges", "untrained", "Cleora", "DeepWalk"
JOBS = [
    *(("arxiv", method) for method in ("ours in 6 steps", "ours, test nodes by extend", *_METHODS)),
    *(("BlogCatalog", method) for method in (*_METHODS, "ProNE")),
]
HEADER = "data", "method"
COLUMNS = {"score": ".2f", "propagated score": ".2f", "time": ".1f"}


def study(trials, *job):
    return trials.repeat(*job, is_single=job == ("arxiv", "DeepWalk"))


def run(name, method, seed, effort):
    data = load(name)

    def score(z):
        if name == "BlogCatalog":
            return {"score": probes.multilabel(z, data.y, seed)}
        return {"score": probes.mlp(z, data.y, data.train_mask, data.test_mask, effort)}

    return measured(data, method, 128, score, seed, effort)
