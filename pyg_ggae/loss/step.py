"""What the terms of one call share."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from pyg_ggae._devices import send
from pyg_ggae.loss.block import Block
from pyg_ggae.loss.kernel import LocalKernel, local_kernel
from pyg_ggae.loss.numerics import extent
from pyg_ggae.loss.ops.differences import pair_distances

_T = TypeVar("_T")


class Target(NamedTuple):
    """The coordinates that a block's rows are compared with."""

    coordinates: Tensor  # [b, m], the widest axes first
    frame: Tensor | None  # [b] labels of the rows that move as one, or −1; None if all do
    num_frames: int  # a bound on the number of labels, −1 aside, that occur twice
    size: float | None = None  # the ``extent`` of all coordinates, if it is known


class Settings(NamedTuple):
    """Those of the loss that its terms read."""

    metric: str
    bandwidth: float | None
    temperature: float | None
    centered: bool
    training: bool


class Step:
    """The rows ``z`` with their ``block``. The rest is computed when a term first asks for it.

    ``functools.cached_property`` would do, but ``torch.compile`` cannot trace its lock.
    """

    def __init__(
        self, z: Tensor, block: Block, settings: Settings, find_target: Callable[[], Target]
    ) -> None:
        self.z, self.block, self.settings, self._find_target = z, block, settings, find_target
        self._shared: dict[str, Any] = {}

    def shared(self, name: str, compute: Callable[[], _T]) -> _T:
        """A result that several terms need, computed once."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    @property
    def kernel(self) -> LocalKernel:
        return self.block.constant(
            "kernel", lambda: local_kernel(self.block, self.settings.bandwidth, self.z.dtype)
        )

    @property
    def target(self) -> Target:
        return self.block.constant("target", self._find_target)

    @property
    def has_pairs(self) -> Tensor:
        return self.block.constant("has_pairs", lambda: self.block.present.any(1).any())

    @property
    def scaled(self) -> tuple[Tensor, Tensor]:
        """The size of z, and z in that unit, whose squares neither overflow nor underflow."""
        size = self.shared("size", lambda: extent(self.z))
        return size, self.shared("scaled", lambda: self.z / size)

    def distances(self, index: Tensor) -> Tensor:
        """The distances in the scaled z from each row to the rows in its row of ``index``."""
        return pair_distances(self.scaled[1], index, self.settings.metric)

    @property
    def near(self) -> tuple[Tensor, Tensor]:
        """The ``[b, k]`` ``distances`` of the stored pairs, and their squares."""
        distance = self.shared("near", lambda: self.distances(self.block.index))
        return distance, self.shared("squared", lambda: distance * distance)

    @property
    def draw(self) -> Tensor:
        """A 31-bit number for each row: random in training, and otherwise a hash of its node id."""
        return self.shared("draw", self._new_draw)

    def _new_draw(self) -> Tensor:
        size, device, n_id = self.z.size(0), self.z.device, self.block.n_id
        if self.settings.training:
            return torch.randint(2**31, (size,), device=device)
        mixed = torch.arange(size, device=device) if n_id is None else send(n_id, device)
        for factor in (0x2545F491, 0x2C1B3C6D, 0x297A2D39):
            mixed = ((mixed ^ (mixed >> 15)) * factor + 1) & (2**31 - 1)
        return mixed

    def groups(self, label: Tensor | None) -> Tensor:
        """``[b]`` labels, from ``label`` if it is given. Sampled pairs lie within a label.

        The label −1 takes no part. It goes to nodes without pairs, which may be held out, and to
        the repeats of a node.
        """
        takes_part = self.block.distance[:, 0] < torch.inf
        if self.block.is_first is not None:
            takes_part = takes_part & self.block.is_first
        if label is None:
            return takes_part.long() - 1
        return torch.where(takes_part, label, -1).long()
