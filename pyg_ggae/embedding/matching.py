"""Finds the nodes of an earlier result in a changed graph, for ``extend`` and ``embed(init=)``."""

import zlib
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.embedding.spaces import Space
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.table.geodesics import Geodesics

_OTHER_UNIT = 1.5  # the factor by which most lengths may change, as travel times do


class Match(NamedTuple):
    """For each node of an update, its old row or −1, and whether it had an edge there."""

    row: np.ndarray
    is_old: np.ndarray


def matched(old: EmbeddedGraph, table: Geodesics) -> Match:
    row = old_rows(old, table.names, table.type_counts, table.num_nodes)
    if not (is_old := (row >= 0) & old.has_edges[row]).any():
        raise ValueError("This graph has none of the nodes of init. Give them the same names.")
    if old.names is None and len(old.type_counts) < 2:
        require_same_nodes(old, table.joined_graph, may_rewire=True)
    return Match(row, is_old)


def starting_rows(z: Tensor, match: Match, space: Space, table: Geodesics) -> Tensor:
    """Each old node's row of ``z``. The new ones are placed by their edges."""
    graph, (row, is_old) = table.joined_graph, match
    if graph.num_rows < graph.num_nodes:
        raise ValueError("init= needs edges between the embedded nodes. Leave node_type= out.")
    return filled_in(
        z[row] * torch.from_numpy(row >= 0)[:, None], is_old, graph, space, table.names
    )


def filled_in(
    z: Tensor,
    is_old: np.ndarray,
    graph: Graph,
    space: Space,
    names: list[Hashable] | None,
    output: Tensor | None = None,
) -> Tensor:
    """Rows for all of ``graph``, given ``z`` for its first nodes, of which some are old."""
    added = graph.num_nodes - len(z)
    old, has_edges = np.pad(is_old, (0, added)), np.diff(graph.ptr)[graph.bfs_id] > 0
    new = ~old & (has_edges | (np.arange(graph.num_nodes) >= len(z)))
    z = pad(z, (0, 0, 0, added))
    seed = zlib.crc32(repr((graph.fingerprint, names)).encode())  # so that strangers differ
    space.place(z, old, new, graph, output, seed)
    return z


def old_rows(
    old: EmbeddedGraph, names: list[Hashable] | None, counts: dict[str, int], num_nodes: int
) -> np.ndarray:
    """For each node of a graph with these ``names`` and ``counts`` by type, its old row or −1.

    Without names, the old nodes of each type come first.
    """
    if old.names is not None:
        known = {name: row for row, name in enumerate(old.names)}
        return np.array([known.get(name, -1) for name in names or [None] * num_nodes])
    is_old, before = np.arange(num_nodes) < old.num_nodes, old.type_counts
    if len(before) > 1:
        if list(before) != list(counts) or any(counts[kind] < before[kind] for kind in before):
            raise ValueError(
                f"The embedded nodes are {before}, but this graph has {counts}. Give them all."
            )
        is_old = np.hstack([np.arange(counts[kind]) < before[kind] for kind in before])
    return np.where(is_old, is_old.cumsum() - 1, -1)


def require_same_nodes(
    old: EmbeddedGraph,
    graph: Graph,
    are_known: bool = False,
    same_unit: bool = False,
    may_rewire: bool = False,
) -> None:
    """Raises unless ``graph`` begins with the ``old`` nodes and, if asked, has the ``same_unit``.

    Edges may have come or gone. But a node that has lost half of its own, and has gained others to
    old nodes, is taken for another node, unless the nodes ``are_known`` by their names or features,
    or they ``may_rewire``.
    """
    size, index, length = old.num_nodes, old.edge_index.numpy(), old.edge_length
    now, lengths = graph.edges()
    among_old = now[1] < size
    now, lengths = now[:, among_old], lengths[among_old]
    before, after = (ends[0] * size + ends[1] for ends in (index, now))
    _, kept, found = np.intersect1d(before, after, assume_unique=True, return_indices=True)
    had, same = (np.bincount(ends.ravel(), minlength=size) for ends in (index, index[:, kept]))
    is_old_edge = (had[now] > 0).all(0)
    gained = np.bincount(now[:, is_old_edge].ravel(), minlength=size) > same
    moved = np.flatnonzero((had > 0) & (2 * same <= had) & gained)
    if graph.num_nodes < size or (2 * len(kept) < index.shape[1] and not are_known):
        cause = f"lacks some of the {size} embedded nodes, or most of their edges"
    elif len(moved) and not (are_known or may_rewire):
        cause = f"gives {len(moved)} embedded nodes other neighbours (first: node {moved[0]})"
    elif same_unit and length is not None and _have_changed(length[kept].numpy(), lengths[found]):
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
