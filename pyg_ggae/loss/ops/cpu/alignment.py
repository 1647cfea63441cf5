"""The global term with its gradient, one component at a time, each at the cost of its own size."""

from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import aligned_zeros, compiled_bare, in_threads
from pyg_ggae.loss.numerics import NEGLIGIBLE, array_extent

_BLOCK = 256  # rows whose products are summed apart, so that long sums keep their precision
_MOST_SWEEPS = 30  # about six suffice, but NaN never converges
_ROWS_A_TASK = 2048


class _Components(NamedTuple):
    """Sorted by component, and centred within each."""

    z: np.ndarray  # [b, n]
    target: np.ndarray  # [b, m]
    turned: np.ndarray  # [b, n] the target, at its best rotation
    order: np.ndarray  # [b] their positions in the batch
    bounds: np.ndarray  # [C + 1], where each component begins; rows of none come before the first


class _Scratch(NamedTuple):
    cross: np.ndarray  # [m, n]
    work: np.ndarray  # [m, n]
    mixing: np.ndarray  # [m, n], of which m columns are used
    squares: np.ndarray  # [n], likewise


class Alignment:
    """``terms.alignment.misalignment``, as its ``value``, for a target no wider than ``z``."""

    def __init__(
        self, z: np.ndarray, target: np.ndarray, frame: np.ndarray | None, turns: bool
    ) -> None:
        z, target = np.ascontiguousarray(z), np.ascontiguousarray(target)
        order, bounds = np.arange(len(z)), np.array([0, len(z)])
        if frame is not None:
            order = frame.argsort()
            labels = frame[order]
            starts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
            bounds = np.concatenate([[0], starts, [len(z)]])[int(labels[0] < 0) :]
        both = aligned_zeros((2, *z.shape), z.dtype)
        unit = array_extent(z)
        sums = np.empty(z.shape[1])
        self._rows = rows = _Components(both[0], np.empty_like(target), both[1], order, bounds)
        size = _center(z, 1 / unit, rows, sums, rows.z)
        target_unit = array_extent(target)
        spread = _center(target, 1 / target_unit, rows, sums, rows.target)
        self.value, self._best, self._slope = float(spread > 0), 0.0, 0.0
        if size and spread:
            fit = _turn(rows) if turns else _copy(rows)
            self._best, self._slope = fit / size, 2 * fit / size / spread / unit
            self.value = max(1 - self._best * fit / spread, 0.0)
        self.scale = self._best * target_unit / unit  # from z to the target

    def add_gradient(self, amount: float, out: np.ndarray) -> None:
        _add_residuals(self._rows, self._best, amount * self._slope, out)


def _turn(rows: _Components) -> float:
    """Fills ``turned``, and returns its inner product with ``z``."""
    count = len(rows.bounds) - 1
    fits, step = np.zeros(count), -(-count * _ROWS_A_TASK // len(rows.z))
    in_threads(lambda a, b: _turn_targets(rows, _scratch(rows), fits, a, b), count, step)
    return float(fits.sum())


def _copy(rows: _Components) -> float:
    """The same, without a rotation."""
    start = rows.bounds[0]
    rows.turned[start:] = rows.target[start:]
    return float(np.einsum("ij,ij->i", rows.turned, rows.z).sum(dtype=np.float64))


def _scratch(rows: _Components) -> _Scratch:
    m, n = rows.target.shape[1], rows.z.shape[1]
    memory = aligned_zeros((3 * m + 1, n), rows.z.dtype)
    return _Scratch(memory[:m], memory[m : 2 * m], memory[2 * m : 3 * m], memory[-1])


@compiled_bare
def _center(
    values: np.ndarray, factor: float, rows: _Components, mean: np.ndarray, out: np.ndarray
) -> float:
    """Writes the rows in ``order``, less their component's mean, and returns the sum of squares."""
    real, width = values.dtype.type, values.shape[1]
    order, bounds, total, scale = rows.order, rows.bounds, 0.0, real(factor)
    for part in range(len(bounds) - 1):
        start, stop = bounds[part], bounds[part + 1]
        for c in range(width):
            mean[c] = 0
        for at in range(start, stop):  # less the first row, which is exact for constant ones
            i, first = order[at], order[start]
            for c in range(width):
                out[at, c] = (values[i, c] - values[first, c]) * scale
                mean[c] += out[at, c]
        share = 1 / (stop - start)
        for at in range(start, stop):
            squares = real(0)
            for c in range(width):
                out[at, c] -= real(mean[c] * share)
                squares += out[at, c] * out[at, c]
            total += squares
    return total


@compiled_bare
def _add_residuals(rows: _Components, best: float, amount: float, out: np.ndarray) -> None:
    z, _, turned, order, bounds = rows
    factor, scale = z.dtype.type(amount), z.dtype.type(best)
    for at in range(np.uint32(bounds[0]), np.uint32(len(z))):
        i = np.uint32(order[at])
        for c in range(z.shape[1]):
            out[i, c] += factor * (scale * z[at, c] - turned[at, c])


@compiled_bare
def _turn_targets(
    rows: _Components, scratch: _Scratch, fits: np.ndarray, start: int, stop: int
) -> None:
    """Writes each component's Y·Q, for its best rotation Q, and the nuclear norm of its YᵀZ."""
    z, y, out, _, bounds = rows
    cross, work, mixing, squares = scratch
    n, top = z.shape[1], np.int64(0)  # not a literal, which would be compiled apart
    for part in range(start, stop):
        first, last = bounds[part], bounds[part + 1]
        axes = _fewest_axes(y, first, last, mixing)
        _clear(cross, axes)
        for low in range(first, last, _BLOCK):
            _clear(work, axes)
            _add_product(work, top, y[low : min(low + _BLOCK, last), :axes].T, z, low)
            for a in range(axes):
                for c in range(n):
                    cross[a, c] += work[a, c]
        fits[part] = _singular_vectors(cross, mixing, squares, axes)
        _clear(work, axes)
        _add_product(work, top, mixing[:axes, :axes].T, cross, top)
        _add_product(out, first, y[first:last, :axes], work, top)


@compiled_bare
def _clear(matrix: np.ndarray, rows: int) -> None:
    for a in range(rows):
        for c in range(matrix.shape[1]):
            matrix[a, c] = 0


@compiled_bare
def _add_product(out: np.ndarray, top: int, left: np.ndarray, right: np.ndarray, low: int) -> None:
    """``out[top:] += left @ right[low:]``. BLAS is slow at this size, and makes threads queue."""
    count, zero = left.shape[1], out.dtype.type(0)
    for quad in range((count + 3) // 4):
        a = 4 * quad
        b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
        s, t, u, v = np.uint64(low + a), np.uint64(low + b), np.uint64(low + c), np.uint64(low + d)
        for row in range(len(left)):
            p, q = left[row, a], left[row, b] if b > a else zero
            r, w = left[row, c] if c > b else zero, left[row, d] if d > c else zero
            at = np.uint64(top + row)
            for e in range(out.shape[1]):
                out[at, e] += p * right[s, e] + q * right[t, e] + r * right[u, e] + w * right[v, e]


@compiled_bare
def _fewest_axes(y: np.ndarray, first: int, last: int, basis: np.ndarray) -> int:
    """Turns some centred rows of ``y`` into as few of its first axes as it can. Counts those."""
    real, used, size = y.dtype.type, 0, last - first
    for i in range(first, min(last, first + _BLOCK)):
        for c in range(y.shape[1]):
            used = max(used, c + 1 if y[i, c] != 0 else 0)
    if size > used:
        return used if size <= _BLOCK else y.shape[1]
    axes = 0
    for i in range(first, last):  # Gram-Schmidt, in which the last row adds no axis
        for c in range(used):
            basis[axes, c], y[i, c] = y[i, c], 0
        for a in range(axes + (i < last - 1)):
            dot = real(0)
            for c in range(used):
                dot += basis[a, c] * basis[axes, c]
            if a < axes:
                y[i, a] = dot
                for c in range(used):
                    basis[axes, c] -= dot * basis[a, c]
            elif dot > NEGLIGIBLE:
                y[i, a] = np.sqrt(dot)
                for c in range(used):
                    basis[a, c] /= y[i, a]
                axes += 1
    return axes


@compiled_bare
def _singular_vectors(
    matrix: np.ndarray, mixing: np.ndarray, squares: np.ndarray, rows: int
) -> float:
    """The nuclear norm of the first ``rows``, by Jacobi's rotations (Hestenes, 1958).

    They become orthonormal, and ``mixing.T @ matrix`` is the rotation nearest to what they were.
    """
    real, width = matrix.dtype.type, matrix.shape[1]
    columns = min((rows + 15) // 16 * 16, width)  # of mixing, in whole vectors
    precision = real(2.0 ** (-23 if matrix.itemsize == 4 else -52))
    _clear(mixing, rows)
    for p in range(rows):
        mixing[p, p] = 1
    worst = real(1)  # the greatest squared cosine between two rows, which a sweep about squares
    for sweep in range(_MOST_SWEEPS + 1):
        total = real(0)
        for p in range(rows):
            own = real(0)
            for c in range(width):
                own += matrix[p, c] * matrix[p, c]
            squares[p], total = own, total + own
        noise = total * precision * precision
        if worst * worst < precision or sweep == _MOST_SWEEPS:
            break
        worst = real(0)
        for gap in range(1, rows):  # in this order, successive rotations share no row
            for p in range(rows - gap):
                q, dot = p + gap, real(0)
                for c in range(width):
                    dot += matrix[p, c] * matrix[q, c]
                cosine = dot / squares[p] * (dot / squares[q])
                if not (cosine > precision * precision and min(squares[p], squares[q]) > noise):
                    continue
                worst, ratio = max(worst, cosine), (squares[q] - squares[p]) / (dot + dot)
                tan = real(1) / (ratio + np.copysign(np.sqrt(real(1) + ratio * ratio), ratio))
                cos = real(1) / np.sqrt(real(1) + tan * tan)
                squares[p], squares[q] = squares[p] - tan * dot, squares[q] + tan * dot
                for c in range(width):
                    u, v = matrix[p, c], matrix[q, c]
                    matrix[p, c], matrix[q, c] = cos * (u - tan * v), cos * (v + tan * u)
                for c in range(columns):
                    u, v = mixing[p, c], mixing[q, c]
                    mixing[p, c], mixing[q, c] = cos * (u - tan * v), cos * (v + tan * u)
    norm = 0.0
    for p in range(rows):
        norm += np.sqrt(squares[p])
        factor = real(1) / np.sqrt(squares[p]) if squares[p] > noise else real(0)
        for c in range(width):
            matrix[p, c] *= factor
    return norm
