"""Keeps the loss's arithmetic inside the precision and the range of float32."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

NEGLIGIBLE = 1e-30  # what is safe to divide by in float32, with room for the quotient to grow
WITHOUT_TF32 = ("cpu", "mps")


def full_precision(z: Tensor) -> AbstractContextManager[Any]:
    """Turns autocast off."""
    if z.is_meta or not torch.is_autocast_enabled(z.device.type):
        return nullcontext()
    return torch.autocast(z.device.type, enabled=False)


def safe_from_tf32(values: Tensor) -> Tensor:
    """``values`` in a type whose matrix products their device does not round to three digits."""
    return values if values.device.type in WITHOUT_TF32 else values.double()


def extent(values: Tensor) -> Tensor:
    """A power of two near the range of ``values``, so that dividing by it rounds nothing."""
    reach = (values.detach() - values.detach()[:1]).abs_().amax()
    return torch.threshold(reach, NEGLIGIBLE, 1.0).log2().round().exp2()


class FirstOrder(torch.autograd.Function):
    """Hands on its argument, and refuses to prepare a second derivative."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "Only the cosine form of the loss has second derivatives. Take this gradient "
                "without create_graph=True, or use metric='cosine'."
            )
        return outer


def divide(top: Tensor | float, bottom: Tensor) -> Tensor:
    """``top / bottom``, but 0 with a zero gradient where ``bottom`` vanishes."""
    return top / torch.threshold(bottom, NEGLIGIBLE, torch.inf)
