"""New points in a finished 2-D map, placed by their features: ``transform`` beside UMAP's."""

import time
from functools import cache

import numpy as np
import torch
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.common import data_folder
from pyg_ggae import embed
from pyg_ggae.datasets.mnist import FromMNIST

_OURS = {
    "neighbors": {"preserve": "neighbors"},
    "distances": {},
    "neighbors, by an encoder": {"preserve": "neighbors", "method": "encoder"},
}
JOBS = [(name, method) for name in ("osmFISH", "MNIST") for method in (*_OURS, "UMAP")]
HEADER = "data", "method"
COLUMNS = {"10-NN accuracy": ".3f", "CPU s": ".0f"}


@cache
def _points(name):
    if name == "MNIST":
        x, y = FromMNIST(str(data_folder() / "MNIST"))._digits(*range(10))
        return x[:10_000].flatten(1).numpy(), y[:10_000].numpy()
    cells = np.load(data_folder() / "osmFISH" / "osmfish.npz")
    return np.log1p(cells["x"].astype(np.float32)), cells["cell_type"]


def run(name, method, seed, effort):
    """The accuracy of a vote of the ten nearest mapped points, for a fifth that is held out."""
    x, y = _points(name)
    order = np.random.default_rng(seed).permutation(len(x))[: 300 if effort.smoke else None]
    new, old = np.split(order, [len(order) // 5])
    start = time.process_time()
    if method == "UMAP":
        from umap import UMAP

        model = UMAP(random_state=seed).fit(x[old])
        z = model.embedding_
    else:
        steps = effort.steps(None)
        model = embed(torch.tensor(x[old]), seed=seed, steps=steps, progress=False, **_OURS[method])
        z = model.z
    placed, seconds = np.asarray(model.transform(x[new])), time.process_time() - start
    accuracy = KNeighborsClassifier(10).fit(np.asarray(z), y[old]).score(placed, y[new])
    return {"10-NN accuracy": accuracy, "CPU s": seconds}
