"""The paper's distortion (Eq. 10) with its two free constants set from the data."""

import os
import torch
from torch import Tensor

from pyg_ggae.loss.differences import metric_traces
from pyg_ggae.loss.kernel import LocalKernel
from pyg_ggae.loss.numerics import divide, extent

_HEADROOM = 2.0**12  # fourth powers of short differences must not underflow
P = float(os.environ.get("P", 2))


def normalized(z: Tensor, index: Tensor, kernel: LocalKernel) -> tuple[Tensor, Tensor]:
    """Per-node terms whose mean is 1 − (mean tr H)² / (min(n, k)·mean tr H²), and the scale.

    The term of node i is ‖s²H_i − I‖² / min(n, k) at the best overall s, where I has no higher
    rank than the row has pairs. A row that the batch cuts short is a noisy estimate of H_i, and
    counts by the square of the share of its second moment that is left.
    """
    size = extent(z) / _HEADROOM
    share = (kernel.moment / kernel.full_moment) ** P
    moment = kernel.moment.maximum(1e-3 * kernel.full_moment)
    weight = kernel.weight * (kernel.shrink.square() / moment)[:, None]
    trace, square = metric_traces(z / size, index, weight)
    rank = kernel.weight.sign().sum(1).clamp(max=z.size(1))

    # Dividing by the mean trace first keeps the quotients below near 1.
    typical = divide((share * trace).sum(), share.sum())
    trace, square = divide(trace, typical.detach()), divide(square, typical.detach().square())
    best = divide((share * trace).sum(), (share * square).sum())
    terms = share * (best.square() * square - 2 * best * trace + rank)
    scale = kernel.unit / size * typical.clamp(min=1e-15).rsqrt()
    return divide(terms, (share * rank).mean()).clamp(min=0), scale
