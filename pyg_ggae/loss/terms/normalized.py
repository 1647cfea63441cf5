"""The paper's distortion (Eq. 10) with its two free constants set from the data."""

from torch import Tensor

from pyg_ggae.loss.kernel import LocalKernel
from pyg_ggae.loss.numerics import divide, extent
from pyg_ggae.loss.ops.differences import metric_traces

_HEADROOM = 2.0**12  # fourth powers of short differences must not underflow


def normalized(z: Tensor, index: Tensor, kernel: LocalKernel) -> Tensor:
    """Per-node terms whose mean is 1 − (mean tr H)² / (min(n, k)·mean tr H²).

    The term of node i is ‖s²H_i − I‖² / min(n, k) at the best overall s, where I has no higher
    rank than the row has pairs. A row that the batch cuts short is a noisy estimate of H_i, and
    counts by the share of its second moment that is left.

    In the place of Eq. 7's density correction, K_ij is multiplied by (h_j / h_i)^1.5, kept within
    [1/8, 8], so that a clump of neighbours does not tilt H_i towards itself.
    """
    size = extent(z) / _HEADROOM
    share, trust = kernel.moment / kernel.full_moment, kernel.unfloored / kernel.full_moment
    theirs = kernel.shrink.index_select(0, index.flatten()).view(index.shape)
    weight = (kernel.shrink[:, None] / theirs).clamp_(0.5, 2).pow_(3).mul_(kernel.weight)
    moment = (weight * kernel.ratio.square()).sum(1).maximum(1e-3 * kernel.full_moment)
    weight = weight.mul_((trust * kernel.shrink.square() / moment)[:, None])
    trace, square = metric_traces(z / size, index, weight)
    rank = kernel.weight.sign().sum(1).clamp(max=z.size(1))

    # Dividing by the mean trace first keeps the quotients below near 1.
    typical = divide((share * trace).sum(), share.sum())
    trace, square = divide(trace, typical.detach()), divide(square, typical.detach().square())
    best = divide((share * trace).sum(), (share * square).sum())
    terms = share * (best.square() * square - 2 * best * trace + rank)
    return divide(terms, (share * rank).mean()).clamp(min=0)
