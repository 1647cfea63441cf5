"""Lays out a whole graph: the start, the checkpoints and the components' places."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae import _archive, _checks
from pyg_ggae._checkpoint import Checkpoint, checksum
from pyg_ggae._jit import progress_bar, progress_bars
from pyg_ggae._linalg import rotation_onto
from pyg_ggae.forms import Form, resolve
from pyg_ggae.graph.landmarks.isomap import Landmarks
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.stress import all_nodes, nudge
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.nearest import DEFAULT_K, nearest_arrays
from pyg_ggae.layout import max_norm
from pyg_ggae.layout.euclidean import PLANS, EuclideanSteps, Plan
from pyg_ggae.layout.packing import GAP, side_by_side

_SAVE_EVERY = 20  # steps; a multiple of all other intervals, so that resuming changes nothing


def coordinates(
    geodesics: Geodesics,
    dim: int = 2,
    *,
    preserve: str | None = None,
    metric: str = "l2",
    init: Tensor | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: _archive.PathLike | Checkpoint | None = None,
    progress: bool = False,
) -> Tensor:
    """A graph's ``[N, dim]`` embedding, in its units of length, with components side by side.

    Time and memory are linear in N. The arguments are those of ``embed``, and ``steps`` is by
    default 100, 400 with ``preserve="neighbors"``, and 40 to 1,500 with ``metric="linf"``. Given
    the ``[N, dim]`` embedding ``init``, it starts there, stays in its frame, and skips some steps.
    """
    form = resolve(metric, preserve)
    if form.is_by_angle:
        raise ValueError("A layout is in units of length. For angles, call embed(metric='cosine').")
    dim, seed = _checks.count("dim", dim), _checks.count("seed", seed, 0)
    steps = None if steps is None else _checks.count("steps", steps)
    form.check_directions(geodesics.is_directed)
    if not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    checkpoint.require(graph=geodesics.fingerprint.lengths, k=geodesics.k, init=checksum(init))
    checkpoint.require(dim=dim, preserve=form.preserve, metric=metric, seed=seed)

    with progress_bars(progress):
        graph, table, merged = distinct_nodes(geodesics)
        if init is not None and init.shape != (len(merged), dim):
            raise ValueError(f"init must have shape {[len(merged), dim]}, not {list(init.shape)}.")
        start = None
        if init is not None:
            first = np.unique(merged, return_index=True)[1]
            start = init.float().numpy(force=True)[first[graph.node]]
        begin = (
            _begin_max_norm if metric == "linf" else partial(_begin_euclidean, PLANS[form.preserve])
        )
        layout, left, unit = begin(graph, table, dim, start, steps, seed)
        checkpoint.require(steps=left.stop)
        _run(layout, left, checkpoint, graph.bfs_id[merged[geodesics.whole_graph.node]])
    z = layout.z
    z = (
        side_by_side(z, graph.bounds, GAP)
        if start is None
        else _aligned(z, start / unit, graph, form)
    )
    return torch.from_numpy(z[graph.bfs_id[merged[: geodesics.num_nodes]]] * unit).float()


def _begin_euclidean(
    plan: Plan,
    graph: Graph,
    table: NeighborTable,
    dim: int,
    start: np.ndarray | None,
    steps: int | None,
    seed: int,
) -> tuple[Any, range, float]:
    """A layout at its start, the steps to take, and its unit of length."""
    landmarks, steps = Landmarks(graph), steps or plan.steps
    free, z = all_nodes(graph, table, landmarks), start
    if z is None:
        z = landmarks.coordinates(dim)[graph.node] + nudge(table.spacing[graph.node], dim, seed)
    layout = EuclideanSteps(z / free.far.unit, graph, free, free.far.unit, plan, seed)
    return layout, range(0 if start is None else layout.settled_steps(steps), steps), free.far.unit


def _begin_max_norm(
    graph: Graph,
    table: NeighborTable,
    dim: int,
    start: np.ndarray | None,
    steps: int | None,
    seed: int,
) -> tuple[Any, range, float]:
    steps = steps_taken(steps or max_norm.step_count(graph, dim), start)
    free = all_nodes(graph, table, Landmarks(graph, least=max_norm.landmark_count(graph)))
    z = max_norm.landmark_distances(free.far, dim) if start is None else start / free.far.unit
    rate = max_norm.first_rate(z, free.far, steps)
    z += nudge(free.near.spacing, dim, seed) * (graph.sizes > dim)[graph.component, None]
    return max_norm.MaxNormSteps(z, free, rate, 0.5 - rate / 3, seed), range(steps), free.far.unit


def steps_taken(steps: int, start: object) -> int:
    """An update runs the whole schedule from its ``start``, shortened to a third of the steps."""
    return steps if start is None else -(-steps // 3)


def _aligned(z: np.ndarray, start: np.ndarray, graph: Graph, form: Form) -> np.ndarray:
    """``z`` with each component moved back onto its ``start``, or updates would let it drift."""
    for first, last in pairwise(graph.bounds.tolist()):
        own, wanted = (torch.from_numpy(rows[first:last]) for rows in (z, start))
        own -= own.mean(0)
        if form.has_rotations and last - first > 1:
            own.copy_(own @ rotation_onto(own, wanted - wanted.mean(0)))
        own += wanted.mean(0)
    return z


def _run(layout: Any, left: range, checkpoint: Checkpoint, rows: np.ndarray) -> None:
    """Takes the steps that are ``left``. The checkpoint stores these ``rows`` of ``z``."""
    if checkpoint.done:
        state = {name: value.numpy() for name, value in checkpoint.state.items()}
        layout.z[rows], layout.velocity[rows] = state["z"], state["velocity"]
        layout.knn_index = state.get("seen")
    steps = left.stop
    for step in progress_bar("layout", range(checkpoint.done or left.start, steps)):
        layout.step(step, steps)
        if checkpoint.path is not None and ((step + 1) % _SAVE_EVERY == 0 or step + 1 == steps):
            state = {"z": layout.z[rows], "velocity": layout.velocity[rows]}
            if getattr(layout, "knn_index", None) is not None:
                state["seen"] = layout.knn_index
            checkpoint.save(step + 1, {name: torch.from_numpy(state[name]) for name in state})


def distinct_nodes(geodesics: Geodesics) -> tuple[Graph, NeighborTable, np.ndarray]:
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
