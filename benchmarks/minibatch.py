"""What the loss and the loader cost in mini-batch training."""

from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import ToUndirected

from benchmarks.common import header, knn_graph, power_law_graph, race, row, run_parts
from benchmarks.data import load, masks
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, metrics
from pyg_ggae.transforms import AddLandmarkPE


def with_features(data, width):
    return data.update({"x": torch.randn(data.num_nodes, width)})


def train(data, table, share, seed):
    """An epoch of a classifier, as a function to time, and a function that scores it."""
    torch.manual_seed(seed)
    geometry = GeometryPreservingLoss(table)
    gnn, head = GraphSAGE(data.num_features, 256, 2, 32), torch.nn.Linear(32, 5)
    optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 3e-3)
    training, _, test = masks(data, seed)
    options = {} if share is None else {"companion_share": share}
    loader = GeodesicLoader(
        data, table, batch_size=256, num_neighbors=[10, 10], input_nodes=training, **options
    )

    def epoch():
        for batch in loader:
            z, size = gnn(batch.x, batch.edge_index), batch.batch_size
            loss = F.cross_entropy(head(z[:size]), batch.y[:size])
            optimizer.zero_grad()
            (loss if share == 0 else loss + 2 * geometry(z, batch)).backward()
            optimizer.step()

    @torch.no_grad()
    def scores():
        z = gnn(data.x, data.edge_index)
        accuracy = 100 * float((head(z).argmax(1) == data.y)[test].float().mean())
        return metrics.recall(z, data, num_sources=500), accuracy

    return epoch, scores


def labelled_power_law_graph():
    """Its features are its positions and noise, and its five classes follow the positions."""
    data = with_features(ToUndirected()(power_law_graph(100_000, 500_000)), 96)
    data = AddLandmarkPE(32, attr_name=None)(data)
    split = torch.rand(data.num_nodes)
    data.y, data.train_mask, data.test_mask = data.x[:, -5:].argmax(1), split < 0.04, split > 0.9
    return data.update({"val_mask": ~data.train_mask & ~data.test_mask})


def epochs():
    """Five epochs at each setting, which take turns; means of three runs."""
    header("graph", "companion_share", "epoch, s", "against plain", "recall", "accuracy")
    for name, data in (("Actor", load("Actor")), ("power law", labelled_power_law_graph())):
        table, shares, runs = Geodesics(data), (0, 1 / 8, None, 1), []
        for seed in range(3):
            models = {share: train(data, table, share, seed) for share in shares}
            times = race({share: model[0] for share, model in models.items()}, rounds=4)
            runs.append([[times[s], times[s] / times[0], *models[s][1]()] for s in shares])
        for share, figures in zip(shares, torch.tensor(runs).mean(0).tolist(), strict=True):
            row(name, "default" if share is None else share, *figures)


def loaders():
    """Needs pyg-lib. Both loaders give batches of about one size, and gather 128 features."""
    header("graph", "nodes, ours", "pyg-lib", "million nodes a second, ours", "pyg-lib", "ratio")
    for name, data in (("10-NN", knn_graph(10**6)), ("power law", power_law_graph(10**6, 10**7))):
        data, hops = with_features(data, 128), {"num_neighbors": [15, 10], "shuffle": True}
        ours = GeodesicLoader(data, Geodesics(data), batch_size=60, **hops)
        theirs = NeighborLoader(data, batch_size=1000, **hops)
        wanted = ours(list(range(60))).num_nodes
        size = next(n for n in range(10, 10**4, 10) if theirs(list(range(n))).num_nodes >= wanted)
        sources = {"ours": ours, "pyg-lib": NeighborLoader(data, batch_size=size, **hops)}
        draws = {key: partial(next, iter(loader)) for key, loader in sources.items()}
        nodes = {key: sum(draw().num_nodes for _ in range(20)) / 20 for key, draw in draws.items()}
        rates = [nodes[key] / value / 1e6 for key, value in race(draws, calls=30).items()]
        row(name, *nodes.values(), *rates, f"{rates[0] / rates[1]:.2f}×")


if __name__ == "__main__":
    run_parts("minibatch", {"epochs": epochs, "loaders": loaders})
