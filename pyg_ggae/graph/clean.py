"""The one place where a graph is cleaned. Everything later trusts its result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from pyg_ggae._jit import in_threads, kernel, scramble
from pyg_ggae.graph.read import Edges

# Stands in for the length of a masked edge: being least, it wins over duplicates and reverses.
_HELD_OUT = -1.0


class Fingerprint(NamedTuple):
    """Hashes that ignore the order, direction and repetition of edges."""

    listed: int  # every edge, masked and infinite ones included
    kept: int  # the edges that count
    lengths: int  # those, with their lengths


class Components(NamedTuple):
    """Connected components: the nodes of the c-th are ``order[ptr[c]:ptr[c + 1]]``."""

    label: np.ndarray  # int32 [N]
    order: np.ndarray  # int32 [N], breadth first, so that neighbours in it are near in the graph
    ptr: np.ndarray  # int64 [C + 1]


@dataclass(frozen=True)
class Graph:
    """An undirected simple graph in CSR form, each row sorted by length."""

    ptr: np.ndarray  # int64 [N + 1]
    neighbor: np.ndarray  # int32 [2E]
    length: np.ndarray  # float64 [2E], finite and not negative
    fingerprint: Fingerprint

    @property
    def num_nodes(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def components(self) -> Components:
        return Components(*_breadth_first(self.ptr, self.neighbor))

    def require_edges(self) -> "Graph":
        if not len(self.neighbor):
            raise ValueError(
                "The graph has no edges (self-loops, infinite lengths and masked edges do not "
                "count), so it has no geometry. Give it an edge_index; for points, build one "
                "with pyg_ggae.transforms.KNNGraph."
            )
        return self


def clean(edges: Edges, node_mask: Any = None, edge_mask: Any = None) -> Graph:
    """Makes edges two-way, keeps the least of duplicates, and drops loops and masked edges."""
    index, length, num_nodes = edges
    if node_mask is not None:
        keep = _mask(node_mask, num_nodes, "node")
        length = np.where(keep[index[0]] & keep[index[1]], length, _HELD_OUT)
    if edge_mask is not None:
        length = np.where(_mask(edge_mask, len(length), "edge"), length, _HELD_OUT)

    ptr, neighbor, length = _group_by_node(np.ascontiguousarray(index), length, num_nodes)
    degree = np.empty(num_nodes, np.int64)
    hashes: list[np.ndarray] = []
    in_threads(
        lambda start, stop: hashes.append(_tidy_rows(ptr, neighbor, length, degree, start, stop)),
        num_nodes,
        16_384,
    )
    fingerprint = Fingerprint(*np.bitwise_xor.reduce(hashes).tolist())
    ptr, neighbor, length = _close_gaps(ptr, neighbor, length, degree)
    return Graph(ptr, neighbor, length, fingerprint)


def _mask(mask: Any, size: int, what: str) -> np.ndarray:
    mask = torch.as_tensor(mask)
    if mask.dtype != torch.bool or mask.shape != (size,):
        raise ValueError(
            f"{what}_mask must be boolean with shape [{size}], True for each {what} to keep, not "
            f"{mask.dtype} with shape {list(mask.shape)}. Convert ids with "
            "torch_geometric.utils.index_to_mask."
        )
    return mask.numpy(force=True)


@kernel
def _group_by_node(index: np.ndarray, length: np.ndarray, num_nodes: int) -> tuple[np.ndarray, ...]:
    ptr = np.zeros(num_nodes + 2, np.int64)
    for e in range(len(length)):
        if index[0, e] != index[1, e]:
            ptr[index[0, e] + 2] += 1
            ptr[index[1, e] + 2] += 1
    for u in range(num_nodes + 1):
        ptr[u + 1] += ptr[u]
    neighbor = np.empty(ptr[-1], np.int32)
    grouped = np.empty(ptr[-1], np.float64)
    for e in range(len(length)):
        if index[0, e] != index[1, e]:
            for side in range(2):
                u = index[side, e]
                neighbor[ptr[u + 1]] = index[1 - side, e]
                grouped[ptr[u + 1]] = length[e] + 0.0  # turns -0.0 into 0.0
                ptr[u + 1] += 1
    return ptr[:-1], neighbor, grouped


@kernel
def _tidy_rows(
    ptr: np.ndarray,
    neighbor: np.ndarray,
    length: np.ndarray,
    degree: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    """Sorts rows, moves the edges that count to their fronts, and returns their fingerprint."""
    hashes = np.zeros(3, np.int64)
    met_in = np.full(64, -1, np.int64)  # an open-addressing set of the row's neighbours
    met = np.empty(64, np.int32)
    for u in range(start, stop):
        first, last = ptr[u], ptr[u + 1]
        _sort_row(neighbor, length, first, last)
        slots = 64
        while slots < 2 * (last - first):
            slots *= 2
        if slots > len(met):
            met_in, met = np.full(slots, -1, np.int64), np.empty(slots, np.int32)
        kept = first
        for e in range(first, last):
            v = neighbor[e]
            code = scramble(u, v)
            slot = code & (slots - 1)
            while met_in[slot] == u and met[slot] != v:
                slot = (slot + 1) & (slots - 1)
            if met_in[slot] == u:
                continue
            met_in[slot], met[slot] = u, v
            hashes[0] ^= code
            if 0 <= length[e] < np.inf:
                hashes[1] ^= code
                hashes[2] ^= scramble(code, np.float32(length[e]).view(np.int32))
                neighbor[kept], length[kept] = v, length[e]
                kept += 1
        degree[u] = kept - first
    return hashes


@kernel
def _sort_row(neighbor: np.ndarray, length: np.ndarray, first: int, last: int) -> None:
    """Shell sort by length, then by a shuffle of the ids, whatever order the edges came in."""
    gap = 1
    while gap * 12 < last - first:
        gap = gap * 9 // 4 + 2
    while gap:
        for e in range(first + gap, last):
            v, size = neighbor[e], length[e]
            at = e
            while at - gap >= first and (
                length[at - gap] > size
                or (length[at - gap] == size and _shuffled(neighbor[at - gap]) > _shuffled(v))
            ):
                neighbor[at], length[at] = neighbor[at - gap], length[at - gap]
                at -= gap
            neighbor[at], length[at] = v, size
        gap = 0 if gap == 1 else max(1, (gap - 1) * 4 // 9)


@kernel
def _shuffled(node: int) -> int:
    return (node * 2654435761) & 0xFFFFFFFF


@kernel
def _close_gaps(
    ptr: np.ndarray, neighbor: np.ndarray, length: np.ndarray, degree: np.ndarray
) -> tuple[np.ndarray, ...]:
    new_ptr = np.zeros(len(ptr), np.int64)
    for u in range(len(degree)):
        new_ptr[u + 1] = new_ptr[u] + degree[u]
    new_neighbor = np.empty(new_ptr[-1], np.int32)
    new_length = np.empty(new_ptr[-1], np.float64)
    for u in range(len(degree)):
        for j in range(degree[u]):
            new_neighbor[new_ptr[u] + j] = neighbor[ptr[u] + j]
            new_length[new_ptr[u] + j] = length[ptr[u] + j]
    return new_ptr, new_neighbor, new_length


@kernel
def _breadth_first(ptr: np.ndarray, neighbor: np.ndarray) -> tuple[np.ndarray, ...]:
    num_nodes = len(ptr) - 1
    label = np.full(num_nodes, -1, np.int32)
    order = np.empty(num_nodes, np.int32)
    bounds = np.zeros(num_nodes + 1, np.int64)
    found = head = tail = 0
    for root in range(num_nodes):
        if label[root] >= 0:
            continue
        label[root], order[tail] = found, root
        tail += 1
        while head < tail:
            u = order[head]
            head += 1
            for e in range(ptr[u], ptr[u + 1]):
                if label[neighbor[e]] < 0:
                    label[neighbor[e]], order[tail] = found, neighbor[e]
                    tail += 1
        found += 1
        bounds[found] = tail
    return label, order, bounds[: found + 1].copy()
