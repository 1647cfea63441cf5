"""Registers functions as torch operators, which ``torch.compile`` and fake tensors treat whole."""

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("pyg_ggae", "FRAGMENT")


def operator(
    function: Callable[..., Any],
    fake: Callable[..., Any],
    cpu: Callable[..., Any] | None = None,
    mutates: tuple[str, ...] = (),
) -> Callable[..., Any]:
    """``function`` runs on any device without a ``cpu`` of its own; ``fake`` gives the shapes.

    ``torch.library.custom_op`` does the same, at several times the cost per call.
    """
    name = function.__name__.lstrip("_")
    _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=mutates))
    _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    if cpu is not None:
        _LIBRARY.impl(name, cpu, "CPU")
    torch.library.register_fake(f"pyg_ggae::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.pyg_ggae, name).default
