"""The time and the memory of every public call, at a usual size and at ten times that."""

import ctypes
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import pandas
import torch
from matplotlib import pyplot
from torch_geometric.data import Data
from torch_geometric.nn import MLP

from benchmarks.common import header, peak_memory, row, run_parts, seconds
from pyg_ggae import (
    Embedding,
    GeodesicLoader,
    Geodesics,
    GeometryPreservingLoss,
    embed,
    fit,
    metrics,
    plot,
)
from pyg_ggae import transforms as T
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.embedding.spaces import Lengths
from pyg_ggae.forms import resolve
from pyg_ggae.sklearn import GeodesicEmbedding


def drawn(function, *arguments):
    function(*arguments).figure.canvas.draw()
    pyplot.close("all")


def calls(size, file):
    """Each call on the 10-NN graph of points in a cube."""
    x = torch.rand(size, 3)
    data = T.KNNGraph(10)(Data(x=x))
    bare = Data(edge_index=data.edge_index, edge_length=data.edge_length, num_nodes=size)
    frame = pandas.DataFrame(dict(zip(("source", "target"), data.edge_index.numpy(), strict=True)))
    weighted = Data(edge_index=data.edge_index, edge_weight=1 / data.edge_length, num_nodes=size)
    table, geometry = Geodesics(data), GeometryPreservingLoss(data)
    result = embed(data, node_mask=torch.arange(size) < 0.99 * size, steps=10, progress=False)
    wide = torch.randn(size, 32, requires_grad=True)
    queries = Embedding(wide.detach(), x[:, 0], EmbeddedGraph.of(table), Lengths(resolve("linf")))

    def batches(**options):
        return lambda: list(islice(GeodesicLoader(data, table, batch_size=256, **options), 20))

    def quiet(**options):
        return partial(embed, **options, progress=False)

    return {
        "KNNGraph, 3 features": partial(T.KNNGraph(10), x),
        "KNNGraph, 100 features": partial(T.KNNGraph(10), x @ torch.randn(3, 100)),
        "RadiusGraph": partial(T.RadiusGraph((3 / size) ** (1 / 3)), x),
        "AffinityToLength": partial(T.AffinityToLength("inverse"), weighted),
        "AddLandmarkPE(32)": partial(T.AddLandmarkPE(32), bare),
        "AddGeodesics": partial(T.AddGeodesics(), bare),
        "Geodesics": partial(Geodesics, data),
        "Geodesics, from a DataFrame": partial(Geodesics, frame),
        "GeometryPreservingLoss": partial(GeometryPreservingLoss, data),
        "its step on the full graph, n = 32": lambda: geometry(wide).backward(),
        "its terms": partial(geometry.terms, wide),
        "GeodesicLoader, 20 batches": batches(),
        "with two hops of 10": batches(num_neighbors=[10, 10]),
        "with one shape": batches(num_neighbors=[10, 10], fixed_shape=True),
        "with links too": batches(num_neighbors=[10, 10], neg_sampling_ratio=1),
        "fit, 100 steps": partial(fit, MLP([3, 64, 2]), data, geometry, steps=100, progress=False),
        "embed": quiet(data=bare),
        "embed, neighbours first": quiet(data=bare, preserve="neighbors"),
        "embed, linf, dim 16": quiet(data=bare, dim=16, metric="linf"),
        "embed, with features": quiet(data=data),
        "embed, by an encoder": quiet(data=data, method="encoder"),
        "embed, cosine": quiet(data=bare, metric="cosine"),
        "embed, cosine, with features": quiet(data=data, metric="cosine"),
        "embed, from an earlier result": quiet(data=bare, init=result),
        "transform, 1,000 points": partial(result.transform, torch.rand(1000, 3)),
        "GeodesicEmbedding.fit": partial(GeodesicEmbedding().fit, x.numpy()),
        "extend by 1%": partial(result.extend, bare),
        "distance, a million pairs, n = 32": partial(
            queries.distance, *torch.randint(size, (2, 10**6))
        ),
        "neighbors of 1,000 nodes, n = 2": partial(result.neighbors, torch.arange(size)[:1000]),
        **{f"metrics.{name}": partial(getattr(metrics, name), x, data) for name in metrics.__all__},
        "plot.embedding": partial(drawn, plot.embedding, result.z, data.edge_index),
        **{
            f"plot.{name}": partial(drawn, getattr(plot, name), x[:, :2], data)
            for name in ("local_metric", "distances", "worst_pairs")
        },
        "Geodesics.save and load": lambda: (geometry.geodesics.save(file), Geodesics.load(file)),
        "Embedding.save and load": lambda: (result.save(file), Embedding.load(file)),
    }


def cost(call):
    """Seconds, and the megabytes by which the process grew at its peak. This needs Linux."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    return f"{seconds(call):.2f}", f"{1000 * (peak_memory() - before):.0f}"


def everything():
    pyplot.switch_backend("agg")
    header("call", "10,000 nodes, s", "MB", "100,000 nodes, s", "MB")
    with tempfile.TemporaryDirectory() as folder:
        small, usual, large = (calls(n, Path(folder, "file")) for n in (500, 10_000, 100_000))
        for name, warm_up in small.items():
            warm_up()
            row(name, *cost(usual[name]), *cost(large[name]))


if __name__ == "__main__":
    run_parts("calls", {"all": everything})
