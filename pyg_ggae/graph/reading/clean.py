"""The one place where a graph is cleaned. Everything later trusts its result."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pyg_ggae._jit import compiled, compiled_bare, in_threads, inline, scramble
from pyg_ggae.graph.reading.lengths import WALK, walk_lengths, with_repeats_added
from pyg_ggae.graph.reading.read import Edges, graph_labels
from pyg_ggae.typing import ArrayLike, PyGData

# The length of a masked edge. It sorts first, so the edge's duplicates and reverse go with it.
_HELD_OUT = np.float32(-1)
_INFINITY = 0x7F800000  # as a float32
_SHUFFLE = 2654435761  # Knuth's multiplier, so that equally long edges are in no order of their ids
_UNSHUFFLE = pow(_SHUFFLE, -1, 2**32)
_SHORT_ROW = 64  # edges, up to which an insertion sort is the fastest
_ROWS = 16_384  # for a thread at a time


class Fingerprint(NamedTuple):
    """Hashes that ignore the order, direction and repetition of edges."""

    listed: int  # every edge, masked and infinite ones included
    kept: int  # the edges that count
    lengths: int  # those, with their lengths


class CSR(NamedTuple):
    """A graph's edges for compiled code. Those of node u are ``ptr[u]`` to ``ptr[u + 1]``."""

    ptr: np.ndarray
    neighbor: np.ndarray
    length: np.ndarray


@dataclass(frozen=True)
class Graph:
    """An undirected simple graph in CSR form, each row sorted by length.

    Its nodes are numbered by *BFS id*, their position in a breadth-first order. That keeps
    neighbours close in memory, and makes each connected component one range of those ids.
    """

    ptr: np.ndarray  # int64 [N + 1]
    neighbor: np.ndarray  # int32 [2E], BFS ids
    length: np.ndarray  # float32 [2E], finite and not negative
    node: np.ndarray  # int32 [N], the user's id at each BFS id
    bfs_id: np.ndarray  # int32 [N], the BFS id of each of the user's ids
    bounds: np.ndarray  # int64 [C + 1], where the components begin
    fingerprint: Fingerprint
    num_rows: int  # the ids below this have a row in z; paths only run through the others

    @property
    def num_nodes(self) -> int:
        return len(self.node)

    @property
    def csr(self) -> CSR:
        return CSR(self.ptr, self.neighbor, self.length)

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each component."""
        return np.diff(self.bounds)

    @property
    def num_joined(self) -> int:
        """The number of nodes that have an edge, which held-out ones do not."""
        return int(np.count_nonzero(np.diff(self.ptr)))

    @property
    def roots(self) -> np.ndarray:
        """By the user's ids, the least id in each node's component."""
        return self.node[self.bounds[self.component]][self.bfs_id]

    @property
    def component(self) -> np.ndarray:
        """The number of the component at each BFS id."""
        return np.repeat(np.arange(len(self.bounds) - 1, dtype=np.int32), self.sizes)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge once, as ``[2, E]`` of the user's ids, and its length."""
        ends = np.stack([np.repeat(self.node, np.diff(self.ptr)), self.node[self.neighbor]])
        once = ends[0] < ends[1]
        return ends[:, once].astype(np.int64), self.length[once]

    def by_bfs_id(self, index: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A table of the user's ids and their distances, with BFS ids for its rows and its ids."""
        return self.bfs_id[index[self.node]], distance[self.node]

    def require_edges(self) -> "Graph":
        if not len(self.neighbor):
            raise ValueError(
                "The graph has no edges (self-loops, infinite lengths and masked edges do not "
                "count), so it has no geometry. Give it an edge_index; for points, build one "
                "with pyg_ggae.transforms.KNNGraph."
            )
        return self


def clean(
    edges: Edges,
    node_mask: ArrayLike | None = None,
    edge_mask: ArrayLike | None = None,
    adds_repeats: bool = True,
) -> Graph:
    """Makes edges two-way, keeps the least of duplicates, and drops loops and masked edges.

    Walk lengths are found last, so that none of the dropped edges counts in a degree. Their
    affinities add up where an edge is repeated, unless ``adds_repeats`` is off.
    """
    if edges.source != WALK:
        return _simple_graph(edges, node_mask, edge_mask)
    if adds_repeats:
        edges = edges._replace(length=with_repeats_added(*edges[:3]))
    graph = _simple_graph(edges, node_mask, edge_mask)
    ends, inverse_affinity = graph.edges()
    walks = _simple_graph(edges._replace(ends=ends, length=walk_lengths(ends, inverse_affinity)))
    return replace(walks, fingerprint=walks.fingerprint._replace(listed=graph.fingerprint.listed))


def separate_graphs(data: PyGData, node_type: str | None, graph: Graph) -> np.ndarray | None:
    """PyG's ``batch`` vector, if there is one. No path of ``graph`` may join two of its graphs."""
    labels = graph_labels(data, node_type)
    if labels is None:
        return None
    component = graph.component[graph.bfs_id[: graph.num_rows]]
    some_member = np.empty(len(graph.sizes), np.int64)
    some_member[component] = np.arange(len(component))
    if labels.shape != component.shape or (labels != labels[some_member[component]]).any():
        raise ValueError(
            "In PyG, data.batch gives each node its graph, but here edges join nodes that differ "
            "in it. If it is a label of another kind, such as an experiment's batch, rename it."
        )
    return labels


def _simple_graph(
    edges: Edges, node_mask: ArrayLike | None = None, edge_mask: ArrayLike | None = None
) -> Graph:
    index, length, num_nodes = edges.ends, edges.length, edges.num_nodes
    num_rows = num_nodes - edges.num_waypoints
    if node_mask is not None:
        keep = np.append(_mask(node_mask, num_rows, "node"), np.ones(edges.num_waypoints, bool))
        length = np.where(keep[index[0]] & keep[index[1]], length, _HELD_OUT)
    if edge_mask is not None:
        length = np.where(_mask(edge_mask, len(length), "edge"), length, _HELD_OUT)

    start, keys = _group_by_node(np.ascontiguousarray(index), length.view(np.int32), num_nodes)
    degree = np.empty(num_nodes, np.int32)
    hashes: list[tuple[int, int, int]] = []

    def tidy(low: int, high: int) -> None:
        for u in (low + np.flatnonzero(np.diff(start[low : high + 1]) > _SHORT_ROW)).tolist():
            keys[start[u] : start[u + 1]].sort()
        hashes.append(_tidy_rows(start[low : high + 1], keys, degree, low))

    in_threads(tidy, num_nodes, _ROWS)
    node, bfs_id, bounds = _breadth_first_order(start, keys, degree)

    ptr = np.concatenate([[0], np.cumsum(degree[node], dtype=np.int64)])
    csr = CSR(ptr, np.empty(ptr[-1], np.int32), np.empty(ptr[-1], np.float32))
    as_bits = csr._replace(length=csr.length.view(np.int32))
    in_threads(partial(_renumber, start, keys, bfs_id, as_bits), num_nodes, _ROWS)
    fingerprint = Fingerprint(*np.bitwise_xor.reduce(np.array(hashes)).tolist())
    return Graph(*csr, node, bfs_id, bounds, fingerprint, num_rows)


def _mask(mask: ArrayLike, size: int, what: str) -> np.ndarray:
    mask = torch.as_tensor(mask)
    if mask.dtype != torch.bool or mask.shape != (size,):
        raise ValueError(
            f"{what}_mask must be boolean with shape [{size}], True for each {what} to keep, not "
            f"{mask.dtype} with shape {list(mask.shape)}. Convert ids with "
            "torch_geometric.utils.index_to_mask."
        )
    return mask.numpy(force=True)


def _group_by_node(index: np.ndarray, bits: np.ndarray, num_nodes: int) -> tuple[np.ndarray, ...]:
    """Lists each edge at both its ends, as a key that sorts by length and then by a shuffled id.

    Node u's keys are ``keys[start[u] : start[u + 1]]``.
    """
    start = np.append(0, np.bincount(index.ravel(), minlength=num_nodes).cumsum())
    keys, cursor = np.empty(start[-1], np.int64), start.copy()
    # Each thread reads all the edges and keeps those of its own nodes, so more would not pay.
    step = max(_ROWS, -(-num_nodes // min(torch.get_num_threads(), 8)))
    in_threads(partial(_list_ends, index, bits, cursor, keys), num_nodes, step)
    return start, keys


@compiled_bare
def _list_ends(
    index: np.ndarray, bits: np.ndarray, cursor: np.ndarray, keys: np.ndarray, low: int, high: int
) -> None:
    for side in range(2):
        for e, u in enumerate(index[side]):
            if low <= u < high:
                shuffled = (index[1 - side, e] * _SHUFFLE) & 0xFFFFFFFF
                keys[cursor[u]] = (np.int64(bits[e]) << 32) | shuffled
                cursor[u] += 1


@inline
def _other_end(key: int) -> int:
    return (key * _UNSHUFFLE) & 0xFFFFFFFF


@compiled
def _tidy_rows(start: np.ndarray, keys: np.ndarray, degree: np.ndarray, low: int) -> tuple:
    """Sorts the rows from ``low`` on, and moves the ``degree`` edges that count to their fronts.

    Returns the rows' part of the fingerprint.
    """
    longest = _SHORT_ROW
    for i in range(len(start) - 1):
        longest = max(longest, start[i + 1] - start[i])
    # met finds repeats: an open-addressing set of pairs, in which only the present row's count.
    met, row = np.full(8 * longest, -1, np.int64), np.empty(longest, np.int64)
    listed = kept = lengths = 0
    for i in range(len(start) - 1):
        u, first, size = low + i, start[i], start[i + 1] - start[i]
        slots = 4 * _SHORT_ROW
        while slots < 4 * size:
            slots *= 2
        for j in range(size):  # an insertion sort without a branch; long rows come sorted
            value = keys[first + j]
            for at in range(j if size <= _SHORT_ROW else 0):
                row[at], value = min(row[at], value), max(row[at], value)
            row[j] = value
        count = 0
        for j in range(size):
            pair = (u << 32) | _other_end(row[j])
            code = scramble(pair, 1)
            slot = code & (slots - 1)
            while met[slot] >> 32 == u and met[slot] != pair:
                slot = (slot + 1) & (slots - 1)
            if met[slot] != pair and _other_end(row[j]) != u:
                met[slot] = pair
                listed ^= code
                if 0 <= row[j] >> 32 < _INFINITY:
                    kept ^= code
                    lengths ^= scramble(code, row[j] >> 32)
                    keys[first + count] = row[j]
                    count += 1
        degree[u] = count
    return listed, kept, lengths


@compiled
def _breadth_first_order(start: np.ndarray, keys: np.ndarray, degree: np.ndarray) -> tuple:
    """The ``node``, ``bfs_id`` and ``bounds`` of a ``Graph``."""
    size, ahead = len(degree), np.empty(64, np.int64)
    node, bfs_id = np.empty(size + 1, np.int32), np.empty(size, np.int32)
    met, bounds = np.zeros(size, np.uint8), np.zeros(size + 1, np.int64)
    found = head = tail = 0
    for root in range(size):
        if met[root]:
            continue
        met[root], node[tail] = 1, root
        tail += 1
        while head < tail:
            count = min(len(ahead), tail - head)
            for j in range(count):  # touches the next rows together, so that cache misses overlap
                u = node[head + j]
                ahead[j] = keys[start[u]] ^ keys[start[u] + degree[u] - 1] if degree[u] else 0
            for j in range(count):
                u = node[head + j]
                bfs_id[u] = head + j
                for e in range(start[u], start[u] + degree[u]):
                    v = _other_end(keys[e])
                    node[tail] = v
                    tail += 1 - met[v]
                    met[v] = 1
            head += count
        found += 1
        bounds[found] = tail
    return node[:size], bfs_id, bounds[: found + 1].copy()


@compiled_bare
def _renumber(
    start: np.ndarray, keys: np.ndarray, bfs_id: np.ndarray, out: CSR, low: int, high: int
) -> None:
    """Unpacks the keys of the nodes from ``low`` to ``high`` into their rows by BFS id."""
    ptr, neighbor, bits = out
    for u in range(low, high):
        first = ptr[bfs_id[u]]
        for j in range(ptr[bfs_id[u] + 1] - first):
            key = keys[start[u] + j]
            neighbor[first + j], bits[first + j] = bfs_id[_other_end(key)], key >> 32
