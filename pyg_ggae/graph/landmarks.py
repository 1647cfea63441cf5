"""Landmark Isomap (de Silva and Tenenbaum), for every component of a graph at once."""

import numpy as np

from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.paths import Paths

WIDTH = 32
_BLOCK = 2**22  # numbers held at a time in float64


def landmark_coordinates(graph: Graph, num_landmarks: int | None = None) -> np.ndarray:
    """Float32 ``[N, WIDTH]`` coordinates whose distances approximate the graph's, best axes first.

    Each component has a frame of its own. It is searched from ``num_landmarks`` nodes drawn
    reproducibly, or from all if it has no more. The default is 256, falling to 64 on large graphs.
    """
    if num_landmarks is None:
        num_landmarks = int(np.clip(2**23 // max(graph.num_nodes, 1), 64, 256))
    _, order, ptr = graph.components
    sizes = np.diff(ptr)
    # Components of one size share their landmarks' offsets, and are solved as one stack.
    groups = [
        (ptr[:-1][sizes == size, None], size, _draw(size, num_landmarks))
        for size in np.unique(sizes[sizes > 1])
    ]
    sources = [
        np.concatenate([start[:, 0] + chosen[r] for start, _, chosen in groups if r < len(chosen)])
        for r in range(max((len(chosen) for *_, chosen in groups), default=0))
    ]
    distance = Paths(graph).distances(sources, np.float32, "Landmarks")

    out = np.zeros((graph.num_nodes, WIDTH), np.float32)
    for starts, size, chosen in groups:
        rows = distance[: len(chosen)]
        stack = max(1, _BLOCK // len(chosen) ** 2)
        for start in np.split(starts, range(stack, len(starts), stack)):
            mean, projection = _classical_scaling(_squared(rows, start + chosen))
            step = _BLOCK // (len(chosen) * len(start))
            for first in range(0, size, step):
                places = start + np.arange(first, min(first + step, size))
                placed = (_squared(rows, places) - mean) @ projection
                out[order[places], : placed.shape[-1]] = placed
    return out


def _draw(size: int, num_landmarks: int) -> np.ndarray:
    """One offset from each of ``num_landmarks`` equal stretches of the breadth-first order."""
    bounds = np.linspace(0, size, min(size, num_landmarks) + 1).round().astype(np.int64)
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def _squared(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Squared distances as ``[components, places, landmarks]``."""
    return np.square(rows.take(places, axis=1), dtype=np.float64).transpose(1, 2, 0)


def _classical_scaling(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(q - mean) @ projection`` places a node whose squared distances to the landmarks are q."""
    mean = squared.mean(1, keepdims=True)
    gram = squared - mean
    gram -= gram.mean(2, keepdims=True)
    values, vectors = np.linalg.eigh(-0.5 * gram)
    values, vectors = values[:, None, : -WIDTH - 1 : -1], vectors[:, :, : -WIDTH - 1 : -1]
    # Axes at the level of float32's rounding would only magnify it.
    real = values > 1e-6 * values[:, :, :1]
    return mean, -0.5 * real * vectors / np.sqrt(np.where(real, values, 1))
