"""Free coordinates, for a graph without features: sparse stress, starting from landmark Isomap."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads, inline, vector_kernel
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.landmarks import Landmarks

_MOMENTUM = 0.8
_DAMPING = 0.6  # all nodes move at once, so whole moves would overshoot


class Layout:
    """Minimises Σ (‖z_i − z_j‖ − δ_ij)² / δ_ij² over each node's nearest nodes and landmarks.

    A step moves every node to the weighted mean of where its pairs want it, with momentum. A
    landmark counts for all the nodes that it stands for. Unlike the global term, this holds far
    pairs to their true distances, which matters when no smooth encoder ties the nodes together.
    """

    STEPS, SEGMENT = 100, 20

    def __init__(self, graph: Graph, table: Geodesics, dim: int, seed: int) -> None:
        order, bounds = graph.node, graph.bounds
        landmarks = Landmarks(graph)
        self._place, self._bounds = graph.place, bounds
        start = landmarks.coordinates(dim)[order]
        index, distance = table.index.numpy(), table.distance.numpy()
        width = table.spacing.numpy()[order]
        # Single precision suffices in units of the typical spacing.
        self._unit = np.median(width)
        self._near = self._place[index[order]], distance[order] / self._unit, width / self._unit
        far = np.divide(landmarks.distance.T, self._unit, order="C")
        self._far = graph.component, graph.sizes, landmarks.ptr, landmarks.chosen, far
        # Nodes that the landmarks cannot tell apart need a nudge to separate.
        nudge = np.random.default_rng(seed).standard_normal(start.shape, np.float32)
        self._z = (start + 0.01 * width[:, None] * nudge) / self._unit
        self._velocity = np.zeros_like(self._z)

    def run(self, start: int, stop: int, total: int) -> Iterator[None]:
        for step in range(start, stop):
            self._step(min(_MOMENTUM, 4 * (1 - step / total)))
            yield

    def _step(self, momentum: float) -> None:
        ahead = self._z + np.float32(momentum) * self._velocity
        new = np.empty_like(ahead)
        in_threads(lambda a, b: _relax(ahead, *self._near, *self._far, new, a, b), len(new), 4096)
        self._z, self._velocity = new, new - self._z

    def state(self) -> dict[str, Tensor]:
        return {"z": torch.from_numpy(self._z), "velocity": torch.from_numpy(self._velocity)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._z, self._velocity = state["z"].numpy(), state["velocity"].numpy()

    def result(self) -> Tensor:
        """The coordinates by node, with the components side by side."""
        z = _side_by_side(self._z.astype(np.float64), self._bounds) * self._unit
        return torch.from_numpy(z[self._place]).float()


def _side_by_side(z: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Shelves the components' bounding boxes in the first two axes, the largest first."""
    low, high = np.minimum.reduceat(z, bounds[:-1]), np.maximum.reduceat(z, bounds[:-1])
    box = (high - low)[:, :2] + 2
    shift = -(low + high) / 2
    shift[:, :2] = -low[:, :2]
    order = np.argsort(-box[:, -1], kind="stable")
    along = box[order, 0].cumsum() - box[order, 0]
    if z.shape[1] == 1:
        shift[order, 0] += along
    else:
        shelf_length = max(box[:, 0].max(), np.sqrt(box.prod(1).sum()))
        _, first, shelf = np.unique(along // shelf_length, return_index=True, return_inverse=True)
        heights = box[order[first], 1]
        shift[order, 0] += along - along[first][shelf]
        shift[order, 1] += (heights.cumsum() - heights)[shelf]
    z = z + np.repeat(shift, np.diff(bounds), axis=0)
    return z - np.median(z, axis=0)


@vector_kernel
def _relax(
    z: np.ndarray,
    index: np.ndarray,
    near: np.ndarray,
    width: np.ndarray,
    component: np.ndarray,
    size: np.ndarray,
    ptr: np.ndarray,
    chosen: np.ndarray,
    far: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    pull = np.empty(z.shape[1], np.float64)
    for i in range(start, stop):
        pull[:] = 0
        total = reach = 0.0
        floor = (0.5 * width[i]) ** 2
        for a in range(index.shape[1]):
            if index[i, a] != i:
                reach = np.float64(near[i, a])
                total += _add_pull(z, i, index[i, a], reach, 1 / (reach**2 + floor), pull)
        first, count = ptr[component[i]], ptr[component[i] + 1] - ptr[component[i]]
        if size[component[i]] > index.shape[1] + 1:
            stands_for = size[component[i]] / count
            # A landmark that happens to be close must not count for its whole region.
            closest = np.inf
            for r in range(count):
                if far[i, r] > 0:
                    closest = min(closest, np.float64(far[i, r]))
            floor = max(reach**2 * stands_for / index.shape[1], closest**2, floor)
            for r in range(count):
                if chosen[first + r] != i:
                    distance = np.float64(far[i, r])
                    weight = stands_for / (distance**2 + floor)
                    total += _add_pull(z, i, chosen[first + r], distance, weight, pull)
        for c in range(z.shape[1]):
            out[i, c] = z[i, c] + (_DAMPING * pull[c] / total if total else 0.0)


@inline
def _add_pull(
    z: np.ndarray, i: int, j: int, distance: float, weight: float, pull: np.ndarray
) -> float:
    squared = 0.0
    for c in range(z.shape[1]):
        squared += np.float64(z[j, c] - z[i, c]) ** 2
    if squared > 0:
        rate = weight * (1 - distance / np.sqrt(squared))
        for c in range(z.shape[1]):
            pull[c] += rate * (z[j, c] - z[i, c])
    return weight
