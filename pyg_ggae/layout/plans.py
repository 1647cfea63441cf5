"""A layout's goal, and how stress and the rank term share the steps of a Euclidean one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyg_ggae.graph.landmarks.stress import SmallWorld, SparseStress
from pyg_ggae.layout.rank import RankSteps, Similarity


class Goal(NamedTuple):
    """What a layout is for: the arguments of ``embed`` that have these names."""

    dim: int
    preserve: str
    metric: str


def steps_of_update(steps: int) -> int:
    """An update runs the whole schedule, from the old embedding and in a third of the steps."""
    return -(-steps // 3)


_SMALL_AND_LARGE = 1000, 50_000  # nodes
_RANK_FADE = 0.55  # the power of the share of steps left, by which the rank term's rate falls


class Plan(NamedTuple):
    """Stress settles first. Then the rank term acts, while weaker stress holds the shape.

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

    def fitted(self, dim: int, num_nodes: int) -> "Plan":
        """The plan for ``dim`` axes, given this one for the plane.

        With more room, the positives need less extra attraction, and a node can move to them
        without reordering far pairs. A large graph has more nodes in the way, so there the rank
        term uses that room: it starts sooner, and moves farther.
        """
        room = max(dim / 2, 1)
        attraction = 1 + (self.similarity.attraction - 1) / room
        used = room ** float(np.interp(np.log(num_nodes), np.log(_SMALL_AND_LARGE), [0, 1]))
        return self._replace(
            settling=self.settling / used**0.5,
            rank_rate=self.rank_rate * used**0.3,
            reach=self.reach * used**0.3,
            similarity=self.similarity._replace(attraction=attraction),
        )

    def rank_step(
        self,
        stress: SparseStress,
        rank: RankSteps,
        look: Callable[[], np.ndarray],
        step: int,
        steps: range,
    ) -> None:
        """One of the later ``steps``. ``look`` finds each moving node's nearest in the map."""
        # That search is approximate, and beyond the plane it needs every step to keep up.
        if step == steps.start or step % 2 == 0 or stress.z.shape[1] > 3:
            rank.watch(look())
        left = (steps.stop - step) / len(steps)
        stress.hold(step, self.holding_rate * left**self.holding_fade)
        reach = np.float32(self.reach) * stress.mean_distance
        rank.step(stress.z, self.rank_rate * left**_RANK_FADE, reach)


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
        similarity=Similarity(doublings=2, softening=0.3, attraction=2.9, least_radius=1e-3),
    ),
    "neighbors": Plan(
        steps=400,
        settling=0.1,
        holding_rate=0.12,
        holding_fade=1.5,
        rank_rate=1.0,
        reach=np.inf,
        small_world=SmallWorld(spacing=0.1),
        similarity=Similarity(doublings=0, softening=0.5, attraction=1.6, least_radius=1e-6),
    ),
}
