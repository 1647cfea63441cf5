"""Places new nodes in a finished map by their edges, while the old ones stay where they are.

Only near pairs count. Far ones would pull the wrong way in a bent plane figure, or between two
components that a new node has joined.
"""

import numpy as np

from pyg_ggae._jit import vector_kernel
from pyg_ggae.embedding import layout, untangling
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.geodesics import Geodesics

_SETTLING, _UNTANGLING = 20, 20  # steps
_UNTANGLING_RATE = 0.3  # more than in a layout, since only one end of a pair keeps its move


def extend(z: np.ndarray, edges: np.ndarray, graph: Graph) -> np.ndarray:
    """Coordinates for all of ``graph``, given those of its first nodes and the edges among them."""
    _require_same_ids(len(z), edges, graph)
    order, table = graph.node, Geodesics(graph)
    index, near = graph.by_place(table.index.numpy(), table.distance.numpy())
    old = np.isin(order, edges)
    new = np.flatnonzero(~old & ((np.diff(graph.ptr) > 0) | (order >= len(z))))
    to_old = np.where(old[index[new]], near[new], np.inf)
    if len(lost := order[new[np.isinf(to_old).all(1)]]):
        raise ValueError(
            f"Node {lost.min()} has no embedded node among its {table.k} nearest, so nothing "
            f"places it ({len(lost)} such nodes in all). Leave them out, or embed the whole graph."
        )
    out = np.pad(z, [(0, graph.num_nodes - len(z)), (0, 0)])
    if not len(new):
        return out

    unit = np.median(table.spacing.numpy())
    fixed, near, width = out[order] / unit, near / unit, table.spacing.numpy()[order] / unit
    nearest = to_old == to_old.min(1, keepdims=True)
    start = sum(
        fixed[ends] * own[:, None] for ends, own in zip(index[new].T, nearest.T, strict=True)
    )
    fixed[new] = start / nearest.sum(1, keepdims=True) + layout.nudge(width[new], z.shape[1], 0)
    for _ in range(_SETTLING):
        _relax(fixed, new, index, near, width, 1.0)
    for step in range(_UNTANGLING if untangling.is_affordable(*out.shape) else 0):
        left = 1 - step / _UNTANGLING
        if step % layout.LOOK_EVERY == 0:
            around = untangling.Surroundings(fixed, graph, index, near)
        _relax(fixed, new, index, near, width, layout.HOLDING_RATE * left)
        around.sweep(moved := fixed.copy(), _UNTANGLING_RATE * left)
        fixed[new] = moved[new]
    out[order[new]] = fixed[new] * unit
    return out


def _require_same_ids(size: int, edges: np.ndarray, graph: Graph) -> None:
    keys = [ends[0] * graph.num_nodes + ends[1] for ends in (edges, graph.edges()[0])]
    if graph.num_nodes < size or np.isin(*keys).mean() < 0.5:
        raise ValueError(
            f"This graph lacks some of the {size} embedded nodes, or most of their edges. Give the "
            "whole enlarged graph, with the old nodes first and in their old order."
        )


@vector_kernel
def _relax(
    z: np.ndarray,
    nodes: np.ndarray,
    index: np.ndarray,
    near: np.ndarray,
    width: np.ndarray,
    rate: float,
) -> None:
    pull = np.empty(z.shape[1], np.float32)
    for i in nodes:
        total = layout.near_pull(z, i, index, near, width[i], pull)
        for c in range(z.shape[1]):
            z[i, c] += rate / total * pull[c]
