"""The loss as a regulariser for node classification."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from benchmarks.graphs.data import label_score, load, masks, table
from benchmarks.graphs.gnn import GNN, Inputs, minimize
from benchmarks.graphs.protocol import TUNING_SEED, geometry_scores, sources
from benchmarks.runner import spread
from pyg_ggae import GeometryPreservingLoss

_STEPS, _LOOK_EVERY = 200, 10
_DECAYS, _ALPHAS = (5e-3, 1e-4, 2e-2), (0.5, 5, 15)
_STRONG, _HEAD = (1, 2, 3, 5, 8, 15, 30), (2, 5, 10, 20)  # α, where geometry is sought
_TOLERANCE = 0.5  # points of validation accuracy
_FEW = 3  # labels per class
_CITATION = "Cora", "CiteSeer"
_OBJECTIVES = "plain", "loss", "strong", "head"

JOBS = [
    (name, objective, kind, labels)
    for name in (*_CITATION, "Actor", "Tolokers")
    for labels in ("all", "few")
    for kind in ("GCN", "GraphSAGE", "GAT")
    for objective in _OBJECTIVES[: None if labels == "all" else 2]
    if name in _CITATION or (labels == "all" and objective != "strong")
    if (name, objective) != ("Tolokers", "head")  # the costliest runs
]


def study(runner, name, objective, kind, labels, effort):
    """The plain model chooses the weight decay, and then the others choose α, by accuracy.

    On the citation graphs, "strong" has the least α that keeps the geometry.
    The head has the least that also keeps the accuracy, or else the most that keeps only that.
    """

    def run(objective, decay, alpha, seed=TUNING_SEED):
        job = name, objective, kind, labels, decay, alpha, seed
        return runner.once(effort.key("nodes", *job), lambda: _run(*job, effort, runner.device))

    decay = max(effort.settings(_DECAYS), key=lambda decay: run("plain", decay, 0)["val"])
    if objective == "plain":
        alpha = 0
    elif objective == "strong" and name in _CITATION:
        plain, grid = run("plain", decay, 0), effort.settings(_STRONG)
        alpha = next((a for a in grid if _keeps_geometry(run("loss", decay, a), plain)), grid[-1])
    elif objective == "head" and name in _CITATION:
        plain = run("plain", decay, 0)
        trials = {alpha: run("head", decay, alpha) for alpha in effort.settings(_HEAD)}
        least = min(plain["val"] - _TOLERANCE, max(trial["val"] for trial in trials.values()))
        safe = [alpha for alpha in trials if trials[alpha]["val"] >= least]
        alpha = next((a for a in safe if _keeps_geometry(trials[a], plain)), safe[-1])
    else:
        tried = "head" if objective == "head" else "loss"
        alpha = max(effort.settings(_ALPHAS), key=lambda alpha: run(tried, decay, alpha)["val"])
    trained = "loss" if objective == "strong" else objective
    return [run(trained, decay, alpha, seed) | {"alpha": alpha} for seed in range(effort.runs)]


def _keeps_geometry(found, plain):
    """Spearman 0.6 and twice the recall, unless that would be over 0.8, which no α reaches."""
    wanted = 2 * plain["recall"]
    return found["spearman"] >= 0.6 and (found["recall"] >= wanted or wanted > 0.8)


def _run(name, objective, kind, labels, decay, alpha, seed, effort, device):
    """Scores the step of best validation accuracy: a late one, where geometry is an aim too."""
    torch.manual_seed(seed)
    data = load(name)
    train, val, test = masks(data, seed)
    train, classes = train.nonzero().flatten(), int(data.y.max()) + 1
    if labels == "few":
        train = train[torch.randperm(len(train))]
        train = torch.cat([train[data.y[train] == c][:_FEW] for c in range(classes)])
    inputs, y, train = Inputs(data, kind, device), data.y[train].to(device), train.to(device)
    model, classifier = GNN(kind, inputs.width), nn.Linear(32, classes)
    head = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 32))
    if objective != "head":
        head = nn.Identity()
    parameters = nn.ModuleList([model, classifier, head]).to(device).parameters()
    geometry = GeometryPreservingLoss(table(name))
    steps, best = effort.steps(_STEPS), {"val": -1}
    first = steps / 2 if labels == "all" and objective != "plain" else 0

    def loss():
        z = model.train()(inputs)
        task = cross_entropy(classifier(z[train]), y)
        if objective == "plain":
            return task
        return task + alpha * geometry(head(z))

    @torch.no_grad()
    def look(done):
        if (steps - done) % _LOOK_EVERY or done <= first:
            return
        z = model.eval()(inputs)
        logits = classifier(z).cpu()
        if (score := label_score(logits[val], data.y[val])) > best["val"]:
            best.update(val=score, test=label_score(logits[test], data.y[test]), z=head(z))

    minimize(loss, parameters, steps, weight_decay=decay, after=look)
    z = best.pop("z")
    if labels == "all" and (seed != TUNING_SEED or name in _CITATION):
        best |= geometry_scores(z, data, sources(data, seed), effort)
    return best


def report(runner, results):
    for labels, title in (("all", "the public labels"), ("few", f"{_FEW} labels a class")):
        rows = []
        for (name, objective, kind, amount), runs in results.items():
            if amount != labels:
                continue
            plain = results.get((name, "plain", kind, amount), ()) if objective != "plain" else ()
            gains = [{"gain": a["test"] - b["test"]} for a, b in zip(runs, plain, strict=False)]
            accuracy = [spread(runs, "test", ".1f"), spread(gains, "gain", ".1f") if gains else ""]
            geometry = [spread(runs, key) for key in ("recall", "spearman") if labels == "all"]
            rows.append([name, kind, objective, runs[0]["alpha"], *accuracy, *geometry])
        header = ["data", "model", "objective", "α", "accuracy", "paired gain"]
        header += ["recall", "Spearman"] * (labels == "all")
        runner.write(f"classification_{labels}", f"Node classification with {title}.", header, rows)
