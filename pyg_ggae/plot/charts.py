"""Charts of distances and of eigenvalues."""

from typing import TYPE_CHECKING

import numpy as np

from pyg_ggae._devices import as_float64
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.metrics.sources import Scored, SourceDistances, few_sources, reached
from pyg_ggae.plot.canvas import axes
from pyg_ggae.typing import ArrayLike, GraphLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 80


def distances(
    z: Scored,
    data: GraphLike,
    *,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws distance in ``z``, in all its axes, against distance in the graph.

    A true embedding lies on the dashed line, whose slope is the scale that fits best. Pairs far
    below it are folds. They come from 32 to 200 sources. The graph is read as by ``Geodesics``.
    """
    data, pairs = as_data(data), []
    rows = SourceDistances(z, data, few_sources(data.num_nodes), None, edge_length, node_type)
    for i, true, latent in rows:
        some = reached(i, true, 20_000)
        pairs.append(np.stack([true[some], latent[some]]))
    true, latent = np.hstack(pairs)
    levels, columns = np.unique(true), _BINS
    if 1 < len(levels) <= 2 * _BINS:  # hops get a column each
        half = np.diff(levels) / 2
        columns = np.r_[levels[0] - half[0], levels[:-1] + half, levels[-1] + half[-1]]
    ax = axes(ax, (6, 4.5))
    cells = ax.hist2d(true, latent, [columns, _BINS], cmin=1, norm="log", rasterized=True)[3]
    ax.figure.colorbar(cells, ax=ax, label="sampled pairs")
    ax.axline((0, 0), slope=true @ latent / (true @ true or 1), color="tab:red", linestyle="--")
    ax.set(xlabel="distance in the graph", ylabel="distance in z", xlim=(0, None), ylim=(0, None))
    return ax


def spectrum(values: ArrayLike, *, count: int = 10, ax: "Axes | None" = None) -> "Axes":
    """Draws the ``count`` largest eigenvalues, whose elbow suggests the dimension.

    A dashed line marks the size of the most negative one: axes below it are no more than the
    graph's failure to be Euclidean.
    """
    values, ax = np.sort(as_float64(values))[::-1], axes(ax, (5, 3.5))
    dimensions = np.arange(1, len(values[:count]) + 1)
    ax.plot(dimensions, values[:count], "o-")
    if values[-1] < -1e-6 * values[0]:
        ax.axhline(-values[-1], color="0.5", linestyle="--", label="most negative, mirrored")
        ax.legend()
    ax.set(xlabel="dimension", ylabel="eigenvalue", xticks=dimensions)
    return ax
