"""The competing models, and where the search for each one's weight begins."""

import copy
from functools import lru_cache

from torch_geometric.data import Data

from benchmarks.paper import networks
from benchmarks.paper.tasks import load
from pyg_ggae import GGAE, Geodesics, GeometryPreservingLoss, baselines
from pyg_ggae.graph.reading.points import pair_lengths
from pyg_ggae.transforms import KNNGraph

LOSSES = {
    "stress": {"estimator": "stress"},
    "normalized": {"estimator": "normalized"},
    "batch_kernel": {"estimator": "batch_kernel"},
    "slicing, paper": {"estimator": "laplacian_slicing", "centered": False},
    "slicing, centred": {"estimator": "laplacian_slicing"},
    "stress, scaffold": {"estimator": "stress"},
}
OURS = ["stress", "batch_kernel"]
# A penalty that is added to a plain squared error starts at this multiple of the data's variance.
_RELATIVE = {
    "SPAE-graph": 3,
    "TopoAE-graph": 100,
    "Bi-Lipschitz": 0.1,
    "IRAE": 0.1,
    "GeomAE": 0.01,
    "SPAE": 0.1,
    "TopoAE": 10,
    "GRAE": 0.1,
    "batch_kernel": 0.3,
    "slicing, paper": 1e-3,
    "slicing, centred": 0.03,
}
_ABSOLUTE = {"NRAE-graph": 1, "NRAE": 1, "VAE": 0.1, "AE": 0}
RIVALS = [name for name in (*_RELATIVE, *_ABSOLUTE) if name not in LOSSES]
# Those that see the graph, and so came closest in the paper, and the plain autoencoder.
MAIN_RIVALS = ["SPAE-graph", "TopoAE-graph", "Bi-Lipschitz", "AE"]


def first_weight(method, task):
    if method in _RELATIVE:
        return float(f"{_RELATIVE[method] * task.variance:.1g}")
    return _ABSOLUTE.get(method, 3)


def build(method, case, budget, weight, published=False):
    """A new model. What it precomputes from the graph is reused from the last one like it."""
    task = load(case, budget)
    model, unit = copy.deepcopy(template(method, case, budget))
    sizes = task.data.x[:20_000], task.dim, task.dim * (2 if method == "VAE" else 1)
    nets = networks.published(*sizes) if published else networks.small(*sizes, unit)
    model.encoder, model.decoder = nets
    setattr(model, "alpha" if method in LOSSES else "weight", weight)
    return model


@lru_cache(1)
def template(method, case, budget):
    """The model without its networks, and the size of the codes that its loss asks for."""
    task = load(case, budget)
    data, none = task.data, (None, None)
    graph = data if method.endswith("-graph") else None
    if method in LOSSES:
        geometry = GeometryPreservingLoss(data, **_loss_options(method, case, task))
        return GGAE(*none, geometry), 1 if geometry.scale_free else _size(data, task.dim)
    match method.removesuffix("-graph"):
        case "AE" | "VAE" | "IRAE" | "GeomAE":
            return getattr(baselines, method)(*none), 1
        case "SPAE" | "TopoAE" as name:
            return getattr(baselines, name)(*none, graph), 1
        case "NRAE":
            return baselines.NRAE(*none, data.x, graph), 1
        case "GRAE":
            return baselines.GRAE(*none, baselines.phate(data.x, task.dim)), 1
    # Bi-Lipschitz wants a decoder near an isometry, so its lengths go into the features' unit.
    length = data.get("edge_length", data.x.new_ones(data.num_edges))
    length = length * pair_lengths(data.x.flatten(1), data.edge_index).mean() / length.mean()
    graph = Data(edge_index=data.edge_index, edge_length=length, num_nodes=data.num_nodes)
    return baselines.BiLipschitzAE(*none, graph), _size(graph, task.dim)


def _loss_options(method, case, task):
    options = dict(LOSSES[method])
    if options.get("estimator") in ("batch_kernel", "laplacian_slicing"):
        options["bandwidth"] = task.bandwidth
    if case.change == "limit":
        options["radius"] = case.value
    if method == "stress, scaffold":
        options["scaffold"] = KNNGraph(10)(Data(x=task.data.x))
    return options


def _size(graph, dim):
    return float(Geodesics(graph).coordinates[:, :dim].square().mean().sqrt())
