"""Unbounded searches: from a few sources to every node."""

import heapq
from typing import Any

import numpy as np

from pyg_ggae._jit import compiled, compiled_bare, in_threads
from pyg_ggae.graph.reading.clean import CSR, Graph
from pyg_ggae.graph.search.processes import SINGLE_PROCESS, ProcessGroup

_MOST_VISITS = 6  # to each node and edge, beyond which a heap would have been faster


def distances(
    graph: Graph,
    sources: list[np.ndarray],
    label: str | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
) -> np.ndarray:
    """Row r has each BFS id's distance to the nearest of the BFS ids ``sources[r]``, in float32."""
    out = group.zeros((len(sources), graph.num_nodes), np.float32)
    own = range(len(sources))[group.share(len(sources))]
    is_uniform = (graph.length == graph.length[:1]).all()
    width = 0.0 if is_uniform else float(np.median(graph.length[:: 1 + len(graph.length) // 1024]))

    def work(start: int, stop: int) -> None:
        for r in own[start:stop]:
            distance, count = np.full(graph.num_nodes, np.inf), len(sources[r])
            lists = np.empty((2, graph.num_nodes + 1), np.uint32)
            distance[sources[r]], lists[0, :count] = 0, sources[r]
            if is_uniform:
                _by_hops(graph.csr, count, lists[0], distance)
            elif left := _by_bands(graph.csr, count, lists, distance == 0, width, distance):
                _by_heap(graph.csr, lists[0, :left], distance)
            out[r] = distance

    in_threads(work, len(own), max(1, 2**17 // (graph.num_nodes + 1)), label)
    group.merge(out)
    return out


def distances_by_id(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Row r has each node's distance to ``nodes[r]``, all by the user's ids."""
    return distances(graph, list(graph.bfs_id[nodes, None])).take(graph.bfs_id, 1)


@compiled_bare
def _by_bands(
    edges: CSR,
    size: int,
    lists: np.ndarray,
    is_listed: np.ndarray,
    width: float,
    distance: np.ndarray,
) -> int:
    """Δ-stepping (Meyer and Sanders, 2003), from the first ``size`` nodes of the first list.

    It takes a whole band of distances at once, which is two to three times as fast as a heap. It
    gives up if the lengths vary too much for one ``width``, and returns how many nodes are left.
    """
    (ptr, neighbor, length), least = edges, 0.0
    budget: Any = _MOST_VISITS * (len(neighbor) + len(distance))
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
    return size


@compiled
def _by_heap(edges: CSR, nodes: np.ndarray, distance: np.ndarray) -> None:
    """Dijkstra's search, which finishes from the ``nodes`` that ``_by_bands`` has left."""
    (ptr, neighbor, length), heap = edges, [(distance[u], np.int32(u)) for u in nodes]
    heapq.heapify(heap)
    while heap:
        reached, u = heapq.heappop(heap)
        if reached == distance[u]:
            for e in range(ptr[u], ptr[u + 1]):
                if reached + length[e] < distance[neighbor[e]]:
                    distance[neighbor[e]] = reached + length[e]
                    heapq.heappush(heap, (reached + length[e], neighbor[e]))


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
