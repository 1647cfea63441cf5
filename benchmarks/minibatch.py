"""What the loss and the loader cost in mini-batch training."""

import sys
from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Actor
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

from benchmarks.common import data_folder, isolated, knn_graph, power_law_graph, race, row, seconds
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, metrics


def with_features(data, width):
    return data.update({"x": torch.randn(data.num_nodes, width)})


def stepper(num_nodes):
    data = with_features(knn_graph(num_nodes), 16)
    geometry, gnn = GeometryPreservingLoss(data), GraphSAGE(16, 64, 2)
    batches = iter(GeodesicLoader(data, geometry.geodesics, batch_size=128, num_neighbors=[5, 5]))

    def step():
        batch = next(batches)
        geometry(gnn(batch.x, batch.edge_index), batch).backward()

    return step


def step_times():
    return race({size: stepper(size) for size in (100_000, 10_000_000)}, rounds=9, calls=30)


def growth():
    times, peak = isolated(step_times)
    for size, value in times.items():
        row(size, f"{1000 * value:.1f} ms", f"{value / times[100_000]:.2f}×", peak)


def beside_a_gnn():
    for name, data in (
        ("10-NN", knn_graph(200_000)),
        ("power law", power_law_graph(200_000, 10**6)),
    ):
        data = with_features(data.update({"edge_length": torch.ones(data.num_edges)}), 128)
        geometry, gnn = GeometryPreservingLoss(data), GraphSAGE(128, 256, 3)
        loader = GeodesicLoader(data, geometry.geodesics, batch_size=256, num_neighbors=[10, 10, 5])
        batch = next(iter(loader))
        z = gnn(batch.x, batch.edge_index).detach().requires_grad_()
        steps = {
            "gnn": partial(lambda m, b: m(b.x, b.edge_index).sum().backward(), gnn, batch),
            "loss": partial(lambda f, z, b: torch.autograd.grad(f(z, b), z), geometry, z, batch),
        }
        times = race(steps)
        row(name, batch.num_nodes, *times.values(), f"{100 * times['loss'] / times['gnn']:.1f}%")


def train(data, table, share, seed):
    torch.manual_seed(seed)
    geometry = GeometryPreservingLoss(table)
    gnn, head = GraphSAGE(data.num_features, 256, 2, 32), torch.nn.Linear(32, 5)
    optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 3e-3)
    options = {"num_neighbors": [10, 10], "input_nodes": data.train_mask[:, 0]}
    loader = GeodesicLoader(data, table, batch_size=256, companion_share=share, **options)

    def epoch():
        for batch in loader:
            z, size = gnn(batch.x, batch.edge_index), batch.batch_size
            loss = F.cross_entropy(head(z[:size]), batch.y[:size])
            optimizer.zero_grad()
            (loss + 2 * geometry(z, batch) if share else loss).backward()
            optimizer.step()

    elapsed = sorted(seconds(epoch) for _ in range(5))[2]
    z = gnn(data.x, data.edge_index)
    accuracy = float((head(z).argmax(1) == data.y)[data.test_mask[:, 0]].float().mean())
    return elapsed, metrics.recall(z, data, num_sources=2000), accuracy


def epochs():
    data = Actor(data_folder() / "Actor")[0]
    table, shares = Geodesics(data), (0, 1 / 64, 1 / 16, 1)
    runs = [[train(data, table, share, seed) for share in shares] for seed in range(3)]
    means = torch.tensor(runs).mean(0).tolist()
    row("companion_share", "epoch, s", "recall", "accuracy", "against plain")
    for share, figures in zip(shares, means, strict=True):
        row(share, *figures, f"{figures[0] / means[0][0]:.2f}×")


def loaders():
    """Needs pyg-lib. Both loaders give batches of about one size, and gather 128 features."""
    for name, data in (("10-NN", knn_graph(10**6)), ("power law", power_law_graph(10**6, 10**7))):
        data, hops = with_features(data, 128), {"num_neighbors": [15, 10], "shuffle": True}
        ours = GeodesicLoader(data, Geodesics(data), batch_size=60, **hops)
        theirs, wanted = (
            NeighborLoader(data, batch_size=1000, **hops),
            ours(list(range(60))).num_nodes,
        )
        size = next(n for n in range(10, 10**4, 10) if theirs(list(range(n))).num_nodes >= wanted)
        sources = {"ours": ours, "pyg-lib": NeighborLoader(data, batch_size=size, **hops)}
        draws = {key: partial(next, iter(loader)) for key, loader in sources.items()}
        nodes = {key: sum(draw().num_nodes for _ in range(20)) / 20 for key, draw in draws.items()}
        rates = [nodes[key] / value / 1e6 for key, value in race(draws, calls=30).items()]
        row(name, *nodes.values(), "million nodes a second", *rates, f"{rates[0] / rates[1]:.2f}×")


PARTS = {"growth": growth, "gnn": beside_a_gnn, "epochs": epochs, "loaders": loaders}

if __name__ == "__main__":
    torch.manual_seed(0)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
