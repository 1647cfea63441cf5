"""The batch kernel: from a block's distances to the weights of its pairs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_ggae.loss.block import Block
from pyg_ggae.loss.numerics import NEGLIGIBLE

REACH = 18.0  # the δ²/h beyond which the kernel, below 2e-8, no longer shows in float32
CUTOFF = 30.0  # beyond this it is set to 0, before subnormal numbers can slow the CPU down
# Rows are divided by their second moment, which near-duplicates would bring close to 0. This floor
# is just under the moment of a row with one neighbour.
LEAST_MOMENT = 0.3


class LocalKernel(NamedTuple):
    """The kernel with a bandwidth h_i per node. Lengths are in units of the row's own √h_i."""

    weight: Tensor  # [b, k] K_ij, 0 for absent pairs
    ratio: Tensor  # [b, k] δ_ij / √h_i
    moment: Tensor  # [b] Σ_j K_ij δ_ij² / h_i over the pairs in the batch
    full_moment: Tensor  # [b] the same over the whole row, floored
    unfloored: Tensor  # [b] and before the floor
    unit: Tensor  # the least √h_i, a length
    shrink: Tensor  # [b] unit / √h_i


def gaussian(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 6 for ``ratio`` = δ / √h: exp(−ratio²), and ratio². ``ratio`` is capped in place."""
    squared = ratio.clamp_(max=math.sqrt(CUTOFF + 1)).square()
    return torch.threshold_(squared.neg().exp_(), math.exp(-CUTOFF), 0.0), squared


def _widths(block: Block, bandwidth: float | None, dtype: torch.dtype) -> Tensor:
    """√h_i for each row."""
    width = block.spacing.to(dtype)
    return width if bandwidth is None else torch.full_like(width, math.sqrt(bandwidth))


def kernel_weights(block: Block, bandwidth: float | None) -> Tensor:
    """The ``weight`` of ``local_kernel`` alone, in float32."""
    weight = gaussian(block.distance / _widths(block, bandwidth, torch.float32)[:, None])[0]
    return weight if block.n_id is None else weight * block.present


def local_kernel(block: Block, bandwidth: float | None, dtype: torch.dtype) -> LocalKernel:
    width = _widths(block, bandwidth, dtype)
    ratio = block.distance / width[:, None]
    weight, squared = gaussian(ratio)
    moment = unfloored = (weight * squared).sum(1)
    if block.n_id is not None:
        weight = weight * block.present
        moment = (weight * squared).sum(1)
    if bandwidth is not None:  # a moment's size now depends on h, so the floor follows the median
        floor = 0.1 * unfloored.masked_fill(unfloored == 0, torch.nan).nanmedian()
        full_moment = unfloored.maximum(floor.nan_to_num(1.0))
    else:
        full_moment = unfloored.clamp(min=LEAST_MOMENT)
    # A row without pairs has no length of its own, so it must not set the unit.
    unit = torch.where(moment > 0, width, 1 / NEGLIGIBLE).amin()
    shrink = (unit / width).clamp_(NEGLIGIBLE, 1)
    return LocalKernel(weight, ratio, moment, full_moment, unfloored, unit, shrink)
