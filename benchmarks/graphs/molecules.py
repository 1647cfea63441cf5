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
from benchmarks.data import offline
from pyg_ggae import GeometryPreservingLoss
from pyg_ggae.transforms import AddGeodesics

sys.modules["outdated"] = None  # keeps ogb from checking its version over the network

_SCORES = {"ogbg-molbace": "ROC AUC", "ogbg-molesol": "RMSE", "ENZYMES": "accuracy"}
_GRIDS = {"plain": (0.003, 0.001), "loss": (0.1, 1)}  # the rate; then α at that rate
_EPOCHS, _WIDTH = 40, 64
JOBS = [(name, objective) for name in _SCORES for objective in _GRIDS]
HEADER = "data", "objective"
COLUMNS = {"score": None, "α": None, "test": ".3f"}


def study(trials, name, objective):
    lr, alpha = trials.best([name], [(lr, 0) for lr in _GRIDS["plain"]])
    if objective == "loss":
        lr, alpha = trials.best([name], [(lr, alpha) for alpha in _GRIDS["loss"]])
    return trials.repeat(name, (lr, alpha), **{"score": _SCORES[name], "α": alpha})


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
    return list(map(AddGeodesics(k=16), dataset)), [split["train"], split["valid"], split["test"]]


def _score(name, out, y):
    """Higher is better."""
    if name == "ENZYMES":
        return float((out.argmax(1) == y).float().mean())
    from ogb.graphproppred import Evaluator

    ((metric, value),) = Evaluator(name).eval({"y_true": y, "y_pred": out}).items()
    return float(-value if metric == "rmse" else value)


def run(name, setting, seed, effort):
    """The score at the epoch that is best on the validation graphs."""
    (graphs, split), (lr, alpha) = _load(name), setting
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
    model, geometry = nn.ModuleList([read, gin, head]), GeometryPreservingLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    train, *others = ([graphs[i] for i in ids] for ids in split)
    others = [next(iter(DataLoader(part, len(part)))) for part in others]

    def forward(batch):
        z = gin(read(batch.x), batch.edge_index)
        return z, head(global_mean_pool(z, batch.batch, batch.num_graphs))

    history = []
    for _ in range(effort.steps(_EPOCHS)):
        model.train()
        for batch in DataLoader(train, 64, shuffle=True, drop_last=True):
            z, out = forward(batch)
            loss = task(out, batch.y if outputs > 1 else batch.y.float())
            optimizer.zero_grad()
            (loss + alpha * geometry(z, batch) if alpha else loss).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            history.append([_score(name, forward(batch)[1], batch.y) for batch in others])
    val, test = max(history, key=lambda scores: scores[0])
    return {"val": val, "test": abs(test)}
