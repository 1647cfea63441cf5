"""Dense algebra that several parts share."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_PAIRS_AT_ONCE = 2**23


def widest_axes(rows: Tensor) -> Tensor:
    """The directions in which ``rows`` spread about the origin, as columns, the widest first."""
    return torch.linalg.eigh((rows.T @ rows).double()).eigenvectors.flip(1).to(rows.dtype)


def leading_span(times: Callable[[Tensor], Tensor], size: int, count: int, rounds: int) -> Tensor:
    """Orthonormal columns near the ``count`` leading eigenvectors of a symmetric matrix.

    ``times`` multiplies by that matrix. This is subspace iteration (Halko et al., 2011).
    """
    generator = torch.Generator().manual_seed(0)
    span = torch.randn(size, min(count, size), generator=generator, dtype=torch.float32)
    for _ in range(rounds):
        span = torch.linalg.qr(times(span)).Q.contiguous()
    return span


def principal_axes(points: np.ndarray) -> np.ndarray:
    """``points`` in float64, about their mean, and turned so that the widest axes come first."""
    points = points - points.mean(0, dtype=np.float64)
    axes = widest_axes(torch.from_numpy(points)).numpy()
    return points @ (axes * np.where(axes.diagonal() < 0, -1, 1))


def top_k(
    block: Callable[[slice], Tensor], shape: tuple[int, int], k: int, largest: bool = False
) -> tuple[Tensor, Tensor]:
    """The ``k`` least values of each row of a matrix, or its ``largest``, and their columns.

    The matrix is never whole: ``block`` gives some of its rows at a time.
    """
    step = 1 + _PAIRS_AT_ONCE // shape[1]
    blocks = (block(slice(start, start + step)) for start in range(0, max(shape[0], 1), step))
    found = [values.topk(min(k, shape[1]), largest=largest) for values in blocks]
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def relative_errors(true: np.ndarray, latent: np.ndarray) -> np.ndarray:
    """|d/δ − 1| of the pairs whose δ is finite and above 0."""
    counted = (true > 0) & (true < np.inf)
    return np.abs(latent[counted] / true[counted] - 1)


def rotation_onto(rows: Tensor, wanted: Tensor) -> Tensor:
    """The orthogonal matrix that takes ``rows`` nearest to ``wanted``, whatever their ranks."""
    left, _, right = torch.linalg.svd((rows.T @ wanted).double())
    return (left @ right).to(rows.dtype)
