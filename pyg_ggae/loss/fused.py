"""The reductions of ``differences`` for the CPU: one row at a time, skipping absent pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads, inline, vector_kernel

_THREAD_WORK = 2**21  # pairs × n that repay starting a thread
_MOST_COPIES = 8  # of the gradient: each thread adds to its own
_BLAS_WORK = 1024  # multiplications in a row's product that repay a BLAS call


def distances(z: Tensor, index: Tensor) -> Tensor:
    return _forward(_distances, z.new_zeros(index.shape), z, index)


def distances_backward(z: Tensor, index: Tensor, rate: Tensor) -> Tensor:
    return _backward(_distances_backward, z, index, rate)


def traces(z: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return _forward(_traces, z.new_zeros(index.size(0), 2), z, index, weight)


def traces_backward(z: Tensor, index: Tensor, weight: Tensor, outer: Tensor) -> Tensor:
    return _backward(_traces_backward, z, index, weight, outer)


def _forward(rows: Callable[..., Any], out: Tensor, *inputs: Tensor) -> Tensor:
    arrays, step = _prepare(inputs, torch.get_num_threads())
    result = out.numpy()
    in_threads(lambda start, stop: rows(*arrays, result, start, stop), len(result), step)
    return out


def _backward(rows: Callable[..., Any], *inputs: Tensor) -> Tensor:
    arrays, step = _prepare(inputs, min(torch.get_num_threads(), _MOST_COPIES))
    size = len(arrays[1])
    copies = [np.zeros(arrays[0].shape, arrays[0].dtype) for _ in range(0, size, step)]
    in_threads(lambda start, stop: rows(*arrays, copies[start // step], start, stop), size, step)
    for copy in copies[1:]:
        copies[0] += copy
    return torch.from_numpy(copies[0])


def _prepare(inputs: tuple[Tensor, ...], threads: int) -> tuple[list[np.ndarray], int]:
    """The inputs as arrays, and how many rows a thread takes."""
    z, index = inputs[:2]
    threads = max(1, min(threads, index.numel() * z.size(1) // _THREAD_WORK))
    return [value.detach().contiguous().numpy() for value in inputs], -(-len(index) // threads)


@vector_kernel
def _distances(z: np.ndarray, index: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        for a in range(index.shape[1]):
            j, total = index[i, a], out[i, a]
            if j != i:
                for c in range(z.shape[1]):
                    total += (z[j, c] - z[i, c]) * (z[j, c] - z[i, c])
                out[i, a] = np.sqrt(total)


@vector_kernel
def _distances_backward(
    z: np.ndarray, index: np.ndarray, rate: np.ndarray, grad: np.ndarray, start: int, stop: int
) -> None:
    for i in range(start, stop):
        for a in range(index.shape[1]):
            j, factor = index[i, a], rate[i, a]
            if j != i:
                for c in range(z.shape[1]):
                    pull = factor * (z[j, c] - z[i, c])
                    grad[j, c] += pull
                    grad[i, c] -= pull


@vector_kernel
def _traces(
    z: np.ndarray, index: np.ndarray, weight: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    ends, step, weighted, scratch = _workspace(z, index)
    for i in range(start, stop):
        count = _gather(z, index, weight, i, ends, step, weighted)
        side = _smaller_product(weighted, step, count, scratch)
        trace = square = out[i, 0]
        for a in range(side):
            trace += scratch[a * side + a]
            for b in range(side):
                square += scratch[a * side + b] * scratch[b * side + a]
        out[i, 0], out[i, 1] = trace, square


@vector_kernel
def _traces_backward(
    z: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray,
    outer: np.ndarray,
    grad: np.ndarray,
    start: int,
    stop: int,
) -> None:
    ends, step, weighted, scratch = _workspace(z, index)
    width = z.shape[1]
    for i in range(start, stop):
        count = _gather(z, index, weight, i, ends, step, weighted)
        side = _smaller_product(weighted, step, count, scratch)
        factor = z.dtype.type(4) * outer[i, 1]
        for a in range(side * side):
            scratch[a] *= factor
        for a in range(side):
            scratch[a * side + a] += 2 * outer[i, 0]
        # The pulls on the pairs overwrite their differences.
        if count * width * side >= _BLAS_WORK:
            small = scratch[: side * side].reshape(side, side)
            if width <= count:
                np.dot(weighted[:count], small, step[:count])
            else:
                np.dot(small, weighted[:count], step[:count])
        else:
            for a in range(count):
                for c in range(width):
                    total = z.dtype.type(0)
                    for b in range(side):
                        if width <= count:
                            total += weighted[a, b] * scratch[b * side + c]
                        else:
                            total += scratch[a * side + b] * weighted[b, c]
                    step[a, c] = total
        for a in range(count):
            for c in range(width):
                grad[ends[a], c] += step[a, c]
            for c in range(width):
                grad[i, c] -= step[a, c]


@inline
def _workspace(z: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, ...]:
    shape = index.shape[1], z.shape[1]
    step, weighted = np.empty(shape, z.dtype), np.empty(shape, z.dtype)
    return np.empty(shape[0], np.int64), step, weighted, np.empty(min(shape) ** 2, z.dtype)


@inline
def _gather(
    z: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray,
    i: int,
    ends: np.ndarray,
    step: np.ndarray,
    weighted: np.ndarray,
) -> int:
    """Packs row i's pairs of non-zero weight into the workspace, and counts them."""
    count = 0
    for a in range(index.shape[1]):
        j, factor = index[i, a], weight[i, a]
        if factor != 0:
            ends[count] = j
            for c in range(z.shape[1]):
                difference = z[j, c] - z[i, c]
                step[count, c], weighted[count, c] = difference, factor * difference
            count += 1
    return count


@inline
def _smaller_product(weighted: np.ndarray, step: np.ndarray, count: int, out: np.ndarray) -> int:
    """Writes H_i, or the product of its factors in the other order, and returns its side."""
    width = step.shape[1]
    side = min(width, count)
    if count * width * side >= _BLAS_WORK:
        small = out[: side * side].reshape(side, side)
        if width <= count:
            np.dot(weighted[:count].T, step[:count], small)
        else:
            np.dot(weighted[:count], step[:count].T, small)
    else:
        for a in range(side):
            for b in range(side):
                total = step.dtype.type(0)
                if width <= count:
                    for c in range(count):
                        total += weighted[c, a] * step[c, b]
                else:
                    for c in range(width):
                        total += weighted[a, c] * step[b, c]
                out[a * side + b] = total
    return side
