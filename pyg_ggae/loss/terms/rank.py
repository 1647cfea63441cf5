"""The rank term: a node's nearest in the graph must be nearer in z than other rows are. Ours.

It has the form of InfoNCE (van den Oord et al., 2018), with a power law for its similarity.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_ggae.graph.induced import is_pair
from pyg_ggae.loss.block import Block, send
from pyg_ggae.loss.kernel import LocalKernel
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.ops.differences import pair_distances
from pyg_ggae.loss.ops.negatives import nearest_negatives, random_negatives
from pyg_ggae.loss.step import Step

_POSITIVES = 10  # and all that tie with the last of them
_EXPONENT = 16  # β: a negative 10% farther than a positive counts a fifth as much
_SOFTENING = 0.1  # ε, in the positives' mean d², which keeps the similarity finite at d = 0
_CROWD = 256
_SHELL = 3
_TAIL = 1.0
_FREE = 0
_ABSENT = -1e4  # a log similarity whose exponential is 0


def distance_rank(step: Step, is_collection: bool, training: bool) -> Tensor:
    """The term for ``preserve="distances"``: against hard negatives, at any scale of ``z``."""
    block, kernel, (_, z, near) = step.block, step.kernel, step.measured
    group, draw = _groups(block, is_collection), _draws(block, training)
    positive = _nearest_ten(block)
    others = nearest_negatives(z.detach(), _only(block.index, positive), group, draw)
    weight = _weights(kernel, positive, is_pair(others))
    near, far = (d * kernel.shrink[:, None] for d in (near, pair_distances(z, others)))
    near, far = near.square(), far.square()
    typical = (weight * near).sum()
    near = divide(near, typical) + (typical == 0)  # so that a constant z loses every comparison
    near, far = (-_EXPONENT / 2 * (d + _SOFTENING).log() for d in (near, divide(far, typical)))
    return _contrast(near, far, weight, is_pair(others))


def neighbor_rank(step: Step, is_collection: bool, training: bool) -> Tensor:
    """The term for ``preserve="neighbors"``: t-SNE's similarity, against random negatives."""
    block, kernel, (size, z, near) = step.block, step.kernel, step.measured
    group, draw = _groups(block, is_collection), _draws(block, training)
    hop = torch.maximum(block.distance[:, :1], block.spacing[:, None] / _SHELL)
    positive = _nearest_ten(block) & (block.distance < 1.999 * hop)
    others = random_negatives(_only(block.index, positive), group, draw)
    valid = is_pair(others)
    weight = _weights(kernel, positive, valid)
    near, far = (size * near).square(), (size * pair_distances(z, others)).square()
    if _FREE:
        typical = (weight * near.clamp(min=1e-20).sqrt()).sum().square() * _FREE
        near, far = divide(near, typical), divide(far, typical)
    near, far = (-_TAIL * d.log1p() for d in (near, far))
    far = far + (_CROWD / valid.sum(1, keepdim=True).clamp(min=1)).log()
    return _contrast(near, far, weight, valid)


def _groups(block: Block, is_collection: bool) -> Tensor:
    """``[b]`` labels. Rows with the same one may be each other's negatives, unless it is −1.

    That is the label of a node without pairs, which may be held out, and of a node's repeats.
    """
    takes_part = block.distance[:, 0].isfinite()
    if block.n_id is not None:
        n_id = send(block.n_id, takes_part.device)
        ids, order = n_id.sort(stable=True)
        first = order.index_select(0, torch.searchsorted(ids, n_id))
        takes_part = takes_part & (first == torch.arange(n_id.size(0), device=n_id.device))
    label = block.component if is_collection and block.component is not None else 0
    return torch.where(takes_part, label, -1).long()


def _draws(block: Block, training: bool) -> Tensor:
    """A 31-bit number for each row: random in training, and otherwise a hash of its node's id."""
    size, device = block.index.size(0), block.index.device
    if training:
        return torch.randint(2**31, (size,), device=device)
    mixed = torch.arange(size, device=device) if block.n_id is None else send(block.n_id, device)
    for factor in (0x2545F491, 0x2C1B3C6D, 0x297A2D39):
        mixed = ((mixed ^ (mixed >> 15)) * factor + 1) & (2**31 - 1)
    return mixed


def _nearest_ten(block: Block) -> Tensor:
    limit = block.distance[:, :_POSITIVES][:, -1:]
    return block.present & (block.distance <= limit * (1 + 1e-6))


def _only(index: Tensor, kept: Tensor) -> Tensor:
    """``index`` with padding in the place of the other pairs."""
    own = torch.arange(index.size(0), dtype=index.dtype, device=index.device)
    return torch.where(kept, index, own[:, None])


def _weights(kernel: LocalKernel, positive: Tensor, negative: Tensor) -> Tensor:
    """The positives' kernel. It sums to 1, equally over the rows that have both kinds of pair."""
    weight = kernel.weight * (positive & negative.any(1, keepdim=True))
    weight = divide(weight, weight.sum(1, keepdim=True))
    return divide(weight, weight.sum())


def _contrast(near: Tensor, far: Tensor, weight: Tensor, negative: Tensor) -> Tensor:
    """The cross-entropy of telling each positive from its row's negatives, by log similarity."""
    crowd = far.masked_fill(~negative, _ABSENT).logsumexp(1, keepdim=True)
    return (weight * softplus(crowd - near)).sum()
