"""The loss alone, with n = 32: how well does an encoder learn a graph's geometry?"""

from functools import cache
from itertools import product

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

from benchmarks.common import forever, one_cycle
from benchmarks.data import load, table
from benchmarks.gnn import GCN, SAGELayer, adjacency
from benchmarks.tasks import geometry_scores
from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, embed
from pyg_ggae.transforms import AddLandmarkPE

# Large weights, in the ratio of the full ones, drown the local and the precision term.
TERMS = {
    "all": {},
    "no local": {"rank_weight": 7e4, "global_weight": 1e6, "precision_weight": 0},
    "no precision": {"precision_weight": 0},
    "no rank": {"rank_weight": 0},
    "no global": {"global_weight": 0},
}
JOBS = [
    *product(("Cora", "Actor", "Tolokers"), ("embed", "target"), ["all"]),
    *product(("Cora", "Actor"), ["free"], ["all"]),
    *product(["Cora"], ["GCN"], TERMS),
    *product(("Actor", "Tolokers"), ("inputs", "GraphSAGE"), ["all"]),
    *product(["WordNet"], ("inputs", "mini-batch"), ["all"]),
]
HEADER = "data", "method", "terms"
COLUMNS = dict.fromkeys(("recall", "spearman", "local", "precision", "rank", "global"), ".3f")


def study(trials, name, method, terms):
    is_single = method in ("inputs", "target", "GraphSAGE", "mini-batch")  # no seed, or slow
    return trials.repeat(name, method, terms, is_single=is_single)


def run(name, method, terms, seed, effort):
    geometry = GeometryPreservingLoss(table(name), **TERMS[terms])
    z = _METHODS[method](name, geometry, seed, effort).detach()
    values = {key: float(value) for key, value in geometry.eval().terms(z).items()}
    return geometry_scores(z, load(name), seed, effort) | values


def _embedded(name, geometry, seed, effort):
    return embed(table(name), 32, seed=seed, steps=effort.steps(None), progress=False).z


@cache
def _positions(name):
    return AddLandmarkPE(32 if name == "WordNet" else 128)(load(name)).landmark_pe


def _free(name, geometry, seed, effort):
    z = torch.randn(load(name).num_nodes, 32, requires_grad=True)
    one_cycle(lambda: geometry(z), [z], effort.steps(600), 0.3)
    return z


def _gcn(name, geometry, seed, effort):
    model = GCN(load(name), dropout=0, hidden=256)
    one_cycle(lambda: geometry(model()), model.parameters(), effort.steps(500), 0.01)
    return model()


def _full_batch(name, geometry, seed, effort):
    x, matrix = _positions(name), adjacency(load(name), "GraphSAGE")
    layers = torch.nn.ModuleList([SAGELayer(128, 512), SAGELayer(512, 32)])
    mean = matrix @ x  # the first layer's, which never changes

    def encode():
        return layers[1]((layers[0].lin_l(mean) + layers[0].lin_r(x)).relu(), matrix)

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
    "embed": _embedded,
    "target": lambda name, geometry, *_: geometry.geodesics.coordinates,
    "inputs": lambda name, *_: _positions(name),
    "free": _free,
    "GCN": _gcn,
    "GraphSAGE": _full_batch,
    "mini-batch": _mini_batch,
}
