"""What the tasks with a whole embedding share: timing it, scoring it, and the table."""

import time
from functools import cache

import torch
from torch_geometric.data import Data

from benchmarks.accuracy.methods import OURS, PEERS, ours, propagated
from benchmarks.graphs.data import load
from benchmarks.graphs.protocol import Effort
from benchmarks.runner import spread


@cache
def _warm_up():
    """Loads our compiled code, which a second call would not have to."""
    ours(Data(edge_index=torch.randint(200, (2, 900)), num_nodes=200), 8, 0, Effort(smoke=True))


def runs(runner, name, method, dim, score, seeds, effort):
    """``score(z, data, seed)`` gives a dict. A peer is also scored after our final propagation."""

    def run(seed):
        _warm_up()
        torch.manual_seed(seed)
        data, start = load(name), time.perf_counter()
        z = (OURS | PEERS)[method](data, dim, seed, effort)
        found = {"time": time.perf_counter() - start, "threads": torch.get_num_threads()}
        found |= score(z, data, seed)
        if method in PEERS:
            more = score(propagated(z, data), data, seed)
            found |= {f"propagated {key}": value for key, value in more.items()}
        return found

    return [runner.once(effort.key(name, method, s), lambda s=s: run(s)) for s in seeds]


def write(runner, name, title, results, columns):
    """A row for each job. ``columns`` maps the name of a figure to its format."""
    rows = [
        [
            *job,
            *(spread(runs, *column) if column[0] in runs[0] else "" for column in columns.items()),
        ]
        for job, runs in results.items()
    ]
    if threads := {run["threads"] for runs in results.values() for run in runs if "time" in run}:
        title += f" Times are seconds, on {' or '.join(map(str, sorted(threads)))} threads."
    runner.write(name, title, ["data", "method", *columns], rows)
