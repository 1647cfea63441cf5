"""Places a point in a frozen embedding, for the methods that have no formula for it."""

import numpy as np

from pyg_ggae._jit import compiled_simd, in_threads, inline

# How much a landmark counts: by 1/δ as in Sammon's mapping, or by latent distance as in CDA.
INVERSE, STEP, EXPONENTIAL = range(3)
_STEPS = 40  # for a point; few suffice, since it starts at its nearest landmark


def place(z: np.ndarray, distance: np.ndarray, weighting: int, reach: np.ndarray) -> np.ndarray:
    """Moves each point, from its nearest landmark in ``z``, to the weighted mean of its updates.

    ``distance`` is ``[points, landmarks]``, and ``reach`` is CDA's λ around each landmark.
    """
    out = np.empty((len(distance), z.shape[1]))
    in_threads(lambda a, b: _place(z, distance[a:b], weighting, reach, out[a:b]), len(out), 256)
    return out


@inline
def gap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """The distance from ``a[i]`` to ``b[j]``."""
    total = 0.0
    for c in range(a.shape[1]):
        total += (a[i, c] - b[j, c]) ** 2
    return np.sqrt(total)


@inline
def closeness(latent: float, reach: float, weighting: int) -> float:
    """CDA's F_λ."""
    if weighting == STEP:
        return 1.0 if latent <= reach else 0.0
    return np.exp(-latent / reach)


@compiled_simd
def _place(
    z: np.ndarray, distance: np.ndarray, weighting: int, reach: np.ndarray, out: np.ndarray
) -> None:
    move = np.empty(z.shape[1])
    for i in range(len(distance)):
        nearest = distance[i].argmin()
        out[i] = z[nearest]
        for _ in range(_STEPS if distance[i, nearest] > 0 else 0):
            move[:] = 0
            total = 0.0
            for j in range(len(z)):
                latent = gap(out, i, z, j)
                if weighting == INVERSE:
                    weight = 1 / distance[i, j]
                else:
                    weight = closeness(latent, reach[nearest], weighting)
                if latent > 0 and weight > 0:
                    total += weight
                    rate = weight * (distance[i, j] / latent - 1)
                    for c in range(len(move)):
                        move[c] += rate * (out[i, c] - z[j, c])
            if total == 0:
                break
            out[i] += move / total
            if np.abs(move).max() < 1e-4 * total * distance[i, nearest]:
                break
