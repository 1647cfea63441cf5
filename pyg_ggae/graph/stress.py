"""Sparse stress: coordinates for a whole graph, starting from landmark Isomap."""

import numpy as np

from pyg_ggae._jit import in_threads, inline, kernel, vector_kernel
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.landmarks import Landmarks

_MOMENTUM = 0.8
_DAMPING = 0.6  # all nodes move at once, so whole moves would overshoot
_DRAWN = 64  # landmarks a step
_NEAR_SHARE = 0.1, 0.35  # of a move, at the start and once the map has settled
_BULK = 0.6  # the standard deviations from the mean distance at which a far pair's weight is halved
LOOK_EVERY = 5  # steps between two looks at the map as a whole


class SparseStress:
    """Holds each node at its true distances from its nearest nodes and from landmarks.

    A step moves every node towards where those pairs want it, with momentum.

    Far pairs count the more, the nearer their distance is to the mean: there an error changes the
    order of the most pairs. Near pairs count the less, the closer they come to being far pairs.

    In a small world nearly all pairs are about equally far, which few dimensions cannot show. The
    part that they share is taken off the far distances, and the rest stretched to the same mean.
    On a graph that fits its dimension, that part is 0.

    Args:
        graph: The graph.
        table: The ``index``, ``distance`` and ``spacing`` of its nearest nodes, by the user's ids.
        landmarks: Its landmarks.
        start: ``[N, n]`` coordinates by the user's ids.
        small_world: The spacing, in mean distances, at which the near pairs' share is halved.
        seed: Chooses the landmarks of each step.

    Attributes:
        z: The coordinates by place, in ``unit``.
        near: The table by place, in ``unit``.
        unit: The median spacing, in which single precision suffices.
    """

    def __init__(
        self,
        graph: Graph,
        table: tuple[np.ndarray, np.ndarray, np.ndarray],
        landmarks: Landmarks,
        start: np.ndarray,
        small_world: float,
        seed: int,
    ) -> None:
        self._small_world, self._seed = small_world, seed
        (index, distance), width = graph.by_place(*table[:2]), table[2][graph.node]
        self.unit = np.median(width)
        self.near = index, distance / self.unit, width / self.unit
        far = np.divide(landmarks.distance.T, self.unit, order="C")
        self._far = graph.component, landmarks.ptr, landmarks.chosen, far
        self.z = start[graph.node] / self.unit
        self.velocity = np.zeros_like(self.z)

    def look(self) -> None:
        """Measures how far distances fare in the map. Call it before the first step."""
        self._profile = self._fit_profile()

    def settle(self, step: int, total: int) -> None:
        """One of ``total`` steps, in which momentum fades and the near pairs gain weight."""
        left, (first, last) = 1 - step / total, _NEAR_SHARE
        self._step(step, min(_MOMENTUM, 4 * left), last + (first - last) * left, _DAMPING)

    def hold(self, step: int, rate: float) -> None:
        """A step that keeps the settled shape, and goes only ``rate`` of the way."""
        self._step(step, 0, _NEAR_SHARE[1], rate)

    def _step(self, step: int, momentum: float, near_share: float, rate: float) -> None:
        ahead = self.z + np.float32(momentum) * self.velocity
        new = np.empty_like(ahead)
        drawn = np.random.default_rng([self._seed, step]).random(_DRAWN)
        shares = near_share, self._small_world
        parts = ahead, *self.near, *self._far, drawn, self._profile, *shares, rate, new
        in_threads(lambda a, b: _relax(*parts, a, b), len(new), 4096)
        self.z, self.velocity = new, new - self.z

    def _fit_profile(self) -> np.ndarray:
        """By component: δ's mean, the radius of its bulk, and the best guess of δ from d = 0."""
        sums = _moments(self.z, *self._far).T
        with np.errstate(all="ignore"):
            x, y, xx, xy, yy = sums[1:] / sums[0]
            xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
            related = (xx > 0) & (xy > 0) & (yy > 0)
            offset = np.where(related, np.clip(x - y * xy / yy, 0, 0.8 * x), 0)
            # Errors as wide as the bulk reorder pairs at every distance, so it grows as 1 / r⁴.
            bulk = np.where(related, _BULK * np.sqrt(xx) * (xx * yy / xy**2) ** 2, np.inf)
        return np.stack([np.nan_to_num(x, nan=1), bulk, offset], 1)


def nudge(width: np.ndarray, dim: int, seed: int) -> np.ndarray:
    """Small random offsets, without which nodes that start in one place could not separate."""
    noise = np.random.default_rng(seed).standard_normal((len(width), dim), np.float32)
    return 0.01 * (2 / dim) ** 0.5 * width[:, None] * noise


@kernel
def _moments(
    z: np.ndarray, component: np.ndarray, ptr: np.ndarray, chosen: np.ndarray, far: np.ndarray
) -> np.ndarray:
    """Each component's sums of 1, δ, d, δ², δ·d and d², over a few landmarks a node."""
    sums = np.zeros((len(ptr) - 1, 6))
    for i in range(len(z)):
        first, count = ptr[component[i]], ptr[component[i] + 1] - ptr[component[i]]
        for a in range(min(count, 8)):
            r = (i + a * count // min(count, 8)) % count
            x, y = np.float64(far[i, r]), np.float64(gap(z, i, chosen[first + r]))
            if x > 0:
                for column, value in enumerate((1.0, x, y, x * x, x * y, y * y)):
                    sums[component[i], column] += value
    return sums


@vector_kernel
def _relax(
    z: np.ndarray,
    index: np.ndarray,
    near: np.ndarray,
    width: np.ndarray,
    component: np.ndarray,
    ptr: np.ndarray,
    chosen: np.ndarray,
    far: np.ndarray,
    drawn: np.ndarray,
    profile: np.ndarray,
    near_share: float,
    small_world: float,
    rate: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    pull = np.empty(z.shape[1], np.float32)
    for i in range(start, stop):
        part = component[i]
        first, count = ptr[part], ptr[part + 1] - ptr[part]
        mean, bulk, offset = profile[part]
        share = near_share / (1 + (width[i] / mean / small_world) ** 2)
        some = min(count, len(drawn))
        if count <= index.shape[1] + 1:  # all pairs are near ones
            share, some = 1.0, 0

        total = near_pull(z, i, index, near, width[i], pull)
        for c in range(z.shape[1]):
            out[i, c] = z[i, c] + (rate * share / total * pull[c] if total else 0)

        pull[:], total, stretch = 0, 0.0, mean / (mean - offset)
        for a in range(some):  # one from each run of the landmarks
            low, high = a * count // some, (a + 1) * count // some
            r = low + int(drawn[a] * (high - low))
            distance = stretch * max(far[i, r] - offset, 0.2 * far[i, r])
            weight = 1 / (1 + ((far[i, r] - mean) / bulk) ** 2)
            add_pull(z, i, chosen[first + r], distance, weight, pull)
            total += weight
        for c in range(z.shape[1] if total else 0):
            out[i, c] += rate * (1 - share) / total * pull[c]


@inline
def near_pull(
    z: np.ndarray, i: int, index: np.ndarray, near: np.ndarray, width: float, pull: np.ndarray
) -> float:
    """Sets ``pull`` to the weighted sum of the moves that i's nearest want. Returns the weight."""
    pull[:], total, floor = 0, 0.0, (0.5 * width) ** 2
    for a in range(index.shape[1]):
        if index[i, a] != i:
            weight = 1 / (near[i, a] ** 2 + floor)
            add_pull(z, i, index[i, a], near[i, a], weight, pull)
            total += weight
    return total


@inline
def add_pull(
    z: np.ndarray, i: int, j: int, distance: float, weight: float, pull: np.ndarray
) -> None:
    latent = gap(z, i, j)
    if latent > 0:
        rate = np.float32(weight * (1 - distance / latent))
        for c in range(z.shape[1]):
            pull[c] += rate * (z[j, c] - z[i, c])


@inline
def gap(z: np.ndarray, i: int, j: int) -> float:
    squared = np.float32(0)
    for c in range(z.shape[1]):
        squared += (z[j, c] - z[i, c]) ** 2
    return np.sqrt(squared)
