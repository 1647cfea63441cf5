"""The default weights of the terms."""

from typing import NamedTuple

from torch import Tensor

# The full weights. Their ratio trades near for far: on small worlds, this one keeps both scores
# about as well as a layout that is free to choose every coordinate.
_RANK, _GLOBAL = 0.7, 10.0
_SMALL_WORLD_RADIUS = 3.0  # in spacings; citation and social graphs measure 2 to 3


class Weights(NamedTuple):
    """r, w and p."""

    rank: float
    far: float
    precision: float


def default_weights(estimator: str, preserve: str, metric: str) -> Weights:
    if metric == "cosine":
        return Weights(1.0, 0.0, 0.0)
    if preserve == "neighbors":
        return Weights(1.0, 0.6, 0.0)
    if metric == "linf":  # its target has nearly true distances, which the other terms would spoil
        return Weights(0.0, 100.0, 0.0)
    if estimator == "stress":
        return Weights(_RANK, _GLOBAL, 2.0)
    return Weights(0.0, 4.0 if estimator == "normalized" else 0.0, 0.0)


def rank_share(target: Tensor, spacing: Tensor) -> float:
    """The part of the full r that suits a graph, from its nodes' ``target`` in units of length.

    The rank term's force grows as 1 / spacing, and the global term's as 1 / radius. At the full r,
    the layers of a large, folded sheet cannot pass through each other. Making up for the whole
    ratio would cost road networks their recall, so this takes its square root.
    """
    radius = float(target.cpu().norm(dim=1).double().square().mean().sqrt())
    full = _SMALL_WORLD_RADIUS * float(spacing.median())
    return (full / max(radius, full)) ** 0.5
