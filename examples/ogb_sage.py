"""GraphSAGE on ogbn-arxiv or ogbn-products, without and with the loss, under OGB's protocol.

It needs the ogb package, which downloads the data set if it is missing. Test accuracy is taken at
the epoch with the best validation accuracy. We have not run it on the real data, so we have no
result to promise: choose --alpha by the validation accuracy.
"""

import argparse
import sys
import time

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, metrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", choices=["ogbn-arxiv", "ogbn-products"])
parser.add_argument("--root", default="data/OGB")
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--alpha", type=float, default=2.0)
parser.add_argument("--batch-size", type=int, default=1024)
parser.add_argument("--num-neighbors", type=int, nargs="+", default=[15, 10, 5])
parser.add_argument("--runs", type=int, default=10, help="OGB asks for ten")
args = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"

sys.modules["outdated"] = None  # keeps ogb from checking its version over the network
from ogb.nodeproppred import Evaluator, PygNodePropPredDataset  # noqa: E402

with torch.serialization.safe_globals([DataEdgeAttr, DataTensorAttr, GlobalStorage]):
    dataset = PygNodePropPredDataset(args.name, args.root)
split, evaluator, graph = dataset.get_idx_split(), Evaluator(args.name), dataset[0]
edge_index = to_undirected(graph.edge_index, num_nodes=graph.num_nodes)  # arxiv is directed
data = Data(x=graph.x, y=graph.y, edge_index=edge_index)
adjacency = to_torch_csr_tensor(edge_index, size=data.num_nodes, is_coalesced=True)
geometry = GeometryPreservingLoss(data)


def train(alpha, seed):
    torch.manual_seed(seed)
    gnn = GraphSAGE(data.num_features, 256, len(args.num_neighbors), dropout=0.5)
    head = torch.nn.Linear(256, dataset.num_classes)
    model = torch.nn.ModuleList([gnn, head])
    optimizer = torch.optim.Adam(model.to(device).parameters(), 3e-3)
    loader = GeodesicLoader(
        data,
        geometry.geodesics,
        batch_size=args.batch_size,
        num_neighbors=args.num_neighbors,
        input_nodes=split["train"],
        companion_share=None if alpha else 0,
    )
    best, seconds = {"valid": -1.0}, 0.0
    for _ in range(args.epochs):
        start = time.perf_counter()
        model.to(device).train()
        for batch in loader:
            batch = batch.to(device)
            z = gnn(
                batch.x,
                batch.edge_index,
                num_sampled_nodes_per_hop=batch.num_sampled_nodes,
                num_sampled_edges_per_hop=batch.num_sampled_edges,
            )
            anchors = slice(batch.batch_size)
            loss = F.cross_entropy(head(z[anchors]), batch.y[anchors, 0])
            optimizer.zero_grad()
            (loss + alpha * geometry(z, batch) if alpha else loss).backward()
            optimizer.step()
        model.cpu().eval()  # the full graph may not fit on the GPU
        seconds += time.perf_counter() - start

        with torch.no_grad():
            z = gnn(data.x, adjacency)
            guess = head(z).argmax(1, keepdim=True)
        scores = {
            part: evaluator.eval({"y_true": data.y[ids], "y_pred": guess[ids]})["acc"]
            for part, ids in split.items()
        }
        if scores["valid"] > best["valid"]:
            best, best_z = scores, z
    return best | {"recall": metrics.recall(best_z, data), "epoch_seconds": seconds / args.epochs}


for label, alpha in (("plain", 0), ("regularized", args.alpha)):
    runs = [train(alpha, seed) for seed in range(args.runs)]
    for name in runs[0]:
        values = torch.tensor([run[name] for run in runs])
        deviation = f" ± {values.std():.4f}" if args.runs > 1 else ""
        print(f"{label}_{name}: {values.mean():.4f}{deviation}", flush=True)
