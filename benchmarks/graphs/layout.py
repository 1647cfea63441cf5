"""Layouts in the plane, from the edges alone."""

import time
from functools import cache, partial
from itertools import product

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.data import load
from benchmarks.tasks import Effort, geometry_scores, scored_nodes
from pyg_ggae import Geodesics, embed, metrics
from pyg_ggae.transforms import AddLandmarkPE

_SMALL_WORLDS = "Cora-largest", "Actor", "PubMed", "Photo-largest", "CS"
JOBS = [
    *product(_SMALL_WORLDS, ("embed", "neighbors", "t-SNE", "t-SNE, tuned", "landmark Isomap")),
    *product(_SMALL_WORLDS[:4], ["UMAP"]),
    *product(("spot", "Chicago", "NY"), ("embed", "s_gd2", "landmark Isomap")),
    *product(["Cora-largest"], ("s_gd2", "PyMDE")),
]
HEADER = "data", "method"
COLUMNS = {"setting": None, "recall": ".3f", "strict": ".3f", "spearman": ".4f", "CPU s": ".1f"}


def study(trials, name, method):
    setting = trials.best((name, method), _METHODS[method][1], _merit)
    return trials.repeat(name, method, setting, is_single=name == "NY", setting=setting or "")


def _merit(scores):
    return scores["recall"] + scores["spearman"]


def run(name, method, setting, seed, effort):
    data = Data(edge_index=load(name).edge_index, num_nodes=load(name).num_nodes)
    data.edge_length = load(name).get("edge_length")
    if method in ("embed", "neighbors", "UMAP", "landmark Isomap"):
        _compile(method)
    start = time.process_time()
    z = _METHODS[method][0](data, setting, seed, effort)
    seconds = time.process_time() - start
    strict = metrics.strict_recall(z, data, **scored_nodes(data, seed, effort))
    return {"CPU s": seconds, "strict": strict, **geometry_scores(z, data, seed, effort)}


@cache
def _compile(method):
    function, settings = _METHODS[method]
    function(load("spot"), settings[0], 0, Effort(smoke=True))


def _ours(data, setting, seed, effort, **options):
    return embed(data, seed=seed, steps=effort.steps(None), progress=False, **options).z


def _isomap(data, *_):
    return AddLandmarkPE(2, normalize=False)(data).landmark_pe


def _tsne(data, setting, seed, effort):
    """openTSNE. The setting is its affinities, its start, and its exaggeration."""
    from openTSNE import TSNE, affinity, initialization, nearest_neighbors

    kind, start, exaggeration = setting
    if kind == "edges":
        matrix = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes).astype(float)
        matrix = matrix.multiply(1 / matrix.sum(1)).tocsr()
        affinities = affinity.PrecomputedAffinities(matrix + matrix.T)
    else:  # of each node's 32 nearest by shortest paths
        table = Geodesics(data)
        known = table.index.long().numpy(), table.distance.double().numpy()
        nearest = nearest_neighbors.PrecomputedNeighbors(*known)
        affinities = affinity.PerplexityBasedNN(perplexity=10, knn_index=nearest)
    if start == "Isomap":
        start = initialization.jitter(initialization.rescale(_isomap(data).double().numpy()))
    options = {"exaggeration": exaggeration, "n_jobs": torch.get_num_threads()}
    model = TSNE(initialization=start, random_state=seed, **options)
    return torch.tensor(np.array(model.fit(affinities=affinities)))


def _umap(data, min_dist, seed, effort):
    """UMAP's layout stage on the adjacency matrix, with its default epochs and spectral start."""
    from umap.umap_ import find_ab_params, simplicial_set_embedding

    adjacency = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes)
    start = "spectral", np.random.RandomState(seed), "euclidean", {}
    schedule = 1.0, *find_ab_params(1.0, min_dist), 1.0, 5, None
    z = simplicial_set_embedding(None, adjacency, 2, *schedule, *start, False, {}, False)[0]
    return torch.from_numpy(z)


def _sgd2(data, iterations, seed, effort):
    """The lengths are rescaled to a mean of 1, as it expects."""
    import s_gd2

    once = data.edge_index[0] < data.edge_index[1]
    length = data.get("edge_length", torch.ones(data.num_edges)).double()[once]
    ends, length = data.edge_index[:, once].int().numpy(), (length / length.mean()).clamp(min=1e-3)
    z = s_gd2.layout_sparse(*ends, 200, length.numpy(), t_max=iterations, random_seed=seed)
    return torch.from_numpy(z)


def _pymde(data, loss, seed, effort):
    import pymde

    graph = pymde.Graph(to_scipy_sparse_matrix(data.edge_index).tocsr())
    return pymde.preserve_distances(graph, loss=getattr(pymde.losses, loss)).embed()


# Each method with the settings that it may choose from, anew on every graph.
_METHODS = {
    "embed": (_ours, [None]),
    "neighbors": (partial(_ours, preserve="neighbors"), [None]),
    "landmark Isomap": (_isomap, [None]),
    "t-SNE": (_tsne, [("edges", "spectral", 1)]),
    "t-SNE, tuned": (_tsne, list(product(("edges", "paths"), ["Isomap"], (1, 1.5, 3)))),
    "UMAP": (_umap, [0.1, 0.001]),
    "s_gd2": (_sgd2, [30]),
    "PyMDE": (_pymde, ["Absolute", "Quadratic", "WeightedQuadratic"]),
}
