"""What ``fit`` records, and when it stops early."""

from typing import Any

import numpy as np

_TIE = 0.03  # within which a later check counts as the better, since it has had a lower rate
_PROGRESS = 0.05  # the fall of the training loss that shows that the model is still learning


class History(list[float]):
    """The loss of each step, as a list.

    Attributes:
        terms: Each step's unweighted terms, by name: ``"recon"`` and a baseline's ``"penalty"``,
            and those of the geometry loss that have a weight.
        validation: The loss of the validation nodes, by the number of finished steps.
    """

    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {"loss": [], "terms": {}, "validation": []}
        super().__init__(saved["loss"])
        self.terms: dict[str, list[float]] = saved["terms"]
        self.validation: dict[int, float] = dict(saved["validation"])

    @property
    def best_step(self) -> int:
        """The number of steps after which the model had the weights that it is left with."""
        least = min(self.validation.values(), default=0)
        good = (step for step, loss in self.validation.items() if loss <= least + _TIE * abs(least))
        return max(good, default=len(self))

    def __repr__(self) -> str:
        size = f"steps={len(self)}" + (f", loss={self[-1]:.3g}" if self else "")
        return f"History({size}, best_step={self.best_step}, terms={[*self.terms]})"

    def to_dict(self) -> dict[str, Any]:
        return {"loss": list(self), "terms": self.terms, "validation": [*self.validation.items()]}


def overfitting_checks(history: History, interval: int) -> int:
    """How many checks since the best found a clearly lower training loss, and yet no new best.

    Checks without such a fall do not count: at a high rate both losses stall, and they fall again
    as the rate does.
    """
    last = max(history.validation, default=0)
    losses = {
        step: np.mean(history[: len(history) - (last - step)][-interval:])
        for step in history.validation
    }
    best = history.best_step
    return sum(
        step > best and loss < losses[best] - _PROGRESS * abs(losses[best])
        for step, loss in losses.items()
    )
