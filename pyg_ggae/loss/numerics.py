"""Keeps the loss's arithmetic inside the precision and the range of float32."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor


def full_precision(z: Tensor) -> AbstractContextManager[Any]:
    """Turns autocast off."""
    return nullcontext() if z.is_meta else torch.autocast(z.device.type, enabled=False)


def extent(values: Tensor) -> Tensor:
    """A power of two near the spread of ``values``, so that dividing by it rounds nothing."""
    values = values.detach()
    spread = (values.amax(0) - values.amin(0)).amax()
    return torch.where(spread > 1e-30, spread.log2().round().exp2(), 1.0)


def divide(top: Tensor, bottom: Tensor) -> Tensor:
    """``top / bottom``, but 0 with a zero gradient where ``bottom`` vanishes."""
    return top / bottom.masked_fill(bottom < 1e-30, torch.inf)
