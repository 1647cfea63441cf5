"""Embeddings of width 128, from the edges alone."""

from benchmarks.accuracy import probes
from benchmarks.accuracy import study as shared

_METHODS = "ours", "ours on hops", "ours on plain edges", "untrained", "Cleora", "DeepWalk"
JOBS = [
    *(("arxiv", method) for method in ("ours in 6 steps", "ours, test nodes by extend", *_METHODS)),
    *(("BlogCatalog", method) for method in (*_METHODS, "ProNE")),
]


def study(runner, name, method, effort):
    def score(z, data, seed):
        if name == "BlogCatalog":
            return {"score": probes.multilabel(z, data.y, seed)}
        return {"score": probes.mlp(z, data.y, data.train_mask, data.test_mask, effort)}

    seeds = range(1 if (name, method) == ("arxiv", "DeepWalk") else effort.runs)
    return shared.runs(runner, name, method, 128, score, seeds, effort)


def report(runner, results):
    columns = {"score": ".2f", "propagated score": ".2f", "time": ".1f"}
    title = "From the edges: accuracy on ogbn-arxiv, micro-F1 on BlogCatalog."
    shared.write(runner, "edges", title, results, columns)
