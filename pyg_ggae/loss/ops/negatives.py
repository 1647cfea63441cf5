"""Samples, for each row, other rows of its group: the nearest in z, or random ones.

A row must not get the rows that are its positives. All lists hold positions in the batch, and are
padded with the row's own. ``group`` and ``draw`` are ``[b]``, as ``Step`` gives them.

For the nearest, the rows are sorted by their cell of z and cut into buckets. Each looks in
its own bucket only, as in Reformer's attention (Kitaev et al., 2020). That takes linear time, has
fixed shapes, and unlike a random sample still finds near rows in a large batch.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae._operators import with_cpu_form
from pyg_ggae.loss.ops.cpu import negatives as cpu
from pyg_ggae.loss.ops.cpu.negatives import BUCKET, NEAREST
from pyg_ggae.loss.ops.differences import chunks

_CENTERS = 32  # in each of two sets; a row's nearest in both name one of 32² cells of z
# Rows are sorted by one integer: their group from this bit up, then their cell, then their draw.
_GROUP_AT, _CELL_AT = 32, 22
_NO_GROUP = 2**31 - 1  # a mask that takes the sign off the label −1, so that it sorts last


def nearest_others(
    z: Tensor, index: Tensor, positive: Tensor, group: Tensor, draw: Tensor
) -> Tensor:
    """``[b, 8]`` rows that lie near each in ``z``, and are not ``positive`` in its ``index``."""
    order = _order(group & _NO_GROUP, draw, _cells(z, group, draw))
    return _nearest_in_buckets(z, index, positive, group, order)


def nearest_in_buckets(
    z: Tensor, index: Tensor, positive: Tensor, group: Tensor, order: Tensor
) -> Tensor:
    """Each row's nearest within its bucket, which is a run of the rows in ``order``."""
    size, count = z.size(0), (z.size(0) + BUCKET - 1) // BUCKET
    slots = torch.arange(count * BUCKET, device=z.device)
    slot = torch.empty_like(order).scatter_(0, order, slots[:size])
    members = pad(order, (0, count * BUCKET - size)).view(count, BUCKET)
    labels = pad(group[order], (0, count * BUCKET - size), value=-1).view(count, BUCKET)
    # Each row's positives as columns of its bucket, or as the spare column on either side.
    columns = slot[index].where(positive, -1)[members] - slots[::BUCKET, None, None]
    columns = columns.clamp_(-1, BUCKET).add_(1)

    found = []
    for part in chunks(count, 4 * BUCKET**2):
        some, label, column = members[part], labels[part], columns[part]
        points = z[some]
        points = points - points[:, :1]  # products of far-away points would cancel
        # Squared distances, less each row's own squared norm, which does not change its order.
        squares = points.square().sum(2).masked_fill_(label < 0, torch.inf)
        excess = torch.baddbmm(squares[:, None], points, points.mT, alpha=-2)
        excess.masked_fill_(label[:, :, None] != label[:, None], torch.inf)
        excess.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        excess = pad(excess, (1, 1)).scatter_(2, column, torch.inf)[:, :, 1:-1]
        least, at = excess.topk(NEAREST, largest=False)
        chosen = some[:, None].expand(-1, BUCKET, -1).gather(2, at)
        found.append(torch.where(least < torch.inf, chosen, some[:, :, None]))
    return (found[0] if len(found) == 1 else torch.cat(found)).flatten(0, 1)[slot].int()


_nearest_in_buckets = with_cpu_form(
    nearest_in_buckets,
    cpu.nearest_in_buckets,
    lambda z, index, *_: index.new_empty(z.size(0), NEAREST),
)


def random_others(skipped: Tensor, group: Tensor, draw: Tensor, count: int) -> Tensor:
    """The ``count`` rows that follow each in a shuffled circle of its group."""
    label = group & _NO_GROUP
    order = _order(label, draw)
    own = torch.arange(order.size(0), device=order.device)
    slot = torch.empty_like(order).scatter(0, order, own)
    first, last = (torch.searchsorted(label[order], label, right=right) for right in (False, True))
    first, size, slot_of = first[:, None], (last - first)[:, None], slot[:, None]
    ahead = torch.arange(count + 1, device=order.device)
    barred = (ahead >= size) | (group[:, None] < 0)
    lead = (slot[skipped] - slot_of) % size
    barred = barred.scatter(1, lead.masked_fill(lead > count, 0), True)
    following = order[first + (slot_of - first + ahead) % size]
    return torch.where(barred, own[:, None], following)[:, 1:].int()


def _order(labels: Tensor, draw: Tensor, cell: Tensor | int = 0) -> Tensor:
    """The rows by label, cell and draw."""
    key = (draw >> (31 - _CELL_AT)).add_(cell, alpha=2**_CELL_AT).add_(labels, alpha=2**_GROUP_AT)
    return key.argsort(stable=True)


def _cells(z: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    """A cell holds the rows that are nearest to the same drawn centres."""
    late = pad(draw.masked_fill(group < 0, 2**31), (0, 2 * _CENTERS), value=2**32)
    drawn = late.topk(2 * _CENTERS, largest=False)[1].clamp_(max=z.size(0) - 1)
    z = z - z.index_select(0, drawn[:1])
    centers = z.index_select(0, drawn)
    excess = torch.addmm(centers.square().sum(1), z, centers.T, alpha=-2)
    first, second = excess.view(-1, 2, _CENTERS).min(2)[1].unbind(1)
    return second.add(first, alpha=_CENTERS)
