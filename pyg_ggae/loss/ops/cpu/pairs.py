"""The reductions of ``ops.differences``: one row at a time, skipping absent pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae._jit import compiled_bare, in_threads
from pyg_ggae.loss.ops.cpu.lanes import LANES, add_pull
from pyg_ggae.loss.ops.cpu.traces import row_traces, row_traces_backward

_THREAD_WORK = 2**23  # pairs × n that repay a thread, which must compete with torch's idle ones
_MOST_COPIES = 8  # of the gradient: each thread adds to its own


def distances(z: Tensor, index: Tensor, metric: str) -> Tensor:
    return _forward(partial(_row_distances, metric == "linf"), index.size(1), z, index)


def distances_backward(
    z: Tensor, index: Tensor, distance: Tensor, outer: Tensor, metric: str
) -> Tensor:
    spare = 0 if metric == "linf" else -z.size(1) % LANES  # add_pull takes whole vectors
    rows = partial(_row_distances_backward, metric == "linf")
    grad = _backward(rows, pad(z, (0, spare)) if spare else z, index, distance, outer)
    return grad[:, : z.size(1)].contiguous()


def traces(z: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return _forward(row_traces, 2, z, index, weight)


def traces_backward(z: Tensor, index: Tensor, weight: Tensor, outer: Tensor) -> Tensor:
    return _backward(row_traces_backward, z, index, weight, outer)


def _forward(rows: Callable[..., Any], width: int, *tensors: Tensor) -> Tensor:
    inputs = [tensor.detach().contiguous().numpy() for tensor in tensors]
    out = np.zeros((len(inputs[1]), width), inputs[0].dtype)
    in_threads(lambda a, b: rows(*inputs, out, a, b), len(out), _rows_a_thread(*inputs[:2]))
    return torch.from_numpy(out)


def _backward(rows: Callable[..., Any], *tensors: Tensor) -> Tensor:
    inputs, size = [tensor.detach().contiguous().numpy() for tensor in tensors], len(tensors[1])
    step = max(_rows_a_thread(*inputs[:2]), -(-size // _MOST_COPIES))
    copies = [tensors[0].new_zeros(tensors[0].shape) for _ in range(0, size, step)]
    in_threads(lambda a, b: rows(*inputs, copies[a // step].numpy(), a, b), size, step)
    for copy in copies[1:]:
        copies[0] += copy
    return copies[0]


def _rows_a_thread(z: np.ndarray, index: np.ndarray) -> int:
    threads = max(1, min(torch.get_num_threads(), index.size * z.shape[1] // _THREAD_WORK))
    return -(-len(index) // threads)


@compiled_bare
def _row_distances(
    is_linf: bool, z: np.ndarray, index: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for i in range(np.uint32(start), np.uint32(stop)):
        for a in range(index.shape[1]):
            j, largest, total = np.uint32(index[i, a]), out[i, a], out[i, a]
            if j != i and is_linf:
                for c in range(z.shape[1]):
                    largest = max(largest, abs(z[j, c] - z[i, c]))
                    total += z[j, c] - z[i, c]
                out[i, a] = largest if total == total else total  # max would hide a NaN
            elif j != i:
                for c in range(z.shape[1]):
                    total += (z[j, c] - z[i, c]) * (z[j, c] - z[i, c])
                out[i, a] = total
        if not is_linf:
            for a in range(index.shape[1]):
                out[i, a] = np.sqrt(out[i, a])


@compiled_bare
def _row_distances_backward(
    is_linf: bool,
    z: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
    outer: np.ndarray,
    grad: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = z.shape[1]
    for i in range(np.uint32(start), np.uint32(stop)):
        for a in range(index.shape[1]):
            if distance[i, a] == 0 or outer[i, a] == 0:
                continue
            j, factor = np.uint32(index[i, a]), outer[i, a] / distance[i, a]
            if is_linf:  # axes that tie for the largest share the gradient
                largest, ties = distance[i, a], 0
                for c in range(width):
                    ties += abs(z[j, c] - z[i, c]) == largest
                factor = outer[i, a] / largest / z.dtype.type(ties)
                for c in range(width):
                    step = z[j, c] - z[i, c]
                    pull = factor * step * z.dtype.type(abs(step) == largest)
                    grad[j, c] += pull
                    grad[i, c] -= pull
            else:
                for c in range(width // LANES):
                    add_pull(z, grad, i * width + c * LANES, j * width + c * LANES, factor)
