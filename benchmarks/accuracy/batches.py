"""GraphSAGE in mini-batches. Each objective chooses from its grid on one validation run."""

import copy
from functools import cache
from itertools import product

import torch
from torch import nn
from torch.nn.functional import cross_entropy, logsigmoid
from torch_geometric.data import Data
from torch_geometric.nn import DeepGraphInfomax, GraphSAGE

from benchmarks.accuracy import probes
from benchmarks.accuracy.methods import ours
from benchmarks.common import forever
from benchmarks.data import label_score, load, masks
from benchmarks.gnn import adjacency, minimize
from pyg_ggae import GeodesicLoader, GeometryPreservingLoss

_STEPS, _VALIDATE_EVERY = 300, 20
_SAMPLING = {"batch_size": 512, "num_neighbors": [10, 10]}
_FORMS = {"cosine": "cosine", "default": "l2"}
# A setting is α, the learning rate, the weight decay and the dropout.
_BESIDE_LABELS = {
    "plain": [
        (0, rate, *rest) for rate in (0.01, 0.002) for rest in ((0.01, 0), (0.01, 0.5), (1, 0.5))
    ],
    "link loss": [(alpha, 0.01, *rest) for alpha in (0.1, 1) for rest in ((0.01, 0.5), (1, 0.5))],
    "cosine": [(alpha, 0.01, *rest) for alpha in (4, 16) for rest in ((0.01, 0.5), (1, 0.5))],
    "default": [(alpha, 0.01, decay, 0.5) for alpha in (0.5, 2, 6) for decay in (1, 0.01)],
}
_ALONE = [(1, 0.01, 0.01, 0.5), (1, 0.002, 0.01, 0)]
_GRAPHS = "WordNet", "PubMed", "CS", "Photo", "Computers"
JOBS = [
    *product(_GRAPHS, _BESIDE_LABELS, ["20 a class"]),
    *product(_GRAPHS, ["untrained", "link loss", "DGI", "cosine", "SGC", "embed"], ["none"]),
]
HEADER = "data", "objective", "labels"
COLUMNS = {"α, rate, decay, dropout": None, "accuracy": ".1f", "NMI": ".3f"}


def study(trials, name, objective, labels):
    job = name, objective, labels
    grid = _ALONE if labels == "none" else _BESIDE_LABELS[objective]
    is_trained = objective not in ("untrained", "SGC", "embed")
    setting = trials.best(job, grid if is_trained else [(0, 0, 0, 0)])
    return trials.repeat(
        *job, setting, **{"α, rate, decay, dropout": setting} if is_trained else {}
    )


@cache
def _graph(name):
    """With the 128 principal components of its features."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        left, size, _ = torch.pca_lowrank(load(name).x, 128, niter=3)
    return Data(left * size / (left * size).std(), load(name).edge_index, y=load(name).y)


@cache
def _geometry(name, metric):
    return GeometryPreservingLoss(_graph(name), metric=metric)


def _encode(gnn, batch, x=None):
    hops = batch.num_sampled_nodes, batch.num_sampled_edges
    x = batch.x if x is None else x
    return gnn(
        x, batch.edge_index, num_sampled_nodes_per_hop=hops[0], num_sampled_edges_per_hop=hops[1]
    )


def _link_loss(gnn, batch):
    """That of Hamilton et al. (2017), with five uniform negatives for each edge."""
    z = _encode(gnn, batch)
    own, near, far = z[batch.src_index], z[batch.dst_pos_index], z[batch.dst_neg_index]
    far = far[torch.randint(len(far), (len(far), 5))]
    return -(logsigmoid((own * near).sum(1)).mean() + logsigmoid(-far @ own[..., None]).mean())


def run(name, objective, labels, setting, seed, effort):
    """With labels it scores the step of best validation accuracy, and without them the last."""
    data, (alpha, rate, decay, dropout) = _graph(name), setting
    (train, val, test), has_labels = masks(load(name), seed), labels != "none"
    gnn, head = GraphSAGE(128, 128, 2, 64, dropout), nn.Linear(64, int(data.y.max()) + 1)
    infomax = DeepGraphInfomax(64, nn.Identity(), None, None)
    geometry = _geometry(name, _FORMS[objective]) if objective in _FORMS else None
    table, inputs = geometry and geometry.geodesics, train if has_labels else None
    batches = forever(GeodesicLoader(data, table, input_nodes=inputs, **_SAMPLING))
    links = forever(GeodesicLoader(data, neg_sampling="triplet", **_SAMPLING | {"batch_size": 256}))
    whole = GeodesicLoader(data, batch_size=10**6, num_neighbors=[-1, -1], shuffle=False)
    checked, best = whole(val.nonzero().flatten()), {"val": -1}

    def loss():
        gnn.train()
        total = alpha * _link_loss(gnn, next(links)) if objective == "link loss" else 0
        if objective == "link loss" and not has_labels:
            return total
        batch = next(batches)
        z, size = _encode(gnn, batch), batch.batch_size
        if objective == "DGI":
            shuffled = _encode(gnn, batch, batch.x[torch.randperm(batch.num_nodes)])
            return infomax.loss(z[:size], shuffled[:size], z[:size].mean(0).sigmoid())
        total += cross_entropy(head(z[:size]), batch.y[:size]) if has_labels else 0
        return total + alpha * geometry(z, batch) if geometry else total

    @torch.no_grad()
    def validate(done):
        if has_labels and (done % _VALIDATE_EVERY == 0 or effort.smoke):
            logits = head(_encode(gnn.eval(), checked)[: checked.batch_size])
            if (score := label_score(logits, data.y[val])) >= best["val"]:
                best.update(val=score, model=copy.deepcopy((gnn, head)))

    if rate:
        parameters = nn.ModuleList([gnn, head, infomax]).parameters()
        minimize(loss, parameters, effort.steps(_STEPS), rate, decay, validate, decoupled=True)
    gnn, head = best.get("model", (gnn, head))
    with torch.no_grad():
        if objective == "embed":
            z = ours(load(name), 256, seed, effort).z
        elif objective == "SGC":
            z = adjacency(data) @ (adjacency(data) @ data.x)
        else:
            z = gnn.eval()(data.x, data.edge_index)
        if has_labels:
            return {"val": best["val"], "accuracy": label_score(head(z)[test], data.y[test])}
    scores = probes.validated(z, data.y, train, val, test)
    some = test & (torch.rand(len(z)) < 20_000 / len(z))
    return {
        "val": scores[0],
        "accuracy": scores[1],
        "NMI": probes.clusters(z[some], data.y[some], slice(None)),
    }
