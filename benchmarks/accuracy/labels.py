"""The loss beside cross-entropy. Every model chooses from its grid on one validation run."""

from itertools import product

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn.models import CorrectAndSmooth, LabelPropagation

from benchmarks.data import label_score, load, masks, table
from benchmarks.gnn import GCN, MLP, minimize
from benchmarks.tasks import TUNING_SEED, geometry_scores
from pyg_ggae import GeometryPreservingLoss

_REGULARIZERS = [(0.8, 5e-3), (0.5, 2e-2), (0.5, 5e-4)]  # dropout and weight decay
_MLP_REGULARIZERS = [(0.6, 5e-3), (0.3, 5e-3)]
# "GCN, norm" ends in LayerNorm, ReLU and dropout. The cosine form reads z after so many of those.
_PLACES = {"before norm": 0, "after norm": 1, "after dropout": 3}
# By model and objective: the steps, the learning rate, and the grid of regularizers and α.
_PLANS = {
    ("GCN", "plain"): (200, 0.01, _REGULARIZERS, [0]),
    ("GCN", "default"): (200, 0.01, None, [0.5]),  # with the plain model's choice
    ("GCN", "cosine"): (200, 0.01, None, [0.1, 0.3, 1]),
    ("GCN, 3 labels", "plain"): (200, 0.01, _REGULARIZERS, [0]),
    ("GCN, 3 labels", "cosine"): (200, 0.01, None, [0.1, 0.3, 1]),
    ("GCN", "plain, long"): (500, 0.01, _REGULARIZERS, [0]),
    ("GCN", "head"): (500, 0.01, [(0.5, 2e-2)], [2, 5]),
    ("GCN, norm", "plain"): (200, 0.01, _REGULARIZERS, [0]),
    **{("GCN, norm", place): (200, 0.01, None, [0.1, 0.3, 1]) for place in _PLACES},
    ("MLP", "plain"): (300, 5e-3, _MLP_REGULARIZERS, [0]),
    ("MLP", "cosine"): (300, 5e-3, _MLP_REGULARIZERS, [1, 3, 10]),
}
_VALIDATE_EVERY = 10
_FEW_LABELS = "Cora", "CiteSeer", "PubMed", "Photo", "CS", "Actor"
JOBS = [
    *product(_FEW_LABELS, ["plain", "default", "cosine"], ["GCN"]),
    *product(_FEW_LABELS[:2], ["plain", "cosine"], ["GCN, 3 labels"]),
    *product(_FEW_LABELS[:2], ["plain, long", "head"], ["GCN"]),
    *product(_FEW_LABELS[:2], ["plain", *_PLACES], ["GCN, norm"]),
    *product(_FEW_LABELS[:3], ["plain", "cosine"], ["MLP"]),
]
HEADER = "data", "objective", "model"
COLUMNS = {"(dropout, decay), α": None, "accuracy": ".1f", "paired gain": ".1f"}
COLUMNS |= {"label_propagation": ".1f", "correct_and_smooth": ".1f"}
COLUMNS |= {"recall": ".3f", "spearman": ".3f"}


def study(trials, name, objective, kind):
    job, (_, _, regularizers, alphas) = (name, objective, kind), _PLANS[kind, objective]
    if objective.startswith("plain"):
        setting, plain = trials.best(job, list(product(regularizers, alphas))), []
    else:
        plain_job = name, "plain, long" if objective == "head" else "plain", kind
        plain = study(trials, *plain_job)
        plain_setting = plain[0]["(dropout, decay), α"]
        grid = list(product(regularizers or [plain_setting[0]], alphas))
        setting = trials.best(job, grid)
    if objective == "head":  # the greatest α that keeps the validation accuracy, or else the least
        least = trials.once(*plain_job, plain_setting)["val"] - 0.5
        kept = [s for s in trials.effort.settings(grid) if trials.once(*job, s)["val"] >= least]
        setting = max(kept, default=grid[0])
    runs = trials.repeat(*job, setting, **{"(dropout, decay), α": setting})
    for own, other in zip(runs, plain, strict=False):
        own["paired gain"] = own["accuracy"] - other["accuracy"]
    return runs


def run(name, objective, kind, setting, seed, effort):
    """Scores the step of best validation accuracy; with a head, of the second half."""
    data, ((dropout, decay), alpha) = load(name), setting
    train, val, test = masks(data, seed)
    steps, lr = effort.steps(_PLANS[kind, objective][0]), _PLANS[kind, objective][1]
    if kind == "GCN, 3 labels":
        nodes = train.nonzero().flatten()[torch.randperm(int(train.sum()))]
        train = torch.cat([nodes[data.y[nodes] == label][:3] for label in data.y.unique()])
    model = (MLP if kind == "MLP" else GCN)(data, 32, dropout)
    layers = [nn.LayerNorm(32), nn.ReLU(), nn.Dropout(0.5)] if kind == "GCN, norm" else []
    last = nn.Sequential(*layers[: _PLACES.get(objective, 0)])
    classifier = nn.Sequential(*layers[len(last) :], nn.Linear(32, int(data.y.max()) + 1))
    parts = nn.ModuleList([model, last, classifier])
    groups = [{"params": parts.parameters()}]
    head = nn.Identity()
    if objective == "head":
        head = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 32))
        groups.append({"params": head.parameters(), "weight_decay": 0})
    if objective in ("cosine", *_PLACES):
        geometry = GeometryPreservingLoss(data, metric="cosine")
    elif alpha:
        geometry = GeometryPreservingLoss(table(name))
    best = {"val": -1}

    def loss():
        parts.train()
        z = last(model())
        task = cross_entropy(classifier(z[train]), data.y[train])
        return task + alpha * geometry(head(z)) if alpha else task

    @torch.no_grad()
    def validate(done):
        if (steps - done) % _VALIDATE_EVERY or (objective == "head" and done <= steps / 2):
            return
        parts.eval()
        z = last(model())
        logits = classifier(z)
        if (score := label_score(logits[val], data.y[val])) > best["val"]:
            best.update(val=score, logits=logits, z=head(z))

    minimize(loss, groups, steps, lr, decay, after=validate)
    logits, z = best.pop("logits"), best.pop("z")
    best["accuracy"] = label_score(logits[test], data.y[test])
    if objective in ("head", "plain, long"):
        best |= geometry_scores(z, data, seed, effort)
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
