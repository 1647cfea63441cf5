"""Table 3: the time of 100 steps on dSprites, with the paper's networks and batches of 100."""

import copy
import time
from functools import partial

import numpy as np
from matplotlib import pyplot

from benchmarks.common import race
from benchmarks.paper import methods
from benchmarks.paper.figures import save
from benchmarks.paper.tasks import Case, load
from pyg_ggae import baselines

_NAMES = [*methods.OURS, *methods.RIVALS]


def step_times(runner, budget):
    found = runner.once((budget.name, "timing"), lambda: _measure(runner.device, budget))
    ratios = found["steps"] / found["steps"][_NAMES.index("AE")]
    rows = [
        [name, f"{steps:.2f}", f"{ratio:.2f}", f"{setup:.2f}"]
        for name, steps, ratio, setup in zip(
            _NAMES, found["steps"], ratios, found["setup"], strict=True
        )
    ]
    title = f"Step times on {found['hardware']}, drawing the batches included. Medians of three."
    runner.write(
        f"{budget.name}/timing", title, ["method", "100 steps, s", "× AE", "set-up, s"], rows
    )
    figure, ax = pyplot.subplots(figsize=(6, 4.5), layout="constrained")
    ax.barh(_NAMES[::-1], ratios[::-1])
    ax.set(xlabel="time of a step, against AE", title=found["hardware"])
    save(figure, runner.folder / budget.name / "timing.png")


def _measure(device, budget):
    case, steps = Case("dsprites"), min(budget.steps, 8 if device == "cpu" else 100)
    task, trainers, setup = load(case, budget), {}, []
    data = copy.copy(task.data).to(device, "x")
    methods.build("stress", case, budget, 1)  # compiles the searches
    for name in _NAMES:
        start = time.perf_counter()
        model = methods.build(name, case, budget, methods.first_weight(name, task), published=True)
        setup.append(time.perf_counter() - start)
        options = {"steps": steps, "batch_size": 100, "lr": 1e-4, "progress": False}
        trainers[name] = partial(baselines.fit, model.to(device), data, **options)
    seconds = race(trainers, 1 if budget.name == "smoke" else 3)  # fit waits for the device
    return {"steps": np.array(list(seconds.values())) * 100 / steps, "setup": np.array(setup)}
