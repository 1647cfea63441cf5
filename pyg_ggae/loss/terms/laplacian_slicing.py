"""The paper's Laplacian-Slicing estimator, Eq. 18: a block of the whole graph's Laplacian."""

import torch
from torch import Tensor

from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loss.block import Block, pick, table_block
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.terms.batch_kernel import distortion, transitions


class LaplacianSlicing:
    """Holds the whole graph's transition matrix, and gives the per-node distortion of a block."""

    def __init__(self, table: Geodesics, bandwidth: float, centered: bool) -> None:
        self._transition = transitions(table_block(table, table.device), bandwidth, torch.float32)
        self._bandwidth, self._centered = bandwidth, centered

    def move_to(self, device: torch.device) -> None:
        self._transition = self._transition.to(device)

    def __call__(self, z: Tensor, block: Block) -> Tensor:
        transition = pick(self._transition, block.n_id, z.device).to(z.dtype)
        size = z.size(0)
        index, sliced = block.index, transition * block.present
        if block.sampled:
            # Eq. 18's factor assumes a uniform draw. Here a row is scaled back to its own sum.
            sliced = sliced * divide(transition.sum(1), sliced.sum(1))[:, None]
        else:
            sliced = sliced * ((len(self._transition) - 1) / max(size - 1, 1))
        if not self._centered:
            # The paper's form adds −½·r_i·z_i·z_iᵀ, for the row's sum r_i: a pair with the origin.
            z = torch.cat([z, z.new_zeros(1, z.size(1))])
            index = torch.cat([index, index.new_full((size, 1), size)], dim=1)
            sliced = torch.cat([sliced, (transition - sliced).sum(1, keepdim=True)], dim=1)
        return distortion(z, index, sliced, self._bandwidth)
