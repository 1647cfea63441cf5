"""Samples, for each row, other rows of its group: the nearest in z, or random ones.

Throughout, ``skipped`` is ``[b, k]`` and lists the rows that a row must not get. It and the
``[b, count]`` results hold positions in the batch, and are padded with the row's own. ``group`` and
``draw`` are ``[b]``, as ``Step`` gives them.

For the nearest, the rows are sorted by their cell of z and cut into equal buckets. Each looks in
its own bucket only, as in Reformer's attention (Kitaev et al., 2020). That takes linear time, has
fixed shapes, and unlike a random sample still finds near rows in a large batch.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae._operators import operator
from pyg_ggae.loss.ops.chunked import CHUNK
from pyg_ggae.loss.ops.cpu import negatives as cpu
from pyg_ggae.loss.ops.cpu.negatives import BUCKET, CELL_AT, CENTERS, GROUP_AT, NEAREST, NO_GROUP


def nearest_in_torch(z: Tensor, skipped: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    size, labels = len(z), _labels(group)
    count = -(-size // BUCKET)
    height = max(-(-size // count), NEAREST)
    order = _order(labels, draw, _cells(z, group, draw) if count > 1 else 0)
    slots = torch.arange(count * height, device=z.device)
    slot = torch.empty_like(order).scatter_(0, order, slots[:size])
    members = pad(order, (0, len(slots) - size)).view(count, height)
    labels = pad(labels[order], (0, len(slots) - size), value=NO_GROUP).view(count, height)
    # Each row's skipped rows as columns of its bucket, or as the spare column on either side.
    columns = (slot[skipped[members]] - slots[::height, None, None]).clamp_(-1, height).add_(1)

    found, step = [], max(1, CHUNK // (4 * BUCKET**2))
    for some, label, column in zip(
        *(t.split(step) for t in (members, labels, columns)), strict=True
    ):
        points = z[some]
        points = points - points[:, :1]  # products of far-away points would cancel
        # Squared distances, less each row's own squared norm, which does not change its order.
        squares = points.square().sum(2).masked_fill_(label == NO_GROUP, torch.inf)
        excess = torch.baddbmm(squares[:, None], points, points.mT, alpha=-2)
        excess.masked_fill_(label[:, :, None] != label[:, None], torch.inf)
        excess.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        excess = pad(excess, (1, 1)).scatter_(2, column, torch.inf)[:, :, 1:-1]
        least, at = excess.topk(NEAREST, largest=False)
        chosen = some[:, None].expand(-1, height, -1).gather(2, at)
        found.append(torch.where(least < torch.inf, chosen, some[:, :, None]))
    return (found[0] if len(found) == 1 else torch.cat(found)).flatten(0, 1)[slot].int()


def random_others(skipped: Tensor, group: Tensor, draw: Tensor, count: int) -> Tensor:
    """The ``count`` rows that follow each in a shuffled circle of its group."""
    order = _order(_labels(group), draw)
    own = torch.arange(order.size(0), device=order.device)
    slot, label = torch.empty_like(order).scatter(0, order, own), _labels(group)
    first, last = (torch.searchsorted(label[order], label, right=right) for right in (False, True))
    first, size, slot_of = first[:, None], (last - first)[:, None], slot[:, None]
    ahead = torch.arange(count + 1, device=order.device)
    barred = (ahead >= size) | (group[:, None] < 0)
    lead = (slot[skipped] - slot_of) % size
    barred = barred.scatter(1, lead.masked_fill(lead > count, 0), True)
    following = order[first + (slot_of - first + ahead) % size]
    return torch.where(barred, own[:, None], following)[:, 1:].int()


def _labels(group: Tensor) -> Tensor:
    """``group``, but such that the rows of no group sort last."""
    return group & NO_GROUP


def _order(labels: Tensor, draw: Tensor, cell: Tensor | int = 0) -> Tensor:
    """The rows by label, cell and draw."""
    key = (draw >> (31 - CELL_AT)).add_(cell, alpha=2**CELL_AT).add_(labels, alpha=2**GROUP_AT)
    return key.argsort(stable=True)


def _cells(z: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    """A cell holds the rows that are nearest to the same drawn centres."""
    drawn = draw.masked_fill(group < 0, 2**31).topk(2 * CENTERS, largest=False)[1]
    z = z - z[drawn[:1]]
    centers = z[drawn]
    excess = torch.addmm(centers.square().sum(1), z, centers.T, alpha=-2)
    first, second = excess.view(-1, 2, CENTERS).argmin(2).unbind(1)
    return second.add(first, alpha=CENTERS)


def _nearest_on_cpu(*arguments: Tensor) -> Tensor:
    return torch.from_numpy(cpu.nearest_others(*(part.contiguous().numpy() for part in arguments)))


nearest_others = operator(
    nearest_in_torch, lambda z, skipped, *_: skipped.new_empty(z.size(0), NEAREST), _nearest_on_cpu
)
