"""Finds the nodes of a finished embedding in an enlarged graph, and checks that they match."""

from collections.abc import Hashable

import numpy as np

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.names import positions_of

_OTHER_UNIT = 1.5  # the factor by which most lengths may change, as travel times do


def rows_by_name(old: list[Hashable], new: list[Hashable] | None) -> np.ndarray:
    """The row of each ``new`` node, if the ``old`` keep theirs and the others follow."""
    rows = np.full(len(new or ()), -1)
    rows[positions_of(old, new or (), "The enlarged graph")] = np.arange(len(old))
    rows[rows < 0] = np.arange(len(old), len(rows))
    return rows


def rows_by_type(old: dict[str, int], new: dict[str, int]) -> np.ndarray:
    """The same for node types, given their sizes. Within a type, the old nodes come first."""
    if list(old) != list(new) or any(new[kind] < old[kind] for kind in old):
        raise ValueError(f"The embedded nodes are {old}, but this graph has {new}. Give them all.")
    is_new = np.hstack([np.arange(new[kind]) >= old[kind] for kind in old])
    return np.argsort(is_new, kind="stable").argsort()


def require_same_nodes(
    size: int, index: np.ndarray, length: np.ndarray | None, graph: Graph, are_known: bool
) -> None:
    """Raises unless ``graph`` begins with the ``size`` nodes that had these edges.

    Edges may have come or gone. But a node that has lost half of its own, and has gained others to
    old nodes, is taken for another node, unless the nodes ``are_known`` by their names or features.
    """
    now, now_length = graph.edges()
    among_old = now[1] < size
    now, now_length = now[:, among_old], now_length[among_old]
    before, after = (ends[0] * size + ends[1] for ends in (index, now))
    _, kept, found = np.intersect1d(before, after, assume_unique=True, return_indices=True)
    had, same = (np.bincount(ends.ravel(), minlength=size) for ends in (index, index[:, kept]))
    is_old_edge = (had[now] > 0).all(0)
    gained = np.bincount(now[:, is_old_edge].ravel(), minlength=size) > same
    if graph.num_nodes < size or (2 * len(kept) < index.shape[1] and not are_known):
        cause = f"lacks some of the {size} embedded nodes, or most of their edges"
    elif not are_known and len(moved := np.flatnonzero((had > 0) & (2 * same <= had) & gained)):
        cause = f"gives {len(moved)} embedded nodes other neighbours (first: node {moved[0]})"
    elif length is not None and _have_changed(length[kept], now_length[found]):
        raise ValueError(
            "Most old edges have other lengths in this graph. Give them in the same unit, with the "
            "old nodes first and in their old order, or embed the graph anew."
        )
    else:
        return
    raise ValueError(
        f"This graph {cause}. Give the whole enlarged graph, with the old nodes first and in their "
        "old order."
    )


def _have_changed(old: np.ndarray, new: np.ndarray) -> bool:
    return 2 * np.sum(np.maximum(old, new) > _OTHER_UNIT * np.minimum(old, new)) > len(old)
