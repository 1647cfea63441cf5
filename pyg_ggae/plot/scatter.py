"""The embedding itself."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae._devices import as_float64
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.knn import kd_tree
from pyg_ggae.graph.reading.read import read_edges
from pyg_ggae.metrics.sources import as_rows
from pyg_ggae.plot.canvas import axes, draw_nodes, kept_apart, plane
from pyg_ggae.typing import Colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EDGES_PER_PATH = 5000  # few long paths draw far faster than one per edge
_MOST_INK = 20_000  # the total length of the drawn edges, in widths of the picture
_MOST_CLASSES = 20


def embedding(
    z: Tensor,
    edge_index: Tensor | None = None,
    *,
    color: Colors | None = None,
    label: str = "",
    edges: bool = True,
    apart: bool = True,
    name_classes: bool = False,
    names: Mapping[int, object] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the first two axes of ``z`` to scale. Save it with ``ax.figure.savefig(path)``.

    Args:
        z: ``[N, n]`` embeddings.
        edge_index: The graph. If its components would lie on top of each other, they are drawn side
            by side, and the picture says so. Where edges would blacken the picture many times over,
            a sample is drawn.
        color: One value per node, such as ``data.y`` or ``geometry.per_node(z)``. Up to 20 names or
            whole numbers are shown as classes, and other numbers on a scale.
        label: The title of the colours' legend.
        edges: Whether to draw the edges.
        apart: ``False`` leaves components where they are, even on top of each other.
        name_classes: Whether to write each class's name on its densest part, in place of a legend.
        names: Text to write beside some nodes, by their rows.
        ax: Where to draw; by default in a new figure.
    """
    points = plane(as_rows(z, len(z)))
    classes, style = _colors(color, len(z))
    if name_classes and not classes:
        raise ValueError("name_classes needs a color with up to 20 names or whole numbers.")
    ax = axes(ax)
    if edge_index is not None:
        graph = clean(read_edges(Data(edge_index=edge_index.cpu(), num_nodes=len(z))))
        points = kept_apart(points, graph, ax) if apart else points
        if edges:
            _draw_edges(ax, points, graph.edges()[0])
    dots = draw_nodes(ax, points, **style)
    for row, name in (names or {}).items():
        _write(ax, str(name), points[row], xytext=(4, 4), textcoords="offset points")
    if name_classes:
        for member, name in enumerate(classes):
            _write(ax, name, _densest(points[style["c"] == member]), ha="center", weight="bold")
    elif classes:
        marks = dots.legend_elements(num=None)[0]
        legend = ax.legend(
            marks, [""] * len(classes), title=label, loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text, words in zip([legend.get_title(), *legend.texts], [label, *classes], strict=True):
            text.set(text=words, parse_math=False)
    elif style:
        ax.figure.colorbar(dots, ax=ax, shrink=0.6).set_label(label, parse_math=False)
    return ax


def _write(ax: "Axes", text: str, at: np.ndarray, **style: Any) -> None:
    from matplotlib.patheffects import withStroke

    outline = [withStroke(linewidth=3, foreground="w")]
    ax.annotate(text, tuple(at), parse_math=False, path_effects=outline, va="center", **style)


def _densest(points: np.ndarray) -> np.ndarray:
    """A point with many others near it. The mean of a class in two parts would lie in neither."""
    some = points[:: 1 + len(points) // 500]
    return some[kd_tree(some).query(some, [1 + len(some) // 4])[0].argmin()]


def _colors(color: Colors | None, num_nodes: int) -> tuple[list[str], dict[str, Any]]:
    """The names of the classes, if any, and the options for ``scatter``."""
    if color is None:
        return [], {}
    values = as_float64(color) if isinstance(color, Tensor) else np.asarray(color)
    values = np.atleast_1d(values.squeeze())
    if values.shape != (num_nodes,):
        raise ValueError(
            f"color must hold {num_nodes} numbers or names, not shape {list(values.shape)}."
        )
    named = values.dtype.kind in "OSU"
    classes, member = np.unique(values.astype(str if named else float), return_inverse=True)
    if named and len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"color has {len(classes)} names, but only {_MOST_CLASSES} colours can be told apart. "
            "Merge the rare ones."
        )
    if named or (len(classes) <= _MOST_CLASSES and (classes == classes.round()).all()):
        count = 10 if len(classes) <= 10 else 20
        style = {"c": member, "cmap": f"tab{count}", "vmin": -0.5, "vmax": count - 0.5}
        return [str(name) if named else f"{name:.0f}" for name in classes], style
    low, high = np.nanpercentile(values, [1, 99])
    return [], {"c": values, "vmin": low, "vmax": high}


def _draw_edges(ax: "Axes", points: np.ndarray, index: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    ends = points[index.T]
    ink = np.abs(ends[:, 0] - ends[:, 1]).sum() / (np.ptp(points, axis=0).max() or 1)
    ends = ends[:: 1 + int(ink / _MOST_INK)]
    broken = np.concatenate([ends, np.full((len(ends), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    paths = np.array_split(broken, range(0, len(broken), 3 * _EDGES_PER_PATH)[1:])
    lines = LineCollection(paths, colors="0.7", linewidths=0.3, zorder=0, rasterized=True)
    ax.add_collection(lines, autolim=False)
