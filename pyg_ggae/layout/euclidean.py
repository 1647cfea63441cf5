"""The Euclidean layout: sparse stress, then the rank term, and last the edges alone."""

from typing import NamedTuple

import numpy as np

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.stress import FreeNodes, SmallWorld, SparseStress
from pyg_ggae.layout.edges import fit_edges
from pyg_ggae.layout.knn import NUM_CANDIDATES, exact_knn, refine_knn
from pyg_ggae.layout.rank import RankSteps, Similarity

_SMALL_AND_LARGE = 1000, 50_000  # nodes
_RANK_FADE = 0.55  # the power of the share of steps left, by which the rank term's rate falls
_MOST_COMPARED = 512  # new nodes that meet all others; for more, the approximate search is faster


class Plan(NamedTuple):
    """A layout's schedule: stress alone, then the rank term while weaker stress holds the shape.

    The ratio of those two rates trades Spearman for recall.
    """

    steps: int
    settling: float  # the share of the steps that come first
    holding_rate: float
    holding_fade: float  # the power of the share of steps left, by which that rate falls
    rank_rate: float
    reach: float  # the radius of a neighbourhood, in mean distances, at which that rate is halved
    small_world: SmallWorld
    similarity: Similarity

    def fitted(self, dim: int, num_nodes: int, free: FreeNodes) -> "Plan":
        """The plan for ``dim`` axes, given this one for the plane.

        With more room, the positives need less extra attraction, and a node can move to them
        without reordering far pairs. A large small world has more nodes in the way, so there the
        rank term uses that room: it starts sooner, and moves farther. On roads or a mesh, whose
        neighbourhoods are small beside the whole, that would only spoil the distances.
        """
        room = max(dim / 2, 1)
        attraction = 1 + (self.similarity.attraction - 1) / room
        large = np.interp(np.log(num_nodes), np.log(_SMALL_AND_LARGE), [0, 1])
        used = room ** float(large / (1 + (self.small_world.spacing * free.width) ** 4))
        return self._replace(
            settling=self.settling / used**0.5,
            rank_rate=self.rank_rate * used**0.3,
            reach=self.reach * used**0.3,
            similarity=self.similarity._replace(attraction=attraction),
        )


# The numbers come from a search over citation, social, road and mesh graphs. For distances they are
# about the weakest that put adjacent nodes of a small world nearer than those two hops apart. For
# neighbours they give about t-SNE's recall, with its similarity.
PLANS = {
    "distances": Plan(
        steps=100,
        settling=0.65,
        holding_rate=0.25,
        holding_fade=0.6,
        rank_rate=0.41,
        reach=0.15,
        small_world=SmallWorld(spacing=0.1, exaggeration=1.3),
        similarity=Similarity(power=4, softening=0.3, attraction=2.9, least_radius=1e-3),
    ),
    "neighbors": Plan(
        steps=400,
        settling=0.1,
        holding_rate=0.12,
        holding_fade=1.5,
        rank_rate=1.0,
        reach=np.inf,
        small_world=SmallWorld(spacing=0.1),
        similarity=Similarity(power=1, softening=0.5, attraction=1.6, least_radius=1e-6),
    ),
}


class EuclideanSteps:
    """Moves the ``free`` rows of ``z`` in place. They are by BFS id and in ``unit``.

    Attributes:
        knn_index: Each node's nearest in ``z``, from the rank term's first step on.
    """

    def __init__(
        self, z: np.ndarray, graph: Graph, free: FreeNodes, unit: float, plan: Plan, seed: int
    ) -> None:
        self.z, self._graph, self._free = z, graph, free
        self._plan = plan.fitted(z.shape[1], len(z), free)
        self.stress = SparseStress(z, free, plan.small_world, seed)
        self._rank = RankSteps(graph, free, unit, self._plan.similarity)
        self.velocity = self.stress.velocity
        self.knn_index: np.ndarray | None = None

    def settled_steps(self, total: int) -> int:
        """Those that an update skips: most of the settling. Recall needs all of the rank term's."""
        return round(2 / 3 * self._plan.settling * total)

    def step(self, step: int, total: int) -> None:
        """One of the ``total`` steps of a whole layout."""
        later = range(round(self._plan.settling * total), total)
        if step in later:
            self.rank_step(step, later)
        else:
            self.stress.settle(step, later.start)
        if step + 1 == total:
            fit_edges(self.z, self._graph, self._free)

    def rank_step(self, step: int, steps: range) -> None:
        """One of the ``steps`` in which the rank term acts."""
        # The search is approximate, and beyond three axes it needs every step to keep up.
        if step == steps.start or step % 2 == 0 or self.z.shape[1] > 3:
            self._rank.find_negatives(self.find_knn(step))
        left, plan = (steps.stop - step) / len(steps), self._plan
        self.stress.hold(step, plan.holding_rate * left**plan.holding_fade)
        reach = np.float32(plan.reach) * self.stress.mean_distance
        self._rank.step(self.z, plan.rank_rate * left**_RANK_FADE, reach)

    def find_knn(self, step: int) -> np.ndarray:
        """Each free node's nearest in ``z``, within its component."""
        nodes, near, _ = self._free
        if len(nodes) <= _MOST_COMPARED and len(nodes) < len(self.z):
            return exact_knn(self.z, nodes, self._graph.component)
        seeds = [step]
        if self.knn_index is None:  # the nearest in the graph are a poor start, so refine it thrice
            first, seeds = near.node[:, :NUM_CANDIDATES], [-1, -2, step]
            self.knn_index = np.indices((len(self.z), first.shape[1]), np.int32)[0]
            self.knn_index[nodes] = first
        for seed in seeds:
            self.knn_index = refine_knn(self.z, self.knn_index, self._graph.bounds, seed)
        return self.knn_index[nodes]
