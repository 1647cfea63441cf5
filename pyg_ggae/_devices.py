"""Keeps the host from waiting for a GPU, and its own tensors off it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

_P = ParamSpec("_P")
_T = TypeVar("_T")
_AWAITED = ("cpu", "meta", "mps")  # on Apple's MPS, an unawaited copy could read freed memory


def send(values: Tensor, device: torch.device | str) -> Tensor:
    """``values.to(device)``, without the wait for earlier work that unpinned memory would cause."""
    device = torch.device(device)
    if not values.is_cpu or device.type in _AWAITED:
        return values.to(device)
    pinned = values if torch.compiler.is_compiling() else values.contiguous().pin_memory()
    return pinned.to(device, non_blocking=True)


def as_numpy(values: object) -> np.ndarray:
    """Any tensor or array as an array. NumPy lacks bfloat16, so that becomes float32."""
    if isinstance(values, Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values)


def as_float64(values: object) -> np.ndarray:
    return np.asarray(as_numpy(values), np.float64)


def with_cpu_as_default(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Keeps a call's own ids and masks on the CPU, whatever ``torch.set_default_device`` says."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        is_cpu = torch.get_default_device().type == "cpu"
        with nullcontext() if is_cpu else torch.device("cpu"):  # which slows each operation down
            return function(*args, **kwargs)

    return call


@contextmanager
def without_autocast() -> Iterator[None]:
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def beside_mps(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """``function(values)``, by way of the CPU for Apple's MPS, which lacks that function."""
    return function(values.cpu() if values.device.type == "mps" else values).to(values.device)
