"""The loss alone, with n = 32: how well does an encoder learn a graph's geometry?"""

from functools import cache

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

from benchmarks.common import forever, one_cycle
from benchmarks.graphs.coordinates import embedded
from benchmarks.graphs.data import load, table
from benchmarks.graphs.gnn import GNN, LAYERS, Inputs
from benchmarks.graphs.protocol import geometry_scores, sources
from benchmarks.runner import spread
from pyg_ggae import GeodesicLoader, GeometryPreservingLoss
from pyg_ggae.transforms import AddLandmarkPE

# Large weights, in the ratio of the full ones, drown the local and the precision term.
_TERMS = {
    "all": {},
    "no local": {"rank_weight": 7e4, "global_weight": 1e6},
    "no precision": {"precision_weight": 0},
    "no rank": {"rank_weight": 0},
    "no global": {"global_weight": 0},
}
JOBS = [
    *(
        (name, method, "all")
        for name in ("Cora", "Actor", "Tolokers")
        for method in ("embed", "target")
    ),
    *((name, "free", "all") for name in ("Cora", "Actor")),
    *(("Cora", "GCN", terms) for terms in _TERMS),
    *(
        (name, method, "all")
        for name in ("Actor", "Tolokers")
        for method in ("inputs", "GraphSAGE")
    ),
    *(("WordNet", method, "all") for method in ("inputs", "mini-batch")),
]


def study(runner, name, method, terms, effort):
    def run(seed):
        torch.manual_seed(seed)
        geometry = (
            GeometryPreservingLoss(table(name), **_TERMS[terms]) if method != "inputs" else None
        )
        z = _METHODS[method](name, geometry, seed, effort).detach()
        scores = geometry_scores(z, load(name), sources(load(name), seed), effort)
        if geometry is not None:
            scores |= {key: float(value) for key, value in geometry.eval().terms(z).items()}
        return scores

    is_once = method in ("inputs", "target", "GraphSAGE", "mini-batch")  # no seed, or slow
    runs = 1 if is_once else effort.runs
    keys = [effort.key("geometry", name, method, terms, seed) for seed in range(runs)]
    return [runner.once(key, lambda key=key: run(key[-1])) for key in keys]


@cache
def _positions(name):
    return AddLandmarkPE(32 if name == "WordNet" else 128)(load(name)).landmark_pe


def _free(name, geometry, seed, effort):
    z = torch.randn(load(name).num_nodes, 32, requires_grad=True)
    one_cycle(lambda: geometry(z), [z], effort.steps(600), 0.3)
    return z


def _gcn(name, geometry, seed, effort):
    inputs = Inputs(load(name), "GCN", "cpu")
    model = GNN("GCN", inputs.width, dropout=0, hidden=256)
    one_cycle(lambda: geometry(model(inputs)), model.parameters(), effort.steps(500), 0.01)
    return model(inputs)


def _full_batch(name, geometry, seed, effort):
    x, inputs = _positions(name), Inputs(load(name), "GraphSAGE", "cpu")
    layers = torch.nn.ModuleList(LAYERS["GraphSAGE"](*pair) for pair in ((128, 512), (512, 32)))

    mean = inputs.edges.times(x) / inputs.degree  # the first layer's, which never changes

    def encode():
        return layers[1]((layers[0].lin_l(mean) + layers[0].lin_r(x)).relu(), inputs)

    one_cycle(lambda: geometry(encode()), layers.parameters(), effort.steps(800), 0.01)
    return encode()


def _mini_batch(name, geometry, seed, effort):
    data = Data(
        x=torch.cat([load(name).x, _positions(name)], dim=1), edge_index=load(name).edge_index
    )
    model = GraphSAGE(160, 128, 2, 32)
    options = {"batch_size": 512, "num_neighbors": [10, 10], "drop_last": True}
    batches = forever(GeodesicLoader(data, geometry.geodesics, **options))

    def loss():
        batch = next(batches)
        hops = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        return geometry(model(batch.x, batch.edge_index, **hops), batch)

    one_cycle(loss, model.parameters(), effort.steps(3000), 0.01)
    with torch.no_grad():
        return model(data.x, data.edge_index)


_METHODS = {
    "embed": lambda name, _, seed, effort: embedded(load(name), 32, seed, effort).z,
    "target": lambda name, geometry, *_: geometry.geodesics.coordinates,
    "inputs": lambda name, *_: _positions(name),
    "free": _free,
    "GCN": _gcn,
    "GraphSAGE": _full_batch,
    "mini-batch": _mini_batch,
}


def report(runner, results):
    columns = "recall", "spearman", "local", "precision", "rank", "global"
    rows = [
        [*job, *(spread(runs, key) if key in runs[0] else "" for key in columns)]
        for job, runs in results.items()
    ]
    runner.write("geometry", "The loss alone.", ["data", "method", "terms", *columns], rows)
