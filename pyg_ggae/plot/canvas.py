"""What all pictures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pyg_ggae._checks import needs
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.knn import kd_tree
from pyg_ggae.layout.packing import side_by_side

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None", size: tuple[float, float] = (6.5, 6)) -> "Axes":
    with needs("plot"):
        from matplotlib import pyplot
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plane(z: np.ndarray) -> np.ndarray:
    """The first two axes."""
    return np.pad(z[:, :2], [(0, 0), (0, max(0, 2 - z.shape[1]))])


def kept_apart(points: np.ndarray, graph: Graph, ax: "Axes") -> np.ndarray:
    """``points``, with the components side by side if they would lie on top of each other.

    The picture then says so.
    """
    if len(graph.sizes) == 1 or graph.num_rows < graph.num_nodes or not len(graph.neighbor):
        return points
    points, component = points[graph.node], graph.component
    some = np.arange(0, len(graph.neighbor), -(-len(graph.neighbor) // 10_000))
    owner = np.searchsorted(graph.ptr, some, "right") - 1
    sizes = np.linalg.norm(points[owner] - points[graph.neighbor[some]], axis=1)
    edge = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    probes = np.union1d(np.arange(0, len(points), -(-len(points) // 10_000)), graph.bounds[:-1])
    gap, near = kd_tree(points).query(points[probes], 2)
    if ((component[near] != component[probes, None]) & (gap < edge)).any():
        points = side_by_side(points, graph.bounds, 2 * edge)
        note = "Components overlap in z, and are drawn apart."
        ax.annotate(
            note, (0.01, 0.01), xycoords="axes fraction", fontsize="small", backgroundcolor="w"
        )
    return points[graph.bfs_id]


def draw_nodes(ax: "Axes", points: np.ndarray, **style: Any) -> Any:
    size = float(np.clip(30_000 / len(points), 0.2, 30))
    ax.set_aspect("equal", adjustable="datalim")
    return ax.scatter(points[:, 0], points[:, 1], s=size, linewidths=0, rasterized=True, **style)
