"""Sparse stress: moves nodes towards their true distances from near nodes and from landmarks.

Arrays are by position in the graph's breadth-first order, and lengths are near 1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled_bare, compiled_simd, in_threads, inline, unrolled
from pyg_ggae.graph.landmarks.isomap import Landmarks
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import NeighborTable

_MOMENTUM = 0.8  # a move lasts about five steps, which carries a correction along a long graph
_DAMPING = 0.6  # all nodes move at once, so whole moves would overshoot
DRAWN = 64  # landmarks a step
_NEAR_SHARE = 0.1, 0.35  # the near pairs' share of a move, in the first and last settling step
_HOLDING_SHARE = 0.5  # their share afterwards, when the far pairs have little left to do
_PEAK_WIDTH = 0.6  # standard deviations from the mean distance, at which a pair's weight is halved
_MEASURE_EVERY = 5  # steps between two measurements of the far distances in z
_TILE = 128  # nodes that meet a landmark together, in vector instructions


class LandmarkTable(NamedTuple):
    """The landmarks of each component."""

    bounds: np.ndarray  # [C + 1], where each component's rows begin
    ptr: np.ndarray  # [C + 1], and where its landmarks do
    landmark: np.ndarray  # their rows in z
    distance: np.ndarray  # float32 [landmarks, rows], in the graph's own unit
    unit: float


class FreeNodes(NamedTuple):
    """The nodes that a layout moves, and their pairs, in one order."""

    nodes: np.ndarray  # their rows in z
    near: NeighborTable
    far: LandmarkTable

    @property
    def width(self) -> float:
        """The typical distance between two nodes, in spacings."""
        return np.median(self.far.distance[0]) / self.far.unit / np.median(self.near.spacing)


class SmallWorld(NamedTuple):
    """How stress treats a graph in which nearly all pairs are about equally far."""

    spacing: float  # in mean distances, at which the near pairs' share is halved
    exaggeration: float = 1.0  # the factor on the offset that is taken off far distances


class _StepSettings(NamedTuple):
    drawn: np.ndarray  # [DRAWN] uniform numbers, which choose the landmarks
    profile: np.ndarray  # [C, 3], from ``_fit_profile``
    rate: float  # the part of the wanted move that is made
    near_share: float
    small_spacing: float  # ``SmallWorld.spacing``


class SparseStress:
    """Holds each node at its true distances from its nearest nodes and from landmarks.

    A step moves every node towards where those pairs want it, with momentum.

    Far pairs count the more, the nearer their distance is to the mean: there an error changes the
    order of the most pairs. Near pairs count the less, the closer they come to being far pairs.

    In a small world nearly all pairs are about equally far, which few dimensions cannot show. To
    keep their order visible, far pairs aim at (δ − offset) · mean / (mean − offset). The offset is
    the intercept of a regression of δ on d, and is 0 on a graph that fits its dimension.

    Args:
        z: The ``[N, n]`` embedding, which is moved in place.
        free: The nodes that move.
        small_world: How far to adapt to one.
        seed: Chooses the landmarks of each step.
    """

    def __init__(self, z: np.ndarray, free: FreeNodes, small_world: SmallWorld, seed: int) -> None:
        self.z, self.free = z, free
        self.velocity = np.zeros((len(free.nodes), z.shape[1]), np.float32)
        self._small_world, self._seed = small_world, seed
        self._profile: np.ndarray | None = None

    @property
    def mean_distance(self) -> np.ndarray:
        """For each free node, the mean graph distance within its component."""
        assert self._profile is not None
        return self._profile[:, 0].repeat(np.diff(self.free.far.bounds))

    def settle(self, step: int, total: int) -> None:
        """One of ``total`` steps, in which momentum fades and the near pairs gain weight."""
        left, (first, last) = 1 - step / total, _NEAR_SHARE
        self._step(step, min(_MOMENTUM, 4 * left), last + (first - last) * left, _DAMPING)

    def hold(self, step: int, rate: float) -> None:
        """A step that keeps the settled shape, and goes only ``rate`` of the way."""
        self._step(step, 0, _HOLDING_SHARE, rate)

    def relax(self, momentum: float) -> None:
        """A step for pairs without landmarks."""
        self._step(1, float(momentum), 1.0, _DAMPING)

    def _step(self, step: int, momentum: float, near_share: float, rate: float) -> None:
        if self._profile is None or step % _MEASURE_EVERY == 0:
            self._profile = self._fit_profile()
        rows = slice(None) if len(self.free.nodes) == len(self.z) else self.free.nodes
        self.velocity *= np.float32(momentum)
        if momentum:
            self.z[rows] += self.velocity
        moves = np.empty_like(self.velocity)
        drawn = np.random.default_rng([self._seed, step]).random(DRAWN)
        shares = float(rate), float(near_share), float(self._small_world.spacing)
        task = self.z, unrolled(self.z), self.free, _StepSettings(drawn, self._profile, *shares)
        in_threads(partial(_find_moves, *task, moves), len(moves), 64 * _TILE)
        self.z[rows] += moves
        self.velocity += moves

    def _fit_profile(self) -> np.ndarray:
        """By component: δ's mean, the width of its peak, and the offset of the far distances."""
        sums = np.zeros((6, len(self.free.far.ptr) - 1))
        _add_moments(self.z, self.free.nodes, self.free.far, sums)
        with np.errstate(all="ignore"):
            x, y, xx, xy, yy = sums[1:] / sums[0]
            xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
            related = (xx > 0) & (xy > 0) & (yy > 0)
            shared = self._small_world.exaggeration * (x - y * xy / yy)
            offset = np.where(related, np.clip(shared, 0, 0.8 * x), 0)
            # Errors as wide as the peak reorder pairs at every distance, so it grows as 1 / r⁴.
            width = np.where(related, _PEAK_WIDTH * np.sqrt(xx) * (xx * yy / xy**2) ** 2, np.inf)
        return np.stack([np.nan_to_num(x, nan=1), width, offset], 1).astype(np.float32)


def all_nodes(graph: Graph, table: NeighborTable, landmarks: Landmarks) -> FreeNodes:
    """Every node, by BFS id. The unit of length is the median spacing, so float32 suffices."""
    unit = float(np.median(table.spacing))
    index, distance = graph.by_bfs_id(table.node, table.distance)
    near = NeighborTable(index, distance / unit, table.spacing[graph.node] / unit)
    far = LandmarkTable(graph.bounds, landmarks.ptr, landmarks.chosen, landmarks.distance, unit)
    return FreeNodes(np.arange(graph.num_nodes), near, far)


def nudge(width: np.ndarray, dim: int, seed: int) -> np.ndarray:
    """Small random offsets, without which nodes that start in one place could not separate."""
    noise = np.random.default_rng(seed).standard_normal((len(width), dim), np.float32)
    return 0.01 * (2 / dim) ** 0.5 * width[:, None] * noise


@compiled_bare
def _add_moments(z: np.ndarray, nodes: np.ndarray, far: LandmarkTable, sums: np.ndarray) -> None:
    """Each component's sums of 1, δ, d, δ², δ·d and d², over a sample of its pairs."""
    for part in range(sums.shape[1]):
        first, count = far.ptr[part], far.ptr[part + 1] - far.ptr[part]
        start, stop = far.bounds[part], far.bounds[part + 1]
        for turn, row in enumerate(range(start, stop, 1 + ((stop - start) >> 14))):
            for a in range(min(count, 8)):
                r = (turn + a * count // min(count, 8)) % count
                x = far.distance[r, row] / far.unit
                y = np.sqrt(squared_gap(z, z.shape[1], nodes[row], far.landmark[first + r]))
                y = np.float64(y)
                if x > 0:
                    for column, value in enumerate((1.0, x, y, x * x, x * y, y * y)):
                        sums[column, part] += value


@compiled_simd
def _find_moves(
    z: np.ndarray,
    axes: tuple[int, ...],
    free: FreeNodes,
    settings: _StepSettings,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Writes the moves of the free nodes from ``start`` to ``stop``, a tile at a time."""
    nodes, near, far = free
    drawn, profile, rate, near_share, small_spacing = settings
    dim, one = (len(axes) - 1) or z.shape[1], np.float32(1)
    tile, far_pull = np.empty((2, dim, _TILE), np.float32)
    total, work, wanted = np.empty((3, _TILE), np.float32)
    pull = np.empty(dim, np.float32)
    while start < stop:
        part = np.searchsorted(far.bounds, start, "right") - 1
        size = min(_TILE, stop - start, far.bounds[part + 1] - start)
        first, count = far.ptr[part], far.ptr[part + 1] - far.ptr[part]
        mean, peak_width, offset = profile[part, 0], profile[part, 1], profile[part, 2]
        gain, narrow, scale = mean / (mean - offset), one / peak_width, np.float32(1 / far.unit)
        some = min(count, len(drawn)) if count > near.node.shape[1] + 1 else 0  # else all are near

        for t in range(size):
            total[t] = 0
            for c in range(dim):
                tile[c, t], far_pull[c, t] = z[nodes[start + t], c], 0
        for a in range(some):  # one from each run of the landmarks
            low, high = a * count // some, (a + 1) * count // some
            r = low + int(drawn[a] * (high - low))
            landmark, true = far.landmark[first + r], far.distance[r]
            for t in range(size):
                work[t], wanted[t] = 0, true[np.uint64(start + t)] * scale
            for c in range(dim):
                at = z[landmark, c]
                for t in range(size):
                    work[t] += (at - tile[c, t]) * (at - tile[c, t])
            for t in range(size):
                distance = gain * max(wanted[t] - offset, np.float32(0.2) * wanted[t])
                off_peak = (wanted[t] - mean) * narrow
                weight = one / (one + off_peak * off_peak)
                total[t] += weight
                work[t] = weight * _shortfall(work[t], distance)
            for c in range(dim):
                at = z[landmark, c]
                for t in range(size):
                    far_pull[c, t] += work[t] * (at - tile[c, t])

        for t in range(size):
            row = start + t
            closeness = near.spacing[row] / mean / small_spacing
            share = near_share / (1 + closeness**2) if some else 1.0
            weight = _near_pull(z, dim, np.uint32(nodes[row]), near, row, pull)
            by_near = np.float32(rate * share / weight if weight else 0)
            by_far = np.float32(rate * (1 - share) / total[t] if total[t] else 0)
            for c in range(dim):
                out[row, c] = by_near * pull[c] + by_far * far_pull[c, t]
        start += size


@inline
def _near_pull(
    z: np.ndarray, dim: int, i: int, near: NeighborTable, row: int, pull: np.ndarray
) -> np.float32:
    """Sets ``pull`` to the weighted sum of the moves that i's nearest want. Returns the weight."""
    total, floor = np.float32(0), np.float32(0.25) * near.spacing[row] * near.spacing[row]
    for c in range(dim):
        pull[c] = 0
    for a in range(near.node.shape[1]):
        j, distance = np.uint32(near.node[row, a]), near.distance[row, a]
        if j != i:
            weight = np.float32(1) / (distance * distance + floor)
            rate = weight * _shortfall(squared_gap(z, dim, i, j), distance)
            total += weight
            for c in range(dim):
                pull[c] += rate * (z[j, c] - z[i, c])
    return total


@inline
def _shortfall(squared: np.float32, distance: np.float32) -> np.float32:
    """The part of the way to another node, at d² = ``squared``, that would give ``distance``."""
    return np.float32(1) - distance / np.sqrt(max(squared, np.float32(1e-24)))


@inline
def squared_gap(z: np.ndarray, dim: int, i: int, j: int) -> np.float32:
    squared = np.float32(0)
    for c in range(dim):
        squared += (z[j, c] - z[i, c]) * (z[j, c] - z[i, c])
    return squared
