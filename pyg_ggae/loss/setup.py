"""Builds the table that an estimator needs, and settles its bandwidth."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.loss.kernel import REACH

_MOST_EXACT_PAIRS = 100_000_000  # a step on the full graph takes several times the table's memory


def build_table(
    graph: Any, bandwidth: float | None, exact: bool, options: dict[str, Any]
) -> tuple[Geodesics | None, float | None]:
    """Returns the table and the bandwidth. ``exact`` asks for all that one global kernel sees."""
    if options and (graph is None or isinstance(graph, Geodesics)):
        owner = "AddGeodesics" if graph is None else "Geodesics"
        raise ValueError(f"The searches are already set up. Pass {', '.join(options)} to {owner}.")
    if graph is None:
        if exact and bandwidth is None:
            raise ValueError(
                "The paper's estimators use one bandwidth for all graphs, and without a graph it "
                "cannot be measured. Pass bandwidth=, a squared length."
            )
        return None, bandwidth

    table = graph if isinstance(graph, Geodesics) else None
    if exact and bandwidth is None:
        bounded: dict[str, Any] = {**options, "k": 32, "radius": None}
        near = table or Geodesics(graph, **bounded)
        bandwidth = float(near.spacing[_rows_with_lengths(near, None)].median()) ** 2
    if table is None:
        if exact and bandwidth:
            radius = math.sqrt(REACH * bandwidth)
            limit = {"max_pairs": _MOST_EXACT_PAIRS} if options.get("k") is None else {}
            options = {"k": None, "radius": radius, **limit, **options}
        table = Geodesics(graph, **options)

    _rows_with_lengths(table, bandwidth)
    if exact and bandwidth:
        report_cutoff(table.distance, table.component, bandwidth, table.k, table.radius)
    return table, bandwidth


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
