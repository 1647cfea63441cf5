"""The loss's rank term as a step on free nodes: near in ``z`` must mean near in the graph.

Stress cannot see that two distant parts of a graph lie on top of each other, as it samples few far
pairs. So each node's nearest in ``z`` are looked up, and those that are not near in the graph are
its negatives. Its positives are its ten nearest in the graph, and all that tie with the tenth.
The term acts on those nodes only that have a negative among their ten nearest in ``z``.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled, compiled_simd, in_threads, inline, unrolled
from pyg_ggae.graph.reading.clean import CSR, Graph
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.stress import FreeNodes, squared_gap
from pyg_ggae.graph.table.spacing import NEIGHBORS, TIE

_FOCUS = 3  # the power of a tied positive's weight, which favours the adjacent nodes
_EDGES_READ = 32  # of a node's shortest, to see whether it ties with the tenth
_KNN = tuple[np.ndarray, np.ndarray]  # each free node's nearest in z, and which are negatives


class Similarity(NamedTuple):
    """The term's constants. Squared lengths are in units of the node's radius in ``z``."""

    power: int  # the similarity is (d² + softening) ** -power, and power is one of 1, 2, 4, ...
    softening: float
    attraction: float  # of the positives, where 1 would follow the term's own gradient
    least_radius: float  # squared, in units of the tenth's distance, so that clusters keep a size


class _Positives(NamedTuple):
    """Those of each free node."""

    owner: np.ndarray  # [rows] the node's own row in z
    near: NeighborTable
    limit: np.ndarray  # [rows] the greatest distance that ties with the tenth
    weight: np.ndarray  # [rows, k] of each of its nearest: 0 beyond the limit, and summing to 1


class RankSteps:
    """Moves the ``free`` nodes of an embedding of ``graph``, whose lengths are in ``unit``."""

    def __init__(self, graph: Graph, free: FreeNodes, unit: float, form: Similarity) -> None:
        self._edges = graph.csr._replace(length=graph.length / np.float32(unit))
        self._form, near = form, free.near
        ten = near.distance[:, :NEIGHBORS]
        tenth = ten.max(1, where=np.isfinite(ten), initial=0)[:, None]
        limit = tenth[:, 0] * np.float32(1 + TIE)
        # Nodes that tie with the tenth share the weight of those places that the nearer ones leave.
        nearer = near.distance < tenth * np.float32(1 - TIE)
        tied = (near.distance <= limit[:, None]) & ~nearer
        share = (ten.shape[1] - nearer.sum(1)) / np.maximum(tied.sum(1), 1)
        weight = nearer + tied * (share[:, None].clip(max=1) ** _FOCUS).astype(np.float32)
        weight = weight / np.maximum(weight.sum(1, keepdims=True), 1e-30)
        self._positives = _Positives(free.nodes, near, limit, weight)

    def find_negatives(self, knn_index: np.ndarray) -> None:
        """Marks the negatives in ``knn_index``, which lists each free node's nearest in ``z``."""
        self._knn = knn_index, np.empty(knn_index.shape, np.bool_)
        step = max(4096, len(knn_index) // 8)  # each task fills an array as long as the graph
        in_threads(partial(_mark, self._edges, self._positives, self._knn), len(knn_index), step)

    def step(self, z: np.ndarray, rate: float, reach: np.ndarray) -> None:
        """Moves ``z`` in place. A node whose radius in it equals its ``reach`` goes half as far."""
        _sweep(z, unrolled(z), self._positives, self._knn, reach, self._form, np.float32(rate))


@compiled
def _mark(edges: CSR, pairs: _Positives, knn: _KNN, start: int, stop: int) -> None:
    ptr, neighbor, length = edges
    nodes, near, limit, _ = pairs
    knn_index, is_negative = knn
    known = np.full(len(ptr) - 1, np.inf, np.float32)
    for row in range(start, stop):
        i, listed, listed_at = nodes[row], near.node[row], near.distance[row]
        # Where the table ends amid ties, more nodes than it lists are as near as the last.
        is_cut = listed_at[-1] <= limit[row]
        last = ptr[i + 1] if is_cut else ptr[i]
        for e in range(ptr[i], last):
            known[neighbor[e]] = length[e]
        for a in range(len(listed)):
            known[listed[a]] = listed_at[a]
        for a in range(knn_index.shape[1]):
            j = knn_index[row, a]
            distance = known[j]
            if is_cut and distance > limit[row]:
                for e in range(ptr[j], min(ptr[j + 1], ptr[j] + _EDGES_READ)):
                    distance = min(distance, known[neighbor[e]] + length[e])
            is_negative[row, a] = j != i and distance > limit[row]
        for e in range(ptr[i], last):
            known[neighbor[e]] = np.inf
        for j in listed:
            known[j] = np.inf


@compiled_simd
def _sweep(
    z: np.ndarray,
    axes: tuple[int, ...],
    pairs: _Positives,
    knn: _KNN,
    reach: np.ndarray,
    form: Similarity,
    full_rate: float,
) -> None:
    nodes, positives, limit, weight = pairs.owner, pairs.near.node, pairs.limit, pairs.weight
    knn_index, negative = knn
    dim, count = (len(axes) - 1) or z.shape[1], knn_index.shape[1]
    closeness, similarity = np.empty(count, np.float32), np.empty(count, np.float32)
    softening, most = np.float32(form.softening), np.float32(0.5)  # the ends of a pair may meet
    squarings = int(np.log2(form.power))
    reaction = np.float32(len(nodes) == len(z))  # a node outside `nodes` stays where it is
    for row in range(len(nodes)):
        i, radius = np.uint32(nodes[row]), np.float32(0)
        for a in range(count):
            closeness[a] = squared_gap(z, dim, i, np.uint32(knn_index[row, a]))
        intruder = np.float32(np.inf)
        for a in range(count):
            radius += np.sqrt(closeness[a])
            intruder = min(intruder, closeness[a] if negative[row, a] else np.float32(np.inf))
        nearer = 0
        for a in range(count):
            nearer += closeness[a] < intruder  # all, if there is no negative
        if nearer >= min(NEIGHBORS, positives.shape[1]):
            continue  # so that an exact embedding stays exact
        # The graph's own radius bounds the moves, which would otherwise feed on themselves.
        own = limit[row] * limit[row]
        unit = max(min((radius / np.float32(count)) ** 2, own), np.float32(form.least_radius) * own)
        if not unit > 0:
            continue
        rate, crowd = full_rate / (np.float32(1) + unit / (reach[row] * reach[row])), np.float32(0)
        for a in range(count):
            closeness[a] = similarity[a] = unit / (closeness[a] + softening * unit)
        for _ in range(squarings):
            for a in range(count):
                similarity[a] *= similarity[a]
        for a in range(count):
            similarity[a] *= np.float32(negative[row, a])
            crowd += similarity[a]
        if crowd < 1e-20:
            continue

        lost = np.float32(0)  # the weighted chance that a positive loses to the negatives
        for a in range(positives.shape[1]):
            if weight[row, a] == 0:
                break
            j = np.uint32(positives[row, a])
            close = similar = unit / (squared_gap(z, dim, i, j) + softening * unit)
            for _ in range(squarings):
                similar *= similar
            chance = weight[row, a] * crowd / (crowd + similar)
            lost += chance
            share = min(np.float32(form.attraction) * rate * chance * close, most)
            _draw_together(z, dim, i, j, share, reaction)
        for a in range(count):
            closeness[a] = min(rate * lost / crowd * similarity[a] * closeness[a], most)
        for a in range(count):
            if closeness[a] > 0:
                _draw_together(z, dim, i, np.uint32(knn_index[row, a]), -closeness[a], reaction)


@inline
def _draw_together(z: np.ndarray, dim: int, i: int, j: int, share: float, reaction: float) -> None:
    for c in range(dim):
        move = share * (z[j, c] - z[i, c])
        z[i, c] += move
        z[j, c] -= reaction * move
