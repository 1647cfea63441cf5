"""Free coordinates, for a graph without features: sparse stress, starting from landmark Isomap."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads, inline, kernel, vector_kernel
from pyg_ggae.embedding import untangling
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.landmarks import Landmarks
from pyg_ggae.graph.packing import side_by_side

_MOMENTUM = 0.8
_DAMPING = 0.6  # all nodes move at once, so whole moves would overshoot
_DRAWN = 64  # landmarks a step
_NEAR_SHARE = 0.1, 0.35  # of a move, at the start and once the map has settled
_SMALL_WORLD = 0.05  # the spacing, in mean distances, at which that share is halved
_BULK = 0.6  # the standard deviations from the mean distance at which a far pair's weight is halved
_SETTLING = 0.65  # of the steps
_UNTANGLING_RATE, HOLDING_RATE = 0.08, 0.25
LOOK_EVERY = 5


class Layout:
    """Holds each node at its true distances from its nearest nodes and from landmarks.

    A step moves every node towards where those pairs want it, with momentum. Unlike the global
    term, this keeps far distances too, which matters when no smooth encoder ties nodes together.
    The last steps untangle neighbourhoods, while weaker steps of the first kind hold the shape.

    Far pairs count the more, the nearer their distance is to the mean: there an error changes the
    order of the most pairs. Near pairs count the less, the closer they come to being far pairs,
    provided that untangling will look after them.

    In a small world nearly all pairs are about equally far, which few dimensions cannot show. The
    part that they share is taken off the far distances, and the rest stretched to the same mean.
    On a graph that fits its dimension, that part is 0.
    """

    STEPS, SEGMENT = 100, 20

    def __init__(self, graph: Graph, table: Geodesics, dim: int, seed: int) -> None:
        order, self._graph, self._seed = graph.node, graph, seed
        landmarks = Landmarks(graph, count=int(np.clip(2**24 // graph.num_nodes, 64, 1024)))
        start = landmarks.coordinates(dim)[order]
        index, distance = graph.by_place(table.index.numpy(), table.distance.numpy())
        width = table.spacing.numpy()[order]
        # Single precision suffices in units of the typical spacing.
        self._unit = np.median(width)
        self._near = index, distance / self._unit, width / self._unit
        far = np.divide(landmarks.distance.T, self._unit, order="C")
        self._far = graph.component, landmarks.ptr, landmarks.chosen, far
        self._z = (start + nudge(width, dim, seed)) / self._unit
        self._velocity = np.zeros_like(self._z)
        self._untangles = untangling.is_affordable(*start.shape)

    def run(self, start: int, stop: int, total: int) -> Iterator[None]:
        settled = round(_SETTLING * total) if self._untangles else total
        first, last = _NEAR_SHARE
        for step in range(start, stop):
            if look := step in (start, settled) or step % LOOK_EVERY == 0:
                self._profile = self._fit_profile()
            if step < settled:
                left = 1 - step / settled
                self._step(step, min(_MOMENTUM, 4 * left), last + (first - last) * left, _DAMPING)
            else:
                if look:
                    around = untangling.Surroundings(self._z, self._graph, *self._near[:2])
                left = (total - step) / (total - settled)
                self._step(step, 0, last, HOLDING_RATE * left)
                around.sweep(self._z, _UNTANGLING_RATE * left)
            yield

    def _step(self, step: int, momentum: float, near_share: float, rate: float) -> None:
        ahead = self._z + np.float32(momentum) * self._velocity
        new = np.empty_like(ahead)
        drawn = np.random.default_rng([self._seed, step]).random(_DRAWN)
        shares = near_share, _SMALL_WORLD if self._untangles else np.inf
        parts = ahead, *self._near, *self._far, drawn, self._profile, *shares, rate, new
        in_threads(lambda a, b: _relax(*parts, a, b), len(new), 4096)
        self._z, self._velocity = new, new - self._z

    def _fit_profile(self) -> np.ndarray:
        """By component: δ's mean, the radius of its bulk, and the best guess of δ from d = 0."""
        sums = _moments(self._z, *self._far).T
        with np.errstate(all="ignore"):
            x, y, xx, xy, yy = sums[1:] / sums[0]
            xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
            related = (xx > 0) & (xy > 0) & (yy > 0)
            offset = np.where(related, np.clip(x - y * xy / yy, 0, 0.8 * x), 0)
            # Errors as wide as the bulk reorder pairs at every distance, so it grows as 1 / r⁴.
            bulk = np.where(related, _BULK * np.sqrt(xx) * (xx * yy / xy**2) ** 2, np.inf)
        return np.stack([np.nan_to_num(x, nan=1), bulk, offset], 1)

    def state(self) -> dict[str, Tensor]:
        return {"z": torch.from_numpy(self._z), "velocity": torch.from_numpy(self._velocity)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._z, self._velocity = state["z"].numpy(), state["velocity"].numpy()

    def result(self) -> Tensor:
        """The coordinates by node, with the components side by side."""
        z = side_by_side(self._z, self._graph.bounds, 2) * self._unit
        return torch.from_numpy(z[self._graph.place]).float()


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
            x, y = np.float64(far[i, r]), np.float64(untangling.gap(z, i, chosen[first + r]))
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
    gap = untangling.gap(z, i, j)
    if gap > 0:
        rate = np.float32(weight * (1 - distance / gap))
        for c in range(z.shape[1]):
            pull[c] += rate * (z[j, c] - z[i, c])
