"""The rank term: a node's nearest in the graph must be nearer in z than other rows are. Ours.

It has the form of InfoNCE (van den Oord et al., 2018) and of Graph-MLP's loss (Hu et al., 2021),
with a power law for its similarity, as in t-SNE (van der Maaten and Hinton, 2008).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_ggae.graph.table.induced import is_pair
from pyg_ggae.graph.table.spacing import TIE, nearest_ten
from pyg_ggae.loss.block import Block
from pyg_ggae.loss.numerics import NEGLIGIBLE, divide
from pyg_ggae.loss.ops.negatives import nearest_others, random_others
from pyg_ggae.loss.step import Step

EXPONENT = 16  # β: a negative 10% farther than a positive counts about a fifth as much
SOFTENING = 0.1  # ε, in the positives' mean d², which keeps the similarity finite at d = 0
# Each row draws 32 random negatives. Their summed similarity is scaled up to that of 256, so that
# they push as hard as that many would.
_NUM_DRAWN, _NUM_SIMULATED = 32, 256
_ABSENT = -1e4  # a log similarity whose exponential is 0


class _Positives(NamedTuple):
    marked: Tensor  # [b, k] which of the stored pairs they are, in the batch or not
    weight: Tensor  # [b, k] their kernel, summing to 1 and equally over the rows
    group: Tensor  # [b] from ``Step.groups``


def distance_rank(step: Step) -> Tensor:
    """The form for ``preserve="distances"``: a steep similarity, against hard negatives."""
    marked, weight, group = _positives(step, lambda block: nearest_ten(block.distance))
    others = nearest_others(step.scaled[1].detach(), step.block.index, marked, group, step.draw)
    squared, row_unit = step.near[1], step.kernel.shrink.square().clamp_(min=NEGLIGIBLE)
    typical = ((weight * squared).sum(1) * row_unit).sum()
    softening = (typical * (SOFTENING / row_unit) + NEGLIGIBLE)[:, None]
    far = -EXPONENT / 2 * (step.distances(others).square() + softening).log()
    # A constant z loses every comparison, as if each positive were at the typical distance.
    penalty = EXPONENT / 2 * math.log1p(1 / SOFTENING)
    negatives = _log_sum(far, others).add(typical == 0, alpha=penalty)
    log_odds = negatives.add((squared + softening).log(), alpha=EXPONENT / 2)
    return (weight * softplus(log_odds)).sum()


def neighbor_rank(step: Step) -> Tensor:
    """The form for ``preserve="neighbors"``: t-SNE's similarity, against random negatives."""
    marked, weight, group = _positives(step, _adjacent)
    own = torch.arange(step.z.size(0), dtype=step.block.index.dtype, device=step.z.device)
    kept = torch.where(marked, step.block.index, own[:, None])
    others, distance = random_others(kept, group, step.draw, _NUM_DRAWN), step.distances(kept)
    typical = (weight * distance).sum()
    near, far = (divide(d, typical).square().log1p() for d in (distance, step.distances(others)))
    factor = _NUM_SIMULATED / is_pair(others).sum(1, keepdim=True).clamp(min=1).to(far)
    return (weight * softplus(near + (_log_sum(-far, others) + factor.log()))).sum()


def _positives(step: Step, mark: Callable[[Block], Tensor]) -> _Positives:
    def find() -> _Positives:
        marked, group = mark(step.block), step.groups(step.block.graph)
        kernel = step.kernel.weight * marked
        total = kernel.sum(1) * (group >= 0)
        return _Positives(marked, divide(kernel, (total * total.sign().sum())[:, None]), group)

    return step.block.constant("positives", find)


def _adjacent(block: Block) -> Tensor:
    """Those of the nearest ten that are less than two steps away: in hops, the adjacent nodes.

    A step is the distance to the nearest node, but at least a third of the spacing.
    """
    step = torch.maximum(block.distance[:, :1], block.spacing[:, None] / 3)
    return nearest_ten(block.distance) & (block.distance < 2 * (1 - TIE) * step)


def _log_sum(log_similarity: Tensor, others: Tensor) -> Tensor:
    """``[b, 1]``, the logarithm of the summed similarity of each row's negatives."""
    return log_similarity.where(is_pair(others), _ABSENT).logsumexp(1, keepdim=True)
