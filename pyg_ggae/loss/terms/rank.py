"""The rank term: a node's nearest in the graph must be nearer in z than other rows are. Ours.

It has the form of InfoNCE (van den Oord et al., 2018) and of Graph-MLP's loss (Hu et al., 2021),
with a power law for its similarity, as in t-SNE (van der Maaten and Hinton, 2008).
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_ggae.graph.induced import is_pair
from pyg_ggae.loss.block import Block
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.ops.differences import pair_distances
from pyg_ggae.loss.ops.negatives import nearest_others, random_others
from pyg_ggae.loss.step import Step

_POSITIVES = 10  # and all that tie with the last of them
_EXPONENT = 16  # β: a negative 10% farther than a positive counts about a fifth as much
_SOFTENING = 0.1  # ε, in the positives' mean d², which keeps the similarity finite at d = 0
_DRAWN, _CROWD = 32, 256  # random negatives a row, and how many they stand for
_ABSENT = -1e4  # a log similarity whose exponential is 0


def distance_rank(step: Step, group: Tensor) -> Tensor:
    """The form for ``preserve="distances"``: a steep similarity, against hard negatives."""
    _, z, near = step.measured
    positive = _nearest_ten(step.block)
    others = nearest_others(z.detach(), _only(step.block.index, positive), group, step.draw)
    negative = is_pair(others)
    weight = _weights(step.kernel.weight * positive, negative)
    near, far = (
        (d * step.kernel.shrink[:, None]).square() for d in (near, pair_distances(z, others))
    )
    typical = (weight * near).sum()
    near = divide(near, typical) + (typical == 0)  # so that a constant z loses every comparison
    near, far = (-_EXPONENT / 2 * (d + _SOFTENING).log() for d in (near, divide(far, typical)))
    return _contrast(near, far, weight, negative)


def neighbor_rank(step: Step, group: Tensor) -> Tensor:
    """The form for ``preserve="neighbors"``: t-SNE's similarity, against random negatives."""
    block, (_, z, near) = step.block, step.measured
    positive = _adjacent(block) if step.bandwidth is None else step.kernel.weight > 0
    positive = positive & block.present
    others = random_others(_only(block.index, positive), group, step.draw, _DRAWN)
    negative = is_pair(others)
    weight = _weights(step.kernel.weight * positive, negative)
    typical = (weight * near).sum()
    near, far = (-divide(d, typical).square().log1p() for d in (near, pair_distances(z, others)))
    far = far + (_CROWD / negative.sum(1, keepdim=True).clamp(min=1).to(far)).log()
    return _contrast(near, far, weight, negative)


def _nearest_ten(block: Block) -> Tensor:
    tenth = block.distance[:, :_POSITIVES][:, -1:]
    return block.present & (block.distance <= tenth * (1 + 1e-6))


def _adjacent(block: Block) -> Tensor:
    """Those of the nearest ten that are less than two steps away: in hops, the adjacent nodes.

    A step is the distance to the nearest node, but at least a third of the spacing.
    """
    step = torch.maximum(block.distance[:, :1], block.spacing[:, None] / 3)
    return _nearest_ten(block) & (block.distance < 2 * (1 - 1e-6) * step)


def _only(index: Tensor, kept: Tensor) -> Tensor:
    """``index`` with padding in the place of the other pairs."""
    own = torch.arange(index.size(0), dtype=index.dtype, device=index.device)
    return torch.where(kept, index, own[:, None])


def _weights(kernel: Tensor, negative: Tensor) -> Tensor:
    """The positives' ``kernel``, summing to 1 and equally over the rows that have negatives too."""
    total = kernel.sum(1, keepdim=True) * negative.any(1, keepdim=True)
    return divide(kernel, total * (total > 0).sum())


def _contrast(near: Tensor, far: Tensor, weight: Tensor, negative: Tensor) -> Tensor:
    """The cross-entropy of telling each positive from its row's negatives, by log similarity."""
    crowd = far.masked_fill(~negative, _ABSENT).logsumexp(1, keepdim=True)
    return (weight * softplus(crowd - near)).sum()
