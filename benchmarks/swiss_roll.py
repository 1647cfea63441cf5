"""The Swiss roll with a hole: embed, and plain training loops.

Each run has its own points and its own start, and is scored on 1,000 unseen points. Settings were
chosen with seeds below 100; these runs start at 100.
"""

import time
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch

from benchmarks.common import forever, header, one_cycle, row, run_parts
from benchmarks.paper.networks import mlp
from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.transforms import AddGeodesics

STEPS = 2500
_SEEDS = 100, 101, 102


def with_embed(data, seed):
    return embed(data, seed=seed, progress=False).transform


def with_loop(data, seed, **options):
    torch.manual_seed(seed)
    encoder = nn.Sequential(*mlp([3, 128, 128, 128, 2], nn.GELU))
    mean = data.x.mean(0)
    spread = data.x.std(0)
    geometry = GeometryPreservingLoss(data, **options)
    batches = forever(GeodesicLoader(data, geometry.geodesics, batch_size=256, drop_last=True))

    def loss():
        batch = next(batches)
        return geometry(encoder((batch.x - mean) / spread), batch)

    one_cycle(loss, encoder.parameters(), STEPS, 5e-3)
    scale = geometry.scale(encoder((data.x - mean) / spread))
    return lambda x: scale * encoder((x - mean) / spread).detach()


METHODS = {
    "embed": (with_embed, 0.0, {}),
    "loop": (with_loop, 0.0, {}),
    "loop-noisy": (with_loop, 0.2, {}),
    "loop-no-global": (with_loop, 0.0, {"global_weight": 0}),
    "loop-no-local": (with_loop, 0.0, {"rank_weight": 7e4, "global_weight": 1e6}),
}


def run(name, seed):
    method, noise, options = METHODS[name]
    data = SwissRoll(10_000, noise=noise, seed=seed)[0]
    unseen = SwissRoll(1000, noise=noise, seed=1000 + seed)[0]
    start = time.process_time()
    transform = method(data, seed, **options)
    elapsed = time.process_time() - start
    z, chart = transform(unseen.x), unseen.chart.double()
    scores = metrics.evaluate(z, torch.cdist(chart, chart))
    scale_error = abs(float(torch.pdist(z).sum() / torch.pdist(chart).sum()) - 1)
    return scores["knn"], scores["spearman"], scores["kl_0.1"], 100 * scale_error, elapsed


def report(name):
    header("method", "runs", "kNN", "Spearman", "KL_0.1", "scale error, %", "CPU seconds")
    results = np.array([run(name, seed) for seed in _SEEDS])
    ranges = zip(results.min(0), results.max(0), (".4f", ".4f", ".1e", ".1f", ".0f"), strict=True)
    row(name, len(_SEEDS), *(f"{low:{form}} to {high:{form}}" for low, high, form in ranges))


def _regions_run(as_graphs, count, seed):
    """The roll is cut into 32 cells of its chart, and each batch holds ``count`` of them."""
    torch.manual_seed(seed)
    data, unseen = SwissRoll(4000, seed=seed)[0], SwissRoll(1000, seed=1000 + seed)
    data.x, x = ((part - data.x.mean(0)) / data.x.std(0) for part in (data.x, unseen[0].x))
    cell = torch.cdist(data.chart, data.chart[torch.randperm(4000)[:32]]).argmin(1)
    ids = [(cell == c).nonzero().flatten() for c in range(32)]
    graphs = [AddGeodesics()(data.subgraph(n_id)) for n_id in ids]
    geometry = GeometryPreservingLoss(None if as_graphs else data)
    encoder = nn.Sequential(*mlp([3, 128, 128, 128, 2], nn.GELU))

    def loss():
        chosen = torch.randperm(32)[:count].tolist()
        n_id = torch.cat([ids[c] for c in chosen])
        batch = Batch.from_data_list([graphs[c] for c in chosen]) if as_graphs else n_id
        return geometry(encoder(data.x[n_id]), batch)

    one_cycle(loss, encoder.parameters(), 600, 5e-3)
    scales = [GeometryPreservingLoss().scale(encoder(graph.x), graph) for graph in graphs]
    return max(scales) / min(scales), metrics.evaluate(encoder(x), unseen.distances())["knn"]


def regions():
    header("the cells are", "cells a batch", "largest scale / smallest", "kNN")
    for as_graphs, count in product((False, True), (1, 4)):
        means = np.mean([_regions_run(as_graphs, count, seed) for seed in _SEEDS], axis=0)
        row("separate graphs" if as_graphs else "clusters of one graph", count, *means.tolist())


if __name__ == "__main__":
    parts = {name: partial(report, name) for name in METHODS}
    run_parts("swiss_roll", {**parts, "regions": regions})
