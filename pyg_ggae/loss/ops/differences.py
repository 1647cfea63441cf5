"""The two reductions of z_j − z_i that the estimators need, as differentiable torch operators.

They recompute the differences in the backward pass, so no tensor of size pairs × n is ever kept.
The code here runs on any device, a chunk of rows at a time. ``cpu.pairs`` is faster on the CPU.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pyg_ggae._checks import NORMS
from pyg_ggae._operators import with_cpu_form
from pyg_ggae.loss.numerics import full_precision
from pyg_ggae.loss.ops.cpu import pairs

CHUNK = 2**26  # numbers in a chunk's differences


def pair_distances(z: Tensor, index: Tensor, metric: str) -> Tensor:
    """``[b, k]`` distances ‖z[index[i, j]] − z[i]‖, with gradient 0 where they are 0."""
    return _PairDistances.apply(z, index, metric)


def metric_traces(z: Tensor, index: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """tr H_i and tr H_i² for H_i = Σ_j weight_ij·(z_j − z_i)(z_j − z_i)ᵀ, each ``[b]``."""
    return _MetricTraces.apply(z, index, weight).unbind(1)


def distances(z: Tensor, index: Tensor, metric: str) -> Tensor:
    parts = [torch.linalg.vector_norm(step, NORMS[metric], 2) for _, step in _differences(z, index)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def distances_backward(
    z: Tensor, index: Tensor, distance: Tensor, outer: Tensor, metric: str
) -> Tensor:
    grad, rate = z.new_zeros(z.shape), outer / torch.threshold(distance, 0, torch.inf)
    for rows, step in _differences(z, index):
        if metric == "linf":  # axes that tie for the largest share the gradient
            is_largest = step.abs() >= distance[rows, :, None]
            step = step.mul_(is_largest).div_(is_largest.sum(2, keepdim=True))
        _scatter(grad, index, rows, step.mul_(rate[rows, :, None]))
    return grad


def traces(z: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    out = z.new_empty(index.size(0), 2)
    for rows, step in _differences(z, index):
        small = _smaller_product(step * weight[rows, :, None], step)
        out[rows, 0] = small.diagonal(dim1=1, dim2=2).sum(1)
        out[rows, 1] = (small * small.mT).sum((1, 2))
    return out


def traces_backward(z: Tensor, index: Tensor, weight: Tensor, outer: Tensor) -> Tensor:
    grad = z.new_zeros(z.shape)
    with full_precision(z):
        for rows, step in _differences(z, index):
            weighted = step * weight[rows, :, None]
            small = _smaller_product(weighted, step) * (4 * outer[rows, 1, None, None])
            small.diagonal(dim1=1, dim2=2).add_(2 * outer[rows, :1])
            narrow = step.size(2) <= step.size(1)
            _scatter(grad, index, rows, weighted @ small if narrow else small @ weighted)
    return grad


def _smaller_product(weighted: Tensor, step: Tensor) -> Tensor:
    """H_i, or the k × k product of its factors, whose powers have the same traces."""
    return weighted.mT @ step if step.size(2) <= step.size(1) else weighted @ step.mT


def chunks(size: int, numbers_a_row: int) -> list[slice]:
    """Compiled code fuses the work on a row, and so needs no chunks to bound its memory."""
    if torch.compiler.is_compiling():
        return [slice(None)]
    height = max(1, CHUNK // numbers_a_row)
    return [slice(start, min(start + height, size)) for start in range(0, size, height)]


def _differences(z: Tensor, index: Tensor) -> Iterator[tuple[slice, Tensor]]:
    size, width = index.shape
    for rows in chunks(size, width * z.size(1)):
        ends = z.index_select(0, index[rows].flatten())
        yield rows, ends.view(-1, width, z.size(1)).sub_(z[rows, None])


def _scatter(grad: Tensor, index: Tensor, rows: slice, pull: Tensor) -> None:
    """Adds the gradient with respect to a chunk's differences to that with respect to z."""
    grad.index_add_(0, index[rows].flatten(), pull.flatten(0, 1))
    grad[rows].sub_(pull.sum(1))


def _like_z(z: Tensor, *_: Any) -> Tensor:
    return z.new_empty(z.shape)


_distances = with_cpu_form(distances, pairs.distances, lambda z, index, _: z.new_empty(index.shape))
_traces = with_cpu_form(traces, pairs.traces, lambda z, index, _: z.new_empty(index.size(0), 2))
_distances_backward = with_cpu_form(distances_backward, pairs.distances_backward, _like_z)
_traces_backward = with_cpu_form(traces_backward, pairs.traces_backward, _like_z)


class _PairDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, index: Tensor, metric: str) -> Tensor:
        distance, ctx.metric = _distances(z, index, metric), metric
        ctx.save_for_backward(z, index, distance)
        return distance

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        return _distances_backward(*ctx.saved_tensors, outer, ctx.metric), None, None


class _MetricTraces(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(z, index, weight)
        return _traces(z, index, weight)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        return _traces_backward(*ctx.saved_tensors, outer), None, None
