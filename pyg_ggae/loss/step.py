"""What the terms of one call share."""

import torch
from torch import Tensor

from pyg_ggae.loss.block import Block, send
from pyg_ggae.loss.kernel import LocalKernel, local_kernel
from pyg_ggae.loss.numerics import extent
from pyg_ggae.loss.ops.differences import pair_distances


class Step:
    """The rows ``z`` with their ``block``. The rest is computed when a term first asks for it.

    ``functools.cached_property`` would do, but ``torch.compile`` cannot trace its lock.
    """

    def __init__(self, z: Tensor, block: Block, bandwidth: float | None, training: bool) -> None:
        self.z, self.block, self.bandwidth, self._training = z, block, bandwidth, training
        self._kernel: LocalKernel | None = None
        self._measured: tuple[Tensor, Tensor, Tensor] | None = None
        self._draw: Tensor | None = None

    @property
    def kernel(self) -> LocalKernel:
        if self._kernel is None:
            self._kernel = local_kernel(self.block, self.bandwidth, self.z.dtype)
        return self._kernel

    @property
    def measured(self) -> tuple[Tensor, Tensor, Tensor]:
        """The size of z, z in that unit, and in it the ``[b, k]`` distances of the stored pairs."""
        if self._measured is None:
            size = extent(self.z)
            scaled = self.z / size
            self._measured = size, scaled, pair_distances(scaled, self.block.index)
        return self._measured

    @property
    def draw(self) -> Tensor:
        """A 31-bit number for each row: random in training, and otherwise a hash of its node id."""
        if self._draw is None:
            size, device, n_id = self.z.size(0), self.z.device, self.block.n_id
            if self._training:
                self._draw = torch.randint(2**31, (size,), device=device)
            else:
                mixed = torch.arange(size, device=device) if n_id is None else send(n_id, device)
                for factor in (0x2545F491, 0x2C1B3C6D, 0x297A2D39):
                    mixed = ((mixed ^ (mixed >> 15)) * factor + 1) & (2**31 - 1)
                self._draw = mixed
        return self._draw

    def groups(self, component: Tensor | None) -> Tensor:
        """``[b]`` labels, from ``component`` if it is given. Sampled pairs lie within a label.

        The label −1 takes no part. It goes to nodes without pairs, which may be held out, and to
        the repeats of a node.
        """
        takes_part = self.block.distance[:, 0].isfinite()
        if self.block.n_id is not None:
            n_id = send(self.block.n_id, self.z.device)
            ids, order = n_id.sort(stable=True)
            first = order.index_select(0, torch.searchsorted(ids, n_id))
            takes_part = takes_part & (first == torch.arange(n_id.size(0), device=n_id.device))
        return torch.where(takes_part, 0 if component is None else component, -1).long()
