"""The cosine form: the rank term by angle. Ours.

It is InfoNCE (van den Oord et al., 2018) with positives drawn by the paper's kernel. As in Yeh et
al. (2022), the positive has no place of its own in the denominator.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae.loss.block import Block
from pyg_ggae.loss.kernel import kernel_weights
from pyg_ggae.loss.step import Step

TEMPERATURE = 0.5
LEAST_TEMPERATURE = 0.02  # below it, exp(1 / τ) nears the end of float32's range
_QUANTILES = 2**16  # a row's draw picks its positive by its low bits, and its bucket by the others
_SOFTENING = 1e-12  # added to squared norms, so that a row at the centre has a finite direction


def cosine_rank(step: Step) -> Tensor:
    """The mean over the rows that have a positive and a negative."""
    in_order, counts, _ = _terms(step)
    return in_order.sum() / counts.sum().clamp(min=1)


def cosine_rank_by_node(step: Step) -> Tensor:
    in_order, _, order = _terms(step)
    return in_order[order.argsort()]


def _terms(step: Step) -> tuple[Tensor, Tensor, Tensor]:
    """The shuffled rows' terms, which of them count, and their order."""
    takes_part, temperature = step.groups(None) == 0, step.settings.temperature or TEMPERATURE
    unit = _directions(step.scaled[1], takes_part)
    positive, has_positive = drawn_positives(step.block, step.settings.bandwidth, step.draw)
    gap = (1 - (unit * unit.index_select(0, positive)).sum(1)) / temperature

    order = (step.draw + 2**31 * ~takes_part).argsort(stable=True)
    height = bucket_size(unit.size(1))
    is_member = in_buckets(takes_part.index_select(0, order)[:, None], height)
    buckets = in_buckets(unit.index_select(0, order), height)
    total = similarities(buckets, is_member, temperature).sum(2)
    slot = torch.arange(order.size(0), device=order.device)
    others = (takes_part.sum() - slot // height * height).clamp(2, height) - 1  # in a row's bucket
    mean = total.flatten().index_select(0, slot) / others
    counts = (takes_part & has_positive).index_select(0, order) & (mean > 0)
    in_order = (gap.index_select(0, order) + mean.where(counts, 1).log()) * counts
    return in_order, counts, order


def drawn_positives(block: Block, bandwidth: float | None, draw: Tensor) -> tuple[Tensor, Tensor]:
    """For each row one of its pairs in the batch, drawn by the kernel, and whether it has any."""
    running = block.constant("running", lambda: kernel_weights(block, bandwidth).cumsum(1))
    quantile = (draw % _QUANTILES + 0.5) / _QUANTILES
    column = torch.searchsorted(running, quantile[:, None] * running[:, -1:])
    return block.index.gather(1, column).flatten().long(), running[:, -1] > 0


def bucket_size(width: int) -> int:
    """How many rows are each other's negatives. Spreading rows over more axes takes more."""
    return min(max(width, 32), 128)


def in_buckets(rows: Tensor, height: int) -> Tensor:
    """``[b, n]`` as ``[buckets, height, n]``, with the last bucket filled up with zeros."""
    count = (rows.size(0) + height - 1) // height
    return pad(rows, (0, 0, 0, count * height - rows.size(0))).view(count, height, rows.size(1))


def similarities(buckets: Tensor, is_member: Tensor, temperature: float) -> Tensor:
    """exp(cos / τ) from each unit row to the other members of its bucket, and 0 to the rest.

    ``is_member`` is ``[buckets, height, 1]``.
    """
    own = buckets.new_full((buckets.size(1),), -torch.inf).diag()
    barred = own + is_member.mT.to(buckets).log()
    return barred.baddbmm_(buckets, buckets.mT, alpha=1 / temperature).exp_()


def _directions(z: Tensor, takes_part: Tensor) -> Tensor:
    """Unit vectors from the mean of the rows that take part."""
    mean = (z * takes_part.to(z)[:, None]).sum(0) / takes_part.sum().clamp(min=1)
    centred = z - mean
    return centred * ((centred * centred).sum(1, keepdim=True) + _SOFTENING).rsqrt()
