"""What the terms of one call share."""

from torch import Tensor

from pyg_ggae.loss.block import Block
from pyg_ggae.loss.kernel import LocalKernel, local_kernel
from pyg_ggae.loss.numerics import extent
from pyg_ggae.loss.ops.differences import pair_distances


class Step:
    """The rows ``z`` with their ``block``. The rest is computed when a term first asks for it.

    ``functools.cached_property`` would do, but ``torch.compile`` cannot trace its lock.
    """

    def __init__(self, z: Tensor, block: Block, bandwidth: float | None) -> None:
        self.z, self.block, self._bandwidth = z, block, bandwidth
        self._kernel: LocalKernel | None = None
        self._measured: tuple[Tensor, Tensor, Tensor] | None = None

    @property
    def kernel(self) -> LocalKernel:
        if self._kernel is None:
            self._kernel = local_kernel(self.block, self._bandwidth, self.z.dtype)
        return self._kernel

    @property
    def measured(self) -> tuple[Tensor, Tensor, Tensor]:
        """The size of z, z in that unit, and in it the ``[b, k]`` distances of the stored pairs."""
        if self._measured is None:
            size = extent(self.z)
            scaled = self.z / size
            self._measured = size, scaled, pair_distances(scaled, self.block.index)
        return self._measured
