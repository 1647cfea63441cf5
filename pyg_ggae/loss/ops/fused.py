"""The reductions of ``differences`` for the CPU: one row at a time, skipping absent pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads, vector_kernel
from pyg_ggae.loss.ops.row_kernels import row_traces, row_traces_backward

_THREAD_WORK = 2**24  # pairs × n that repay starting a thread
_MOST_COPIES = 8  # of the gradient: each thread adds to its own


def distances(z: Tensor, index: Tensor) -> Tensor:
    return _forward(_distances, z.new_zeros(index.shape), z, index)


def distances_backward(z: Tensor, index: Tensor, rate: Tensor) -> Tensor:
    return _backward(_distances_backward, z, index, rate)


def traces(z: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return _forward(row_traces, z.new_zeros(index.size(0), 2), z, index, weight)


def traces_backward(z: Tensor, index: Tensor, weight: Tensor, outer: Tensor) -> Tensor:
    return _backward(row_traces_backward, z, index, weight, outer)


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
