"""The two reductions of z_j − z_i that the estimators need, as differentiable torch operators.

They recompute the differences in the backward pass, so no tensor of size pairs × n is ever kept.
``chunked`` implements them for any device, and ``cpu.pairs`` faster for the CPU.
"""

from typing import Any

import torch
from torch import Tensor

from pyg_ggae._operators import with_cpu_form
from pyg_ggae.loss.ops import chunked
from pyg_ggae.loss.ops.cpu import pairs


def pair_distances(z: Tensor, index: Tensor, metric: str) -> Tensor:
    """``[b, k]`` distances ‖z[index[i, j]] − z[i]‖, with gradient 0 where they are 0."""
    return _PairDistances.apply(z, index, metric)


def metric_traces(z: Tensor, index: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """tr H_i and tr H_i² for H_i = Σ_j weight_ij·(z_j − z_i)(z_j − z_i)ᵀ, each ``[b]``."""
    return _MetricTraces.apply(z, index, weight).unbind(1)


def _like_z(z: Tensor, *_: Any) -> Tensor:
    return z.new_empty(z.shape)


_distances = with_cpu_form(
    chunked.distances, pairs.distances, lambda z, index, _: z.new_empty(index.shape)
)
_traces = with_cpu_form(
    chunked.traces, pairs.traces, lambda z, index, _: z.new_empty(index.size(0), 2)
)
_distances_backward = with_cpu_form(chunked.distances_backward, pairs.distances_backward, _like_z)
_traces_backward = with_cpu_form(chunked.traces_backward, pairs.traces_backward, _like_z)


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
        z, index, weight = ctx.saved_tensors
        return _traces_backward(z, index, weight, outer), None, None
