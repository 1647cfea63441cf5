"""The global term's target: landmark Isomap, refined by a few steps of stress."""

import numpy as np

from pyg_ggae._linalg import principal_axes
from pyg_ggae.graph.landmarks.isomap import WIDTH, Landmarks
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.search.processes import SINGLE_PROCESS, ProcessGroup
from pyg_ggae.graph.stress import SmallWorld, SparseStress, all_nodes, nudge
from pyg_ggae.graph.table.nearest import DEFAULT_K

_STEPS, _MOST_MOVES = 30, 2**22  # steps × nodes, which keeps the refinement to some seconds
_FEWEST_STEPS = 8  # fewer cost more to set up than they gain
_SMALL_WORLD = SmallWorld(0.2)  # a lower spacing orders far pairs better and near ones worse


def refined_coordinates(
    graph: Graph, table: NeighborTable, group: ProcessGroup = SINGLE_PROCESS
) -> np.ndarray:
    """Float32 ``[N, 32]`` coordinates by node, widest axes first, in a frame per component.

    ``table`` is by the user's ids. A component that is too small to fill all the axes keeps
    its classical scaling.
    """
    landmarks = Landmarks(graph, group)
    steps = min(_STEPS, _MOST_MOVES // max(graph.num_joined, 1))
    target, is_large = landmarks.coordinates(), graph.sizes > WIDTH + 1
    if steps < _FEWEST_STEPS or not is_large.any():
        return target

    index, distance, spacing = table
    start, nodes = target.copy(), graph.node[is_large[graph.component]]
    start[nodes] += nudge(spacing[nodes], WIDTH, seed=0) * (start[nodes] != 0)  # in used axes only
    near = NeighborTable(index[:, :DEFAULT_K], distance[:, :DEFAULT_K], spacing)
    free = all_nodes(graph, near, landmarks)
    stress = SparseStress(start[graph.node] / free.far.unit, free, _SMALL_WORLD, seed=0)
    for step in range(steps):
        stress.settle(step, steps)
    group.barrier()  # the ranks of a host share the target, and all write the same values to it
    for first, last in zip(graph.bounds[:-1][is_large], graph.bounds[1:][is_large], strict=True):
        target[graph.node[first:last]] = free.far.unit * principal_axes(stress.z[first:last])
    group.barrier()
    return target
