"""Sammon's nonlinear mapping on graph distances."""

from dataclasses import dataclass

import numpy as np

from pyg_ggae import _checks
from pyg_ggae._jit import compiled_simd, in_threads
from pyg_ggae.classical.isomap import Isomap
from pyg_ggae.classical.new_points import INVERSE, gap, place


@dataclass(eq=False, repr=False, kw_only=True)
class GeodesicNLM(Isomap):
    """Sammon's mapping (1969) of shortest paths: minimises Σ (δ − d)² / δ, divided by Σ δ.

    It starts from Isomap and takes diagonal Newton steps of N² time, undoing any that fails. The
    arguments and attributes are those of ``Isomap``, where landmarks are the prototypes, and:

    Args:
        max_iter: The most steps. It stops sooner once ten steps gain under ``tol`` of the error.
        tol: See ``max_iter``.

    Attributes:
        errors_: The error at the start and after each step.
    """

    max_iter: int = 100
    tol: float = 1e-4

    def _refine(self, z: np.ndarray, distance: np.ndarray) -> np.ndarray:
        # Isomap may put distinct nodes on one spot, where their pair has no gradient.
        z = z + 1e-7 * z.std() * np.random.default_rng(self.random_state).normal(size=z.shape)
        steps = _checks.count("max_iter", self.max_iter)
        self._z, self.errors_ = descend(z, distance, steps, self.tol)
        self.n_iter_ = max(1, len(self.errors_) - 1)
        return self._z

    def _place(self, distance: np.ndarray) -> np.ndarray:
        return place(self._z, distance, INVERSE, np.zeros(len(self._z)))


def descend(
    z: np.ndarray, distance: np.ndarray, steps: int, tol: float
) -> tuple[np.ndarray, list[float]]:
    """The step grows by half after a success, up to 0.5, and falls to a fifth after a failure."""
    error, slope, curvature = derivatives(z, distance)
    errors, rate = [error], 0.2
    while len(errors) <= steps and rate > 1e-3:
        size = np.abs(curvature)
        trial = z - rate * slope / np.maximum(size, 0.1 * size.mean() + 1e-300)
        found = derivatives(trial, distance)
        if found[0] >= errors[-1]:
            rate *= 0.2
            continue
        z, (error, slope, curvature), rate = trial, found, min(1.5 * rate, 0.5)
        errors.append(error)
        if len(errors) > 10 and errors[-11] - error < tol * error:
            break
    return z, errors


def derivatives(z: np.ndarray, distance: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Sammon's error, and its first and second derivative in each coordinate."""
    error, slope, curvature = np.zeros(len(z)), np.zeros_like(z), np.zeros_like(z)
    in_threads(lambda a, b: _sums(z, distance, error, slope, curvature, a, b), len(z), 256)
    total = distance.sum() / 2
    return error.sum() / (2 * total), -2 / total * slope, -2 / total * curvature


@compiled_simd
def _sums(
    z: np.ndarray,
    distance: np.ndarray,
    error: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        for j in range(len(z)):
            true = distance[i, j]
            if true > 0:
                latent = max(gap(z, i, z, j), 1e-12 * true)
                error[i] += (true - latent) ** 2 / true
                weight = 1 / latent - 1 / true
                for c in range(z.shape[1]):
                    step = z[i, c] - z[j, c]
                    slope[i, c] += weight * step
                    curvature[i, c] += weight - step**2 / latent**3
