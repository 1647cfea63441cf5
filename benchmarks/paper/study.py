"""One method on one case: choose its weight on validation data, then train it several times."""

import copy

import torch
from torch.nn.functional import mse_loss

from benchmarks.paper import methods
from benchmarks.paper.budgets import BUDGETS
from benchmarks.paper.tasks import Case, load
from pyg_ggae import fit
from pyg_ggae.models import LatentDynamics
from pyg_ggae.training.fit import Diverged, rate_factor

CONTEXT, HORIZON = 5, 10  # frames


def study(runner, case, method, budget):
    """The results of all runs at the chosen weight."""
    weight = choose_weight(runner, case, method, budget)
    return [run(runner, case, method, budget, weight, seed) for seed in range(budget.runs)]


def choose_weight(runner, case, method, budget):
    """Climbs by decades from the first weight. Altered graphs take the plain one's choice."""
    if not budget.trials:
        return choose_weight(runner, case, method, BUDGETS["quick"])
    if case != case.usual:
        return choose_weight(runner, case.usual, method.replace(", scaffold", ""), budget)
    key = (budget.name, *case, method, "choice")
    return runner.once(key, lambda: {"weight": _climb(runner, case, method, budget)})["weight"]


def _climb(runner, case, method, budget):
    weight, merit = methods.first_weight(method, load(case, budget)), {}
    while len(merit) < budget.trials and weight not in merit:
        try:
            merit[weight] = run(runner, case, method, budget, weight, 0)["merit"]
        except (Diverged, torch.linalg.LinAlgError):
            merit[weight] = -torch.inf
        upwards = max(merit, key=merit.get) == max(merit)
        weight = float(f"{max(merit) * 10 if upwards else min(merit) / 10:.1g}")
    return max(merit, key=merit.get)


def run(runner, case, method, budget, weight, seed):
    key = (budget.name, *case, method, f"{weight:g}", seed)
    return runner.once(key, lambda: _run(runner.device, case, method, budget, weight, seed))


def _run(device, case, method, budget, weight, seed):
    task = load(case, budget)
    torch.manual_seed(seed)
    model = methods.build(method, case, budget, weight, budget.paper_networks).to(device)
    data = copy.copy(task.data).to(device, "x")
    fit(
        model,
        data,
        steps=budget.paper_steps.get(case.data, budget.steps),
        batch_size=task.batch_size,
        lr=budget.rate,
        groups=data.sequence if task.cyclic else None,
        one_cycle=budget.one_cycle,
        progress=False,
    )
    val, result = score(model, task, task.val), score(model, task, task.test)
    result["merit"] = -(1 - (val["knn"] + val["spearman"]) / 2) * val["recon"] ** 0.5
    if case == Case("robot_arm"):
        result |= predict(model, data, task.test[0], min(budget.steps, 3000))
    return {**result, "weight": weight}


@torch.no_grad()
def score(model, task, dataset):
    x = dataset[0].x.to(next(model.parameters()).device)
    z = model.encode(x)
    decoded = model.decode(z)
    result = {"recon": mse_loss(decoded, x).item(), **task.geometry_scores(z.cpu(), dataset)}
    if x.dim() == 2:
        result["decoded"] = decoded.half().cpu().numpy()
    return {**result, "z": z.cpu().numpy()}


def predict(model, train, test, steps):
    """Trains the latent dynamics on frozen codes, and scores the images that they predict."""
    frames = int(test.frame.max()) + 1
    images = test.x.to(train.x.device).unflatten(0, (-1, frames))
    with torch.no_grad():
        codes = model.encode(train.x).unflatten(0, (-1, frames))
    dynamics = LatentDynamics(codes).to(codes.device)
    optimizer = torch.optim.Adam(dynamics.parameters(), fused=True)
    for step, rows in enumerate(torch.randint(len(codes), (steps, 10)).to(codes.device)):
        optimizer.param_groups[0]["lr"] = 3e-3 * rate_factor((step + 0.5) / steps)
        optimizer.zero_grad()
        dynamics.loss(codes[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        context = model.encode(images[:, :CONTEXT].flatten(0, 1)).unflatten(0, (-1, CONTEXT))
        future = dynamics.predict(context, HORIZON)
        decoded = model.decode(future.flatten(0, 1)).unflatten(0, (-1, HORIZON))
    return {
        "dyn": mse_loss(decoded, images[:, CONTEXT : CONTEXT + HORIZON]).item(),
        "future": future[0].cpu().numpy(),
        "frames": (255 * decoded[0, ::3, 0].clamp(0, 1)).byte().cpu().numpy(),
    }
