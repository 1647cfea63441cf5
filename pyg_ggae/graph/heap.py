"""A binary min-heap on two arrays, for the compiled searches."""

import numpy as np

from pyg_ggae._jit import inline


@inline
def sift_up(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> None:
    """Adds an entry to a heap that holds ``size`` entries so far."""
    at = size
    while at and keys[(at - 1) >> 1] > key:
        keys[at], items[at] = keys[(at - 1) >> 1], items[(at - 1) >> 1]
        at = (at - 1) >> 1
    keys[at], items[at] = key, item


@inline
def sift_down(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> None:
    """Replaces the top entry. The new one sinks below its equals, so that ties take turns."""
    at, child = 0, 1
    while child < size:
        child += (child + 1 < size) & (keys[child + 1] < keys[child])
        if keys[child] > key:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item
