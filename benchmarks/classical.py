"""The five classical methods beside ``embed``, and how far their landmarks take them."""

import time

import numpy as np
import torch
from sklearn import manifold
from torch_geometric.data import Data

from benchmarks.common import header, isolated, row, run_parts
from pyg_ggae import classical, embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.transforms import KNNGraph


def roll(hole, size, seed):
    dataset = SwissRoll(size, hole=hole, seed=seed)
    return dataset.x, dataset.distances(), dataset.chart[:, 0]


def open_box(size, seed):
    """Five faces of a cube. It has no flat chart, so the truth is the paths of a 30-NN graph."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.rand(size, 3, generator=generator)
    face = torch.randint(5, (size,), generator=generator)
    x[torch.arange(size), face // 2] = (face % 2).float()
    return x, KNNGraph(30)(Data(x=x)), face


SHAPES = {
    "Swiss roll": lambda size, seed: roll(False, size, seed),
    "with a hole": lambda size, seed: roll(True, size, seed),
    "open box": open_box,
}
# Each method has one setting and up to three values for it. The best on a draw of its own is used.
METHODS = {
    "Isomap": (lambda x, k: classical.Isomap(n_neighbors=k).fit_transform(x), (7, 10, 14)),
    "GNLM": (lambda x, k: classical.GeodesicNLM(n_neighbors=k).fit_transform(x), (7, 10, 14)),
    "CDA": (
        lambda x, k: classical.CurvilinearDistanceAnalysis(n_neighbors=k).fit_transform(x),
        (7, 10, 14),
    ),
    "kernel PCA": (
        lambda x, c: classical.KernelPCA(sigma=c * float(x.std(0).norm())).fit_transform(x),
        (0.3, 1, 3),
    ),
    "SDE": (
        lambda x, k: classical.SemidefiniteEmbedding(
            n_neighbors=k, n_landmarks=30, landmarks="kmeans"
        ).fit_transform(x),
        (7,),
    ),
    "embed": (lambda x, k: embed(KNNGraph(k)(Data(x=x)), progress=False).z.numpy(), (10,)),
}


def run(method, setting, x, truth):
    start = time.perf_counter()
    z = method(x, setting)
    elapsed, scores = time.perf_counter() - start, metrics.evaluate(z, truth)
    return z, (scores["knn"], scores["spearman"], scores["kl_0.1"], elapsed)


def compare(size=2000):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(3, 5, figsize=(11, 7), layout="constrained")
    header("shape", "method", "setting", "kNN", "Spearman", "KL_0.1", "seconds")
    for (shape, draw), panels in zip(SHAPES.items(), axes, strict=True):
        validation, tests = draw(size, 0)[:2], [draw(size, seed) for seed in (100, 101, 102)]
        for (name, (method, grid)), ax in zip(METHODS.items(), [*panels, None], strict=True):
            tried = [
                run(method, value, *validation)[1][0] if len(grid) > 1 else 0 for value in grid
            ]
            setting = grid[np.argmax(tried)]
            maps, scores = zip(*(run(method, setting, *test[:2]) for test in tests), strict=True)
            row(shape, name, setting, *np.median(scores, axis=0).tolist())
            if ax is None:  # the picture is of the classical methods
                continue
            ax.scatter(*maps[0].T, c=tests[0][2], s=3, linewidths=0)
            ax.set(title=f"{name}, kNN {scores[0][0]:.3f}", xticks=[], yticks=[])
            ax.set_aspect("equal", adjustable="datalim")
        panels[0].set_ylabel(shape)
    figure.savefig("docs/classical.png", dpi=80)


def at_scale(model, size):
    model.fit(SwissRoll(2000, hole=False).x.numpy())  # compiles
    x, chart = SwissRoll.points(size, hole=False)
    start = time.perf_counter()
    z = model.fit_transform(x.numpy())
    elapsed, chart = time.perf_counter() - start, chart[:1000].double()
    return elapsed, metrics.evaluate(z[:1000], torch.cdist(chart, chart))["knn"]


def scale():
    prototypes = {"n_landmarks": 500, "landmarks": "kmeans"}
    header("method", "points", "seconds", "kNN among 1,000", "peak GB")
    for model, size in [
        (classical.Isomap(n_landmarks=100), 1_000_000),
        (classical.Isomap(n_landmarks=100), 20_000),
        (manifold.Isomap(n_neighbors=10, n_jobs=-1), 20_000),
        (classical.GeodesicNLM(**prototypes), 100_000),
        (classical.CurvilinearDistanceAnalysis(**prototypes), 100_000),
    ]:
        figures, peak = isolated(at_scale, model, size)
        row(f"{type(model).__module__.split('.')[0]} {type(model).__name__}", size, *figures, peak)


if __name__ == "__main__":
    run_parts("classical", {"compare": compare, "scale": scale})
