"""The automatic bandwidth: how far apart the nodes are around each node."""

import numpy as np

from pyg_ggae._jit import in_threads, kernel

_NEIGHBORS = 10
_FLOOR = 0.1


def spacing(distance: np.ndarray) -> np.ndarray:
    """Per row of a table, the root mean square of its first ten distances above zero.

    It is at least a tenth of the median row's, so that near-duplicates cannot swamp the loss.
    """
    value = np.empty(len(distance), np.float32)
    in_threads(lambda a, b: _root_mean_square(distance[a:b], value[a:b]), len(value), 2**16)
    measured = value[value > 0]
    floor = _FLOOR * np.median(measured) if len(measured) else 1.0
    return np.maximum(value, floor, dtype=np.float32)


@kernel
def _root_mean_square(distance: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(distance)):
        total, count = 0.0, 0
        for j in range(distance.shape[1]):
            if count == _NEIGHBORS:
                break
            if 0 < distance[i, j] < np.inf:
                total += np.float64(distance[i, j]) ** 2
                count += 1
        out[i] = np.sqrt(total / max(count, 1))
