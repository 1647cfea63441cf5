"""The paper's Batch-Kernel estimator: Eqs. 6 to 10 on the batch's block of the kernel."""

import math

import torch
from torch import Tensor

from pyg_ggae.loss.block import Block
from pyg_ggae.loss.kernel import fixed_kernel
from pyg_ggae.loss.ops.differences import metric_traces


def transitions(block: Block, bandwidth: float, dtype: torch.dtype) -> Tensor:
    """The ``[b, k]`` off-diagonal entries of P, where L = (4/h)·(P − I) is Eq. 7's Laplacian."""
    kernel = fixed_kernel(block.distance, bandwidth, dtype) * block.present
    inverse_degree = 1 / (1 + kernel.sum(1))
    # K̃_ij is K_ij / (d_i·d_j), but the factor 1 / d_i cancels when rows are scaled to sum 1.
    corrected = kernel * inverse_degree.index_select(0, block.index.flatten()).view_as(kernel)
    return corrected / (inverse_degree + corrected.sum(1))[:, None]


def distortion(z: Tensor, index: Tensor, transition: Tensor, bandwidth: float) -> Tensor:
    """tr(H_i² − 2H_i) for H_i = ½·Σ_j L_ij·(z_j − z_i)(z_j − z_i)ᵀ, Eqs. 8 and 10."""
    trace, square = metric_traces(z * math.sqrt(2 / bandwidth), index, transition)
    return square - 2 * trace


def batch_kernel(z: Tensor, block: Block, bandwidth: float) -> Tensor:
    return distortion(z, block.index, transitions(block, bandwidth, z.dtype), bandwidth)
