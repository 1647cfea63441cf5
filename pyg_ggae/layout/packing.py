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
    Isolated nodes take a margin.
    """
    z, is_alone = z.astype(np.float64), np.diff(bounds) == 1
    if z.shape[1] > 1 and is_alone.any() and not is_alone.all():
        rows = is_alone.repeat(np.diff(bounds))
        z[~rows] = side_by_side(z[~rows], np.append(0, np.diff(bounds)[~is_alone].cumsum()), gap)
        z[rows] = 0
        z[rows, :2] = _margin(z[~rows, :2], int(rows.sum()), gap)
        return z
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


def _margin(others: np.ndarray, count: int, gap: float) -> np.ndarray:
    """Places in rows below the ``others``, on a tenth of their area at most, in no order."""
    side = np.ptp(others, axis=0).max() or gap
    pitch = min(gap, side * np.sqrt(0.1 / count))
    row, column = np.divmod(np.random.default_rng(0).permutation(count), 1 + int(side / pitch))
    return others.min(0) + pitch * np.stack([column, -1 - row], axis=1)
