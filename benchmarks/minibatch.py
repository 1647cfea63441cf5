"""The speed of the loader, beside pyg-lib's."""

from functools import partial

import torch
from torch_geometric.loader import NeighborLoader

from benchmarks.common import header, knn_graph, power_law_graph, race, row, run_parts
from pyg_ggae import GeodesicLoader, Geodesics


def with_features(data, width):
    return data.update({"x": torch.randn(data.num_nodes, width)})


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
    run_parts("minibatch", {"loaders": loaders})
