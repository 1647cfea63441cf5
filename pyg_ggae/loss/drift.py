"""Holds the scale of z steady when each batch shows only one region of the graph."""

import torch
from torch import Tensor

from pyg_ggae.loss.guard import has_values

_MEMORY = 0.95


class ScaleHolder:
    """Pulls a batch's scale towards that of recent batches.

    A loss that ignores scale compares regions only if they share a batch. The pull is the gradient
    of ln²(scale / running scale). It adds nothing to the value, which therefore still depends on
    the arguments alone.
    """

    def __init__(self) -> None:
        self._running = torch.tensor(torch.nan, device="cpu")

    def hold(self, loss: Tensor, scale: Tensor, needed: Tensor | bool) -> Tensor:
        real = torch.compiler.is_compiling() or has_values(loss)  # or it would spoil the memory
        if needed is False or not loss.requires_grad or not real:
            return loss
        usable = (scale > 0) & scale.isfinite() & needed
        level = torch.where(usable, scale, 1.0).log()
        running = self._running.to(level)
        error = torch.where(usable, level.detach() - running, 0.0).nan_to_num(0.0)
        updated = level.detach() - _MEMORY * error
        self._running = torch.where(usable, updated, running).float()
        return loss + 2 * error.clamp(-1, 1) * (level - level.detach())
