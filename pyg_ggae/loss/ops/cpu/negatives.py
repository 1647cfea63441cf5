"""The search of ``ops.negatives`` for each row's nearest, one bucket at a time.

A squared distance is not negative, so its bits sort as it does. With a column's number in the last
of those bits, the nearest column is the least of some integers, which vector instructions find.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import aligned_zeros, compiled_bare, in_threads

NEAREST, BUCKET = 8, 256  # negatives a row, and the most rows among which they are the nearest
_BUCKETS_A_TASK = 16  # fewer would cost more to hand to a thread than to search
_STRIDE = BUCKET + 16  # of the scratch rows, which a power of two would crowd in the cache


class _Rows(NamedTuple):
    """The arguments of ``nearest_in_buckets``."""

    z: np.ndarray
    pairs: np.ndarray
    positive: np.ndarray
    group: np.ndarray
    order: np.ndarray  # [b] the row in each slot
    slot: np.ndarray  # [b] the slot of each row


class _Scratch(NamedTuple):
    """A bucket's rows, less its first row, since products of far-away points would cancel."""

    rows: np.ndarray  # [BUCKET, n + 1]; the last column is their squared norm
    columns: np.ndarray  # [n + 1, _STRIDE], the same transposed
    squared: np.ndarray  # [4 × _STRIDE], the squared distances from four rows to all
    keys: np.ndarray  # the same memory, as unsigned integers


def nearest_in_buckets(
    z: Tensor, index: Tensor, positive: Tensor, group: Tensor, order: Tensor
) -> Tensor:
    parts = z, index, positive, group, order, torch.empty_like(order)
    rows = _Rows._make(part.contiguous().numpy() for part in parts)
    out = np.empty((len(z), NEAREST), np.int32)
    rows.slot[rows.order] = np.arange(len(z))
    count = -(-len(z) // BUCKET)
    in_threads(lambda a, b: _search(rows, out, _scratch(rows.z), a, b), count, _BUCKETS_A_TASK)
    return torch.from_numpy(out)


def _scratch(z: np.ndarray) -> _Scratch:
    width = -(-z.shape[1] // 4) * 4 + 1  # the axes come in fours
    memory = aligned_zeros((width + 4, _STRIDE), z.dtype)
    squared, rows = memory[width:].ravel(), np.zeros((BUCKET, width), z.dtype)
    return _Scratch(rows, memory[:width], squared, squared.view(f"u{z.itemsize}"))


@compiled_bare
def _write_keys(scratch: _Scratch, i: int, width: int) -> None:
    """Writes the keys of four rows from the i-th, for the first ``width`` columns."""
    rows, columns, squared, keys = scratch
    last, unsigned, factor = rows.shape[1] - 1, keys.dtype.type, rows.dtype.type(-2)
    for a in range(4):
        own = rows[i + a, last]
        for b in range(width):
            squared[a * _STRIDE + b] = columns[last, b] + own
    for quad in range(last // 4):
        c, j, k, m = 4 * quad, i + 1, i + 2, i + 3
        i0, i1, i2, i3 = rows[i, c], rows[i, c + 1], rows[i, c + 2], rows[i, c + 3]
        j0, j1, j2, j3 = rows[j, c], rows[j, c + 1], rows[j, c + 2], rows[j, c + 3]
        k0, k1, k2, k3 = rows[k, c], rows[k, c + 1], rows[k, c + 2], rows[k, c + 3]
        m0, m1, m2, m3 = rows[m, c], rows[m, c + 1], rows[m, c + 2], rows[m, c + 3]
        for b in range(width):
            p, q, r, s = columns[c, b], columns[c + 1, b], columns[c + 2, b], columns[c + 3, b]
            squared[b] += factor * (i0 * p + i1 * q + i2 * r + i3 * s)
            squared[b + _STRIDE] += factor * (j0 * p + j1 * q + j2 * r + j3 * s)
            squared[b + 2 * _STRIDE] += factor * (k0 * p + k1 * q + k2 * r + k3 * s)
            squared[b + 3 * _STRIDE] += factor * (m0 * p + m1 * q + m2 * r + m3 * s)
    # Without the sign, which rounding may have set, and without the bits of the column.
    kept = unsigned(unsigned(-1) >> unsigned(1)) - unsigned(BUCKET - 1)
    for a in range(4):
        for b in range(width):
            keys[a * _STRIDE + b] = (keys[a * _STRIDE + b] & kept) | unsigned(b)


@compiled_bare
def _least(keys: np.ndarray, start: int, count: int, floor: np.int64) -> np.int64:
    """The least key of at least ``floor``. Those below it wrap round, and are out of the way."""
    unsigned = keys.dtype.type
    least = unsigned(-1)
    for b in range(count):
        least = min(least, unsigned(keys[np.uint64(start + b)] - unsigned(floor)))
    return np.int64(unsigned(least + unsigned(floor)))


@compiled_bare
def _search(given: _Rows, out: np.ndarray, scratch: _Scratch, start: int, stop: int) -> None:
    z, pairs, positive, group, order, slot = given
    rows, columns, squared, keys = scratch
    squared[0] = np.inf
    barred = np.int64(keys[0])
    for bucket in range(start, stop):
        first = bucket * BUCKET
        size, origin = min(BUCKET, len(z) - first), order[first]
        for b in range(size):
            i, total = order[first + b], z.dtype.type(0)
            for c in range(z.shape[1]):
                rows[b, c] = z[i, c] - z[origin, c]
                total += rows[b, c] * rows[b, c]
            rows[b, rows.shape[1] - 1] = total
        for c in range(rows.shape[1]):
            for b in range(size):
                columns[c, b] = rows[b, c]
        low = high = 0  # the columns of the row's own group, by which the rows are sorted
        for a in range(size):
            if a % 4 == 0:
                _write_keys(scratch, a, (size + 63) // 64 * 64)
            i, at, floor = order[first + a], a % 4 * _STRIDE, np.int64(0)
            if a == high:
                low = a
                while high < size and group[order[first + high]] == group[i]:
                    high += 1
            for column in range(pairs.shape[1]):
                other = np.uint64(slot[np.uint32(pairs[i, column])] - first)
                is_barred = positive[i, column] & (other < np.uint64(BUCKET))
                keys[np.uint64(at) + (other if is_barred else np.uint64(BUCKET))] = barred
            keys[at + a] = barred
            span = (high - low + 63) // 64 * 64 if low == 0 else high - low  # in whole vectors
            for b in range(high, low + span):
                keys[at + b] = barred
            for turn in range(NEAREST):
                least = _least(keys, at + low, span, floor)
                is_found = (least < barred) & (group[i] >= 0)
                out[i, turn] = order[first + least % BUCKET] if is_found else i
                floor = least + is_found
