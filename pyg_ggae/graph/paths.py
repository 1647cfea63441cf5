"""Unbounded searches: from a few sources to every node."""

import numpy as np

from pyg_ggae._jit import in_threads, inline, kernel
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.team import ALONE, Team


def distances(
    graph: Graph, sources: list[np.ndarray], label: str | None = None, team: Team = ALONE
) -> np.ndarray:
    """Row r has each place's distance to the nearest of the places ``sources[r]``, in float32."""
    out = team.zeros((len(sources), graph.num_nodes), np.float32)
    own = range(len(sources))[team.share(len(sources))]
    search = _spread if (graph.length == graph.length[:1]).all() else _dijkstra

    def work(start: int, stop: int) -> None:
        for r in own[start:stop]:
            out[r] = search(graph.ptr, graph.neighbor, graph.length, sources[r].astype(np.int32))

    in_threads(work, len(own), max(1, 2**17 // (graph.num_nodes + 1)), label)
    team.merge(out)
    return out


def distances_by_id(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Row r has each node's distance to ``nodes[r]``, all by the user's ids."""
    return distances(graph, list(graph.place[nodes, None])).take(graph.place, 1)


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
        _sift_down(keys, items, size, keys[size], items[size])
        if reached == distance[u]:
            for e in range(ptr[u], ptr[u + 1]):
                key = reached + length[e]
                if key < distance[neighbor[e]]:
                    distance[neighbor[e]] = key
                    _sift_up(keys, items, size, key, neighbor[e])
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


@inline
def _sift_up(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> None:
    """Adds an entry to a heap that holds ``size`` entries so far."""
    at = size
    while at and keys[(at - 1) >> 1] > key:
        keys[at], items[at] = keys[(at - 1) >> 1], items[(at - 1) >> 1]
        at = (at - 1) >> 1
    keys[at], items[at] = key, item


@inline
def _sift_down(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> None:
    """Replaces the top entry."""
    at, child = 0, 1
    while child < size:
        child += (child + 1 < size) & (keys[child + 1] < keys[child])
        if keys[child] >= key:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item
