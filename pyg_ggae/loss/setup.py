"""What the loss works out once: its table, bandwidth, target and default rank weight."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._devices import as_float64
from pyg_ggae._linalg import principal_axes
from pyg_ggae.graph.reading.names import by_node
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.nearest import DEFAULT_K
from pyg_ggae.loss.kernel import REACH
from pyg_ggae.typing import ArrayLike, GraphLike

_MOST_EXACT_PAIRS = 100_000_000  # a step on the full graph takes several times the table's memory
_SMALL_WORLD_RADIUS = 3.0  # in spacings; citation and social graphs measure 2 to 3


def build_table(
    graph: GraphLike | Geodesics | None,
    bandwidth: float | None,
    exact: bool,
    has_global: bool,
    options: dict[str, Any],
) -> tuple[Geodesics | None, float | None]:
    """Returns the table and the bandwidth. ``exact`` asks for all that one global kernel sees."""
    if graph is None:
        if exact and bandwidth is None:
            raise ValueError(
                "The paper's estimators use one bandwidth for all graphs, and without a graph it "
                "cannot be measured. Pass bandwidth=, a squared length."
            )
        return None, bandwidth

    table = graph if isinstance(graph, Geodesics) else None
    if exact and bandwidth is None:
        bounded: dict[str, Any] = {**options, "k": DEFAULT_K, "radius": None}
        near = table or Geodesics(graph, **bounded)
        bandwidth = float(near.spacing[_rows_with_lengths(near, None)].median()) ** 2
    if table is None:
        if exact and bandwidth:
            radius = math.sqrt(REACH * bandwidth)
            limit = {"max_pairs": _MOST_EXACT_PAIRS} if options.get("k") is None else {}
            options = {"k": None, "radius": radius, **limit, **options}
        table = Geodesics(graph, **options)

    # Where copies of points fill every row, the global term can still tell them apart.
    only_copies = table.index.size(1) and not table.distance[:, -1].nan_to_num(posinf=1).any()
    if bandwidth or not (has_global and only_copies and table.coordinates.any()):
        _rows_with_lengths(table, bandwidth)
    if exact and bandwidth:
        report_cutoff(table.distance, table.component, bandwidth, table.k, table.radius)
    return table, bandwidth


def checked_target(target: ArrayLike, table: Geodesics | None, turns: bool) -> Tensor:
    """A user's target in float32, about its mean and in the graph's unit of length.

    If it ``turns``, the widest axes come first.
    """
    if table is None:
        raise ValueError(
            "target= needs the graph whose nodes its rows belong to. Build the loss as "
            "GeometryPreservingLoss(data, target=...)."
        )
    values = as_float64(by_node(target, table.names, "target"))
    if values.ndim != 2 or len(values) != table.num_nodes or not values.shape[1]:
        raise ValueError(
            f"target must have shape [{table.num_nodes}, m], with a row of coordinates for each "
            f"node, not {list(values.shape)}."
        )
    joined = table.has_edges.numpy(force=True)
    if len(bad := np.flatnonzero(joined & ~np.isfinite(values).all(1))):
        raise ValueError(
            f"target is NaN or infinite for {len(bad)} nodes (first: node {bad[0]}). Fill those "
            "rows in, or hold the nodes out with node_mask=."
        )
    if not np.ptp(values[joined], axis=0).any():
        raise ValueError("All rows of target are equal, so it has no shape. Leave target= out.")
    turned = np.zeros(values.shape)
    turned[joined] = (
        principal_axes(values[joined]) if turns else values[joined] - values[joined].mean(0)
    )
    nearest, length = (part[:, 0].numpy(force=True) for part in (table.index, table.distance))
    true = length[np.isfinite(length)].sum(dtype=np.float64)
    own = np.linalg.norm(turned[nearest] - turned, axis=1).sum()
    return torch.from_numpy(turned * (true / own if true and own else 1)).float()


def report_cutoff(
    distance: Tensor,
    component: Tensor,
    bandwidth: float,
    k: int | None = None,
    radius: float | None = None,
) -> None:
    """Warns if rows end where the paper's kernel is still visible."""
    stored = distance.isfinite().sum(1)
    end = distance.nan_to_num(posinf=0).amax(1)
    if radius is not None:
        end = end.masked_fill(stored < (k or math.inf), radius)
    end = end[stored < component.bincount()[component] - 1]
    exponent = float(end.min()) ** 2 / bandwidth if len(end) else math.inf
    if exponent < 0.999 * REACH:
        warnings.warn(
            f"The table cuts the kernel off, at a weight of up to {math.exp(-exponent):.2g}, so "
            "the loss approximates the paper's. For the exact value, keep all pairs within "
            f"radius={math.sqrt(REACH * bandwidth):.3g}, or lower the bandwidth.",
            stacklevel=4,
        )


def _rows_with_lengths(table: Geodesics, bandwidth: float | None) -> Tensor:
    """Which rows hold a visible distance above 0. There must be some."""
    reach = math.sqrt(REACH * bandwidth) if bandwidth else math.inf
    rows = torch.cat([((d > 0) & (d < reach)).any(1) for d in table.distance.split(2**16)])
    if not rows.any():
        raise ValueError(
            f"With k={table.k}, radius={table.radius} and bandwidth={bandwidth}, the kernel sees "
            "no pair at a distance above 0. Check the edge lengths, or raise these settings; the "
            "bandwidth is a squared length."
        )
    return rows


def rank_share(target: Tensor, table: Geodesics) -> float:
    """The factor that lowers the default r on a wide graph. ``target`` is in units of length.

    The rank term's force grows as 1 / spacing, and the global term's as 1 / radius. At the full r,
    the layers of a large, folded sheet cannot pass through each other. Making up for the whole
    ratio would cost road networks their recall, so this takes its square root.
    """
    joined = table.has_edges
    radius = float(target.cpu()[joined.cpu()].norm(dim=1).double().square().mean().sqrt())
    full = _SMALL_WORLD_RADIUS * float(table.spacing[joined].median())
    return (full / max(radius, full)) ** 0.5
