"""``"stress"`` with one weight on every data set, as the worst of its runs."""

from benchmarks.paper import figures
from benchmarks.paper.comparisons import HIGHER_IS_BETTER, SCORES
from benchmarks.paper.study import run
from benchmarks.paper.tasks import Case, load

_ALPHA = 3
_ROWS = {
    "Swiss roll": (Case("swiss_roll"), "stress"),
    "85% dropped": (Case("swiss_roll", "drop", 0.85), "stress"),
    "85% dropped, k = 3": (Case("swiss_roll", "drop", 0.85), "stress, k=3"),
    "90% dropped, scaffold": (Case("swiss_roll", "drop", 0.9), "stress, scaffold"),
    "dSprites": (Case("dsprites"), "stress"),
    "dSprites, L1": (Case("dsprites", "norm", 1), "stress"),
    "Rotating MNIST": (Case("rotating_mnist"), "stress"),
    "Robot arm": (Case("robot_arm"), "stress"),
}


def targets(runner, budget):
    seeds = range(budget.runs)
    found = runner.map(run, [(*key, budget, _ALPHA, s) for key in _ROWS.values() for s in seeds])
    rows, panels = [], []
    for label, key in _ROWS.items():
        runs, test = [found[*key, budget, _ALPHA, s] for s in seeds], load(key[0], budget).test[0]
        worst = [
            f"{(min if name in HIGHER_IS_BETTER else max)(r[name] for r in runs):{form}}"
            for name, form in SCORES.items()
        ]
        rows.append([label, f"{test.num_nodes:,}", *worst])
        panels.append((label, min(runs, key=lambda r: r["knn"])["z"], test))
    title = f"GGAE with stress and α = {_ALPHA}. Budget: {budget.name}; the worst of {len(seeds)}."
    runner.write(f"{budget.name}/targets", title, ["data", "unseen points", *SCORES], rows)
    figures.latent_grid(runner.folder / budget.name / "targets.png", panels, 4)
