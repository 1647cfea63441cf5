"""The paper's Laplacian-Slicing estimator, Eq. 18: a block of the whole graph's Laplacian."""

import torch
from torch import Tensor

from pyg_ggae.loss.batch_kernel import distortion
from pyg_ggae.loss.block import Block
from pyg_ggae.loss.numerics import divide


def laplacian_slicing(
    z: Tensor, block: Block, transition: Tensor, num_nodes: int, bandwidth: float, centered: bool
) -> Tensor:
    """Per-node distortion, given the block's whole rows of the full graph's ``transition``."""
    size = z.size(0)
    index, sliced = block.index, transition * block.present
    if block.sampled:
        # Eq. 18's factor assumes a uniform draw. Here each row is scaled back to its own sum.
        sliced = sliced * divide(transition.sum(1), sliced.sum(1))[:, None]
    else:
        sliced = sliced * ((num_nodes - 1) / max(size - 1, 1))
    if not centered:
        # The paper's form adds −½·r_i·z_i·z_iᵀ, r_i being the row's sum: a pair with the origin.
        z = torch.cat([z, z.new_zeros(1, z.size(1))])
        index = torch.cat([index, index.new_full((size, 1), size)], dim=1)
        sliced = torch.cat([sliced, (transition - sliced).sum(1, keepdim=True)], dim=1)
    return distortion(z, index, sliced, bandwidth)
