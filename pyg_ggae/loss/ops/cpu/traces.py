"""tr H, tr H² and their gradient for one row at a time, compiled for the CPU.

With a row's differences as the rows of D, and their weights in W, H = DᵀWD. With fewer pairs
than axes, DDᵀW is smaller and its powers have the same traces. So D is packed with its longer axis
last, and either matrix is a small symmetric product times a diagonal. The products are written out
in tiles, because BLAS is slow at this size and makes threads queue.
"""

from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled_simd, inline


class _Scratch(NamedTuple):
    """The arrays for one row. The matrices are padded with zeros to whole tiles."""

    ends: np.ndarray  # the other end of each pair
    diagonal: np.ndarray  # W, or ones where ``left`` holds the weights
    left: np.ndarray  # D, or DᵀW
    right: np.ndarray  # D, or Dᵀ
    small: np.ndarray  # left·rightᵀ


@compiled_simd
def row_traces(
    z: np.ndarray, index: np.ndarray, weight: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    _, diagonal, _, _, small = scratch = _scratch(z, index)
    for i in range(start, stop):
        count = _multiply(z, index, weight, i, scratch)
        for a in range(min(count, z.shape[1])):
            own, others = diagonal[a] * small[a, a], z.dtype.type(0)
            for b in range(a):
                others += diagonal[b] * small[a, b] * (diagonal[a] * small[a, b])
            out[i, 0] += own
            out[i, 1] += own * own + others + others


@compiled_simd
def row_traces_backward(
    z: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray,
    outer: np.ndarray,
    grad: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The gradient with respect to a difference d_j is w_j·(2·outer₀·I + 4·outer₁·H)·d_j."""
    ends, diagonal, left, pull, small = scratch = _scratch(z, index)
    width, two = z.shape[1], z.dtype.type(2)
    for i in range(start, stop):
        count = _multiply(z, index, weight, i, scratch)
        by_trace, by_square = two * outer[i, 0], two * two * outer[i, 1]
        for a in range(min(count, width)):
            for b in range(a + 1):
                small[a, b] = small[b, a] = (by_square * diagonal[a]) * (diagonal[b] * small[a, b])
            small[a, a] += by_trace * diagonal[a]
        _product(small, left, min(count, width), max(count, width), pull)
        if width < count:
            for c in range(width):
                total = z.dtype.type(0)
                for a in range(count):
                    grad[ends[a], c] += pull[c, a]
                    total += pull[c, a]
                grad[i, c] -= total
        else:
            for a in range(count):
                j = ends[a]
                for c in range(width):
                    grad[j, c] += pull[a, c]
                    grad[i, c] -= pull[a, c]


@inline
def _whole(size: int, tile: int) -> int:
    return (size + tile - 1) // tile * tile


@inline
def _scratch(z: np.ndarray, index: np.ndarray) -> _Scratch:
    k, width = index.shape[1], z.shape[1]
    side, length = _whole(min(k, width), 4), _whole(max(k, width), 8)
    left, right = np.zeros((side, length), z.dtype), np.zeros((side, length), z.dtype)
    small = np.zeros((side, side), z.dtype)
    return _Scratch(np.empty(k + 1, np.uint32), np.empty(k + 1, z.dtype), left, right, small)


@inline
def _multiply(
    z: np.ndarray, index: np.ndarray, weight: np.ndarray, i: int, scratch: _Scratch
) -> int:
    """Fills ``scratch`` from row i's pairs of non-zero weight, and counts them."""
    ends, diagonal, left, right, small = scratch
    count, width = 0, z.shape[1]
    for a in range(index.shape[1]):
        ends[np.uint32(count)], diagonal[np.uint32(count)] = index[i, a], weight[i, a]
        count += weight[i, a] != 0
    if width < count:
        for c in range(width):
            own = z[i, c]
            for a in range(count):
                step = z[ends[a], c] - own
                left[c, a], right[c, a] = diagonal[a] * step, step
        for c in range(width):
            diagonal[c] = 1
    else:
        for a in range(count):
            j = ends[a]
            for c in range(width):
                left[a, c] = right[a, c] = z[j, c] - z[i, c]
    side, length = min(count, width), max(count, width)
    for a in range(side):
        for c in range(length, _whole(length, 8)):
            left[a, c] = right[a, c] = 0
    _symmetric_product(left, right, side, length, small)
    return count


@inline
def _symmetric_product(
    x: np.ndarray, y: np.ndarray, side: int, length: int, out: np.ndarray
) -> None:
    """The lower triangle of x·yᵀ, in tiles of 2 × 4."""
    for pair in range((side + 1) // 2):
        a = 2 * pair
        for quad in range(a // 4 + 1):
            b = 4 * quad
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = out.dtype.type(0)
            for c in range(_whole(length, 8)):
                p, q = x[a, c], x[a + 1, c]
                y0, y1, y2, y3 = y[b, c], y[b + 1, c], y[b + 2, c], y[b + 3, c]
                s0, s1, s2, s3 = s0 + p * y0, s1 + p * y1, s2 + p * y2, s3 + p * y3
                t0, t1, t2, t3 = t0 + q * y0, t1 + q * y1, t2 + q * y2, t3 + q * y3
            out[a, b], out[a, b + 1], out[a, b + 2], out[a, b + 3] = s0, s1, s2, s3
            out[a + 1, b], out[a + 1, b + 1], out[a + 1, b + 2], out[a + 1, b + 3] = t0, t1, t2, t3


@inline
def _product(small: np.ndarray, x: np.ndarray, side: int, length: int, out: np.ndarray) -> None:
    """small·x, in tiles of 2 × 4."""
    for pair in range((side + 1) // 2):
        a = 2 * pair
        for b in range(side, _whole(side, 4)):
            small[a, b] = small[a + 1, b] = 0
        for c in range(_whole(length, 8)):
            out[a, c] = out[a + 1, c] = 0
        for quad in range((side + 3) // 4):
            b = 4 * quad
            s0, s1, s2, s3 = small[a, b], small[a, b + 1], small[a, b + 2], small[a, b + 3]
            t0, t1 = small[a + 1, b], small[a + 1, b + 1]
            t2, t3 = small[a + 1, b + 2], small[a + 1, b + 3]
            for c in range(_whole(length, 8)):
                x0, x1, x2, x3 = x[b, c], x[b + 1, c], x[b + 2, c], x[b + 3, c]
                out[a, c] += s0 * x0 + s1 * x1 + s2 * x2 + s3 * x3
                out[a + 1, c] += t0 * x0 + t1 * x1 + t2 * x2 + t3 * x3
