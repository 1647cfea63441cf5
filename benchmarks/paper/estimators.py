"""Figures 1 and 9: how fast the mean over batches of each estimate of H_i nears its goal.

Nothing is trained. z is the Swiss roll's true chart, centred, so the right answer is the identity.
"""

import numpy as np
import torch
from matplotlib import pyplot

from benchmarks.paper.figures import save
from pyg_ggae import Geodesics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.loss.block import table_block
from pyg_ggae.loss.kernel import REACH
from pyg_ggae.loss.terms.distortion import transitions

_BANDWIDTH = 4.0
_POINT = (-22.0, 0.0)  # midway between the hole and the rim


def estimator_errors(runner, budget):
    size = budget.roll_points[0]
    counts = np.unique(np.geomspace(1, min(10_000, 10 * budget.steps), 25).astype(int))
    figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
    rows = []
    for batch_size in (size // 100, size // 20, size // 10, size // 4):
        key = (budget.name, "estimators", batch_size)
        errors = runner.once(key, lambda b=batch_size: _errors(size, b, counts))
        names = ("slicing, paper", "slicing, centred", "batch_kernel")
        for ax, name in zip(axes, names, strict=True):
            ax.loglog(counts, errors[name], label=f"b = {batch_size}")
            ax.set(title=name, xlabel="batches averaged")
        rows.append([batch_size, *(f"{errors[n][0]:,.0f} → {errors[n][-1]:,.1f}" for n in names)])
    axes[0].set_ylabel("error, %")
    axes[2].legend()
    save(figure, runner.folder / budget.name / "estimators.png")
    title = f"Error in H at one point, in %, from one batch → the mean of {counts[-1]:,}."
    runner.write(f"{budget.name}/estimators", title, ["batch size", *names], rows)


def _errors(size, batch_size, counts):
    data = SwissRoll(size)[0]
    z = (data.chart - data.chart.mean(0)).double()
    i = int((z - torch.tensor(_POINT)).norm(dim=1).argmin())
    table = Geodesics(data, k=None, radius=(REACH * _BANDWIDTH) ** 0.5)
    whole = transitions(table_block(table, z.device), _BANDWIDTH, z.dtype)[i]
    near = table.index[i].long()

    def metric(weight, others):
        step = z[others] - z[i]
        return 2 / _BANDWIDTH * (weight * step.T) @ step

    # Row i of the batch kernel depends on no node beyond the rows of its own neighbours.
    around = table.index[near].unique().long()
    around, random = around[around != i], np.random.default_rng(0)
    estimates = []
    for _ in range(counts[-1]):
        drawn = random.hypergeometric(len(around), size - 1 - len(around), batch_size - 1)
        n_id = torch.cat([torch.tensor([i]), around[random.permutation(len(around))[:drawn]]])
        block = table_block(table, z.device, n_id)
        sliced = whole * block.present[0] * (size - 1) / (batch_size - 1)
        centred = metric(sliced, near)
        paper = centred + 2 / _BANDWIDTH * (whole - sliced).sum() * z[i].outer(z[i])
        kernel = metric(transitions(block, _BANDWIDTH, z.dtype)[0], near)
        estimates.append(torch.stack([paper, centred, kernel]))

    goals = torch.stack([metric(whole, near), metric(whole, near), torch.eye(2).double()]).numpy()
    estimates = torch.stack(estimates).numpy()
    errors = []
    for count in counts:  # the root mean square over all disjoint groups of that many batches
        means = estimates[: len(estimates) // count * count].reshape(-1, count, 3, 2, 2).mean(1)
        errors.append(np.sqrt(((means - goals) ** 2).sum((2, 3)).mean(0) / (goals**2).sum((1, 2))))
    names = ("slicing, paper", "slicing, centred", "batch_kernel")
    return dict(zip(names, 100 * np.array(errors).T, strict=True))
