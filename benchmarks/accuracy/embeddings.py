"""What the tasks with a whole embedding share: timing it, and scoring it."""

import time
from functools import cache

import torch
from torch_geometric.data import Data

from benchmarks.accuracy.methods import OURS, PEERS, ours, propagated
from benchmarks.tasks import Effort


@cache
def _warm_up():
    """Loads our compiled code, which a second call would not have to."""
    with torch.random.fork_rng():
        data = Data(edge_index=torch.randint(200, (2, 900)), num_nodes=200)
        ours(data, 8, 0, Effort(smoke=True))


def measured(data, method, dim, score, seed, effort):
    """``score(z)`` gives a dict. A peer is also scored after our final propagation."""
    _warm_up()
    start = time.perf_counter()
    z = (OURS | PEERS)[method](data, dim, seed, effort)
    found = {"time": time.perf_counter() - start, **score(z)}
    if method in PEERS:
        found |= {f"propagated {key}": value for key, value in score(propagated(z, data)).items()}
    return found
