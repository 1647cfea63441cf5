"""A layout's goal, and how stress and the rank term share the steps of a Euclidean one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyg_ggae.graph.stress import SmallWorld, SparseStress
from pyg_ggae.layout.rank import RankSteps, Similarity


class Goal(NamedTuple):
    """What a layout is for: the arguments of ``embed`` that have these names."""

    dim: int
    preserve: str
    metric: str


class Plan(NamedTuple):
    """Stress settles first. Then the rank term acts, while weaker stress holds the shape.

    The ratio of those two rates trades Spearman for recall.
    """

    steps: int
    settling: float  # the share of the steps that come first
    small_world: SmallWorld
    holding_rate: float
    holding_fade: float  # the power of the share of steps left, by which that rate falls
    rank_rate: float
    rank_fade: float
    reach: float  # the radius of a neighbourhood, in mean distances, at which that rate is halved
    look_every: int  # steps between two look-ups of the nearest in the map
    similarity: Similarity

    def similarity_in(self, dim: int) -> Similarity:
        """With more room, less extra attraction is needed to bring the positives near."""
        extra = (self.similarity.attraction - 1) * 2 / max(dim, 2)
        return self.similarity._replace(attraction=1 + extra)

    def rank_step(
        self,
        stress: SparseStress,
        rank: RankSteps,
        look: Callable[[], np.ndarray],
        step: int,
        steps: range,
    ) -> None:
        """One of the later ``steps``. ``look`` finds each moving node's nearest in the map."""
        if step == steps.start or step % self.look_every == 0:
            rank.watch(look())
        left = (steps.stop - step) / len(steps)
        stress.hold(step, self.holding_rate * left**self.holding_fade)
        # Where a neighbourhood spans much of the map, moving it reorders far pairs too. The more
        # axes there are, the less so.
        reach = (
            np.float32(self.reach * (max(stress.z.shape[1], 2) / 2) ** 0.2) * stress.mean_distance
        )
        rank.step(stress.z, self.rank_rate * left**self.rank_fade, reach)


# The numbers come from a search over citation, social, road and mesh graphs in 2 to 32 dimensions.
# For distances they are about the weakest that put Cora's adjacent nodes nearer, in the plane, than
# those two hops apart. For neighbours they give about t-SNE's recall, with its similarity.
PLANS = {
    "distances": Plan(
        steps=100,
        settling=0.65,
        small_world=SmallWorld(spacing=0.1, exaggeration=1.3),
        holding_rate=0.25,
        holding_fade=0.6,
        rank_rate=0.42,
        rank_fade=1.0,
        reach=0.15,
        look_every=4,
        similarity=Similarity(
            doublings=2, softening=0.3, attraction=2.9, focus=3.0, least_radius=1e-3, most_move=0.25
        ),
    ),
    "neighbors": Plan(
        steps=400,
        settling=0.1,
        small_world=SmallWorld(spacing=0.1),
        holding_rate=0.12,
        holding_fade=1.5,
        rank_rate=1.0,
        rank_fade=0.55,
        reach=np.inf,
        look_every=2,
        similarity=Similarity(
            doublings=0, softening=0.5, attraction=1.6, focus=3.0, least_radius=1e-6, most_move=0.5
        ),
    ),
}
