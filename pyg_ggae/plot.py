"""Pictures of embeddings. They need matplotlib, from the ``plot`` extra."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._extras import needs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["embedding", "spectrum"]

_EDGES_PER_PATH = 5000  # few long paths draw far faster than one per edge


def embedding(
    z: Tensor, edge_index: Tensor | None = None, *, color: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draws the first two axes of ``z`` to scale, with the edges if given.

    ``color`` holds one number per node: up to ten whole numbers are shown as classes, anything
    else on a continuous scale. Save the picture with ``ax.figure.savefig(path)``.
    """
    with needs("plot"):
        from matplotlib import pyplot
        from matplotlib.collections import LineCollection

    points = np.zeros((len(z), 2))
    points[:, : z.shape[1]] = _array(z)[:, :2]
    style: dict[str, Any] = {}
    if color is not None:
        values = _array(color).squeeze()
        if values.shape != (len(z),):
            raise ValueError(f"color must hold {len(z)} numbers, not shape {list(values.shape)}.")
        classes, member = np.unique(values, return_inverse=True)
        if len(classes) <= 10 and (classes == classes.round()).all():
            style = {"c": member, "cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
        else:
            low, high = np.nanpercentile(values, [1, 99])
            style = {"c": values, "vmin": low, "vmax": high}

    if ax is None:
        _, ax = pyplot.subplots(figsize=(6, 6), layout="constrained")
    if edge_index is not None:
        ends = points[edge_index.numpy(force=True).T]
        broken = np.concatenate([ends, np.full((len(ends), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        paths = np.array_split(broken, range(0, len(broken), 3 * _EDGES_PER_PATH)[1:])
        lines = LineCollection(paths, colors="0.7", linewidths=0.3, zorder=0, rasterized=True)
        ax.add_collection(lines, autolim=False)
    size = float(np.clip(30_000 / len(z), 0.2, 30))
    ax.scatter(points[:, 0], points[:, 1], s=size, linewidths=0, rasterized=True, **style)
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def spectrum(values: Any, *, count: int = 10, ax: "Axes | None" = None) -> "Axes":
    """Draws the ``count`` largest eigenvalues, whose elbow suggests the dimension.

    A dashed line marks the size of the most negative one: axes below it are no more than the
    graph's failure to be Euclidean.
    """
    with needs("plot"):
        from matplotlib import pyplot

    values = np.sort(_array(values))[::-1]
    if ax is None:
        _, ax = pyplot.subplots(figsize=(5, 3.5), layout="constrained")
    dimensions = np.arange(1, len(values[:count]) + 1)
    ax.plot(dimensions, values[:count], "o-")
    if values[-1] < -1e-6 * values[0]:
        ax.axhline(-values[-1], color="0.5", linestyle="--", label="most negative, mirrored")
        ax.legend()
    ax.set(xlabel="dimension", ylabel="eigenvalue", xticks=dimensions)
    return ax


def _array(values: Any) -> np.ndarray:
    return torch.as_tensor(values).detach().cpu().double().numpy()
