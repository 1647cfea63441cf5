"""Bounded searches: the nearest nodes of every node, by exact shortest paths."""

import threading

import numpy as np

from pyg_ggae._jit import in_threads, kernel, scramble
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.heap import sift_down, sift_up

_NARROW = 128  # up to this k, filling the table outright is cheaper than measuring it first
_PROBES = 32


def nearest(
    graph: Graph, k: int | None, radius: float | None, max_pairs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns ``[N, width]`` ids and distances, each row sorted by distance.

    The width is that of the longest row. Shorter rows end in the owner's id and infinity.
    """
    num_nodes = graph.num_nodes
    reach = np.inf if radius is None else radius
    width = min(k or num_nodes, int(np.diff(graph.components.ptr).max(initial=1)) - 1)
    allowed = max_pairs // max(num_nodes, 1)
    if radius is not None and width > min(_NARROW, allowed):
        width = _longest_row(graph, width, reach, allowed)
    if width > allowed:
        pairs = num_nodes * width
        raise ValueError(
            f"With k={k} and radius={radius} the table would hold about {pairs:,} pairs "
            f"({num_nodes:,} nodes × {width:,}; {pairs * 8 / 1e9:,.1f} GB of memory), over the "
            f"limit of {max_pairs:,}. Cap the rows with a smaller k, such as "
            f"k={max(1, min(32, allowed))}, lower the radius or bandwidth, or raise max_pairs."
        )
    index = np.empty((num_nodes, width), np.int32)
    distance = np.empty((num_nodes, width), np.float32)
    width = _search_from(graph, graph.components.order, width, reach, index, distance)
    return np.ascontiguousarray(index[:, :width]), np.ascontiguousarray(distance[:, :width])


def _longest_row(graph: Graph, k: int, radius: float, allowed: int) -> int:
    """Exact if it is at most ``allowed``; otherwise the first row found to be longer."""
    nowhere = np.empty((0, 0), np.int32), np.empty((0, 0), np.float32)
    order = graph.components.order
    hub = np.diff(graph.ptr).argmax()
    probes = np.union1d(order[:: -(-len(order) // _PROBES)], [hub]).astype(np.int32)
    longest = _search_from(graph, probes, k, radius, *nowhere, give_up=allowed)
    if longest > allowed:
        return longest
    return _search_from(graph, order, k, radius, *nowhere, give_up=allowed)


def _search_from(
    graph: Graph,
    sources: np.ndarray,
    k: int,
    radius: float,
    index: np.ndarray,
    distance: np.ndarray,
    give_up: int = 2**31,
) -> int:
    """Searches on all threads until a row exceeds ``give_up``; returns the longest row."""
    scratch = threading.local()
    longest = [0]

    def work(start: int, stop: int) -> None:
        if max(longest) > give_up:
            return
        if not hasattr(scratch, "seen"):
            scratch.seen = np.full(graph.num_nodes, -1, np.int32)
        csr = graph.ptr, graph.neighbor, graph.length
        some = sources[start:stop]
        longest.append(_search(*csr, some, k, radius, give_up, scratch.seen, index, distance))

    in_threads(work, len(sources), max(512, 2**18 // max(k, 1)), "Geodesics")
    return max(longest)


@kernel
def _search(
    ptr: np.ndarray,
    neighbor: np.ndarray,
    length: np.ndarray,
    sources: np.ndarray,
    k: int,
    radius: float,
    give_up: int,
    seen: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
) -> int:
    """Dijkstra's search in which each settled node offers one edge at a time, its shortest.

    The heap never holds more than k + 1 offers, and a node skips at most k edges, so a hub costs
    no more than any other node. A run of equally long edges is entered at a place that depends on
    the source, and walked cyclically: that breaks ties. An empty ``index`` only counts.
    """
    # Per settled node, in the order of settling:
    node = np.empty(k + 1, np.int32)
    reached = np.empty(k + 1, np.float64)
    edge = np.empty(k + 1, np.int64)  # the edge on offer
    run_start = np.empty(k + 1, np.int64)
    run_stop = np.empty(k + 1, np.int64)
    run_left = np.empty(k + 1, np.int64)
    heap_key = np.empty(k + 2, np.float64)
    heap_slot = np.empty(k + 2, np.int32)
    longest = 0

    for source in sources:
        seen[source] = source
        node[0], reached[0], run_stop[0], run_left[0] = source, 0.0, ptr[source], 0
        found = size = 0
        slot = 0  # the node that owes an offer
        on_top = False  # whether its last offer is still on top of the heap
        while found < k:
            key = np.inf
            last = ptr[node[slot] + 1]
            e, left, start, stop = edge[slot], run_left[slot], run_start[slot], run_stop[slot]
            while left or stop < last:
                if left:
                    e = e + 1 if e + 1 < stop else start
                else:
                    e = start = stop
                    stop += 1
                    if stop < last and length[stop] == length[start]:
                        stop = _end_of_run(length, start, last)
                        e += ((scramble(source, node[slot]) & 0x7FFFFFFF) * (stop - start)) >> 31
                    left = stop - start
                left -= 1
                if seen[neighbor[e]] != source:
                    key = reached[slot] + length[e]
                    break
            edge[slot], run_left[slot], run_start[slot], run_stop[slot] = e, left, start, stop

            offers = key <= radius and key < np.inf
            if on_top:
                if not offers:
                    size -= 1
                    key, slot = heap_key[size], heap_slot[size]
                sift_down(heap_key, heap_slot, size, key, slot)
            elif offers:
                sift_up(heap_key, heap_slot, size, key, slot)
                size += 1
            if size == 0:
                break

            slot = heap_slot[0]
            target = neighbor[edge[slot]]
            on_top = seen[target] == source
            if not on_top:
                seen[target] = source
                found += 1
                slot = found
                node[slot], reached[slot] = target, heap_key[0]
                run_stop[slot], run_left[slot] = ptr[target], 0

        for j in range(index.shape[1]):
            index[source, j] = node[j + 1] if j < found else source
            distance[source, j] = reached[j + 1] if j < found else np.inf
        longest = max(longest, found)
        if longest > give_up:
            break
    return longest


@kernel
def _end_of_run(length: np.ndarray, start: int, last: int) -> int:
    if length[last - 1] == length[start]:
        return last
    low, high = start, last - 1
    while high - low > 1:
        middle = (low + high) // 2
        if length[middle] == length[start]:
            low = middle
        else:
            high = middle
    return high
