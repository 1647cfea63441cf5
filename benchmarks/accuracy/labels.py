"""The loss beside cross-entropy. Every model chooses from its grid on one validation run."""

from functools import cache
from itertools import product

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn.models import CorrectAndSmooth, LabelPropagation

from benchmarks.graphs.data import label_score, load, masks, table
from benchmarks.graphs.gnn import GNN, MLP, Inputs, minimize
from benchmarks.graphs.protocol import TUNING_SEED, geometry_scores, sources
from benchmarks.runner import spread
from pyg_ggae import GeometryPreservingLoss

_REGULARIZERS = [(0.8, 5e-3), (0.5, 2e-2), (0.5, 5e-4)]  # dropout and weight decay
_MLP_REGULARIZERS = [(0.6, 5e-3), (0.3, 5e-3)]
# By model and objective: the steps, the learning rate, and the grid of regularizers and α.
_PLANS = {
    ("GCN", "plain"): (200, 0.01, _REGULARIZERS, [0]),
    ("GCN", "default"): (200, 0.01, None, [0.5]),  # with the plain model's choice
    ("GCN", "cosine"): (200, 0.01, None, [0.1, 0.3, 1]),
    ("GCN, 3 labels", "plain"): (200, 0.01, _REGULARIZERS, [0]),
    ("GCN, 3 labels", "cosine"): (200, 0.01, None, [0.1, 0.3, 1]),
    ("GCN", "plain, long"): (500, 0.01, _REGULARIZERS, [0]),
    ("GCN", "head"): (500, 0.01, [(0.5, 2e-2)], [2, 5]),
    ("MLP", "plain"): (300, 5e-3, _MLP_REGULARIZERS, [0]),
    ("MLP", "cosine"): (300, 5e-3, _MLP_REGULARIZERS, [1, 3, 10]),
}
_LOOK_EVERY = 10
_FEW_LABELS = "Cora", "CiteSeer", "PubMed", "Photo", "CS", "Actor"
JOBS = [
    *product(_FEW_LABELS, ["plain", "default", "cosine"], ["GCN"]),
    *product(_FEW_LABELS[:2], ["plain", "cosine"], ["GCN, 3 labels"]),
    *product(_FEW_LABELS[:2], ["plain, long", "head"], ["GCN"]),
    *product(_FEW_LABELS[:3], ["plain", "cosine"], ["MLP"]),
]


def study(runner, name, objective, kind, effort):
    def run(objective, regularizer, alpha, seed):
        job = name, objective, kind, *regularizer, alpha, seed
        return runner.once(effort.key("labels", *job), lambda: _run(*job, effort))

    def choose(objective):
        _, _, regularizers, alphas = _PLANS[kind, objective]
        grid = effort.settings(list(product(regularizers or [choose("plain")[0]], alphas)))
        if len(grid) == 1:
            return grid[0]
        trials = {setting: run(objective, *setting, TUNING_SEED) for setting in grid}
        if objective != "head":
            return max(grid, key=lambda setting: trials[setting]["val"])
        # The greatest α that keeps the plain model's validation accuracy, or else the least.
        plain = run("plain, long", *choose("plain, long"), TUNING_SEED)["val"]
        return max((s for s in grid if trials[s]["val"] >= plain - 0.5), default=grid[0])

    setting = choose(objective)
    return [run(objective, *setting, seed) | {"setting": setting} for seed in range(effort.runs)]


@cache
def _inputs(name):
    return Inputs(load(name), "GCN", "cpu")


def _run(name, objective, kind, dropout, decay, alpha, seed, effort):
    """Scores the step of best validation accuracy; with a head, of the second half."""
    torch.manual_seed(seed)
    data, inputs = load(name), _inputs(name)
    train, val, test = masks(data, seed)
    steps, lr = effort.steps(_PLANS[kind, objective][0]), _PLANS[kind, objective][1]
    if kind == "GCN, 3 labels":
        nodes = train.nonzero().flatten()[torch.randperm(int(train.sum()))]
        train = torch.cat([nodes[data.y[nodes] == label][:3] for label in data.y.unique()])
    model = (
        MLP(inputs.width, 32, dropout) if kind == "MLP" else GNN("GCN", inputs.width, 32, dropout)
    )
    classifier = nn.Linear(32, int(data.y.max()) + 1)
    groups = [{"params": [*model.parameters(), *classifier.parameters()]}]
    head = nn.Identity()
    if objective == "head":
        head = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 32))
        groups.append({"params": head.parameters(), "weight_decay": 0})
    if objective == "cosine":
        geometry = GeometryPreservingLoss(data, metric="cosine")
    elif alpha:
        geometry = GeometryPreservingLoss(table(name))
    best = {"val": -1}

    def loss():
        z = model.train()(inputs)
        task = cross_entropy(classifier(z[train]), data.y[train])
        return task + alpha * geometry(head(z)) if alpha else task

    @torch.no_grad()
    def look(done):
        if (steps - done) % _LOOK_EVERY or (objective == "head" and done <= steps / 2):
            return
        z = model.eval()(inputs)
        logits = classifier(z)
        if (score := label_score(logits[val], data.y[val])) > best["val"]:
            best.update(val=score, logits=logits, z=head(z))

    minimize(loss, groups, steps, lr, decay, after=look)
    logits, z = best.pop("logits"), best.pop("z")
    best["test"] = label_score(logits[test], data.y[test])
    if objective in ("head", "plain, long"):
        best |= geometry_scores(z, data, sources(data, seed), effort)
    elif (kind, objective) == ("GCN", "plain") and seed != TUNING_SEED:
        best |= _propagated(data, logits.softmax(1), train, val, test, effort)
    return best


def _propagated(data, probability, train, val, test, effort):
    """PyG's two peers, each at the best of its settings on this run's validation labels."""
    edges = {"edge_index": data.edge_index, "mask": train}

    def label_propagation(alpha):
        return LabelPropagation(effort.steps(30), alpha)(data.y, **edges)

    def correct_and_smooth(alpha):
        peer = CorrectAndSmooth(effort.steps(30), alpha, effort.steps(30), alpha)
        corrected = peer.correct(probability, data.y[train], **edges)
        return peer.smooth(corrected, data.y[train], **edges)

    scores = {}
    for peer in (label_propagation, correct_and_smooth):
        found = [peer(alpha) for alpha in effort.settings((0.2, 0.6, 0.9))]
        best = max(found, key=lambda out: label_score(out[val], data.y[val]))
        scores[peer.__name__] = label_score(best[test], data.y[test])
    return scores


def report(runner, results):
    rows = []
    for (name, objective, kind), runs in results.items():
        plain = results.get((name, "plain, long" if objective == "head" else "plain", kind), ())
        gains = [{"gain": a["test"] - b["test"]} for a, b in zip(runs, plain, strict=False)]
        rows.append([name, kind, objective, runs[0]["setting"], spread(runs, "test", ".1f")])
        rows[-1].append(spread(gains, "gain", ".1f") if gains and "plain" not in objective else "")
        for key, form in _EXTRA.items():
            rows[-1].append(spread(runs, key, form) if key in runs[0] else "")
    header = [
        "data",
        "model",
        "objective",
        "(dropout, decay), α",
        "accuracy",
        "paired gain",
        *_EXTRA,
    ]
    runner.write("labels", "Node classification.", header, rows)


_EXTRA = {
    "label_propagation": ".1f",
    "correct_and_smooth": ".1f",
    "recall": ".3f",
    "spearman": ".3f",
}
