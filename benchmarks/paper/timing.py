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
from pyg_ggae import fit

_NAMES = [*methods.OURS, *methods.MAIN_RIVALS]


def step_times(runner, budget):
    found = runner.once((budget.name, "timing"), lambda: _measure(runner.device, budget))
    ratios = found["steps"] / found["steps"][_NAMES.index("AE")]
    rows = [
        [name, f"{nodes:.0f}", f"{steps:.2f}", f"{ratio:.2f}", f"{setup:.2f}"]
        for name, nodes, steps, ratio, setup in zip(
            _NAMES, found["nodes"], found["steps"], ratios, found["setup"], strict=True
        )
    ]
    title = f"Step times on {found['hardware']}, drawing the batches included. Medians of seven."
    runner.write(
        f"{budget.name}/timing",
        title,
        ["method", "nodes a batch", "100 steps, s", "× AE", "set-up, s"],
        rows,
    )
    figure, ax = pyplot.subplots(figsize=(6, 4.5), layout="constrained")
    ax.barh(_NAMES[::-1], ratios[::-1])
    ax.set(xlabel="time of a step, against AE", title=found["hardware"])
    save(figure, runner.folder / budget.name / "timing.png")


def _measure(device, budget):
    case, steps = Case("dsprites"), min(budget.steps, 10 if device == "cpu" else 100)
    task, trainers, setup, sizes = load(case, budget), {}, [], {}
    wanted = min(100, budget.image_batch)
    batch_sizes = dict.fromkeys(_NAMES, wanted) | {"stress": _matching_size(case, budget, wanted)}
    data = copy.copy(task.data).to(device, "x")
    methods.template.cache_clear()  # or the default loss's set-up would already be done
    for name, size in batch_sizes.items():
        start = time.perf_counter()
        model = methods.build(name, case, budget, methods.first_weight(name, task), published=True)
        setup.append(time.perf_counter() - start)
        sizes[name] = _watch_batches(model)
        options = {"batch_size": size, "steps": steps, "lr": 1e-4, "progress": False}
        trainers[name] = partial(fit, model.to(device), data, **options)
    seconds = race(trainers, 1 if budget.name == "smoke" else 7)  # fit waits for the device
    return {
        "steps": np.array(list(seconds.values())) * 100 / steps,
        "setup": np.array(setup),
        "nodes": np.array([np.mean(found) for found in sizes.values()]),
    }


def _matching_size(case, budget, wanted):
    """The ``batch_size`` at which the default loss gets as many nodes as the others do.

    Anchors share companions, so a loader's batch has fewer nodes than were asked for.
    """

    def mean_nodes(name, size):
        model = methods.build(name, case, budget, 1)
        sizes, steps = _watch_batches(model), min(budget.steps, 60)
        fit(model, load(case, budget).data, batch_size=size, steps=steps, progress=False)
        return np.mean(sizes)

    plain = mean_nodes("AE", wanted)
    candidates = range(wanted, 3 * wanted // 2, 4)
    return min(candidates, key=lambda size: abs(mean_nodes("stress", size) - plain))


def _watch_batches(model):
    """A list that gains the number of nodes of each batch that ``model`` trains on."""
    sizes = []
    model.encoder.register_forward_pre_hook(
        lambda encoder, inputs: sizes.extend([len(inputs[0])] * encoder.training)
    )
    return sizes
