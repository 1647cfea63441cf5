"""Where an embedding bends the geometry."""

from typing import TYPE_CHECKING

import numpy as np

from pyg_ggae import _checks
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.table.nearest import nearest_arrays
from pyg_ggae.metrics.sources import Scored, SourceDistances, few_sources
from pyg_ggae.plot.canvas import axes, draw_nodes, kept_apart, plane
from pyg_ggae.typing import GraphLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def local_metric(
    z: Scored,
    data: GraphLike,
    *,
    across: int = 16,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws equal small circles of the graph as the first two axes of ``z`` show them.

    A true embedding has equal circles, and a stretched one has ellipses that are long in the
    direction of the stretch. Each comes from the quadratic form that best gives a node's distances
    to its 32 nearest. Up to ``across`` fit side by side. The graph is read as by ``Geodesics``.
    """
    across = _checks.count("across", across)
    rows = SourceDistances(z, as_data(data), 1, None, edge_length, node_type)
    graph, ax = rows.reference, axes(ax)
    assert isinstance(graph, Graph)
    points = kept_apart(plane(rows.z), graph, ax)
    index, distance = nearest_arrays(graph)[:2]
    cell = np.ptp(points, axis=0).max() / across
    candidates = np.flatnonzero(((distance > 0) & np.isfinite(distance)).any(1))
    if not cell or not len(candidates):
        raise ValueError("All points coincide, in z or in the graph, so there is no metric.")
    nodes = candidates[_one_per_cell((points[candidates] - points.min(0)) / cell)]
    radii, angle = _ellipses(points[index[nodes]] - points[nodes, None], distance[nodes])
    sizes = 0.7 * cell * radii / (np.quantile(radii[:, 0], 0.75) or 1)
    sizes *= np.minimum(1, 2 * cell / np.maximum(sizes[:, :1], 1e-300))

    from matplotlib.collections import EllipseCollection

    draw_nodes(ax, points, c="0.8")
    shapes = EllipseCollection(
        sizes[:, 0],
        sizes[:, 1],
        angle,
        units="xy",
        offsets=points[nodes],
        offset_transform=ax.transData,
        edgecolors="0.2",
        linewidths=0.5,
        cmap="plasma",
    )
    shapes.set_array(np.maximum(radii[:, 0], 1e-300) / np.maximum(radii[:, 1], 1e-300))
    shapes.set_clim(1, 3)
    ax.add_collection(shapes, autolim=False)
    ax.update_datalim([points.min(0) - cell / 2, points.max(0) + cell / 2])
    ax.figure.colorbar(shapes, ax=ax, shrink=0.6, extend="max", label="long axis / short axis")
    return ax


def _one_per_cell(points: np.ndarray) -> np.ndarray:
    """For each cell of the unit grid, the point nearest its centre, unless that is far off."""
    off_centre = np.abs(points - points.round()).max(1)
    order = np.argsort(off_centre, kind="stable")
    column, row = points[order].round().astype(np.int64).T
    chosen = order[np.unique(column * (row.max() + 1) + row, return_index=True)[1]]
    return chosen[off_centre[chosen] <= max(0.3, np.median(off_centre[chosen]))]


def _ellipses(steps: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radii, long first, and the angle of vᵀMv = 1, where M fits δ² = ΔzᵀMΔz in each row."""
    true = np.square(np.nan_to_num(distance, posinf=0), dtype=np.float64)
    size = np.sqrt((steps**2).sum((1, 2)) / true.sum(1))  # of a circle with the right mean
    unit = np.sqrt(true.max(1))[:, None]
    x, y = np.moveaxis(steps, 2, 0) / (unit * np.where(size > 0, size, 1)[:, None])
    terms = np.stack([x * x, 2**0.5 * x * y, y * y], 2)
    # What a row leaves open, as when its nodes lie in a line, stays as for that circle.
    change = np.linalg.pinv(terms, 1e-4) @ (true / unit**2 - x * x - y * y)[..., None]
    a, b, c = change[..., 0].T
    form = np.eye(2) + np.moveaxis(np.array([[a, b / 2**0.5], [b / 2**0.5, c]]), 2, 0)
    values, vectors = np.linalg.eigh(form)
    radii = size[:, None] / np.sqrt(np.maximum(values, values[:, 1:] / 400))
    return radii, np.degrees(np.arctan2(vectors[:, 1, 0], vectors[:, 0, 0]))


def worst_pairs(
    z: Scored,
    data: GraphLike,
    *,
    count: int = 20,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Marks the ``count`` most torn edges with lines, and the most squashed pairs with rings.

    Distances are measured in all axes of ``z``, at the scale of its edges. Every edge is
    compared, but squashed pairs are sought from 32 to 200 sources, one pair each. The legend gives
    the worst factors, with a typical edge's length added to both distances so that near-duplicates
    do not lead. The graph is read as by ``Geodesics``.
    """
    count, data = _checks.count("count", count), as_data(data)
    rows = SourceDistances(z, data, few_sources(data.num_nodes), None, edge_length, node_type)
    graph = rows.reference
    assert isinstance(graph, Graph)
    if graph.num_rows < graph.num_nodes:
        raise ValueError("These nodes have no edges of their own to draw. Leave node_type= out.")
    ax = axes(ax)
    points = kept_apart(plane(rows.z), graph, ax)
    from matplotlib.collections import LineCollection

    draw_nodes(ax, points, c="0.75")
    (torn, longer), (squashed, shorter) = _worst(rows, graph, count)
    label = f"torn: up to {longer:.2f}× too long"
    ax.add_collection(LineCollection(list(points[torn.T]), colors="tab:red", label=label))
    ax.add_collection(LineCollection(list(points[squashed.T]), colors="tab:blue"))
    label = f"squashed: up to {shorter:.2f}× too short"
    ax.scatter(*points[squashed.ravel()].T, facecolors="none", edgecolors="tab:blue", label=label)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    return ax


def _worst(rows: SourceDistances, graph: Graph, count: int) -> list[tuple[np.ndarray, float]]:
    """The torn and the squashed pairs, each as an ``edge_index`` with its worst factor."""
    index, length = graph.edges()
    parts = np.array_split(index, 1 + index.size * rows.z.shape[1] // 2**22, axis=1)
    order = _checks.NORMS[rows.metric]
    span = np.concatenate([np.linalg.norm(rows.z[a] - rows.z[b], order, 1) for a, b in parts])
    if not span.any() or not length.any():
        raise ValueError("All edges have length 0, in z or in the graph, so there is no scale.")
    scale, unit = length.sum(dtype=np.float64) / span.sum(), np.median(length[length > 0])
    pairs, factors = [], []
    for i, true, latent in rows:
        ratio = (np.nan_to_num(true, posinf=0) + unit) / (scale * latent + unit)
        pairs.append((i, ratio.argmax()))
        factors.append(ratio.max())
    found = (index, (scale * span + unit) / (length + unit)), (np.array(pairs).T, np.array(factors))
    worst = []
    for ends, factor in found:
        top = np.argsort(-factor, kind="stable")[:count]
        worst.append((ends[:, top[factor[top] > 1.005]], float(factor.max())))
    return worst
