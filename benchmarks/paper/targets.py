"""The paper's rows with the default loss and ``fit``, each as the worst of its runs."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.paper import figures
from benchmarks.paper.comparisons import HIGHER_IS_BETTER, SCORES
from benchmarks.paper.study import run
from benchmarks.paper.tasks import Case, load

_NETWORKS = {"paper_networks": True, "rate": 2e-3}
# The case, the method, α, and how the long budget changes.
_ROWS = {
    "Swiss roll": (Case("swiss_roll"), "stress", 3, {}),
    "85% dropped": (Case("swiss_roll", "drop", 0.85), "stress", 3, {}),
    "90% dropped, scaffold": (Case("swiss_roll", "drop", 0.9), "stress, scaffold", 3, {}),
    "Rotating MNIST": (Case("rotating_mnist"), "stress", 300, {"steps": 12_000, **_NETWORKS}),
    "dSprites, L1": (Case("dsprites", "norm", 1), "stress", 1, {"steps": 1500}),
}


def targets(runner, budget):
    jobs = {}
    for label, (case, method, alpha, changes) in _ROWS.items():
        is_changed = changes and budget.name == "long"
        own = replace(budget, name="long-images", **changes) if is_changed else budget
        jobs[label] = [(case, method, own, alpha, seed) for seed in range(own.runs)]
    found, rows, panels = runner.map(run, [job for own in jobs.values() for job in own]), [], []
    for label, own in jobs.items():
        (case, _, settings, alpha, _), runs = own[0], [found[job] for job in own]
        task = load(case, settings)
        test, versions = task.test[0], {label: runs}
        if task.cyclic:
            medians = [
                task.geometry_scores(torch.tensor(r["z"]), task.test, np.median) for r in runs
            ]
            versions[f"{label}, the median cycle"] = medians
        for name, scores in versions.items():
            size = f"{test.num_nodes:,}"
            rows.append([name, alpha, settings.steps, len(runs), size, *_worst(scores)])
        panels.append((label, min(runs, key=lambda r: r["knn"])["z"], test))
    title = f"GGAE with the default loss. Budget: {budget.name}; the worst of the runs."
    runner.write(
        f"{budget.name}/targets",
        title,
        ["data", "α", "steps", "runs", "unseen points", *SCORES],
        rows,
    )
    figures.latent_grid(runner.folder / budget.name / "targets.png", panels, 5)


def _worst(runs):
    return [
        f"{(min if name in HIGHER_IS_BETTER else max)(run[name] for run in runs):{form}}"
        if name in runs[0]
        else ""
        for name, form in SCORES.items()
    ]
