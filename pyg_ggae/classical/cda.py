"""Curvilinear distance analysis."""

from dataclasses import dataclass

import numpy as np

from pyg_ggae import _checks
from pyg_ggae._jit import compiled_simd
from pyg_ggae.classical.isomap import Isomap
from pyg_ggae.classical.new_points import EXPONENTIAL, STEP, closeness, gap, place
from pyg_ggae.graph.reading.knn import kd_tree

_WEIGHTINGS = {"step": STEP, "exp": EXPONENTIAL}


@dataclass(eq=False, repr=False, kw_only=True)
class CurvilinearDistanceAnalysis(Isomap):
    """Keeps the graph distances of pairs that are near *in z* (Lee, Lendasse and Verleysen).

    That lets it tear loops open. It starts from Isomap, and each epoch takes N² time. The arguments
    and attributes are those of ``Isomap``, where landmarks are the prototypes, and:

    Args:
        weighting: How a pair's weight falls with its latent distance d: ``"step"`` (1 up to λ) or
            ``"exp"`` (exp(−d/λ)).
        final_reach: λ falls geometrically from the largest distance to this share of it.
        proportion: ``True`` sets λ at each visit so that it holds a share of the nodes instead,
            falling from 0.75 to ``final_reach``.
        n_epochs: The number of passes, over which the step falls from 0.5 to 0.005.
    """

    weighting: str = "step"
    final_reach: float = 0.05
    proportion: bool = False
    n_epochs: int = 50

    def _refine(self, z: np.ndarray, distance: np.ndarray) -> np.ndarray:
        if self.weighting not in _WEIGHTINGS or not 0 < self.final_reach <= 1:
            raise ValueError(
                f"weighting must be 'step' or 'exp' and final_reach in (0, 1], not "
                f"{self.weighting!r} and {self.final_reach!r}."
            )
        random = np.random.default_rng(self.random_state)
        epochs = _checks.count("n_epochs", self.n_epochs)
        z = z + 1e-7 * z.std() * random.normal(size=z.shape)
        shares = np.geomspace(0.75 if self.proportion else 1, self.final_reach, epochs)
        for rate, share in zip(np.geomspace(0.5, 0.005, epochs), shares, strict=True):
            rank = max(1, int(share * (len(z) - 1))) if self.proportion else 0
            reach = 0.0 if self.proportion else share * distance.max()
            order = random.permutation(len(z))
            visit(z, distance, order, rate, reach, rank, _WEIGHTINGS[self.weighting])
        # A new point must see enough landmarks to be pinned down.
        rank = min(len(z), 1 + max(rank, 4 * z.shape[1]))
        self._z, self._reach = z, np.maximum(reach, kd_tree(z).query(z, [rank])[0][:, 0] + 1e-300)
        return z

    def _place(self, distance: np.ndarray) -> np.ndarray:
        return place(self._z, distance, _WEIGHTINGS[self.weighting], self._reach)


@compiled_simd
def visit(
    z: np.ndarray,
    distance: np.ndarray,
    order: np.ndarray,
    rate: float,
    reach: float,
    rank: int,
    weighting: int,
) -> None:
    """Holds each node of ``order`` still, and moves all others. A ``rank`` above 0 sets λ."""
    latent = np.empty(len(z))
    for i in order:
        for j in range(len(z)):
            latent[j] = gap(z, i, z, j)
        if rank:
            reach = np.partition(latent, rank)[rank]
        for j in range(len(z)):
            if latent[j] > 0:
                weight = closeness(latent[j], reach, weighting)
                push = rate * weight * (distance[i, j] / latent[j] - 1)
                for c in range(z.shape[1]):
                    z[j, c] += push * (z[j, c] - z[i, c])
