"""The last part of a Euclidean layout: makes the edges exact, as far as the graph is flat.

Shortest paths go around holes and bends, so a fit to them enlarges the holes and straightens the
bends. Near pairs have little of that bias, and edges none. So the nodes follow those alone for a
while. The better the near distances then fit, the more of that move is kept.
"""

import numpy as np

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.stress import FreeNodes, SmallWorld, SparseStress

# Stresses at which half of each stage's steps are taken, and half of the move is kept. A flat sheet
# has about 0.04 after its layout, and 0.001 once exact. A curved surface stays above 0.005.
_PROMISING, _NEARLY_FLAT, _FLAT = 0.07, 0.006, 0.004
_NEAR_STEPS, _EDGE_STEPS = 150, 1200
_WIDTH, _MOST_WIDTHS = 32, 3  # in spacings. A correction takes longer to cross a wider graph
_EDGES, _SAMPLED_ROWS = 16, 2**13  # a node's shortest that pull it, and the rows that judge the fit


def fit_edges(z: np.ndarray, graph: Graph, free: FreeNodes) -> None:
    """Moves ``z``, which is by BFS id, in place. A flat graph gets the size of its edges."""
    nodes, near, far = free
    column = np.arange(min(_EDGES, np.diff(graph.ptr).max()))
    slot = graph.ptr[:-1, None] + column
    is_edge = slot < graph.ptr[1:, None]
    ends = np.where(is_edge, graph.neighbor.take(slot, mode="clip"), nodes[:, None])
    length = np.where(is_edge, graph.length.take(slot, mode="clip") / np.float32(far.unit), np.inf)
    edges = NeighborTable(ends.astype(np.int32), length, near.spacing)

    no_landmarks, start = far._replace(ptr=np.zeros_like(far.ptr)), z.copy()
    edge_steps = _EDGE_STEPS * np.clip(free.width / _WIDTH, 1, _MOST_WIDTHS)
    for pairs, most, half_at in (
        (near, _NEAR_STEPS, _PROMISING),
        (edges, edge_steps, _NEARLY_FLAT),
    ):
        steps = int(most * _share(z, near, half_at))
        pairs = pairs._replace(distance=pairs.distance * np.float32(_fit(z, pairs)[1]))
        stress = SparseStress(z, FreeNodes(nodes, pairs, no_landmarks), SmallWorld(1.0), seed=0)
        for step in range(steps):
            stress.relax(momentum=step / (step + 3))  # Nesterov's
    share = _share(z, near, _FLAT)
    before, after = (_about_centres(rows, graph) for rows in (start, z))
    # Paths are upper bounds on distances, so the true size is at most that of the fit to them.
    after /= max(_fit(z, edges)[1], np.linalg.norm(after) / (np.linalg.norm(before) or 1))
    z[:] = start + share * (after - before)


def _about_centres(z: np.ndarray, graph: Graph) -> np.ndarray:
    centres = np.add.reduceat(z, graph.bounds[:-1], dtype=np.float64) / graph.sizes[:, None]
    return z - centres.astype(z.dtype)[graph.component]


def _share(z: np.ndarray, near: NeighborTable, half_at: float) -> float:
    return 1 / (1 + (_fit(z, near)[0] / half_at) ** 4)


def _fit(z: np.ndarray, pairs: NeighborTable) -> tuple[float, float]:
    """The stress of some of the ``pairs`` under the kernel, and their lengths' scale in ``z``."""
    rows = np.arange(0, len(z), 1 + len(z) // _SAMPLED_ROWS)
    found = np.stack([np.linalg.norm(z[ends] - z[rows], axis=1) for ends in pairs.node[rows].T], 1)
    spacing = pairs.spacing[rows, None].astype(float)
    true, found = pairs.distance[rows] / spacing, found / spacing
    weight, true = np.exp(-true * true), np.nan_to_num(true, posinf=0)
    mixed, squares = np.sum(weight * true * found), np.sum(weight * true * true)
    if not mixed:
        return 1, 1
    return 1 - mixed**2 / squares / np.sum(weight * found**2), mixed / squares
