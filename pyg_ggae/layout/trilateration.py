"""Grows a planar realisation from edge lengths, by trilateration. Points are complex numbers."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from pyg_ggae._jit import compiled
from pyg_ggae.graph.reading.clean import CSR

_TIE_BREAK = 1e-3  # the weight of path lengths, which are inexact, beside edge lengths
# The error is judged as if so many exact edges had come first. At a tolerance of 3%, that forgives
# a squared error of 0.03² × 3000 ≈ 3 edges, so that one bad first guess does not end the attempt.
_PRIOR_EDGES = 3000
_PATCH = 40  # nodes, which on a 10-NN graph reach a few rows beyond a neck
_WAITING, _IN_PATCH, _PLACED = 0, 1, 2


class Measurements(NamedTuple):
    """What is known about a graph's distances, by BFS id and with lengths near 1."""

    edges: CSR
    near_node: np.ndarray  # [N, k], its table
    near_distance: np.ndarray


@compiled
def grow(known: Measurements, start: int, tolerance: float) -> tuple[np.ndarray, bool]:
    """The points, and whether the relative error of the edges stayed within ``tolerance``.

    The node with most placed neighbours comes next. Three of them fix it. With fewer, as at a
    narrow neck, a patch beyond it is built by itself, and then joined by all its edges at once.
    """
    (ptr, neighbor, length), index, _ = known
    z, state = np.zeros(len(index), np.complex128), np.zeros(len(index), np.int64)
    anchors = np.zeros(len(index), np.int64)
    error = size = 0.0
    for seed in range(start, start + len(z)):
        heap = [(0, seed % len(z))]
        while heap:
            first = heapq.heappop(heap)[1]
            if state[first] == _PLACED:
                continue
            nodes = _build_patch(z, state, known, first, _PATCH if anchors[first] < 3 else 1)
            if len(nodes) > 1:
                _join(z, state, known, nodes)
            else:
                z[first] = _locate(z, state, known, first, _PLACED)
            for i in nodes:
                state[i] = _PLACED
                for e in range(ptr[i], ptr[i + 1]):
                    j: Any = np.int64(neighbor[e])
                    if state[j] == _PLACED:
                        error += (abs(z[i] - z[j]) - length[e]) ** 2
                        size += length[e] ** 2
                        z[j] += _correction(z, state, known, j)  # or errors would multiply
                    else:
                        anchors[j] += 1
                        heapq.heappush(heap, (-anchors[j], j))
            if not error <= tolerance**2 * (size + _PRIOR_EDGES):
                return z, False
    return z, True


@compiled
def _build_patch(
    z: np.ndarray, state: np.ndarray, known: Measurements, first: int, most: int
) -> np.ndarray:
    """Places waiting nodes around ``first`` in a frame of their own, while they are fixed."""
    ptr, neighbor, _ = known.edges
    nodes, anchors, i = [first], {first: 0}, first
    z[first], state[first] = 0, _IN_PATCH
    while len(nodes) < most:
        for e in range(ptr[i], ptr[i + 1]):
            j: Any = np.int64(neighbor[e])
            anchors[j] = anchors[j] + 1 if j in anchors else 1
        count = 0
        for j in anchors:
            if state[j] == _WAITING and anchors[j] > count:
                i, count = j, anchors[j]
        if count < min(3, len(nodes)):
            break
        z[i], state[i] = _locate(z, state, known, i, _IN_PATCH), _IN_PATCH
        nodes.append(i)
    return np.array(nodes)


@compiled
def _constraints(
    z: np.ndarray, state: np.ndarray, known: Measurements, i: int, frame: int
) -> list[tuple[complex, float, float]]:
    """Node i's edges and paths into a frame, each as its far end, its length and its weight."""
    (ptr, neighbor, length), index, near = known
    found = [
        (z[neighbor[e]], length[e], 1.0)
        for e in range(ptr[i], ptr[i + 1])
        if state[neighbor[e]] == frame
    ]
    for a in range(index.shape[1]):
        if state[index[i, a]] == frame:
            found.append((z[index[i, a]], near[i, a], _TIE_BREAK))
    return found


@compiled
def _locate(z: np.ndarray, state: np.ndarray, known: Measurements, i: int, frame: int) -> complex:
    """Where node i's edges into ``frame`` put it. If they leave a choice, its paths decide."""
    constraints = _constraints(z, state, known, i, frame)
    edges = [each for each in constraints if each[2] == 1]
    if not edges:
        return 0j
    centre = sum([end / len(edges) for end, _, _ in edges])
    moment = sum([(end - centre) ** 2 for end, _, _ in edges])
    if moment == 0:  # one neighbour gives no direction, so lead away from the placed nodes
        away = sum([centre - end for end, _, _ in constraints])
        return centre + edges[0][1] * (away / abs(away) if away != 0 else 1)
    # Along the neighbours' line the position is linear in the lengths. Across it are two.
    axis, along, extent, squared = np.sqrt(moment / abs(moment)), 0.0, 0.0, 0.0
    for end, radius, _ in edges:
        local = (end - centre) / axis
        excess = radius**2 - abs(local) ** 2
        along, extent = along - excess * local.real / 2, extent + local.real**2
        squared += excess / len(edges)
    along /= extent
    best, least = centre, np.inf
    for side in (1j, -1j):
        point = centre + axis * (along + side * np.sqrt(max(squared - along**2, 0.0)))
        for _ in range(8):
            point += sum([_push(point - end, radius) for end, radius, _ in edges]) / len(edges)
        misfit = sum([w * (abs(point - end) - radius) ** 2 for end, radius, w in constraints])
        if misfit < least:
            best, least = point, misfit
    return best


@compiled
def _join(z: np.ndarray, state: np.ndarray, known: Measurements, nodes: np.ndarray) -> None:
    """Turns, mirrors and shifts a patch into place, by Gauss–Newton steps from several starts."""
    constraints = [
        (z[i], constraint)
        for i in nodes
        for constraint in _constraints(z, state, known, i, _PLACED)
    ]
    if not constraints:
        return
    start, least = _locate(z, state, known, nodes[0], _PLACED), np.inf
    best = 1 + 0j, start, False
    for attempt in range(16):
        turn, shift, mirror = np.exp(0.25j * np.pi * attempt), start, attempt < 8
        for step in range(16):
            system, slope, misfit = np.zeros((3, 3)), np.zeros(3), 0.0
            for own, (end, radius, weight) in constraints:
                arm = turn * (np.conj(own) if mirror else own)
                offset = arm + shift - end
                unit = offset / abs(offset) if offset != 0 else 0j
                row = unit.real, unit.imag, (unit * np.conj(arm)).imag
                error = abs(offset) - radius
                misfit += weight * error**2
                if weight < 1 and step >= 8:  # paths only lead the way
                    weight *= 1e-4
                for a in range(3):
                    slope[a] += weight * error * row[a]
                    for b in range(3):
                        system[a, b] += weight * row[a] * row[b]
            if step >= 8 and misfit < least:
                best, least = (turn, shift, mirror), misfit
            move = np.linalg.solve(system + 1e-9 * np.eye(3), slope)
            move /= max(1.0, 2 * abs(move[2]))
            turn, shift = turn * np.exp(-1j * move[2]), shift - complex(move[0], move[1])
    for i in nodes:
        z[i] = best[0] * (np.conj(z[i]) if best[2] else z[i]) + best[1]


@compiled
def _correction(z: np.ndarray, state: np.ndarray, known: Measurements, i: int) -> complex:
    """The mean of the moves that node i's edges to placed nodes want."""
    ptr, neighbor, length = known.edges
    total, count = 0j, 0
    for e in range(ptr[i], ptr[i + 1]):
        if state[neighbor[e]] == _PLACED:
            total, count = total + _push(z[i] - z[neighbor[e]], length[e]), count + 1
    return total / count


@compiled
def _push(offset: complex, length: float) -> complex:
    """The move that gives ``offset`` that length."""
    return offset * (length / abs(offset) - 1) if offset != 0 else 0j
