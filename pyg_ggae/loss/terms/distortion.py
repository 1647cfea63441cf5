"""The local terms that estimate the paper's distortion, from a metric H_i at each node."""

import math

import torch
from torch import Tensor

from pyg_ggae.loss.block import Block, pick
from pyg_ggae.loss.kernel import gaussian
from pyg_ggae.loss.numerics import divide, extent
from pyg_ggae.loss.ops.differences import metric_traces
from pyg_ggae.loss.step import Step

_HEADROOM = 2.0**12  # fourth powers of short differences must not underflow


def transitions(block: Block, bandwidth: float, dtype: torch.dtype) -> Tensor:
    """The ``[b, k]`` off-diagonal entries of P, where L = (4/h)·(P − I) is Eq. 7's Laplacian."""
    kernel = gaussian(block.distance.to(dtype) / math.sqrt(bandwidth))[0] * block.present
    inverse_degree = 1 / (1 + kernel.sum(1))
    # K̃_ij is K_ij / (d_i·d_j), but the factor 1 / d_i cancels when rows are scaled to sum 1.
    corrected = kernel * inverse_degree.index_select(0, block.index.flatten()).view_as(kernel)
    return corrected / (inverse_degree + corrected.sum(1))[:, None]


def _distortion(step: Step, z: Tensor, index: Tensor, transition: Tensor) -> Tensor:
    """tr(H_i² − 2H_i) for H_i = ½·Σ_j L_ij·(z_j − z_i)(z_j − z_i)ᵀ, Eqs. 8 and 10."""
    assert step.settings.bandwidth is not None
    trace, square = metric_traces(z * math.sqrt(2 / step.settings.bandwidth), index, transition)
    by_row = square - 2 * trace
    if step.block.is_padding is None:
        return by_row
    counts = (~step.block.is_padding).to(by_row)
    return by_row * counts / counts.mean()


def batch_kernel(step: Step) -> Tensor:
    """The Batch-Kernel estimator: Eqs. 6 to 10 on the batch's block of the kernel."""
    bandwidth = step.settings.bandwidth
    assert bandwidth is not None
    transition = transitions(step.block, bandwidth, step.z.dtype)
    return _distortion(step, step.z, step.block.index, transition)


def laplacian_slicing(step: Step) -> Tensor:
    """The Laplacian-Slicing estimator, Eq. 18: a block of the whole graph's ``transitions``."""
    z, block, whole = step.z, step.block, step.block.transition
    if whole is None:  # whole graphs leave nothing to slice
        return batch_kernel(step)
    size, transition = z.size(0), pick(whole, block.n_id, z.device).to(z.dtype)
    index, sliced = block.index, transition * block.present
    if block.sampled:
        # Eq. 18's factor assumes a uniform draw. Here a row is scaled back to its own sum.
        sliced = sliced * divide(transition.sum(1), sliced.sum(1))[:, None]
    else:
        sliced = sliced * ((len(whole) - 1) / max(size - 1, 1))
    if not step.settings.centered:
        # The paper's form adds −½·r_i·z_i·z_iᵀ, for the row's sum r_i: a pair with the origin.
        z = torch.cat([z, z.new_zeros(1, z.size(1))])
        index = torch.cat([index, index.new_full((size, 1), size)], dim=1)
        sliced = torch.cat([sliced, (transition - sliced).sum(1, keepdim=True)], dim=1)
    return _distortion(step, z, index, sliced)


def normalized(step: Step) -> Tensor:
    """Eq. 10 free of units: terms whose mean is 1 − (mean tr H)² / (min(n, k)·mean tr H²).

    The term of node i is ‖s²H_i − I‖² / min(n, k) at the best overall s, where I has no higher
    rank than the row has pairs. A row that the batch cuts short is a noisy estimate of H_i, and
    counts by the share of its second moment that is left.

    In the place of Eq. 7's density correction, K_ij is multiplied by (h_j / h_i)^1.5, kept within
    [1/8, 8], so that a clump of neighbours does not tilt H_i towards itself.
    """
    z, index, kernel = step.z, step.block.index, step.kernel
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
