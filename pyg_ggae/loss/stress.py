"""Kernel-weighted local stress. Ours, not the paper's."""

from torch import Tensor

from pyg_ggae.loss.differences import pair_distances
from pyg_ggae.loss.kernel import LocalKernel
from pyg_ggae.loss.numerics import divide, extent


def stress(z: Tensor, index: Tensor, kernel: LocalKernel) -> tuple[Tensor, Tensor]:
    """Per-node terms whose mean is 1 − (Σ c·d·δ)² / (Σ c·δ² · Σ c·d²), and the best scale s.

    They are computed as residuals, Σ_j c_ij·(s·d_ij − δ_ij)², which stay exact near 0.
    """
    size = extent(z)
    latent = pair_distances(z / size, index) * kernel.shrink[:, None]
    weight = kernel.weight / kernel.full_moment[:, None]
    weighted = weight * latent
    best = divide((weighted * kernel.ratio).sum(), (weighted * latent).sum())
    terms = (weight * (best * latent - kernel.ratio).square()).sum(1)
    return divide(terms, (kernel.moment / kernel.full_moment).mean()), best * (kernel.unit / size)
