"""Places new nodes in a finished embedding by their edges, while the old ones stay where they are.

Only the new nodes are searched from. A path from one of them to a distant node runs through one of
its nearest, and from there ``z`` itself gives the distance, even where the layout is bent.
"""

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_ggae._checks import NORMS
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.stress import DRAWN, FreeNodes, LandmarkTable, nudge
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.nearest import nearest_of
from pyg_ggae.layout.euclidean import PLANS, EuclideanSteps
from pyg_ggae.layout.free import coordinates
from pyg_ggae.layout.interpolation import placed
from pyg_ggae.layout.max_norm import MaxNormSteps
from pyg_ggae.layout.packing import GAP, side_by_side

# A new node starts beside its nearest old ones, so it needs far fewer steps than a whole layout.
_RANK_STEPS, _MAX_NORM_STEPS = range(20, 40), 100
_CLEARANCE = 10  # edge lengths between the old nodes and new components


def place_new_nodes(
    z: np.ndarray, old: np.ndarray, new: np.ndarray, graph: Graph, preserve: str, metric: str
) -> None:
    """Writes the rows of ``z`` that the mask ``new`` marks, given those that ``old`` marks."""
    order = graph.node
    joined = np.isin(graph.component, graph.component[old[order]])
    lengths = graph.length[:: 1 + len(graph.length) // 2**16]
    unit = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    if len(alone := np.flatnonzero(new & ~joined[graph.bfs_id])):
        part, dim = subgraph(graph, alone), z.shape[1]
        if part.edge_length.any():
            own = coordinates(Geodesics(part), dim, preserve=preserve, metric=metric).numpy()
        else:  # each component is a point
            labels, point = np.unique(graph.component[graph.bfs_id[alone]], return_inverse=True)
            bounds = np.arange(len(labels) + 1)
            own = unit * side_by_side(np.zeros((len(labels), dim)), bounds, GAP)[point]
        own[:, 0] += z[:, 0].max() - own[:, 0].min() + _CLEARANCE * unit
        z[alone] = own
    if len(ids := np.flatnonzero(new[order] & joined)):
        rows = _attach(z[order] / unit, ids, old[order], graph, unit, preserve, metric)
        z[order[ids]] = unit * rows


def subgraph(graph: Graph, nodes: np.ndarray) -> Data:
    """The whole components that have these sorted ids."""
    index, length = graph.edges()
    inside = np.isin(index[0], nodes)
    ends = torch.from_numpy(np.searchsorted(nodes, index[:, inside]))
    return Data(edge_index=ends, edge_length=torch.from_numpy(length[inside]), num_nodes=len(nodes))


def _attach(
    z: np.ndarray,
    new: np.ndarray,
    old: np.ndarray,
    graph: Graph,
    unit: float,
    preserve: str,
    metric: str,
) -> np.ndarray:
    """The rows ``new`` of ``z``, which is by BFS id and in ``unit``."""
    index, distance, spacing = nearest_of(graph, new)
    near = NeighborTable(index, distance / unit, spacing / unit)
    to_old = np.where(old[index], near.distance, np.inf)
    if len(lost := graph.node[new[np.isinf(to_old).all(1)]]):
        raise ValueError(
            f"Node {lost.min()} has no embedded node among its {index.shape[1]} nearest, so it is "
            f"too far out to place ({len(lost)} such nodes in all). Embed the enlarged graph anew."
        )
    start = np.empty((len(new), z.shape[1]), z.dtype)
    for rows in np.array_split(np.arange(len(new)), 1 + len(new) // 1024):
        # A graph has no angles, so the paths to the nearest old nodes count as orthogonal.
        is_nearest = to_old[rows] == to_old[rows].min(1, keepdims=True)
        squared = np.where(is_nearest, to_old[rows].astype(np.float64) ** 2, np.inf)
        start[rows] = placed(z, index[rows], np.where(np.eye(index.shape[1]), squared[:, None], 0))
    z[new] = start + nudge(near.spacing, z.shape[1], 0)

    far = _landmarks(z, new, old, graph, index, to_old, metric)
    free = FreeNodes(new, near, far)
    if metric == "linf":
        # A new node starts about one edge from where it belongs.
        rate = float(np.median(near.spacing) / far.distance.mean())
        steps = MaxNormSteps(z, free, rate, start=0.3, seed=0)
        for step in range(_MAX_NORM_STEPS):
            steps.step(step, _MAX_NORM_STEPS)
    else:
        layout = EuclideanSteps(z, graph, free, unit, PLANS[preserve], seed=0)
        for step in range(_RANK_STEPS.start):
            layout.stress.hold(step, 1.0)
        for step in _RANK_STEPS:
            layout.rank_step(step, _RANK_STEPS)
    return np.where(to_old.min(1, keepdims=True) == 0, start, z[new])  # a copy lies on its original


def _landmarks(
    z: np.ndarray,
    new: np.ndarray,
    old: np.ndarray,
    graph: Graph,
    index: np.ndarray,
    to_old: np.ndarray,
    metric: str,
) -> LandmarkTable:
    """Old nodes of each component that has new ones, and the new nodes' distances to them."""
    parts, first, part = np.unique(graph.component[new], return_index=True, return_inverse=True)
    candidates = np.flatnonzero(old)
    low, high = (np.searchsorted(candidates, graph.bounds[parts + end]) for end in (0, 1))
    spread = (np.arange(DRAWN) + 0.5) / DRAWN
    chosen = candidates[(low[:, None] + spread * (high - low)[:, None]).astype(np.int64)]
    distance = np.empty((DRAWN, len(new)), np.float32)
    for rows in np.array_split(np.arange(len(new)), 1 + len(new) // 1024):
        near, far = (
            torch.from_numpy(z[ids] - z[new[rows], None])
            for ids in (index[rows], chosen[part[rows]])
        )
        distance[:, rows] = (
            (to_old[rows, :, None] + torch.cdist(near, far, NORMS[metric]).numpy()).min(1).T
        )
    ptr = DRAWN * np.arange(len(parts) + 1)
    return LandmarkTable(np.append(first, len(new)), ptr, chosen.ravel(), distance, 1.0)
