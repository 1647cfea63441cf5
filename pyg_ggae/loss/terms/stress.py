"""Stress on the batch kernel, as the default local term and in the precision term. Ours."""

import math
from typing import NamedTuple

from torch import Tensor

from pyg_ggae.graph.table.spacing import TIE
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.step import Step

_EXACT = 1e-4  # the stress of errors of 1%, below which the precision term's slope no longer grows
_FEW_AXES = 3  # up to which the precision term has its full weight


def stress(step: Step) -> Tensor:
    """1 − (Σ c·d·δ)² / (Σ c·δ² · Σ c·d²)."""
    return _near_stress(step)[0]


def near_scale(step: Step) -> Tensor:
    """The factor on z that best matches the distances of near pairs."""
    return _near_stress(step)[1] * (step.kernel.unit / step.scaled[0])


def _near_stress(step: Step) -> tuple[Tensor, Tensor]:
    """The stress, and the best scale in the step's own units."""
    factors = step.block.constant("stress", lambda: _factors(step, step.kernel.weight))
    return step.shared("stress", lambda: _stress(step, factors))


def stress_by_node(step: Step) -> Tensor:
    """Each row's Σ_j c_ij·(s·d_ij − δ_ij)², in a unit that makes their mean the stress."""
    kernel = step.kernel
    error = kernel.ratio - _near_stress(step)[1] * kernel.shrink[:, None] * step.near[0]
    squares = (kernel.weight * error.square()).sum(1) / kernel.full_moment
    return divide(squares, (kernel.moment / kernel.full_moment).mean())


def precision(step: Step) -> Tensor:
    """The logarithms of the stress and of the edges' own stress, with a mean in [0, 1].

    It gives exact lengths to an embedding that can have them. The rank term and the global term
    both have a bias, and a logarithm outweighs them in the end, since its slope grows as the stress
    falls. The edges also count by themselves: their lengths are measurements, while a longer path
    may zigzag. With many axes even a poor embedding can have exact edges, so the term counts less.
    """
    factors = step.block.constant(
        "edges", lambda: _factors(step, step.kernel.weight * _is_edge(step))
    )
    near, edges = ((part / _EXACT).log1p() for part in (stress(step), _stress(step, factors)[0]))
    factor = min(1.0, _FEW_AXES / step.z.size(1)) / math.log1p(1 / _EXACT)
    return factor / 2 * (near + edges)


def _is_edge(step: Step) -> Tensor:
    """The pairs that are nearer than any path of two edges between their ends could be."""
    index, distance = step.block.index, step.block.distance
    shortest = distance[:, 0] * (1 - TIE)
    return distance < shortest.index_select(0, index.flatten()).view_as(index) + shortest[:, None]


class _Factors(NamedTuple):
    """What multiplies d and d² in the sums of stress. They do not depend on z."""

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
    """The stress, which is 0 without pairs, and the best scale."""
    distance, squared = step.near
    mixed = (factors.mixed * distance).sum()
    best = divide(mixed, (factors.latent * squared).sum())
    return divide(factors.true - best * mixed, factors.true).clamp(min=0), best
