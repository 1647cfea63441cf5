"""The default local term: stress on the batch kernel. Ours, not the paper's."""

from torch import Tensor

from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.step import Step


def stress(step: Step) -> tuple[Tensor, Tensor]:
    """Per-node terms whose mean is 1 − (Σ c·d·δ)² / (Σ c·δ² · Σ c·d²), and the best scale s.

    They are computed as residuals, Σ_j c_ij·(s·d_ij − δ_ij)², which stay exact near 0.
    """
    kernel, (size, _, near) = step.kernel, step.measured
    latent = near * kernel.shrink[:, None]
    weight = kernel.weight / kernel.full_moment[:, None]
    weighted = weight * latent
    best = divide((weighted * kernel.ratio).sum(), (weighted * latent).sum())
    terms = (weight * (best * latent - kernel.ratio).square()).sum(1)
    return divide(terms, (kernel.moment / kernel.full_moment).mean()), best * (kernel.unit / size)
