"""The weights r and w of the rank term and the global term."""

import torch
from torch import Tensor

Scalar = Tensor | float  # the compiled form of the loss works in numbers

# The full weights. Their ratio trades near for far: on small worlds, this one keeps both scores
# about as well as a layout that is free to choose every coordinate.
_RANK, _GLOBAL = 0.7, 10.0
# The stress from which they apply. Small worlds and folded maps lie above it, and unfolded
# manifolds at a third of it or less, where the cube leaves under 4% of the weights.
_POOR_STRESS = 0.03
# They also rise as the rank term goes from this to 1 more, which is about that of a guess (ln 9).
# Stress cannot tell noise from a fit where all stored distances tie, as those of a wide z tie too.
_GOOD_RANK = 1.0


def default_weights(
    estimator: str, preserve: str, metric: str
) -> tuple[float | None, float | None]:
    """r and w, where ``None`` balances itself. That takes stress, which is 0 on an exact map."""
    if metric == "cosine":
        return 1.0, 0.0
    if preserve == "neighbors":
        return 1.0, 0.6
    if metric == "linf":  # its target has true distances, and so no bias to give way for
        return 0.0, 100.0
    if estimator == "stress":
        return None, None
    return 0.0, 4.0 if estimator == "normalized" else 0.0


def balanced(
    local: Scalar | None,
    rank: Scalar | None,
    rank_weight: float | None,
    global_weight: float | None,
) -> tuple[Scalar, Scalar]:
    """r and w for a step with these terms, as tensors or as numbers.

    Both terms have a bias: the rank term opens gaps between neighbourhoods, and the target swells
    holes. So they give way to the local term as that finds a map which fits.
    """
    if rank_weight is not None and global_weight is not None:
        return rank_weight, global_weight
    assert local is not None
    assert rank is not None
    misfit: Scalar
    if isinstance(local, Tensor) and isinstance(rank, Tensor):
        by_stress = (local.detach() / _POOR_STRESS) ** 3
        misfit = torch.maximum(by_stress, rank.detach() - _GOOD_RANK).clamp_(max=1)
    else:
        misfit = min(max((local / _POOR_STRESS) ** 3, rank - _GOOD_RANK), 1.0)
    return (
        _RANK * misfit if rank_weight is None else rank_weight,
        _GLOBAL * misfit if global_weight is None else global_weight,
    )
