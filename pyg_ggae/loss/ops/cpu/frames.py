"""``ops.rotation.turned_in_tiles`` a frame at a time, so that a small frame costs little."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import compiled_bare

_SWEEPS = 12  # at most; the error falls quadratically


def turned(
    target: Tensor, z: Tensor, order: Tensor, members: Tensor, first: Tensor, num_frames: int
) -> Tensor:
    given = [part.detach().contiguous().numpy() for part in (target, z, order, members)]
    out, shape = np.zeros_like(given[1]), (target.size(1), z.size(1))
    _turn(*given, np.empty(shape, out.dtype), np.empty((shape[0], sum(shape))), out)
    return torch.from_numpy(out)


@compiled_bare
def _turn(
    target: np.ndarray,
    z: np.ndarray,
    order: np.ndarray,
    members: np.ndarray,
    matrix: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    start, width = 0, z.shape[1]
    while start < len(z):
        stop, used = start + members[order[start]], 0
        for i in order[start:stop]:  # the target of a small frame ends in columns of zeros
            for a in range(used, target.shape[1]):
                used = a + 1 if target[i, a] != 0 else used
        for a in range(used):
            for c in range(width):
                matrix[a, c] = 0
        for i in order[start:stop]:
            for a in range(used):
                own = target[i, a]
                for c in range(width):
                    matrix[a, c] += own * z[i, c]
        _make_rotation(matrix, used, rows)
        for i in order[start:stop]:
            for a in range(used):
                own = target[i, a]
                for c in range(width):
                    out[i, c] += own * matrix[a, c]
        start = stop


@compiled_bare
def _make_rotation(matrix: np.ndarray, used: int, rows: np.ndarray) -> None:
    """Replaces the first rows of ``matrix`` by their U·Vᵀ, with one-sided Jacobi (Hestenes, 1958).

    ``rows`` starts as [M, I]. Pairs of them are turned until it is [Σ·Vᵀ, Uᵀ].
    """
    width, total = matrix.shape[1], 0.0
    for a in range(used):
        for c in range(width + used):
            rows[a, c] = matrix[a, c] if c < width else c - width == a
        for c in range(width):
            total, matrix[a, c] = total + rows[a, c] ** 2, 0
    for _ in range(_SWEEPS):
        worst = 0.0
        for a in range(used):
            for b in range(a):
                aa = bb = ab = 0.0
                for c in range(width):
                    p, q = rows[a, c], rows[b, c]
                    aa, bb, ab = aa + p * p, bb + q * q, ab + p * q
                if min(aa, bb) > 1e-14 * total and ab * ab > 1e-18 * aa * bb:
                    worst, gap = max(worst, ab * ab / (aa * bb)), bb - aa
                    slope = 2 * ab / (gap + np.copysign(np.sqrt(gap * gap + 4 * ab * ab), gap))
                    cos = 1 / np.sqrt(1 + slope * slope)
                    for c in range(width + used):
                        p, q = rows[a, c], rows[b, c]
                        rows[a, c], rows[b, c] = cos * (p - slope * q), cos * (q + slope * p)
        if worst < 1e-8:
            break
    for a in range(used):
        squared = 0.0
        for c in range(width):
            squared += rows[a, c] ** 2
        for b in range(used if squared > 1e-14 * total else 0):  # less is rounding
            factor = rows[a, width + b] / np.sqrt(squared)
            for c in range(width):
                matrix[b, c] += factor * rows[a, c]
