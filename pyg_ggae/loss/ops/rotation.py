"""The rotation that is nearest to a matrix, which solves the Procrustes problem."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._operators import with_cpu_form
from pyg_ggae.loss.numerics import safe_from_tf32

_LEAST = 1e-5  # a direction that holds a smaller share of a matrix is turned only in part


def _newton_schulz_gains(least: float) -> list[float]:
    """Gains g for which x ← gx·(3 − (gx)²)/2 takes all of [least, 1] to 1 in the fewest steps."""
    gains = []
    while least < 1 - 1e-7:
        gains.append(min((3 / (1 + least + least**2)) ** 0.5, 1.7))  # at √3, 1 would map to 0
        least = gains[-1] * least * (3 - (gains[-1] * least) ** 2) / 2
    return gains


_GAINS = _newton_schulz_gains(_LEAST)


def rotation_by_products(matrix: Tensor) -> Tensor:
    """U·Vᵀ of each matrix of a ``[count, m, n]`` stack with m ≤ n. An SVD would wait for a GPU."""
    x = safe_from_tf32(matrix)
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=1e-30)
    for gain in _GAINS:
        x = torch.baddbmm(x, x.bmm(x.mT), x, beta=1.5 * gain, alpha=-0.5 * gain**3)
    return x.to(matrix.dtype)


def rotation_by_eigenvectors(matrix: Tensor) -> Tensor:
    """The same as (M·Mᵀ)^−½·M, without the rows of zeros in which a small component's M ends."""
    used = np.asarray(matrix.numpy(force=True).any(2))
    heights = -(-(used.shape[1] - used[:, ::-1].argmax(1)) // 8) * 8  # few groups, so few calls
    out = torch.zeros_like(matrix)
    for height in np.unique(heights).tolist():
        alike = torch.from_numpy(np.flatnonzero(heights == height))
        wide = matrix[:, :height].index_select(0, alike).double().nan_to_num_(0, 0, 0)
        values, vectors = torch.linalg.eigh(wide @ wide.mT)
        values.masked_fill_(values <= 1e-14 * values[:, -1:], torch.inf)  # these are rounding
        rotation = (vectors * values.rsqrt_()[:, None]) @ vectors.mT @ wide
        out[:, :height].index_copy_(0, alike, rotation.to(out.dtype))
    return out


nearest_rotation = with_cpu_form(rotation_by_products, rotation_by_eigenvectors, torch.empty_like)
