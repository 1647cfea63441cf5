"""Places new nodes in a finished map by their edges, while the old ones stay where they are.

Only the new nodes are searched from. A path from one of them to a distant node runs through one of
its nearest, and from there the map itself gives the distance. That also follows a bent map.
"""

import numpy as np
import torch

from pyg_ggae._checks import NORMS
from pyg_ggae.graph.landmarks.stress import (
    DRAWN,
    FreeNodes,
    LandmarkTable,
    NeighborTable,
    SparseStress,
    nudge,
)
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.graph.table.nearest import nearest_arrays, nearest_of
from pyg_ggae.layout.free import default_steps, lay_out
from pyg_ggae.layout.max_norm import MaxNormSteps
from pyg_ggae.layout.nearest import WATCHED, updated
from pyg_ggae.layout.packing import GAP, side_by_side
from pyg_ggae.layout.placing import placed
from pyg_ggae.layout.plans import PLANS, Goal, Plan
from pyg_ggae.layout.rank import RankSteps

# A new node starts beside its nearest old ones, so it needs far fewer steps than a whole layout.
_SETTLING, _LATER, _MAX_NORM_STEPS = 20, range(20, 40), 100
_CLEARANCE = 10  # spacings between the map and new components
_MOST_COMPARED = 512  # new nodes that meet all others; for more, the approximate search is faster


def place_new_nodes(z: np.ndarray, is_old: np.ndarray, graph: Graph, goal: Goal) -> np.ndarray:
    """Coordinates for all of ``graph``, given those of its first nodes, of which some are old."""
    order = graph.node
    old = np.pad(is_old, (0, graph.num_nodes - len(z)))[order]
    new = ~old & ((np.diff(graph.ptr) > 0) | (order >= len(z)))
    joined = np.isin(graph.component, graph.component[old])
    out = np.pad(z, [(0, graph.num_nodes - len(z)), (0, 0)])
    lengths = graph.length[:: 1 + len(graph.length) // 2**16]
    unit = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    if len(alone := np.sort(order[new & ~joined])):
        own = _by_themselves(alone, graph, unit, goal)
        own[:, 0] += z[:, 0].max() - own[:, 0].min() + _CLEARANCE * unit
        out[alone] = own
    if len(bfs_ids := np.flatnonzero(new & joined)):
        out[order[bfs_ids]] = unit * _attach(out[order] / unit, bfs_ids, old, graph, unit, goal)
    return out


def _by_themselves(nodes: np.ndarray, graph: Graph, unit: float, goal: Goal) -> np.ndarray:
    """A layout of the whole components with these sorted ids."""
    index, length = graph.edges()
    inside = np.isin(index[0], nodes)
    part = clean(Edges(np.searchsorted(nodes, index[:, inside]), length[inside], len(nodes)))
    if part.length.any():
        return lay_out(part, nearest_arrays(part), goal, default_steps(part, goal), seed=0)
    return unit * side_by_side(np.zeros((len(nodes), goal.dim)), part.bounds, GAP)[part.bfs_id]


def _attach(
    z: np.ndarray, new: np.ndarray, old: np.ndarray, graph: Graph, unit: float, goal: Goal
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
        # The graph has no angles, so the steps to the nearest old nodes count as at right angles.
        is_nearest = to_old[rows] == to_old[rows].min(1, keepdims=True)
        squared = np.where(is_nearest, to_old[rows].astype(np.float64) ** 2, np.inf)
        start[rows] = placed(z, index[rows], np.where(np.eye(index.shape[1]), squared[:, None], 0))
    z[new] = start + nudge(near.spacing, z.shape[1], 0)

    far = _landmarks(z, new, old, graph, index, to_old, goal.metric)
    moving = FreeNodes(new, near, far)
    if goal.metric == "linf":
        steps = MaxNormSteps(z, moving, seed=0)
        # A new node starts about one step from where it belongs.
        rate = float(np.median(near.spacing) / far.distance.mean())
        for step in range(_MAX_NORM_STEPS):
            steps.step(step, _MAX_NORM_STEPS, rate, start=0.3)
    else:
        _fit_euclidean(z, moving, graph, unit, PLANS[goal.preserve].fitted(goal.dim, len(z)))
    return np.where(to_old.min(1, keepdims=True) == 0, start, z[new])  # a copy lies on its original


def _fit_euclidean(z: np.ndarray, moving: FreeNodes, graph: Graph, unit: float, plan: Plan) -> None:
    stress = SparseStress(z, moving, plan.small_world, seed=0)
    rank = RankSteps(graph, moving, unit, plan.similarity)
    new, lists = moving.nodes, np.arange(len(z), dtype=np.int32)[:, None]

    def look() -> np.ndarray:
        nonlocal lists
        if len(new) <= _MOST_COMPARED:
            return _compare_all(z, new, graph.component)
        for extra in range(1 if lists.shape[1] > 1 else 4):
            lists = updated(z, lists, graph.bounds, 4 * step + extra)
        return lists[new]

    for step in range(_SETTLING):
        stress.hold(step, 1.0)
    for step in _LATER:
        plan.rank_step(stress, rank, look, step, _LATER)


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


def _compare_all(z: np.ndarray, new: np.ndarray, component: np.ndarray) -> np.ndarray:
    """The exact nearest in the map of a few nodes, within their components."""
    points, labels, found = torch.from_numpy(z), torch.from_numpy(component), []
    for some in torch.from_numpy(new).split(1 + 2**22 // len(z)):
        gaps = torch.cdist(points[some], points, compute_mode="donot_use_mm_for_euclid_dist")
        gaps[labels[some, None] != labels] = torch.inf
        least, nearest = gaps.topk(min(WATCHED + 1, len(z)), largest=False)
        found.append(torch.where(least.isfinite(), nearest, some[:, None])[:, 1:])
    return torch.cat(found).int().numpy()
