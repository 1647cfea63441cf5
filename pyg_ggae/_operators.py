"""Registers functions as torch operators, which ``torch.compile`` and fake tensors treat whole."""

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("pyg_ggae", "FRAGMENT")
# Older releases of torch lack the tag.
_NOT_FOR_CUDA_GRAPHS = [getattr(torch.Tag, n) for n in dir(torch.Tag) if n == "cudagraph_unsafe"]


def operator(
    function: Callable[..., Any],
    fake: Callable[..., Any],
    mutates: tuple[str, ...] = (),
    reads_values: bool = False,
) -> Callable[..., Any]:
    """``function`` as an operator, for which ``fake`` gives the shapes.

    One that ``reads_values`` on the host is kept out of compiled CUDA graphs.
    ``torch.library.custom_op`` does the same, at several times the cost per call.
    """
    name = function.__name__.lstrip("_")
    tags = _NOT_FOR_CUDA_GRAPHS if reads_values else []
    _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=mutates), tags=tags)
    _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"pyg_ggae::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.pyg_ggae, name).default


def with_cpu_form(
    function: Callable[..., Any], cpu: Callable[..., Any], fake: Callable[..., Any]
) -> Callable[..., Any]:
    """``function``, but ``cpu`` if its first argument is on the CPU.

    Only ``cpu`` hides in an operator, so that ``torch.compile`` can fuse the code for a GPU.
    """
    on_cpu = operator(cpu, fake)
    return lambda first, *rest: (on_cpu if first.is_cpu else function)(first, *rest)
