"""The bounded search from one node, compiled."""

import heapq
from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled, compiled_bare, inline, scramble
from pyg_ggae.graph.reading.clean import CSR


class Table(NamedTuple):
    """Where searches write their results."""

    row: np.ndarray  # by BFS id, the row that a source fills
    node: np.ndarray  # by BFS id, the id under which a node is listed
    ids: np.ndarray  # int32 [rows, k]; if it is empty, the searches only count
    distance: np.ndarray  # float32 [rows, k]


@compiled_bare
def _tie_offset(source: int, node: int, size: int) -> int:
    """Where the search from ``source`` enters a run of ``size`` equally long edges of ``node``."""
    mixed = (source * 0x2545F491 + node * 0x1B873593) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 13)) * 0x297A2D39) & 0x7FFFFFFF
    return (mixed * size) >> 31


@compiled
def search(
    edges: CSR, sources: np.ndarray, k: int, limit: float, best: np.ndarray, out: Table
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
    row, node, index, distance = out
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
                    e += np.uint64(
                        _tie_offset(np.int64(source), np.int64(u), np.int64(stop - start))
                    )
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
    low, high = np.int64(start), np.int64(last) - 1
    if length[high] == length[start]:
        return last
    while high - low > 1:
        middle = (low + high) >> 1
        if length[middle] == length[start]:
            low = middle
        else:
            high = middle
    return np.uint64(high)


@compiled
def search_through(
    edges: CSR,
    sources: np.ndarray,
    k: int,
    limit: float,
    best: np.ndarray,
    out: Table,
    num_rows: int,
) -> int:
    """As ``search``, but only ids below ``num_rows`` are listed, and paths run through the rest.

    Those are not bounded in number, so this needs a heap. It holds the next unread edge of each
    settled node, as its distance, a number that breaks ties, the node and the edge's rank.
    """
    ptr, neighbor, length = edges
    row, node, index, distance = out
    longest = 0
    for source in sources:
        settled, count, owner = [np.int64(source)], 0, row[source]
        best[source] = 0.0
        heap = [(0.0, 0, settled[0], -1)]
        while heap and count < k:
            reached, _, u, rank = heapq.heappop(heap)
            if reached >= limit:
                break
            v = np.int64(neighbor[_edge_of_rank(ptr, length, source, u, rank)]) if rank >= 0 else u
            _offer(heap, ptr, length, source, u, rank + 1, best[u])
            if best[v] == np.inf:
                best[v] = reached
                settled.append(v)
                _offer(heap, ptr, length, source, v, 0, reached)
                if node[v] < num_rows:
                    if index.size:
                        index[owner, count], distance[owner, count] = node[v], reached
                    count += 1
        for v in settled:
            best[v] = np.inf
        for j in range(count, index.shape[1]):
            index[owner, j], distance[owner, j] = node[source], np.inf
        longest = max(longest, count)
    return longest


@inline
def _edge_of_rank(ptr: np.ndarray, length: np.ndarray, source: int, u: int, rank: int) -> int:
    """Where all of a node's edges tie, each source starts at another."""
    degree = ptr[u + 1] - ptr[u]
    if length[ptr[u]] == length[ptr[u + 1] - 1]:
        rank = (rank + _tie_offset(np.int64(source), u, degree)) % degree
    return ptr[u] + rank


@inline
def _offer(
    heap: list[tuple[float, int, int, int]],
    ptr: np.ndarray,
    length: np.ndarray,
    source: int,
    u: int,
    rank: int,
    reached: float,
) -> None:
    if ptr[u] + rank < ptr[u + 1]:
        tie = scramble(source, ptr[u] + rank)
        heapq.heappush(heap, (reached + length[ptr[u] + rank], tie, u, rank))
