"""Unbounded searches: from a few sources to every node."""

import numpy as np

from pyg_ggae._jit import in_threads, kernel
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.heap import sift_down, sift_up


class Paths:
    """Full shortest-path searches on a copy of the graph that is laid out for the cache.

    Nodes are numbered here by their *place* in ``graph.components.order``, so that each component
    is one range of places. ``place[i]`` is that of node i.
    """

    def __init__(self, graph: Graph) -> None:
        order = graph.components.order
        self.place = np.empty_like(order)
        self.place[order] = np.arange(len(order), dtype=order.dtype)
        self._csr = _renumber(graph.ptr, graph.neighbor, graph.length, order, self.place)
        self._uniform = bool((graph.length == graph.length[:1]).all())

    def distances(
        self, sources: list[np.ndarray], dtype: type = np.float64, label: str | None = None
    ) -> np.ndarray:
        """Row r holds the distance from the nearest of the places ``sources[r]`` to every place."""
        out: np.ndarray = np.empty((len(sources), len(self.place)), dtype)
        search = _spread if self._uniform else _dijkstra

        def work(start: int, stop: int) -> None:
            for r in range(start, stop):
                out[r] = search(*self._csr, sources[r].astype(np.int32))

        in_threads(work, len(sources), max(1, 2**17 // (len(self.place) + 1)), label)
        return out


@kernel
def _renumber(
    ptr: np.ndarray, neighbor: np.ndarray, length: np.ndarray, order: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, ...]:
    new_ptr, new_neighbor, new_length = np.zeros_like(ptr), neighbor.copy(), length.copy()
    at = 0
    for i, u in enumerate(order):
        for e in range(ptr[u], ptr[u + 1]):
            new_neighbor[at], new_length[at] = place[neighbor[e]], length[e]
            at += 1
        new_ptr[i + 1] = at
    return new_ptr, new_neighbor, new_length


@kernel
def _dijkstra(
    ptr: np.ndarray, neighbor: np.ndarray, length: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    distance = np.full(len(ptr) - 1, np.inf)
    capacity = len(neighbor) // 2 + len(sources) + 1  # an edge improves one end at most, once
    keys, items = np.empty(capacity, np.float64), np.empty(capacity, np.int32)
    size = len(sources)
    for at, source in enumerate(sources):
        distance[source], keys[at], items[at] = 0.0, 0.0, source
    while size:
        reached, u = keys[0], items[0]
        size -= 1
        sift_down(keys, items, size, keys[size], items[size])
        if reached == distance[u]:
            for e in range(ptr[u], ptr[u + 1]):
                key = reached + length[e]
                if key < distance[neighbor[e]]:
                    distance[neighbor[e]] = key
                    sift_up(keys, items, size, key, neighbor[e])
                    size += 1
    return distance


@kernel
def _spread(
    ptr: np.ndarray, neighbor: np.ndarray, length: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """Breadth-first search, for graphs whose edges are all equally long."""
    distance = np.full(len(ptr) - 1, np.inf)
    queue = np.empty(len(ptr) - 1, np.int32)
    head, tail = 0, len(sources)
    for at, source in enumerate(sources):
        distance[source], queue[at] = 0.0, source
    while head < tail:
        u = queue[head]
        head += 1
        for e in range(ptr[u], ptr[u + 1]):
            if distance[neighbor[e]] == np.inf:
                distance[neighbor[e]], queue[tail] = distance[u] + length[0], neighbor[e]
                tail += 1
    return distance
