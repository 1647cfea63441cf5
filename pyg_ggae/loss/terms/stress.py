"""The default local term, which is stress on the batch kernel, and the edge term. Both are ours."""

import math
from typing import NamedTuple

from torch import Tensor

from pyg_ggae.graph.spacing import TIE
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.step import Step

_EXACT = 1e-4  # the stress of errors of 1%, below which the edge term's slope no longer grows


def stress(step: Step) -> tuple[Tensor, Tensor]:
    """1 − (Σ c·d·δ)² / (Σ c·δ² · Σ c·d²), and the best scale s."""
    value, best = _stress(step, step.constant("stress", lambda: _factors(step, step.kernel.weight)))
    return value, best * (step.kernel.unit / step.scaled[0])


def stress_by_node(step: Step) -> Tensor:
    """Each row's Σ_j c_ij·(s·d_ij − δ_ij)², in a unit that makes their mean the stress."""
    kernel = step.kernel
    best = _stress(step, _factors(step, kernel.weight))[1]
    error = kernel.ratio - best * kernel.shrink[:, None] * step.near[0]
    squares = (kernel.weight * error.square()).sum(1) / kernel.full_moment
    return divide(squares, (kernel.moment / kernel.full_moment).mean())


def edge_term(step: Step) -> Tensor:
    """The logarithm of the edges' stress, brought into [0, 1].

    An edge's length is a measurement, but a longer path is only an upper bound, and all other terms
    rest on such paths. The logarithm lets the edges count the more, the better they fit.
    """
    factors = step.constant("edges", lambda: _factors(step, step.kernel.weight * _is_edge(step)))
    return (_stress(step, factors)[0] / _EXACT).log1p() / math.log1p(1 / _EXACT)


def _is_edge(step: Step) -> Tensor:
    """The pairs that are nearer than any path of two edges between their ends could be."""
    index, distance = step.block.index, step.block.distance
    shortest = distance[:, 0] * (1 - TIE)
    return distance < shortest.index_select(0, index.flatten()).view_as(index) + shortest[:, None]


class _Factors(NamedTuple):
    """Those on d and d² in the sums of stress, for pairs of given weights."""

    mixed: Tensor  # [b, k] c·δ
    latent: Tensor  # [b, k] c
    true: Tensor  # Σ c·δ²


def _factors(step: Step, weight: Tensor) -> _Factors:
    kernel, shrink = step.kernel, step.kernel.shrink[:, None]
    weight = weight / kernel.full_moment[:, None]
    mixed = weight * kernel.ratio
    true = (mixed * kernel.ratio).sum()
    return _Factors(mixed.mul_(shrink), weight.mul_(shrink.square()), true)


def _stress(step: Step, factors: _Factors) -> tuple[Tensor, Tensor]:
    """The stress, which is 0 without pairs, and the best scale in the step's own units."""
    distance, squared = step.near
    mixed = (factors.mixed * distance).sum()
    best = divide(mixed, (factors.latent * squared).sum())
    return divide(factors.true - best * mixed, factors.true).clamp(min=0), best
