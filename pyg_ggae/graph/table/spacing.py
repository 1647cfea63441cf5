"""The automatic bandwidth: how far apart the nodes are around each node."""

import numpy as np
from torch import Tensor

from pyg_ggae._jit import compiled_bare, in_threads

# NEIGHBORS is how many nearest nodes set a node's spacing, are its positives in the rank term, and
# count for recall. To absorb rounding, a distance within a factor 1 + TIE of the last counts too.
NEIGHBORS, TIE = 10, 1e-6
_FLOOR = 0.1  # of the median spacing; below it a clump would outweigh the rest of the graph
_DUPLICATE, _RANK = 0.01, 32  # a node at this share of the distance of the 32nd is a near-duplicate


def nearest_ten(distance: Tensor) -> Tensor:
    """Marks the ten nearest in each row of a table, and those that tie with the tenth."""
    return distance <= distance[:, :NEIGHBORS][:, -1:] * (1 + TIE)


def spacing(distance: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Per row of a table, the root mean square of its first ten distances.

    A tiny spacing would give near-duplicates most of the loss. So distances of at most a hundredth
    of the row's 32nd are skipped, and values below a tenth of the median are mirrored about that
    floor, up to the median. If all rows hold only duplicates, the median is the edges' ``length``.
    """
    value = np.empty(len(distance), np.float32)
    in_threads(lambda a, b: _root_mean_square(distance[a:b], value[a:b]), len(value), 2**16)
    measured = value[value > 0] if value.any() else length[length > 0]
    median = np.median(measured) if len(measured) else np.float32(1)
    mirrored = median * (_FLOOR**2 / np.maximum(value / median, _FLOOR**2))
    return np.maximum(value, mirrored, dtype=np.float32)


@compiled_bare
def _root_mean_square(distance: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(distance)):
        total, count, least = 0.0, 0, 0.0
        for j in range(min(_RANK, distance.shape[1]) - 1, -1, -1):
            if distance[i, j] < np.inf:
                least = _DUPLICATE * distance[i, j]
                break
        for j in range(distance.shape[1]):
            if count == NEIGHBORS:
                break
            if least < distance[i, j] < np.inf:
                total += np.float64(distance[i, j]) ** 2
                count += 1
        out[i] = np.sqrt(total / max(count, 1))
