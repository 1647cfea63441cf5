"""The weights r and w of the rank term and the global term."""

from torch import Tensor

# The full weights. Their ratio trades near for far: on small worlds, this one keeps both scores
# about as well as a layout that is free to choose every coordinate.
_RANK, _GLOBAL = 0.7, 10.0
# The stress from which they apply. Small worlds and folded maps lie above it, and unfolded
# manifolds at a third of it or less, where the cube leaves under 4% of the weights.
_MISFIT = 0.03


def default_weights(estimator: str, preserve: str) -> tuple[float | None, float | None]:
    """r and w, where ``None`` balances itself. That takes stress, which is 0 on an exact map."""
    if preserve == "neighbors":
        return 1.0, 0.6
    if estimator == "stress":
        return None, None
    return 0.0, 4.0 if estimator == "normalized" else 0.0


def balanced(
    local: Tensor, rank_weight: float | None, global_weight: float | None
) -> tuple[Tensor | float, Tensor | float]:
    """r and w for a step with this local term.

    Both terms have a bias: the rank term opens gaps between neighbourhoods, and the target swells
    holes. So they give way to the local term as that finds a map which fits.
    """
    misfit = (local.detach() / _MISFIT).clamp(0, 1) ** 3
    return (
        _RANK * misfit if rank_weight is None else rank_weight,
        _GLOBAL * misfit if global_weight is None else global_weight,
    )
