"""Curvilinear distance analysis."""

import numpy as np
from scipy.spatial import KDTree

from pyg_ggae import _checks
from pyg_ggae._jit import compiled_simd
from pyg_ggae.classical.isomap import Isomap
from pyg_ggae.classical.placing import EXPONENTIAL, STEP, closeness, gap, place
from pyg_ggae.graph.reading.lengths import EdgeLength

_WEIGHTINGS = {"step": STEP, "exp": EXPONENTIAL}


class CurvilinearDistanceAnalysis(Isomap):
    """Keeps the graph distances of pairs that are near *in the map* (Lee, Lendasse and Verleysen).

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

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        radius: float | None = None,
        edge_length: EdgeLength = None,
        n_landmarks: int | None = None,
        landmarks: str = "random",
        weighting: str = "step",
        final_reach: float = 0.05,
        proportion: bool = False,
        n_epochs: int = 50,
        random_state: int | None = 0,
    ) -> None:
        self.n_components, self.n_neighbors, self.radius = n_components, n_neighbors, radius
        self.edge_length = edge_length
        self.n_landmarks, self.landmarks, self.random_state = n_landmarks, landmarks, random_state
        self.weighting, self.final_reach = weighting, final_reach
        self.proportion, self.n_epochs = proportion, n_epochs

    def _refine(self, z: np.ndarray, distance: np.ndarray) -> np.ndarray:
        if self.weighting not in _WEIGHTINGS or not 0 < self.final_reach <= 1:
            raise ValueError(
                f"weighting must be 'step' or 'exp' and final_reach in (0, 1], not "
                f"{self.weighting!r} and {self.final_reach!r}."
            )
        random, epochs = np.random.default_rng(self.random_state), self.n_epochs
        z = z + 1e-7 * z.std() * random.normal(size=z.shape)
        shares = np.geomspace(
            0.75 if self.proportion else 1, self.final_reach, _checks.count("n_epochs", epochs)
        )
        for rate, share in zip(np.geomspace(0.5, 0.005, epochs), shares, strict=True):
            rank = max(1, int(share * (len(z) - 1))) if self.proportion else 0
            reach = 0.0 if self.proportion else share * distance.max()
            order = random.permutation(len(z))
            visit(z, distance, order, rate, reach, rank, _WEIGHTINGS[self.weighting])
        # A new point must see enough landmarks to be pinned down.
        rank = min(len(z), 1 + max(rank, 4 * z.shape[1]))
        self._z, self._reach = z, np.maximum(reach, KDTree(z).query(z, [rank])[0][:, 0] + 1e-300)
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
                push = (
                    rate * closeness(latent[j], reach, weighting) * (distance[i, j] / latent[j] - 1)
                )
                for c in range(z.shape[1]):
                    z[j, c] += push * (z[j, c] - z[i, c])
