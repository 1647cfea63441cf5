"""Free coordinates for a whole graph.

In Euclidean space they come from landmark Isomap, then sparse stress, then the rank term.
"""

import numpy as np
import scipy
import torch
from torch import Tensor
from tqdm.auto import tqdm

from pyg_ggae import _archive, _checks
from pyg_ggae._checkpoint import Checkpoint, checksum
from pyg_ggae._jit import progress_bars
from pyg_ggae.graph.landmarks.isomap import Landmarks
from pyg_ggae.graph.landmarks.stress import NeighborTable, SparseStress, all_nodes, nudge
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.directions import require_two_way
from pyg_ggae.graph.reading.features import as_matrix
from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.nearest import DEFAULT_K, nearest_arrays
from pyg_ggae.layout import max_norm
from pyg_ggae.layout.edges import fit_edges
from pyg_ggae.layout.nearest import WATCHED, updated
from pyg_ggae.layout.packing import GAP, apart, side_by_side
from pyg_ggae.layout.plans import PLANS, Goal, steps_of_update
from pyg_ggae.layout.rank import RankSteps
from pyg_ggae.layout.realization import realize
from pyg_ggae.typing import MatrixLike

_SAVE_EVERY = 20  # steps; a multiple of all other intervals, so that resuming changes nothing
_FIRST_LOOKS = 2  # extra ones, while the lists of the nearest in the map are still poor


def coordinates(
    geodesics: Geodesics,
    dim: int = 2,
    *,
    preserve: str = "distances",
    metric: str = "l2",
    init: Tensor | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: _archive.PathLike | Checkpoint | None = None,
    progress: bool = False,
) -> Tensor:
    """Fits ``[N, dim]`` free coordinates to a graph, in its units, with components side by side.

    Time and memory are linear in N. The arguments are those of ``embed``, and ``steps`` is by
    default 100, 400 with ``preserve="neighbors"``, and 40 to 1,500 with ``metric="linf"``. Given
    the ``[N, dim]`` coordinates ``init``, it starts there, and takes a third of the steps.
    """
    if metric == "cosine":
        raise ValueError("A layout is in units of length. For angles, call embed(metric='cosine').")
    goal = Goal(_checks.count("dim", dim), _checks.preserve(preserve, metric), metric)
    seed = _checks.count("seed", seed, 0)
    require_two_way(metric == "linf" and geodesics.is_directed)
    graph, table, merged = _distinct_nodes(geodesics)
    steps = default_steps(graph, goal) if steps is None else _checks.count("steps", steps)
    steps = steps if init is None else steps_of_update(steps)
    if not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    identity = {"graph": geodesics.fingerprint.lengths, "k": geodesics.k}
    checkpoint.require(**identity, **goal._asdict(), seed=seed, steps=steps)
    rows = graph.bfs_id[merged[geodesics.whole_graph.node]]
    start = None
    if init is not None:
        if init.shape != (len(merged), goal.dim):
            raise ValueError(f"init must have shape {[len(merged), dim]}, not {list(init.shape)}.")
        start = init.numpy(force=True)[np.unique(merged, return_index=True)[1]]
        checkpoint.require(init=checksum(init))
    with progress_bars(progress):
        z = lay_out(graph, table, goal, steps, seed, (checkpoint, rows), progress, start)
    return torch.from_numpy(z[merged[: geodesics.num_nodes]])


def planar(geodesics: Geodesics, *points: MatrixLike | None) -> Tensor | None:
    """The ``[N, 2]`` drawing that has the graph's edge lengths, or ``None`` if there is none.

    Unlike a fit to shortest paths, it keeps bends and holes, so it makes an exact ``target=`` for
    the loss. ``points`` are features or positions that may lie in that plane already.
    """
    graph, table, merged = _distinct_nodes(geodesics)
    if len(merged) > geodesics.num_nodes:
        return None
    first = torch.from_numpy(np.unique(merged, return_index=True)[1])
    matrices = [as_matrix(part, "the points") for part in points if part is not None]
    hints = [
        part[first] for part in matrices if isinstance(part, Tensor) and len(part) == len(merged)
    ]
    drawing = realize(graph, table, hints)
    if drawing is None:
        return None
    drawing = apart(drawing, graph.component[graph.bfs_id], GAP * float(np.median(table.spacing)))
    return torch.from_numpy(drawing[merged] - np.median(drawing, axis=0)).float()


def _distinct_nodes(geodesics: Geodesics) -> tuple[Graph, NeighborTable, np.ndarray]:
    """The graph with the ends of each edge of length 0 merged, its table, and each node's id in it.

    Copies of a point belong in one place, and would fill each other's rows of the table.
    """
    graph, size = geodesics.joined_graph, geodesics.whole_graph.num_nodes
    is_as_searched = graph is geodesics.whole_graph and geodesics.radius is None
    if graph.length.all() and size == geodesics.num_nodes and is_as_searched:
        return graph, geodesics.as_arrays(), np.arange(size)
    index, length = graph.edges()
    zeros = scipy.sparse.coo_array(
        (np.ones((length == 0).sum()), tuple(index[:, length == 0])), (size, size)
    )
    count, merged = scipy.sparse.csgraph.connected_components(zeros, directed=False)
    graph = clean(Edges(merged[index].astype(np.int64), length, count))
    if not len(graph.length):
        raise ValueError("All path lengths are 0, so there is nothing to embed. Check the lengths.")
    return graph, nearest_arrays(graph, geodesics.k or DEFAULT_K), merged


def default_steps(graph: Graph, goal: Goal) -> int:
    if goal.metric == "linf":
        return max_norm.step_count(graph, goal.dim)
    return PLANS[goal.preserve].steps


def lay_out(
    graph: Graph,
    table: NeighborTable,
    goal: Goal,
    steps: int,
    seed: int,
    saving: tuple[Checkpoint, np.ndarray | slice] | None = None,
    progress: bool = False,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Coordinates by the graph's ids. ``saving`` is a checkpoint, and the rows that it lists."""
    checkpoint, rows = saving or (Checkpoint(None), slice(None))
    method = _METHODS[goal.metric](graph, table, goal, steps, seed, start)
    if checkpoint.done:
        method.z[rows], method.velocity[rows] = (
            checkpoint.state[n].numpy() for n in ("z", "velocity")
        )
        method.seen = checkpoint.state["seen"].numpy() if "seen" in checkpoint.state else None
    left = range(checkpoint.done, steps)
    for step in tqdm(left, "layout", steps, leave=False, initial=left.start, disable=not progress):
        method.step(step)
        is_due = (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps
        if is_due and checkpoint.path is not None:
            state = {"z": method.z[rows], "velocity": method.velocity[rows], "seen": method.seen}
            checkpoint.save(
                step + 1, {k: torch.from_numpy(v) for k, v in state.items() if v is not None}
            )
    z = side_by_side(method.z, graph.bounds, GAP) if start is None else method.z
    return (z[graph.bfs_id] * method.unit).astype(np.float32)


class _EuclideanLayout:
    """``z`` is by BFS id and in ``unit``. ``seen`` holds each node's nearest in it, once needed."""

    seen: np.ndarray | None = None

    def __init__(
        self,
        graph: Graph,
        table: NeighborTable,
        goal: Goal,
        steps: int,
        seed: int,
        start: np.ndarray | None,
    ) -> None:
        dim, plan = (
            goal.dim,
            PLANS[goal.preserve].fitted(goal.dim, graph.num_nodes)._replace(steps=steps),
        )
        landmarks = Landmarks(graph)
        if start is None:
            noise = nudge(table.spacing[graph.node], dim, seed)
            start = landmarks.coordinates(dim) + noise[graph.bfs_id]
        free = all_nodes(graph, table, landmarks)
        stress = SparseStress(start[graph.node] / free.far.unit, free, plan.small_world, seed)
        self.z, self.velocity, self.unit = stress.z, stress.velocity, stress.free.far.unit
        self._rank = RankSteps(graph, stress.free, self.unit, plan.similarity)
        self._graph, self._stress, self._plan = graph, stress, plan

    def step(self, step: int) -> None:
        later = range(round(self._plan.settling * self._plan.steps), self._plan.steps)
        if step in later:
            self._plan.rank_step(self._stress, self._rank, lambda: self._look(step), step, later)
        else:
            self._stress.settle(step, later.start)
        if step + 1 == later.stop:
            fit_edges(self.z, self._graph, self._stress.free)

    def _look(self, step: int) -> np.ndarray:
        bounds = self._stress.free.far.bounds
        if self.seen is None:
            self.seen = np.ascontiguousarray(self._stress.free.near.node[:, :WATCHED])
            for extra in range(_FIRST_LOOKS):
                self.seen = updated(self.z, self.seen, bounds, -1 - extra)
        self.seen = updated(self.z, self.seen, bounds, step)
        return self.seen


class _MaxNormLayout:
    """The same under the maximum norm."""

    seen: np.ndarray | None = None

    def __init__(
        self,
        graph: Graph,
        table: NeighborTable,
        goal: Goal,
        steps: int,
        seed: int,
        start: np.ndarray | None,
    ) -> None:
        dim = goal.dim
        moving = all_nodes(graph, table, Landmarks(graph, least=max_norm.landmark_count(graph)))
        _, near, far = moving
        self.z = (
            max_norm.landmark_distances(far, dim) if start is None else start[graph.node] / far.unit
        )
        self.unit, self._total = far.unit, steps
        self._rate = max_norm.first_rate(self.z, far, steps)
        self.z += nudge(near.spacing, dim, seed) * (graph.sizes > dim)[graph.component, None]
        self._steps = max_norm.MaxNormSteps(self.z, moving, seed)
        self.velocity = self._steps.velocity

    def step(self, step: int) -> None:
        self._steps.step(step, self._total, self._rate, start=0.5 - self._rate / 3)


_METHODS: dict[str, type[_EuclideanLayout | _MaxNormLayout]] = {
    "l2": _EuclideanLayout,
    "linf": _MaxNormLayout,
}
