"""Checks that need a tensor's values, made during the first few steps.

They are custom operators, so ``torch.compile`` keeps them and fake tensors pass through. After
the first steps they no longer wait for a GPU.
"""

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from pyg_ggae._operators import operator

_CALLS = 5
_LEAST_PAIRS = 0.1  # per node


def has_values(tensor: Tensor) -> bool:
    """False while the code is only being traced."""
    return not (torch.compiler.is_compiling() or tensor.is_meta or is_fake(tensor))


def new_tally() -> Tensor:
    """The calls, nodes and pairs seen so far."""
    return torch.zeros(3, dtype=torch.int64, device="cpu")


def _refuse(values: Tensor, bad: Tensor, tally: Tensor, message: str) -> Tensor:
    """Hands on ``values``, or raises ``message`` formatted with the first that is ``bad``."""
    if (bad.is_cpu or tally.numpy()[0] < _CALLS) and bad.any():
        raise ValueError(message.format(values[bad][0].tolist()))
    return values.clone()


def _count_pairs(
    present: Tensor, distance: Tensor, reach: float, sampled: bool, tally: Tensor
) -> None:
    """Raises if the first calls together held almost no pairs within ``reach``.

    A loader that ``sampled`` neighbours may bring as few as it likes, but must bring some.
    """
    seen = tally.numpy()
    if seen[0] >= _CALLS:
        return
    visible = distance < reach
    seen += [1, int(visible.any(1).sum()), int((present & visible).sum())]
    calls, nodes, pairs = seen.tolist()
    if calls == _CALLS and pairs <= (0 if sampled else _LEAST_PAIRS * nodes):
        seen[:] = 0
        raise RuntimeError(
            f"The first {calls} batches held almost no pairs of near nodes ({pairs} pairs for "
            f"{nodes} nodes), so the loss has nothing to learn from. Draw batches with "
            "pyg_ggae.GeodesicLoader, which keeps neighbours together, or make the batches, k or "
            "the bandwidth larger."
        )


refuse = operator(_refuse, lambda values, *_: torch.empty_like(values))
count_pairs = operator(_count_pairs, lambda *_: None, mutates=("tally",))
