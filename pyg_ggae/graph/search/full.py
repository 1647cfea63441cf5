"""Unbounded searches: from a few sources to every node."""

from typing import Any

import numpy as np

from pyg_ggae._jit import compiled, compiled_bare, in_threads, inline
from pyg_ggae.graph.reading.clean import CSR, Graph
from pyg_ggae.graph.search.processes import ALONE, Team

_MOST_LOOKS = 6  # at each node and edge, beyond which a heap would have been faster


def distances(
    graph: Graph, sources: list[np.ndarray], label: str | None = None, team: Team = ALONE
) -> np.ndarray:
    """Row r has each BFS id's distance to the nearest of the BFS ids ``sources[r]``, in float32."""
    out = team.zeros((len(sources), graph.num_nodes), np.float32)
    own = range(len(sources))[team.share(len(sources))]
    edges = graph.csr
    is_uniform = (graph.length == graph.length[:1]).all()
    width = 0.0 if is_uniform else float(np.median(graph.length[:: 1 + len(graph.length) // 1024]))

    def work(start: int, stop: int) -> None:
        distance = np.empty(graph.num_nodes)
        lists = np.empty((2, len(distance) + 1), np.uint32)
        is_listed = np.zeros(len(distance), bool)
        for r in own[start:stop]:
            count = len(sources[r])
            distance[:], distance[sources[r]], lists[0, :count] = np.inf, 0, sources[r]
            if is_uniform:
                _by_hops(edges, count, lists[0], distance)
            elif not _by_bands(edges, count, lists, is_listed, width, distance):
                distance, is_listed[:] = _dijkstra(edges, sources[r].astype(np.int32)), False
            out[r] = distance

    in_threads(work, len(own), max(1, 2**17 // (graph.num_nodes + 1)), label)
    team.merge(out)
    return out


def distances_by_id(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Row r has each node's distance to ``nodes[r]``, all by the user's ids."""
    return distances(graph, list(graph.bfs_id[nodes, None])).take(graph.bfs_id, 1)


@compiled
def _dijkstra(edges: CSR, sources: np.ndarray) -> np.ndarray:
    ptr, neighbor, length = edges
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


@compiled_bare
def _by_bands(
    edges: CSR,
    size: int,
    lists: np.ndarray,
    is_listed: np.ndarray,
    width: float,
    distance: np.ndarray,
) -> bool:
    """Δ-stepping (Meyer and Sanders, 2003), from the first ``size`` nodes of the first list.

    It takes a whole band of distances at once, with no heap and no branch to mispredict. It gives
    up where the lengths vary too much for one ``width``.
    """
    (ptr, neighbor, length), least = edges, 0.0
    budget: Any = _MOST_LOOKS * (len(neighbor) + len(distance))
    for at in range(size):
        is_listed[lists[0, at]] = True
    while size and budget > 0:
        limit, least, taken, kept = least + width, np.inf, 0, 0
        for at in range(size):
            u = lists[0, at]
            is_near = distance[u] <= limit
            lists[1, np.uint32(taken)] = lists[0, np.uint32(kept)] = u
            taken, kept = taken + is_near, kept + 1 - is_near
            least = min(least, np.inf if is_near else distance[u])
        for at in range(taken):  # touches their edges together, so that cache misses overlap
            u = lists[1, at]
            first, last = np.uint64(ptr[u]), np.uint64(ptr[u + 1])
            budget -= np.int64(last - first)
            budget -= last > first and (neighbor[first] < 0) | (length[first] < 0)
        for at in range(taken):
            u = lists[1, at]
            reached, is_listed[u] = distance[u], False
            for e in range(np.uint64(ptr[u]), np.uint64(ptr[u + 1])):
                v, offer = np.uint32(neighbor[e]), reached + length[e]
                is_better = offer < distance[v]
                distance[v], lists[0, np.uint32(kept)] = min(offer, distance[v]), v
                kept += is_better & ~is_listed[v]
                is_listed[v] |= is_better
        least, budget, size = min(least, limit) if taken else least, budget - size, kept
    return size == 0


@compiled_bare
def _by_hops(edges: CSR, tail: int, queue: np.ndarray, distance: np.ndarray) -> None:
    """Breadth-first search from the first ``tail`` nodes of ``queue``, if all edges are as long."""
    (ptr, neighbor, length), head = edges, 0
    while head < tail:
        u = queue[np.uint32(head)]
        head, offer = head + 1, distance[u] + length[0]
        for e in range(np.uint64(ptr[u]), np.uint64(ptr[u + 1])):
            v = np.uint32(neighbor[e])
            queue[np.uint32(tail)] = v
            tail += distance[v] == np.inf
            distance[v] = min(offer, distance[v])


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
