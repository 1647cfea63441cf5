"""Keeps the components of a graph out of each other's way."""

import numpy as np

GAP = 2  # between two components, in median spacings
_MOST_COMPARED = 2000  # components; more are always shelved


def apart(z: np.ndarray, component: np.ndarray, gap: float) -> np.ndarray:
    """``z``, or if the bounding boxes of two components meet, ``z`` with all of them shelved.

    The largest stays where it is.
    """
    order, sizes = np.argsort(component, kind="stable"), np.unique(component, return_counts=True)[1]
    bounds = np.append(0, sizes.cumsum())
    if len(sizes) <= _MOST_COMPARED:
        low, high = (end.reduceat(z[order, :2], bounds[:-1]) for end in (np.minimum, np.maximum))
        meet = (low[:, None] < high + gap / 4) & (low < high[:, None] + gap / 4)
        if meet.all(2).sum() == len(sizes):  # each box meets itself only
            return z
    packed, first = np.empty(z.shape), order[bounds[sizes.argmax()]]
    packed[order] = side_by_side(z[order], bounds, gap)
    return (packed - packed[first] + z[first]).astype(z.dtype)


def side_by_side(z: np.ndarray, bounds: np.ndarray, gap: float) -> np.ndarray:
    """Shelves the components' bounding boxes in the first two axes, the largest first.

    ``z`` is sorted by component, and ``bounds`` says where each begins. The result is in float64.
    """
    z = z.astype(np.float64)
    low, high = np.minimum.reduceat(z, bounds[:-1]), np.maximum.reduceat(z, bounds[:-1])
    box = (high - low)[:, :2] + gap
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
    z += np.repeat(shift, np.diff(bounds), axis=0)
    return z - np.median(z, axis=0)
