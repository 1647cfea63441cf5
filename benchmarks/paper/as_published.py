"""``"batch_kernel"`` on the Swiss roll at the paper's own settings, scored as it goes."""

import torch

from benchmarks.paper import figures, networks
from benchmarks.paper.budgets import BUDGETS
from benchmarks.paper.comparisons import SCORES
from benchmarks.paper.study import score
from benchmarks.paper.tasks import Case, load
from pyg_ggae import GGAE, GeometryPreservingLoss

_STAGES = 15
_EPOCHS, _SEED = 5000, 4


def as_published(runner, budget):
    smoke = budget.name == "smoke"
    task = load(Case("swiss_roll"), budget if smoke else BUDGETS["paper"])
    torch.manual_seed(_SEED)
    geometry = GeometryPreservingLoss(
        task.data, estimator="batch_kernel", bandwidth=0.2 + 9 * smoke
    )
    model = GGAE(*networks.published(task.data.x, 2, 2), geometry, alpha=10).to(runner.device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    x, name = task.data.x.to(runner.device), "smoke" if smoke else "paper"

    def checkpoint(stage):
        return runner.folder / "runs" / f"{name}_as-published_{stage}.pt"

    def train(stage):
        if stage:
            saved = torch.load(checkpoint(stage - 1), runner.device, weights_only=True)
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
        torch.manual_seed(stage)
        for _ in range(
            1 if smoke else (stage + 1) * _EPOCHS // _STAGES - stage * _EPOCHS // _STAGES
        ):
            for n_id in torch.randperm(len(x), device=x.device).split(1000):
                optimizer.zero_grad()
                model.loss(model.encode(x[n_id]), x[n_id], n_id).backward()
                optimizer.step()
        checkpoint(stage).parent.mkdir(parents=True, exist_ok=True)
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint(stage)
        )
        steps = int(next(iter(optimizer.state.values()))["step"])
        return {"steps": steps, **score(model, task, task.test)}

    rows, panels = [], []
    for stage in range(2 if smoke else _STAGES):
        result = runner.once((name, "as-published", stage), lambda stage=stage: train(stage))
        checkpoint(stage - 1).unlink(missing_ok=True)
        rows.append(
            [f"{result['steps']:,}", *(f"{result[s]:{form}}" for s, form in SCORES.items())]
        )
        panels.append((f"{result['steps']:,} steps", result["z"], task.test[0]))
        title = (
            f"The paper's settings, on {len(result['z']):,} unseen points, {result['hardware']}."
        )
        runner.write(f"{name}/as_published", title, ["steps", *SCORES], rows)
        figures.latent_grid(runner.folder / name / "as_published.png", panels, 5)
