"""How much data, network and training every method gets."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Budget:
    name: str
    steps: int
    runs: int = 3
    trials: int = 3  # weights tried on validation data
    roll_points: tuple = (10_000, 1000)  # to train on, and to score
    digits: tuple = (500, 100)  # sequences, likewise
    arcs: tuple = (150, 50)
    paper_steps: dict = field(default_factory=dict, compare=False)

    @property
    def as_published(self):
        """Whether it has the paper's networks, batches and constant rate."""
        return bool(self.paper_steps)


_FULL = {"roll_points": (14_285, 2857), "digits": (3642, 100)}
_PAPER_STEPS = {"swiss_roll": 75_000, "dsprites": 60_000}
BUDGETS = {
    budget.name: budget
    for budget in (
        Budget("smoke", 2, runs=1, trials=1, roll_points=(300, 50), digits=(3, 2), arcs=(5, 2)),
        Budget("quick", 400, runs=1),
        Budget("long", 3000, trials=0, **_FULL),  # with the weights that "quick" chose
        Budget("paper", 36_500, trials=5, paper_steps=_PAPER_STEPS, **_FULL),
    )
}
