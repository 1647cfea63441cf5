"""Makes each node's nearest in the map its nearest in the graph.

Stress cannot see that two distant parts of a graph lie on top of each other, as it samples few far
pairs. So this looks up who is near in the map, pushes out the strangers and pulls in the missing.
"""

import numpy as np
import torch

from pyg_ggae._jit import in_threads, inline, kernel, vector_kernel
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.packing import side_by_side
from pyg_ggae.graph.points import nearest_points
from pyg_ggae.graph.stress import gap

_CIRCLE = 10  # the nodes that count as near
_WATCHED = 20  # the nearest in the map, among which that circle lies until the next look
_MARGIN, _PULL = 0.5, 0.1  # in radii of the circle
_TREE_DIMENSIONS, _MOST_COMPARED = 4, 40_000


def is_affordable(num_nodes: int, dim: int) -> bool:
    """In more than a few dimensions, finding the nearest in the map takes quadratic time."""
    return dim <= _TREE_DIMENSIONS or num_nodes <= _MOST_COMPARED


class Surroundings:
    """Who is near each node in ``z`` for now. ``index`` and ``near`` are the table, by place."""

    def __init__(self, z: np.ndarray, graph: Graph, index: np.ndarray, near: np.ndarray) -> None:
        spread = side_by_side(z, graph.bounds, 2).astype(np.float32)
        self._seen = nearest_points(torch.from_numpy(spread), _WATCHED).numpy()
        self._kind = np.empty(self._seen.shape, np.int8)
        self._index, self._near = index, near
        parts = graph.ptr, graph.neighbor, graph.component, index, near, self._seen, self._kind
        in_threads(lambda a, b: _classify(*parts, a, b), len(z), max(4096, len(z) // 16))

    def sweep(self, z: np.ndarray, rate: float) -> None:
        """Moves ``z`` in place."""
        _sweep(z, self._index, self._near, self._seen, self._kind, rate)


_FRIEND, _STRANGER, _FOREIGN = 0, 1, 2  # the last is from another component


@kernel
def _classify(
    ptr: np.ndarray,
    neighbor: np.ndarray,
    component: np.ndarray,
    index: np.ndarray,
    near: np.ndarray,
    seen: np.ndarray,
    kind: np.ndarray,
    start: int,
    stop: int,
) -> None:
    known = np.full(len(index), np.inf, np.float32)
    for i in range(start, stop):
        limit = near[i, min(_CIRCLE, near.shape[1]) - 1] * (1 + 1e-6)
        # Where the table ends amid ties, more nodes than it lists are as near as the last.
        tied = near[i, -1] <= limit
        edges = neighbor[ptr[i] : ptr[i + 1] if tied and near[i, 0] == near[i, -1] else ptr[i]]
        known[edges] = near[i, 0]
        known[index[i]] = near[i]
        for a, j in enumerate(seen[i]):
            distance = known[j]
            for b in range(index.shape[1] if tied else 0):
                distance = min(distance, known[index[j, b]] + near[j, b])
            kind[i, a] = _FRIEND if distance <= limit else _STRANGER
            if component[j] != component[i]:
                kind[i, a] = _FOREIGN
        known[edges] = np.inf
        known[index[i]] = np.inf


@vector_kernel
def _sweep(
    z: np.ndarray,
    index: np.ndarray,
    near: np.ndarray,
    seen: np.ndarray,
    kind: np.ndarray,
    rate: float,
) -> None:
    gaps, circle = np.empty(seen.shape[1], np.float32), min(_CIRCLE, index.shape[1])
    limit = near[:, circle - 1].copy()
    for i in range(len(z)):
        for a, j in enumerate(seen[i]):
            gaps[a] = np.inf if kind[i, a] == _FOREIGN else gap(z, i, j)
        radius = np.sort(gaps)[min(_CIRCLE, len(gaps)) - 1]
        if not 0 < radius < np.inf or limit[i] == 0:
            continue
        # The graph's own radii bound the moves, which would otherwise feed on themselves.
        strangers, size = 0, min(radius, limit[i])
        for a, j in enumerate(seen[i]):
            if kind[i, a] == _STRANGER and gaps[a] <= radius:
                strangers += 1
                depth = max(1 + _MARGIN - gaps[a] / size, 0)
                _draw_together(z, i, j, -rate * depth * min(size, limit[j]))
        for j in index[i, : circle if strangers else 0]:
            if gap(z, i, j) > radius:
                _draw_together(z, i, j, rate * _PULL * min(size, limit[j]))


@inline
def _draw_together(z: np.ndarray, i: int, j: int, amount: float) -> None:
    length = gap(z, i, j)
    for c in range(z.shape[1] if length > 0 else 0):
        move = amount / length * (z[j, c] - z[i, c])
        z[i, c] += move
        z[j, c] -= move
