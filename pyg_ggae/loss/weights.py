"""The weights r and w of the rank term and the global term."""

import torch
from torch import Tensor

# The full weights. Their ratio trades near for far: on small worlds, this one keeps both scores
# about as well as a layout that is free to choose every coordinate.
_RANK, _GLOBAL = 0.7, 10.0
# The stress from which they apply. Small worlds and folded maps lie above it, and unfolded
# manifolds at a third of it or less, where the cube leaves under 4% of the weights.
_POOR_STRESS = 0.03
# They also rise over this range of the rank term, whose end is about that of a guess (ln 9). Stress
# cannot tell noise from a fit where all stored distances tie, since those of a wide z tie too.
_GOOD_RANK, _POOR_RANK = 1.0, 2.0


def default_weights(estimator: str, preserve: str) -> tuple[float | None, float | None]:
    """r and w, where ``None`` balances itself. That takes stress, which is 0 on an exact map."""
    if preserve == "neighbors":
        return 1.0, 0.6
    if estimator == "stress":
        return None, None
    return 0.0, 4.0 if estimator == "normalized" else 0.0


def balanced(
    local: Tensor, rank: Tensor, rank_weight: float | None, global_weight: float | None
) -> tuple[Tensor | float, Tensor | float]:
    """r and w for a step with these terms.

    Both terms have a bias: the rank term opens gaps between neighbourhoods, and the target swells
    holes. So they give way to the local term as that finds a map which fits.
    """
    by_stress, by_rank = (
        (local / _POOR_STRESS) ** 3,
        (rank - _GOOD_RANK) / (_POOR_RANK - _GOOD_RANK),
    )
    misfit = torch.maximum(by_stress, by_rank).detach().clamp(0, 1)
    return (
        _RANK * misfit if rank_weight is None else rank_weight,
        _GLOBAL * misfit if global_weight is None else global_weight,
    )
