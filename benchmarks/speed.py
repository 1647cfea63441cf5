"""The time and memory of the table, and of the loss forward and backward."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from benchmarks.common import (
    dimacs_roads,
    header,
    isolated,
    knn_graph,
    power_law_graph,
    race,
    row,
    run_parts,
    seconds,
)
from benchmarks.data import load
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, embed, predict_links
from pyg_ggae.datasets import SwissRoll


def step(loss, z, *args):
    return lambda: torch.autograd.grad(loss(z, *args), z)


def dense_distortion(z, kernel, bandwidth, diagonal_matrices):
    """Eqs. 7 to 10 on a dense block of the kernel."""
    inverse = 1 / kernel.sum(1)
    if diagonal_matrices:
        corrected = torch.diag(inverse) @ kernel @ torch.diag(inverse)
        transition = torch.diag(1 / corrected.sum(1)) @ corrected
    else:
        corrected = kernel * inverse
        transition = corrected / corrected.sum(1, keepdim=True)
    laplacian = (transition - torch.eye(len(z))) * (4 / bandwidth)
    second = (laplacian @ (z[:, :, None] * z[:, None]).flatten(1)).view(len(z), z.size(1), -1)
    cross = (laplacian @ z)[:, :, None] * z[:, None]
    metric = (second - cross - cross.mT) / 2
    return (metric.square().sum() - 2 * metric.diagonal(dim1=1, dim2=2).sum()) / len(z)


def batch_kernel():
    """The paper's Swiss roll settings. The dense forms get the whole kernel ready-made."""
    data, n_id = SwissRoll(14_285)[0], torch.randperm(14_285)[:1000]
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel", bandwidth=0.2)
    pairs, distance = geometry.geodesics.induced(torch.arange(14_285))
    kernel = torch.eye(14_285).index_put_(tuple(pairs), torch.exp(-distance.square() / 0.2))
    z = torch.randn(1000, 2, requires_grad=True)

    def dense(z, diagonal_matrices):
        return dense_distortion(z, kernel[n_id[:, None], n_id], 0.2, diagonal_matrices)

    torch.testing.assert_close(geometry(z, n_id), dense(z, True), rtol=1e-3, atol=0)
    steps = {"ours": step(geometry, z, n_id), "recipe": step(dense, z, True)}
    times = race({**steps, "tidy dense": step(dense, z, False)}, rounds=9, calls=30)
    header("batch_kernel, b = 1,000, n = 2", "time", "against ours")
    for name, value in times.items():
        row(name, f"{1000 * value:.2f} ms", f"{value / times['ours']:.1f}×")


def beside_a_gcn():
    """A step of PyG's GCN with 64 hidden units, n = 32, Adam and cross-entropy."""
    header("graph", "plain, ms", "with the default loss", "with the cosine form")
    for name in ("Cora", "PubMed", "Photo"):
        data = load(name)
        gcn = GCN(data.num_features, 64, 2, 32)
        update = partial(_update, gcn, torch.optim.Adam(gcn.parameters()), data)
        losses = [None, *(GeometryPreservingLoss(data, metric=m) for m in ("l2", "cosine"))]
        plain, *others = race({loss: partial(update, loss) for loss in losses}, 31, 3).values()
        row(name, 1000 * plain, *(f"{value / plain:.2f}×" for value in others))


def _update(gcn, optimizer, data, geometry):
    optimizer.zero_grad()
    z = gcn(data.x, data.edge_index)
    (cross_entropy(z, data.y) + (geometry(z) if geometry else 0)).backward()
    optimizer.step()


def _pieces(size, num_nodes=50_000):
    one = knn_graph(max(size, 11)).subgraph(torch.arange(size)).edge_index
    edges = (one[:, None] + size * torch.arange(num_nodes // size)[:, None]).flatten(1)
    return GeometryPreservingLoss(Data(edge_index=edges, num_nodes=num_nodes))


def steps():
    data, cases = knn_graph(20_000), {}
    geometry = GeometryPreservingLoss(data)
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=151)))
    for n in (2, 32):
        cases["a batch", batch.num_nodes, n] = geometry, batch
    for size in (50_000, 100, 4):
        cases[f"components of {size:,}", 50_000, 32] = _pieces(size), None
    for n in (32, 256):
        wide = GeometryPreservingLoss(knn_graph(1000), target=torch.randn(1000, n))
        cases["a target of width n", 1000, n] = wide, None
    header("the loss on", "rows", "n", "ms")
    for (name, *shape), (loss, ids) in cases.items():
        call = step(loss, torch.randn(shape, requires_grad=True), ids)
        row(name, *shape, 1000 * race({name: call}, 9, 1 + 10_000 // shape[0])[name])


def million_nodes():
    geometry = GeometryPreservingLoss(knn_graph(1_000_000))
    z = torch.randn(1_000_000, 64, requires_grad=True)
    return [race({0: step(geometry.train(mode), z)}, 2)[0] for mode in (True, False)]


def million():
    header("a million nodes, n = 64: training, s", "all rows, after eval(), s", "peak GB")
    times, peak = isolated(million_nodes)
    row(*times, peak)


def _embed_florida():
    data = dimacs_roads("FLA")
    embed(knn_graph(100), 8, metric="cosine", progress=False)  # loads the compiled code
    return data.num_nodes, seconds(lambda: embed(data, 128, metric="cosine", progress=False))


def florida():
    header('embed(roads, 128, metric="cosine"): nodes', "s", "peak GB")
    figures, peak = isolated(_embed_florida)
    row(*figures, peak)


def features():
    header('embed(data, 256, metric="cosine")', "from the edges alone, s", "with features, s")
    for name in ("Cora", "PubMed", "Photo", "CS", "WordNet"):
        call = partial(embed, load(name), 256, metric="cosine", progress=False)
        call(steps=1)
        row(name, seconds(partial(call, method="coordinates")), seconds(call))


def links():
    header("ogbn-arxiv's nodes", "embed, s", "predict_links, s", "the top ten of all nodes, s")
    predict_links(knn_graph(300), progress=False).top(0)  # loads the compiled code
    whole = load("arxiv")
    order = torch.from_numpy(Geodesics(whole).whole_graph.node).long()  # breadth first
    for data in (whole.subgraph(order[: len(order) // 10]), whole):
        found = []
        calls = (
            partial(embed, data, metric="cosine", progress=False),
            lambda data=data, found=found: found.append(predict_links(data, progress=False)),
            lambda data=data, found=found: found[0].top(torch.arange(data.num_nodes)),
        )
        row(data.num_nodes, *map(seconds, calls))


def _build(make, *arguments):
    GeometryPreservingLoss(knn_graph(1000)), GeometryPreservingLoss(power_law_graph(1000, 4000))
    data = make(*arguments)
    table, loss = (
        seconds(lambda call=call: call(data)) for call in (Geodesics, GeometryPreservingLoss)
    )
    return data.num_nodes, table, loss, f"{loss / table:.1f}×"


def ready():
    header("graph", "nodes", "table, s", "a ready loss, s", "ratio", "peak GB")
    for name, *make in (
        ("10-NN, with lengths", knn_graph, 1_000_000),
        ("Florida's roads, in hops", dimacs_roads, "FLA"),
        ("power law, in hops", power_law_graph, 1_000_000, 10_000_000),
    ):
        figures, peak = isolated(_build, *make)
        row(name, *figures, peak)


_START = """
import time, torch, torch_geometric
start = time.perf_counter()
import pyg_ggae
imported = time.perf_counter()
data = pyg_ggae.datasets.SwissRoll(1000)[0]
pyg_ggae.GeometryPreservingLoss(data)(torch.randn(1000, 16, requires_grad=True)).backward()
print(imported - start, time.perf_counter() - imported)
"""


def start():
    header("run", "import, beyond torch and PyG, s", "up to the first step, s")
    with tempfile.TemporaryDirectory() as cache:
        for name in ("the first ever", "a later one"):
            env = {**os.environ, "NUMBA_CACHE_DIR": cache}
            printed = subprocess.check_output([sys.executable, "-c", _START], env=env)
            row(name, *map(float, printed.split()))


PARTS = {
    "gcn": beside_a_gcn,
    "steps": steps,
    "million": million,
    "florida": florida,
    "features": features,
    "links": links,
    "ready": ready,
    "start": start,
    "batch-kernel": batch_kernel,
}

if __name__ == "__main__":
    run_parts("speed", PARTS)
