"""Free coordinates, for a graph without features: sparse stress, and then untangling."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pyg_ggae.embedding import untangling
from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.landmarks import Landmarks
from pyg_ggae.graph.packing import side_by_side
from pyg_ggae.graph.stress import LOOK_EVERY, SparseStress, nudge

_SMALL_WORLD = 0.05  # as for SparseStress, provided that untangling will look after near pairs
_SETTLING = 0.65  # of the steps
_UNTANGLING_RATE, HOLDING_RATE = 0.08, 0.25


class Layout:
    """Lets stress settle, then untangles neighbourhoods while weaker steps hold the shape."""

    STEPS, SEGMENT = 100, 20

    def __init__(self, graph: Graph, table: Geodesics, dim: int, seed: int) -> None:
        self._graph, self._untangles = graph, untangling.is_affordable(graph.num_nodes, dim)
        landmarks = Landmarks(graph, count=int(np.clip(2**24 // graph.num_nodes, 64, 1024)))
        near = table.index.numpy(), table.distance.numpy(), table.spacing.numpy()
        start = landmarks.coordinates(dim) + nudge(near[2][graph.node], dim, seed)[graph.place]
        small_world = _SMALL_WORLD if self._untangles else np.inf
        self._stress = SparseStress(graph, near, landmarks, start, small_world, seed)

    def run(self, start: int, stop: int, total: int) -> Iterator[None]:
        stress, settled = self._stress, round(_SETTLING * total) if self._untangles else total
        for step in range(start, stop):
            if look := step in (start, settled) or step % LOOK_EVERY == 0:
                stress.look()
            if step < settled:
                stress.settle(step, settled)
            else:
                if look:
                    around = untangling.Surroundings(stress.z, self._graph, *stress.near[:2])
                left = (total - step) / (total - settled)
                stress.hold(step, HOLDING_RATE * left)
                around.sweep(stress.z, _UNTANGLING_RATE * left)
            yield

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(getattr(self._stress, name)) for name in ("z", "velocity")}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._stress.z, self._stress.velocity = state["z"].numpy(), state["velocity"].numpy()

    def result(self) -> Tensor:
        """The coordinates by node, with the components side by side."""
        z = side_by_side(self._stress.z, self._graph.bounds, 2) * self._stress.unit
        return torch.from_numpy(z[self._graph.place]).float()
