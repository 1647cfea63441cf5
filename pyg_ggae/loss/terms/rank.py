"""The rank term: a node's nearest in the graph must be nearer in z than other rows are. Ours.

It has the form of InfoNCE (van den Oord et al., 2018) and of Graph-MLP's loss (Hu et al., 2021),
with a power law for its similarity, as in t-SNE (van der Maaten and Hinton, 2008).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_ggae.graph.induced import is_pair
from pyg_ggae.graph.spacing import NEIGHBORS, TIE
from pyg_ggae.loss.block import Block
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.ops.negatives import nearest_others, random_others
from pyg_ggae.loss.step import Step

EXPONENT = 16  # β: a negative 10% farther than a positive counts about a fifth as much
SOFTENING = 0.1  # ε, in the positives' mean d², which keeps the similarity finite at d = 0
_DRAWN, _CROWD = 32, 256  # random negatives a row, and how many they stand for
_ABSENT = -1e4  # a log similarity whose exponential is 0


def distance_rank(step: Step, group: Tensor) -> tuple[Tensor, Tensor]:
    """The form for ``preserve="distances"``: a steep similarity, against hard negatives.

    The stored pairs' distances come first, since stress needs them too.
    """
    block, k = step.block, step.block.index.size(1)
    positive = _nearest_ten(block)
    others = nearest_others(step.scaled[1].detach(), _only(block.index, positive), group, step.draw)
    negative = is_pair(others)
    weight = _weights(step.kernel.weight * positive, negative)
    both = step.distances(torch.cat([block.index, others], dim=1))
    squared = (both * step.kernel.shrink[:, None]).square()
    typical = (weight * squared[:, :k]).sum()
    similarity = -EXPONENT / 2 * (squared * divide(1.0, typical) + SOFTENING).log()
    near, far = similarity.split([k, others.size(1)], dim=1)
    # A constant z loses every comparison, as if each positive were at the typical distance.
    near = near.add(typical == 0, alpha=-EXPONENT / 2 * math.log(1 + 1 / SOFTENING))
    return both[:, :k], _contrast(near, far, weight, negative)


def neighbor_rank(step: Step, group: Tensor) -> Tensor:
    """The form for ``preserve="neighbors"``: t-SNE's similarity, against random negatives."""
    block, k = step.block, step.block.index.size(1)
    positive = _adjacent(block)
    kept = _only(block.index, positive)
    others = random_others(kept, group, step.draw, _DRAWN)
    negative = is_pair(others)
    weight = _weights(step.kernel.weight * positive, negative)
    both = step.distances(torch.cat([kept, others], dim=1))
    typical = (weight * both[:, :k]).sum()
    near, far = (-divide(both, typical).square().log1p()).split([k, _DRAWN], dim=1)
    far = far + (_CROWD / negative.sum(1, keepdim=True).clamp(min=1).to(far)).log()
    return _contrast(near, far, weight, negative)


def _nearest_ten(block: Block) -> Tensor:
    """With ties, and whether they are in the batch or not."""
    return block.distance <= block.distance[:, :NEIGHBORS][:, -1:] * (1 + TIE)


def _adjacent(block: Block) -> Tensor:
    """Those of the nearest ten that are less than two steps away: in hops, the adjacent nodes.

    A step is the distance to the nearest node, but at least a third of the spacing.
    """
    step = torch.maximum(block.distance[:, :1], block.spacing[:, None] / 3)
    return _nearest_ten(block) & (block.distance < 2 * (1 - TIE) * step)


def _only(index: Tensor, kept: Tensor) -> Tensor:
    """``index`` with padding in the place of the other pairs."""
    own = torch.arange(index.size(0), dtype=index.dtype, device=index.device)
    return torch.where(kept, index, own[:, None])


def _weights(kernel: Tensor, negative: Tensor) -> Tensor:
    """The positives' ``kernel``, summing to 1 and equally over the rows that have negatives too."""
    total = kernel.sum(1, keepdim=True) * negative.any(1, keepdim=True)
    return divide(kernel, total * total.sign().sum())


def _contrast(near: Tensor, far: Tensor, weight: Tensor, negative: Tensor) -> Tensor:
    """The cross-entropy of telling each positive from its row's negatives, by log similarity."""
    crowd = far.where(negative, _ABSENT).logsumexp(1, keepdim=True)
    return (weight * softplus(crowd - near)).sum()
