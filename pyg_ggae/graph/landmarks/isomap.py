"""Landmark Isomap (de Silva and Tenenbaum), for every component of a graph at once."""

import numpy as np

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.full import distances
from pyg_ggae.graph.search.processes import SINGLE_PROCESS, ProcessGroup

WIDTH = 32  # axes of the target, at 128 bytes a node
_BLOCK = 2**22  # numbers held at a time in float64


class Landmarks:
    """The distances from a few nodes of each component to all of it.

    A component gets 64 to 1,024 landmarks, or the ``least`` that the caller needs. The count keeps
    the searches to some seconds on a large graph, and the eigenvectors cheap on a small one. They
    are drawn reproducibly, and a component that has no more nodes than that uses all.

    Attributes:
        chosen: The landmarks' BFS ids, component by component; ``ptr`` bounds each component's.
        distance: float32 ``[landmarks, N]``. Row r is from the r-th landmark of each component.
    """

    def __init__(self, graph: Graph, group: ProcessGroup = SINGLE_PROCESS, least: int = 0) -> None:
        joined = max(graph.num_joined, 1)  # so that held-out nodes do not change it
        count = max(least, 64, min(2**24 // joined, max(256, joined // 4), 1024))
        self._node, self._group, bounds, sizes = graph.node, group, graph.bounds, graph.sizes
        counts = np.minimum(sizes, count) * (sizes > 1)
        self.ptr = np.concatenate([[0], counts.cumsum()])
        self.chosen = np.empty(self.ptr[-1], np.int64)
        # Components of one size share their landmarks' offsets, and are solved as one stack.
        self._stacks = []
        for size in np.unique(sizes[sizes > 1]):
            alike, offsets = np.flatnonzero(sizes == size)[:, None], draw_landmarks(size, count)
            self.chosen[self.ptr[alike] + np.arange(len(offsets))] = bounds[alike] + offsets
            self._stacks.append((bounds[alike], size, offsets))
        first, counts = self.ptr[:-1][counts > 0], counts[counts > 0]
        sources = [self.chosen[first[counts > r] + r] for r in range(counts.max(initial=0))]
        self.distance = distances(graph, sources, "Landmarks", group)

    def coordinates(self, width: int = WIDTH) -> np.ndarray:
        """Float32 ``[N, width]`` coordinates by node, best axes first, in a frame per component."""
        out = self._group.zeros((len(self._node), width), np.float32)
        for starts, size, offsets in self._stacks:
            rows = self.distance[: len(offsets)]
            stack = max(1, _BLOCK // len(offsets) ** 2)
            for start in np.split(starts, range(stack, len(starts), stack)):
                scaling = Scaling(_squared(rows, start + offsets), width)
                step = max(1, _BLOCK // (len(offsets) * len(start)))
                firsts = range(0, size, step)
                for first in firsts[self._group.share(len(firsts))]:
                    bfs_ids = start + np.arange(first, min(first + step, size))
                    placed = scaling.project(_squared(rows, bfs_ids))
                    out[self._node[bfs_ids], : placed.shape[-1]] = placed
        self._group.merge(out)
        return out

    def project(self, component: int, distance: np.ndarray, width: int) -> np.ndarray:
        """Coordinates in a component's frame, from new nodes' ``[landmarks, nodes]`` distances."""
        chosen = self.chosen[None, self.ptr[component] : self.ptr[component + 1]]
        scaling = Scaling(_squared(self.distance[: chosen.size], chosen)[0], width)
        placed = scaling.project(np.square(distance[: chosen.size].T))
        return np.pad(placed, [(0, 0), (0, width - placed.shape[1])])


def draw_landmarks(size: int, count: int) -> np.ndarray:
    """One offset from each of ``count`` equal stretches of the breadth-first order."""
    bounds = np.linspace(0, size, min(size, count) + 1).round().astype(np.int64)
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def _squared(rows: np.ndarray, bfs_ids: np.ndarray) -> np.ndarray:
    """Squared distances as ``[components, bfs_ids, landmarks]``."""
    return np.square(rows.take(bfs_ids, axis=1), dtype=np.float64).transpose(1, 2, 0)


class Scaling:
    """Classical scaling of ``[..., landmarks, landmarks]`` squared distances.

    ``spectrum`` holds all eigenvalues, largest first. An axis without a positive one stays 0.
    """

    def __init__(self, squared: np.ndarray, width: int) -> None:
        self._mean = squared.mean(-2, keepdims=True)
        gram = squared - self._mean
        gram -= gram.mean(-1, keepdims=True)
        gram *= -0.5
        values, vectors = np.linalg.eigh(gram)
        self.spectrum = values[..., ::-1]
        values, vectors = self.spectrum[..., None, :width], vectors[..., : -width - 1 : -1]
        # An eigenvector's sign is up to the machine, and a frame must not be.
        tilt = np.sqrt(np.arange(1, vectors.shape[-2] + 1)) @ vectors
        vectors = vectors * np.where(tilt < 0, -1, 1)[..., None, :]
        # Axes at the level of float32's rounding would only magnify it.
        real = values > 1e-6 * values[..., :1]
        self._projection = -0.5 * real * vectors / np.sqrt(np.where(real, values, 1))

    def project(self, squared: np.ndarray) -> np.ndarray:
        """Coordinates from ``[..., nodes, landmarks]`` squared distances."""
        return (squared - self._mean) @ self._projection
