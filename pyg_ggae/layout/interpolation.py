"""Places a new point in a finished embedding, among the nodes that are nearest to it."""

import numpy as np

_RIDGE = 0.01  # keeps the weights small where the near nodes lie nearly in a line or a plane


def placed(z: np.ndarray, nearest: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Rows for new points, from their ``[m, k]`` ``nearest`` rows of ``z``.

    ``gram`` is ``[m, k, k]``: the inner products of the steps from a point to its nearest. An
    infinite entry on the diagonal stands for no node.

    Where ``z`` is torn, the nearest lie far apart in it, and their mean would lie near none. So
    only those close to their medoid count. The point is written as a weighted mean of those, as
    in locally linear embedding (Roweis and Saul, 2000), and gets the same mean of their rows. The
    worse that mean rebuilds the point, as with many noisy features, the nearer it stays to the
    medoid.
    """
    rows, squared = z[nearest].astype(np.float64), gram.diagonal(0, 1, 2)
    is_there = np.isfinite(squared)
    unit = squared.max(1, where=is_there, initial=1e-300, keepdims=True)
    squared = np.maximum(squared / unit, 1e-12)
    rows -= rows[:, :1].copy()
    inner = rows @ rows.swapaxes(1, 2)
    norms = inner.diagonal(0, 1, 2)
    gaps = np.sqrt(np.abs(norms[:, None] + norms[..., None] - 2 * inner))
    # The nearest in the features have most of the say, and the root keeps far rows from ruling.
    costs = (np.sqrt(gaps) / squared[:, None] ** 4).sum(2)
    medoid = np.arange(len(rows)), np.where(is_there, costs, np.inf).argmin(1)
    gap = np.where(is_there, gaps[medoid], np.nan)
    counts = gap <= 1.5 * np.nanquantile(gap, 0.25, 1, keepdims=True)  # in a plane, about half

    gram = np.where(counts[:, None] & counts[..., None], gram / unit[..., None], 0)
    ridge = np.where(counts, _RIDGE * squared, 1)[:, None] * np.eye(nearest.shape[1])
    weight = np.linalg.solve(gram + ridge, counts[..., None].astype(np.float64))
    weight /= weight.sum(1, keepdims=True)
    mean, error = (weight * rows).sum(1), (weight * (gram @ weight)).sum(1)
    doubt = np.sqrt(np.clip(error / squared[medoid][:, None], 0, 1))
    return z[nearest[:, 0]] + (mean + doubt * (rows[medoid] - mean)).astype(z.dtype)
