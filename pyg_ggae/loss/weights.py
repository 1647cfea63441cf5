"""The weights of the rank term and the global term."""

from torch import Tensor

_RANK, _GLOBAL = 0.3, 10.0
_MISFIT, _POWER = 0.03, 2


def default_weights(estimator: str, preserve: str) -> tuple[float | None, float | None]:
    """r and w, where ``None`` balances itself. Only stress is 0 on every exact map."""
    if preserve == "neighbors":
        return 1.0, 1.0
    if estimator == "stress":
        return None, None
    return 0.0, 4.0 if estimator == "normalized" else 0.0


def balanced(
    local: Tensor, rank_weight: float | None, global_weight: float | None
) -> tuple[Tensor | float, Tensor | float]:
    """r and w for a step with this local term."""
    misfit = (local.detach() / _MISFIT).clamp(0, 1) ** _POWER
    return (
        _RANK * misfit if rank_weight is None else rank_weight,
        _GLOBAL * misfit if global_weight is None else global_weight,
    )
