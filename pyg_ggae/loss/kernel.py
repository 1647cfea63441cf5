"""The batch kernel: from a block's distances to the weights of its pairs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_ggae.loss.block import Block

REACH = 18.0  # the δ²/h beyond which the kernel, below 2e-8, no longer shows in float32
_CUTOFF = 30.0  # beyond this it is set to 0, before subnormal numbers can slow the CPU down
# Just under the second moment of a row with one neighbour. Rows below it are near-duplicates.
_LEAST_MOMENT = 0.3


class LocalKernel(NamedTuple):
    """The kernel with a bandwidth h_i per node. Lengths are in units of the row's own √h_i."""

    weight: Tensor  # [b, k] K_ij, 0 for absent pairs
    ratio: Tensor  # [b, k] δ_ij / √h_i
    moment: Tensor  # [b] Σ_j K_ij δ_ij² / h_i over the pairs in the batch
    full_moment: Tensor  # [b] the same over the whole row, floored
    trust: Tensor  # [b] 1, or less by as much as the floor raised it
    unit: Tensor  # the least √h_i, a length
    shrink: Tensor  # [b] unit / √h_i


def gaussian(exponent: Tensor) -> Tensor:
    """exp(−exponent), exactly 0 far out."""
    weight = exponent.clamp(max=_CUTOFF + 1).neg_().exp_()
    return torch.threshold_(weight, math.exp(-_CUTOFF), 0.0)


def fixed_kernel(distance: Tensor, bandwidth: float, dtype: torch.dtype) -> Tensor:
    """The paper's K_ij = exp(−δ_ij² / h), Eq. 6."""
    return gaussian((distance.to(dtype) / math.sqrt(bandwidth)).square_())


def local_kernel(block: Block, bandwidth: float | None, dtype: torch.dtype) -> LocalKernel:
    width = block.spacing.to(dtype)
    if bandwidth is not None:
        width = torch.full_like(width, math.sqrt(bandwidth))
    ratio = (block.distance / width[:, None]).clamp_(max=math.sqrt(_CUTOFF + 1))
    squared = ratio.square()
    weight = gaussian(squared)
    moment = unfloored = (weight * squared).sum(1)
    if block.n_id is not None:
        weight = weight * block.present
        moment = (weight * squared).sum(1)
    if bandwidth is not None:  # a moment's size now depends on h, so the floor follows the median
        floor = 0.1 * unfloored.masked_fill(unfloored == 0, torch.nan).nanmedian()
        full_moment = unfloored.maximum(floor.nan_to_num(1.0))
    else:
        full_moment = unfloored.clamp(min=_LEAST_MOMENT)
    # A row without pairs has no length of its own, so it must not set the unit.
    unit = torch.where(moment > 0, width, width.max()).min()
    shrink = (unit / width).clamp(1e-30, 1)
    return LocalKernel(weight, ratio, moment, full_moment, unfloored / full_moment, unit, shrink)
