"""The Swiss roll with a hole, scored on 1,000 unseen points: which terms an MLP needs."""

import torch
from torch import nn
from torch_geometric.data import Batch

from benchmarks.common import forever, one_cycle
from benchmarks.graphs.geometry import TERMS
from benchmarks.paper.networks import mlp
from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.transforms import AddGeodesics

# The roll is cut into 32 cells of its chart, and each batch holds one or four of them.
_CELLS = {f"{kind} a batch: {n}": (kind, n) for kind in ("clusters", "graphs") for n in (1, 4)}
JOBS = [
    ("roll", "embed", "all"),
    *(("roll", "GeodesicLoader", terms) for terms in TERMS),
    *(("roll", cells, "all") for cells in _CELLS),
]
HEADER = "data", "method", "terms"
COLUMNS = {"knn": ".4f", "spearman": ".4f", "largest scale of a cell / smallest": ".2f"}


def run(name, method, terms, seed, effort):
    """Settings were chosen on rolls with seeds below 100."""
    data, unseen = SwissRoll(10_000, seed=100 + seed)[0], SwissRoll(1000, seed=1100 + seed)
    if method == "embed":
        result = embed(data, seed=seed, steps=effort.steps(None), progress=False)
        return metrics.evaluate(result.transform(unseen[0].x), unseen.distances())
    data.x, x = ((part - data.x.mean(0)) / data.x.std(0) for part in (data.x, unseen[0].x))
    cell = torch.cdist(data.chart, data.chart[torch.randperm(10_000)[:32]]).argmin(1)
    ids = [(cell == c).nonzero().flatten() for c in range(32)]
    graphs = [AddGeodesics()(data.subgraph(n_id)) for n_id in ids]
    kind, count = _CELLS.get(method, (None, None))
    geometry = GeometryPreservingLoss(None if kind == "graphs" else data, **TERMS[terms])
    if kind is None:
        batches = forever(GeodesicLoader(data, geometry.geodesics, batch_size=256, drop_last=True))
    encoder = nn.Sequential(*mlp([3, 128, 128, 128, 2], nn.GELU))

    def loss():
        if kind is None:
            return geometry(encoder((batch := next(batches)).x), batch)
        chosen = torch.randperm(32)[:count].tolist()
        n_id = torch.cat([ids[c] for c in chosen])
        batch = Batch.from_data_list([graphs[c] for c in chosen]) if kind == "graphs" else n_id
        return geometry(encoder(data.x[n_id]), batch)

    one_cycle(loss, encoder.parameters(), effort.steps(600 if kind else 2500), 5e-3)
    scales = [GeometryPreservingLoss().scale(encoder(graph.x), graph) for graph in graphs]
    scores = metrics.evaluate(encoder(x), unseen.distances())
    return scores | {"largest scale of a cell / smallest": max(scales) / min(scales)}
