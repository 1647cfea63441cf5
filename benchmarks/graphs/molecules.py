"""The loss on a GIN's node embeddings, in tasks on whole graphs."""

import sys
from functools import cache

import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_mean_pool

from benchmarks.common import data_folder
from benchmarks.graphs.data import offline
from benchmarks.graphs.protocol import TUNING_SEED
from benchmarks.runner import spread
from pyg_ggae import GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics

sys.modules["outdated"] = None  # keeps ogb from checking its version over the network

_SCORES = {
    "ogbg-molbace": "ROC AUC",
    "ogbg-molesol": "RMSE",
    "ENZYMES": "accuracy",
}
_GRIDS = {"plain": (0.003, 0.001), "loss": (0.1, 1)}  # the rate; then α at that rate
_EPOCHS, _WIDTH = 40, 64
JOBS = [(name, objective) for name in _SCORES for objective in _GRIDS]


def study(runner, name, objective, effort):
    def run(lr, alpha, seed):
        job = name, lr, alpha, seed
        return runner.once(effort.key("graphs", *job), lambda: _run(*job, effort, runner.device))

    def best(choices):
        return max(effort.settings(choices), key=lambda c: run(*c, TUNING_SEED)["val"])

    choice = best([(lr, 0) for lr in _GRIDS["plain"]])
    if objective == "loss":
        choice = best([(choice[0], alpha) for alpha in _GRIDS["loss"]])
    return [run(*choice, seed) | {"alpha": choice[1]} for seed in range(effort.runs)]


@cache
def _load(name):
    if name == "ENZYMES":
        dataset = offline(TUDataset)(data_folder() / "TU", name, cleaned=True, use_node_attr=True)
        spread_, mean = torch.std_mean(dataset.x, 0)
        return [AddGeodesics(k=16)(g.update({"x": (g.x - mean) / spread_})) for g in dataset], None
    from ogb.graphproppred import PygGraphPropPredDataset

    with torch.serialization.safe_globals([DataEdgeAttr, DataTensorAttr, GlobalStorage]):
        dataset = offline(PygGraphPropPredDataset)(name, data_folder() / "OGB")
    split = dataset.get_idx_split()
    return list(map(AddGeodesics(k=16), dataset)), [
        split[key] for key in ("train", "valid", "test")
    ]


def _score(name, out, y):
    """Higher is better."""
    if name == "ENZYMES":
        return float((out.argmax(1) == y).float().mean())
    from ogb.graphproppred import Evaluator

    ((metric, value),) = Evaluator(name).eval({"y_true": y, "y_pred": out}).items()
    return float(-value if metric == "rmse" else value)


def _run(name, lr, alpha, seed, effort, device):
    torch.manual_seed(seed)
    graphs, split = _load(name)
    if split is None:
        split = torch.randperm(len(graphs)).tensor_split(
            [int(share * len(graphs)) for share in (0.8, 0.9)]
        )
        read, outputs, task = nn.Linear(graphs[0].num_features, _WIDTH), 6, F.cross_entropy
    else:
        from ogb.graphproppred.mol_encoder import AtomEncoder

        task = F.mse_loss if _SCORES[name] == "RMSE" else F.binary_cross_entropy_with_logits
        read, outputs = AtomEncoder(_WIDTH), 1
    gin, head = GIN(_WIDTH, _WIDTH, 3, norm="batch_norm"), nn.Linear(_WIDTH, outputs)
    model, geometry = nn.ModuleList([read, gin, head]).to(device), GeometryPreservingLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    train, *others = ([graphs[i] for i in ids] for ids in split)
    others = [next(iter(DataLoader(part, len(part)))).to(device) for part in others]

    def forward(batch):
        z = gin(read(batch.x), batch.edge_index)
        return z, head(global_mean_pool(z, batch.batch, batch.num_graphs))

    history = []
    for _ in range(effort.steps(_EPOCHS)):
        model.train()
        for batch in DataLoader(train, 64, shuffle=True, drop_last=True):
            z, out = forward(batch.to(device))
            loss = task(out, batch.y if outputs > 1 else batch.y.float())
            optimizer.zero_grad()
            (loss + alpha * geometry(z, batch) if alpha else loss).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            history.append([_score(name, forward(batch)[1], batch.y) for batch in others])
    val, test = max(history, key=lambda scores: scores[0])
    with torch.no_grad():
        return {
            "val": val,
            "test": abs(test),
            "geometry": float(geometry(forward(others[1])[0], others[1])),
        }


def report(runner, results):
    rows = [
        [name, _SCORES[name], runs[0]["alpha"], spread(runs, "test"), spread(runs, "geometry")]
        for (name, _), runs in results.items()
    ]
    title = "GIN at its best validation epoch; the geometry loss is on test graphs, at the last."
    runner.write("molecules", title, ["data", "score", "α", "test", "geometry loss"], rows)
