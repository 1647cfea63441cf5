"""The loss as a regulariser for node classification."""

from functools import cache

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from benchmarks.graphs.data import label_score, load, masks
from benchmarks.graphs.gnn import GNN, Inputs, minimize
from benchmarks.graphs.protocol import TUNING_SEED, geometry_scores, sources
from benchmarks.runner import spread
from pyg_ggae import Geodesics, GeometryPreservingLoss

_STEPS = 200
# Each tuned objective has three settings: the plain one its number of steps, the others α.
_GRIDS = {"plain": (200, 100, 50), "loss": (1, 3, 10), "head": (1, 3, 10)}
# A term alone keeps the weight that it has within the whole loss.
_ALONE = {
    "local": (1 / 5, {"global_weight": 0}),
    "global": (4 / 5, {"global_weight": 1e6, "estimator": "stress"}),  # the cheaper to ignore
}
_TOLERANCE = 0.5  # points of validation accuracy
_FEW = 3  # labels per class

JOBS = [
    (name, objective, kind, labels)
    for name in ("Cora", "CiteSeer", "Actor", "Tolokers")
    for labels in ("all", "few")[: 2 if name in ("Cora", "CiteSeer") else 1]
    for kind in ("GCN", "GraphSAGE", "GAT")
    for objective in ("plain", "loss", "head", *(_ALONE if labels == "all" else ()))
]


def study(runner, name, objective, kind, labels, effort):
    def run(objective, setting, seed):
        job = name, objective, kind, labels, setting, seed
        return runner.once(effort.key("nodes", *job), lambda: _run(*job, effort, runner.device))

    def validation(objective):
        return {
            s: run(objective, s, TUNING_SEED)["val"] for s in effort.settings(_GRIDS[objective])
        }

    scores = validation("loss" if objective in _ALONE else objective)
    setting = max(scores, key=scores.get)
    if labels == "all" and objective not in ("plain", "head"):  # here geometry is the aim
        least = min(max(validation("plain").values()), scores[setting]) - _TOLERANCE
        setting = max(alpha for alpha in scores if scores[alpha] >= least)
    return [run(objective, setting, seed) | {"setting": setting} for seed in range(effort.runs)]


@cache
def table(name):
    return Geodesics(load(name))


def _run(name, objective, kind, labels, setting, seed, effort, device):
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
    parameters = nn.ModuleList([model, classifier, head]).to(device).parameters()
    share, options = _ALONE.get(objective, (1, {}))
    geometry = GeometryPreservingLoss(table(name), **options)

    def loss():
        z = model(inputs)
        task = cross_entropy(classifier(z[train]), y)
        if objective == "plain":
            return task
        return task + share * setting * geometry(head(z) if objective == "head" else z)

    steps = effort.steps(setting if objective == "plain" else _STEPS)
    minimize(loss, parameters, steps, weight_decay=5e-4)
    with torch.no_grad():
        z = model.eval()(inputs)
        logits = classifier(z).cpu()
    scores = {key: label_score(logits[m], data.y[m]) for key, m in (("val", val), ("test", test))}
    if labels == "all" and seed != TUNING_SEED:
        scores |= geometry_scores(z, data, sources(data, seed), effort)
    return scores


def report(runner, results):
    for labels, title in (("all", "the public labels"), ("few", f"{_FEW} labels a class")):
        rows = []
        for (name, objective, kind, amount), runs in results.items():
            plain = results.get((name, "plain", kind, amount))
            if amount != labels:
                continue
            gains = [
                {"gain": a["test"] - b["test"]} for a, b in zip(runs, plain or (), strict=False)
            ]
            gain = spread(gains, "gain", ".1f") if gains and runs is not plain else ""
            geometry = [spread(runs, key) for key in ("recall", "spearman") if labels == "all"]
            rows.append(
                [
                    name,
                    kind,
                    objective,
                    runs[0]["setting"],
                    spread(runs, "test", ".1f"),
                    gain,
                    *geometry,
                ]
            )
        header = ["data", "model", "objective", "steps or α", "accuracy", "paired gain"]
        header += ["recall", "Spearman"] * (labels == "all")
        runner.write(f"classification_{labels}", f"Node classification with {title}.", header, rows)
