"""The bounded search from one node, compiled."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from pyg_ggae._jit import compiled, compiled_bare, scramble
from pyg_ggae.graph.reading.clean import CSR


class NeighborTable(NamedTuple):
    """Each node's nearest in the graph, as in ``Geodesics``."""

    node: np.ndarray  # int32 [rows, k], padded with the row's own
    distance: np.ndarray  # float32 [rows, k], padded with infinity
    spacing: np.ndarray  # float32 [rows]


class Output(NamedTuple):
    """Where searches write their results."""

    row: np.ndarray  # by BFS id, the row that a source fills
    node: np.ndarray  # by BFS id, the id under which a node is listed
    num_listed: int  # only ids below this are listed; paths run through the others
    ids: np.ndarray  # int32 [rows, k]; if it is empty, the searches only count
    distance: np.ndarray  # float32 [rows, k]


@compiled_bare
def _tie_offset(source: int, node: int, size: int) -> int:
    """Where ``source``'s search enters ``size`` equally long edges of ``node``, to spread ties."""
    mixed = (source * 0x2545F491 + node * 0x1B873593) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 13)) * 0x297A2D39) & 0x7FFFFFFF
    return (mixed * size) >> 31


@compiled
def search(
    edges: CSR, sources: np.ndarray, k: int, limit: float, best: np.ndarray, out: Output
) -> int:
    """Dijkstra's search for the ``k`` nearest below ``limit``. Returns the longest row's length.

    A sorted list of the k + 1 best candidates replaces the heap. Once it is full, its last entry
    bounds the search, and since rows are sorted, a node reads at most k + 2 of its edges however
    many it has. ``best`` is scratch space, infinite before and after.
    """
    # Unsigned indices spare numba its check for negative ones.
    one, full = np.uint64(1), np.uint64(k + 1)
    found, key = np.empty(k + 1, np.uint32), np.empty(k + 1, np.float64)
    ptr, neighbor, length = edges
    row, node, _, index, distance = out
    longest = 0
    for source in sources:
        found[0], key[0], best[source] = source, 0.0, 0.0
        size, settled, bound = one, np.uint64(0), limit
        while settled < size:
            u, reached = found[settled], key[settled]
            settled += one
            start, last = np.uint64(ptr[u]), np.uint64(ptr[u + one])
            while start < last:
                offer = reached + length[start]
                if offer >= bound:
                    break
                stop, e = start + one, start
                if stop < last and length[stop] == length[start]:
                    stop = _end_of_run(length, start, last)
                    e += np.uint64(_tie_offset(source, u, np.int64(stop - start)))
                left = stop - start
                while True:
                    v = np.uint32(neighbor[e])
                    if offer < best[v]:
                        at = size
                        if best[v] < np.inf:
                            at -= one
                            while found[at] != v:
                                at -= one
                        elif size == full:
                            at -= one
                            best[found[at]] = np.inf
                        else:
                            size += one
                        while key[at - one] > offer:
                            found[at], key[at] = found[at - one], key[at - one]
                            at -= one
                        found[at], key[at], best[v] = v, offer, offer
                        if size == full:
                            bound = key[size - one]
                    left -= one
                    if not left or offer >= bound:
                        break
                    e = e + one if e + one < stop else start
                start = stop

        count, owner = int(np.int64(size)) - 1, row[source]
        for j in range(count + 1):
            best[found[j]] = np.inf
        for j in range(index.shape[1]):
            index[owner, j] = node[found[j + 1]] if j < count else node[source]
            distance[owner, j] = key[j + 1] if j < count else np.inf
        longest = max(longest, count)
    return longest


@compiled_bare
def _end_of_run(length: np.ndarray, start: np.uint64, last: np.uint64) -> np.uint64:
    """Where the edges end that are as long as the one at ``start``."""
    if length[np.int64(last) - 1] == length[start]:
        return last
    return start + np.uint64(np.searchsorted(length[start:last], length[start], "right"))


@compiled
def search_through(
    edges: CSR, sources: np.ndarray, k: int, limit: float, best: np.ndarray, out: Output
) -> int:
    """As ``search``, for a graph with waypoints: nodes that lie on paths but are not listed.

    Any number of those may be settled, so this needs a heap. It holds the next unread edge of each
    settled node, as its distance, a number that breaks ties, the node and the edge.
    """
    ptr, neighbor, length = edges
    row, node, num_listed, index, distance = out

    def push(heap: list[tuple[float, int, int, int]], source: int, u: Any, e: int) -> None:
        if e < ptr[u + 1]:
            heapq.heappush(heap, (best[u] + length[e], scramble(source, e), u, e))

    longest = 0
    for source in sources:
        settled, count, owner, heap = [np.int64(source)], 0, row[source], [(np.inf, 0, 0, 0)]
        best[source] = 0.0
        push(heap, source, settled[0], ptr[source])
        while count < k and heap[0][0] < limit:
            reached, _, u, e = heapq.heappop(heap)
            push(heap, source, u, e + 1)
            first, degree = ptr[u], ptr[u + 1] - ptr[u]
            if length[first] == length[first + degree - 1]:
                e = first + (e - first + _tie_offset(source, u, degree)) % degree
            v = np.int64(neighbor[e])
            if best[v] == np.inf:
                best[v] = reached
                settled.append(v)
                push(heap, source, v, ptr[v])
                if node[v] < num_listed:
                    if index.size:
                        index[owner, count], distance[owner, count] = node[v], reached
                    count += 1
        for v in settled:
            best[v] = np.inf
        for j in range(count, index.shape[1]):
            index[owner, j], distance[owner, j] = node[source], np.inf
        longest = max(longest, count)
    return longest
