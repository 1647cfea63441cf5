"""The global term's target: landmark Isomap, refined by a few steps of stress."""

import numpy as np

from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.landmarks import WIDTH, Landmarks
from pyg_ggae.graph.stress import LOOK_EVERY, SparseStress, nudge
from pyg_ggae.graph.team import ALONE, Team

_STEPS, _MOST_MOVES = 30, 2**22  # steps × nodes, which takes a few seconds
_NEAR = 32  # columns of the table that the steps read
_SMALL_WORLD = 0.5
_COUNT = None


def refined_coordinates(
    graph: Graph,
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    width: int = WIDTH,
    team: Team = ALONE,
) -> np.ndarray:
    """Float32 ``[N, width]`` coordinates by node, best axes first, in a frame per component.

    ``table`` is as for ``SparseStress``. A component with no more nodes than the width can hold
    keeps its classical scaling.
    """
    landmarks = Landmarks(graph, team, _COUNT)
    out = landmarks.coordinates(width)
    steps = min(_STEPS, _MOST_MOVES // max(graph.num_nodes, 1))
    large = np.flatnonzero(graph.sizes > width + 1)
    if not steps or not len(large):
        return out

    index, distance, spacing = table
    start = out + nudge(spacing, width, 0) * (out != 0)  # unused axes stay unused
    near = index[:, :_NEAR], distance[:, :_NEAR], spacing
    stress = SparseStress(graph, near, landmarks, start, _SMALL_WORLD, seed=0)
    for step in range(steps):
        if step % LOOK_EVERY == 0:
            stress.look()
        stress.settle(step, steps)
    for first, last in zip(graph.bounds[large], graph.bounds[large + 1], strict=True):
        stress.z[first:last] = principal_axes(stress.z[first:last])
    refined = np.where(
        (graph.sizes > width + 1)[graph.component, None], stress.unit * stress.z, out[graph.node]
    )
    # Every member of the team has found the same, and writes its share of the one copy.
    out, share = team.zeros(out.shape, np.float32), team.share(graph.num_nodes)
    out[graph.node[share]] = refined[share]
    team.merge(out)
    return out


def principal_axes(points: np.ndarray) -> np.ndarray:
    """``points`` in float64, about their mean, and turned so that the widest axes come first."""
    points = points - points.mean(0, dtype=np.float64)
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    return points @ (axes * np.where(axes.diagonal() < 0, -1, 1))
