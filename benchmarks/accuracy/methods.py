"""Our call, its ablations and the peers. Each takes ``(data, dim, seed, effort)`` and gives z."""

from functools import partial

import numpy as np
import scipy
import torch
from sklearn.preprocessing import normalize as unit_rows
from sklearn.utils.extmath import randomized_svd
from torch import nn
from torch_geometric.nn import DeepGraphInfomax
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.gnn import adjacency, minimize
from pyg_ggae import Geodesics, embed
from pyg_ggae.models.cosine_encoder import PrincipalComponents


def ours(data, dim, seed, effort, steps=None, **options):
    steps = effort.steps(steps)
    return embed(data, dim, metric="cosine", seed=seed, steps=steps, progress=False, **options)


def _ours(data, dim, seed, effort, **options):
    return ours(data, dim, seed, effort, **options).z


def _on_plain_edges(data, dim, seed, effort):
    """Only adjacent nodes are positives, and all alike."""
    table = Geodesics(data, edge_length="hops", k="degree", radius=1)
    return _ours(table, dim, seed, effort, x=data.x)


def _extended(data, dim, seed, effort):
    return ours(data, dim, seed, effort, node_mask=~data.test_mask).extend(data)


def propagated(z, data):
    return Geodesics(data, edge_length="walk").propagate(z)


def _untrained(data, dim, seed, effort):
    return propagated(torch.randn(data.num_nodes, dim), data)


def _cleora(data, dim, seed, effort):
    import pycleora

    ends = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].T.tolist()
    lines = (f"{first} {second}" for first, second in ends)
    graph = pycleora.SparseMatrix.from_iterator(lines, "complex::reflexive::node")
    z = pycleora.embed(graph, dim, seed=seed)
    return torch.from_numpy(z[np.array(graph.entity_ids, int).argsort()])


def _deepwalk(data, dim, seed, effort):
    """Walks of 40 with windows of 5: ten from each node, or on a small graph 400,000 in all."""
    from fastnode2vec import Graph, Node2Vec

    ends = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].T.tolist()
    graph = Graph(ends, directed=False, weighted=False, verbose=False)
    model = Node2Vec(graph, dim, 40, 5, workers=torch.get_num_threads())
    model.train(epochs=effort.steps(max(10, 400_000 // data.num_nodes)), verbose=False)
    return torch.from_numpy(model.wv[range(data.num_nodes)])


def _prone(data, dim, seed, effort):
    """Zhang et al. (2019), with their settings: a sparse factorisation, then a spectral filter."""
    edges = scipy.sparse.csr_array(to_scipy_sparse_matrix(data.edge_index, None, data.num_nodes))
    walk = unit_rows(edges, "l1")
    noise = walk.sum(0) ** 0.75
    walk.data = np.log(walk.data / (noise / noise.sum())[walk.indices])

    def factor(matrix):
        left, size, _ = randomized_svd(matrix, dim, n_iter=5, random_state=seed)
        return unit_rows(left * np.sqrt(size))

    z, edges = factor(walk), edges + scipy.sparse.eye_array(data.num_nodes)
    shifted = 0.8 * scipy.sparse.eye_array(data.num_nodes) - unit_rows(edges, "l1")
    terms = [z, shifted @ (shifted @ z) / 2 - z]  # Chebyshev's polynomials
    while len(terms) < 10:
        terms.append(shifted @ (shifted @ terms[-1]) - 2 * terms[-1] - terms[-2])
    weights = [(2 - (i == 0)) * (-1) ** i * scipy.special.iv(i, 0.5) for i in range(10)]
    return torch.from_numpy(factor(edges @ (z - np.tensordot(weights, terms, 1)))).float()


def inputs(data, mask=None):
    """The principal components that our encoder reads."""
    return PrincipalComponents.sized_for(data.x, mask).adapt_to(data.x, mask).of_all(data.x)


def _sgc(data, dim, seed, effort):
    """Wu et al. (2019), with two hops, on all our inputs."""
    matrix = adjacency(data)
    return matrix @ (matrix @ inputs(data))


def _side_by_side(data, dim, seed, effort):
    x, matrix = inputs(data), adjacency(data)
    return torch.cat([part / part.std() for part in (x, matrix @ (matrix @ x))], dim=1)


class _Layer(nn.Module):
    def __init__(self, data, dim):
        super().__init__()
        self.x, self.adjacency = inputs(data), adjacency(data)
        self.linear, self.activation = nn.Linear(self.x.size(1), dim), nn.PReLU(dim)

    def forward(self, mapped):
        return self.activation(self.adjacency @ mapped)


def _dgi(data, dim, seed, effort):
    """Veličković et al. (2019): their one-layer GCN and their rate, on our inputs."""
    layer = _Layer(data, dim)
    model = DeepGraphInfomax(
        dim,
        layer,
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda mapped: mapped.index_select(0, torch.randperm(len(mapped))),
    )

    def loss():
        return model.loss(*model(layer.linear(layer.x)))

    minimize(loss, model.parameters(), effort.steps(100), 1e-3)
    return layer(layer.linear(layer.x)).detach()


OURS = {
    "ours": _ours,
    "ours in 6 steps": partial(_ours, steps=6),
    "ours, test nodes by extend": _extended,
    "edges alone": partial(_ours, method="coordinates"),
    "ours on hops": partial(_ours, edge_length="hops"),
    "ours on plain edges": _on_plain_edges,
    "untrained": _untrained,
    "inputs": lambda data, *_: inputs(data),
    "SGC": _sgc,
    "inputs and SGC": _side_by_side,
}
PEERS = {
    "Cleora": _cleora,
    "DeepWalk": _deepwalk,
    "ProNE": _prone,
    "DGI": _dgi,
}
