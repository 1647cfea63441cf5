"""Semidefinite embedding, also called maximum variance unfolding."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import splu
from sklearn.neighbors import NearestNeighbors
from torch_geometric.data import Data

from pyg_ggae.classical.base import GraphEstimator, point_edges
from pyg_ggae.classical.unfolding import unfold_all, unfold_in_basis
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.points import nearest_pairs, nearest_points

_LINEAR_NEIGHBORS = 12  # from which a point is rebuilt: enough to surround it on a surface


@dataclass(eq=False, repr=False, kw_only=True)
class SemidefiniteEmbedding(GraphEstimator):
    """Spreads the nodes as far as their edges allow (Weinberger and Saul, 2004). It needs cvxpy.

    With the k-rule, each point and its k nearest are tied into a clique; otherwise only the edges
    are tied. Beyond 200 nodes it takes 30 landmarks, or up to 100: every node is then a locally
    linear combination of the landmarks (Weinberger, Packer and Saul, 2005). New points are placed
    by their locally linear weights. The other arguments and the attributes are as for
    ``Isomap``.

    Args:
        n_neighbors: Keep it at 3 to 6, or the cliques lock together and little unfolds.
        exact: Whether tied pairs must keep their length, and not merely not grow. That may be
            impossible for a graph's own lengths, and is not offered with landmarks.
    """

    n_neighbors: int = 5
    exact: bool = False

    _MOST_NODES, _MOST_LANDMARKS, _USUAL_LANDMARKS = 200, 100, 30

    def _fit(self, data: Data | None, size: int) -> np.ndarray:
        graph = self._connected_graph(data)
        if data is None and self.radius is None:
            graph = _cliques(torch.from_numpy(self._known_points()), self.n_neighbors)
        ends, length = graph.edges()
        unit = length.mean(dtype=np.float64)
        self.landmarks_ = self._choose_landmarks(size)
        if len(self.landmarks_) == size:
            factor = unfold_all(size, ends, length / unit, self.exact)
        elif self.exact:
            raise ValueError("Landmarks cannot keep all lengths exactly. Leave exact=False.")
        else:
            weights = _weights(self._points if data is None else None, ends, length, size)
            factor = unfold_in_basis(_interpolation(weights, self.landmarks_), ends, length / unit)
        axes, spread, _ = np.linalg.svd(unit * factor, full_matrices=False)
        self.spectrum_ = spread**2
        if self._points is not None:
            self._finder = NearestNeighbors(n_neighbors=min(_LINEAR_NEIGHBORS, size))
            self._finder.fit(self._points)
        return (axes * spread)[:, : self.n_components]

    def _transform(self, points: np.ndarray) -> np.ndarray:
        gap, near = self._finder.kneighbors(points)
        weights = _linear_weights(points, self._known_points()[near])
        weights[gap[:, 0] == 0] = np.arange(near.shape[1]) == 0  # a known point stays where it is
        return np.einsum("ij,ijc->ic", weights, self.embedding_[near])


def _cliques(points: torch.Tensor, k: int) -> Graph:
    near = nearest_points(points, k)
    members = torch.cat([torch.arange(len(near))[:, None], near], dim=1)
    pairs = members[:, torch.combinations(torch.arange(members.size(1)))]
    index = torch.cat([pairs.flatten(0, 1).t(), nearest_pairs(points, k)], dim=1)
    return clean(point_edges(points, index))


def _linear_weights(points: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The weights, summing to 1, that best rebuild each point from its ``[N, r, D]`` neighbours."""
    steps = neighbors - points[:, None]
    gram = steps @ steps.transpose(0, 2, 1)
    trace = np.trace(gram, axis1=1, axis2=2)[:, None, None]
    gram = gram / np.where(trace > 0, trace, 1) + 1e-3 * np.eye(gram.shape[1])
    weights = np.linalg.solve(gram, np.ones((*gram.shape[:2], 1)))[:, :, 0]
    return weights / weights.sum(1, keepdims=True)


def _weights(
    points: np.ndarray | None, ends: np.ndarray, length: np.ndarray, size: int
) -> scipy.sparse.csr_array:
    """W, which rebuilds each node from its neighbours: linearly in space, or else by 1 / length."""
    if points is not None:
        near = nearest_points(torch.from_numpy(points), _LINEAR_NEIGHBORS).numpy()
        index = np.arange(size).repeat(near.shape[1]), near.ravel()
        values = _linear_weights(points, points[near]).ravel()
        return scipy.sparse.csr_array((values, index), (size, size))
    values = 1 / np.maximum(length, 1e-3 * length.mean(), dtype=np.float64)
    pull = scipy.sparse.csr_array((values, tuple(ends)), (size, size))
    pull = pull + pull.T
    return scipy.sparse.csr_array(pull / pull.sum(1)[:, None])


def _interpolation(weights: scipy.sparse.csr_array, landmarks: np.ndarray) -> np.ndarray:
    """``[N, M]`` Q: the positions, as combinations of the landmarks', that W rebuilds best."""
    size = weights.shape[0]
    misfit = scipy.sparse.identity(size) - weights
    cost, rest = (misfit.T @ misfit).tocsr(), np.setdiff1d(np.arange(size), landmarks)
    combination = np.empty((size, len(landmarks)))
    combination[landmarks] = np.eye(len(landmarks))
    combination[rest] = -splu(cost[rest][:, rest].tocsc()).solve(cost[rest][:, landmarks].toarray())
    return combination
