"""Samples, for each row, other rows of its group: the nearest in z, or random ones.

Throughout, ``skipped`` is ``[b, k]`` and lists the rows that a row must not get. It and the
``[b, count]`` results hold positions in the batch, and are padded with the row's own. ``group`` and
``draw`` are ``[b]``, as ``Step`` gives them.

For the nearest, the rows are sorted by their cell of z and cut into equal buckets. Each looks in
its own bucket only, as in Reformer's attention (Kitaev et al., 2020). That takes linear time, has
fixed shapes, and unlike a random sample still finds near rows in a large batch.
"""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads, vector_kernel
from pyg_ggae._operators import operator
from pyg_ggae.loss.ops.chunked import CHUNK

NEAREST, BUCKET = 8, 256  # negatives a row, and the most rows among which they are the nearest
_CENTERS = 32  # in each of two sets; a row's nearest in both name one of 32² cells of z


def nearest_in_torch(z: Tensor, skipped: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    members, slot = _buckets(_order_by_cell(z, group, draw))
    found = []
    step = max(1, CHUNK // (4 * BUCKET**2))
    for start in range(0, len(members), step):
        some = members[start : start + step]
        points = z[some] - z[some[:, :1]]  # products of far-away points would cancel
        # Squared distances, less each row's own squared norm, which does not change its order.
        excess = torch.baddbmm(points.square().sum(2)[:, None], points, points.mT, alpha=-2)
        excess.masked_fill_(_barred(some, start, slot, skipped, group), torch.inf)
        least, at = excess.topk(min(NEAREST, some.size(1)), largest=False)
        chosen = some[:, None].expand_as(excess).gather(2, at)
        found.append(torch.where(least.isfinite(), chosen, some[:, :, None]))
    nearest, own = torch.cat(found).flatten(0, 1)[slot], torch.arange(len(z), device=z.device)
    return torch.cat([nearest, own[:, None].expand(-1, NEAREST - nearest.size(1))], 1).int()


def random_others(skipped: Tensor, group: Tensor, draw: Tensor, count: int) -> Tensor:
    """The ``count`` rows that follow each in a shuffled circle of its group."""
    order = _order(group, draw)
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
    return group.masked_fill(group < 0, 2**31 - 1)


def _order(group: Tensor, draw: Tensor, cell: Tensor | int = 0) -> Tensor:
    """The rows by group, cell and draw."""
    return ((_labels(group) << 32) | (cell << 22) | (draw >> 9)).argsort(stable=True)


def _order_by_cell(z: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    """The same, where a cell holds the rows that are nearest to the same drawn centres."""
    if len(z) <= BUCKET:
        return _order(group, draw)
    drawn = draw.masked_fill(group < 0, 2**31).topk(2 * _CENTERS, largest=False)[1]
    z = z - z[drawn[:1]]
    centers = z[drawn]
    excess = torch.addmm(centers.square().sum(1), z, centers.T, alpha=-2)
    first, second = excess.view(-1, 2, _CENTERS).argmin(2).unbind(1)
    return _order(group, draw, first * _CENTERS + second)


def _buckets(order: Tensor) -> tuple[Tensor, Tensor]:
    """``[buckets, width]`` rows, and each row's slot in that. The last row fills spare slots."""
    size = len(order)
    count = -(-size // BUCKET)
    slots = torch.arange(count * -(-size // count), device=order.device)
    members = order[slots.clamp(max=size - 1)].view(count, -1)
    return members, torch.empty_like(order).scatter_(0, order, slots[:size])


def _barred(members: Tensor, start: int, slot: Tensor, skipped: Tensor, group: Tensor) -> Tensor:
    """``[buckets, width, width]``: which pairs are no negatives, in the buckets from ``start``."""
    count, width = members.shape
    own = torch.arange(width, device=members.device)
    offset = torch.arange(start, start + count, device=members.device)[:, None] * width
    label = group[members].masked_fill(slot[members] != offset + own, -1)
    barred = (label[:, :, None] != label[:, None]) | (label[:, None] < 0) | (own[:, None] == own)
    column = slot[skipped[members]] - offset[:, :, None]
    return barred.scatter_(2, column.where((column >= 0) & (column < width), own[:, None]), True)


def _nearest_on_cpu(z: Tensor, skipped: Tensor, group: Tensor, draw: Tensor) -> Tensor:
    members, slot = _buckets(_order_by_cell(z, group, draw))
    out = skipped.new_empty(len(z), NEAREST)
    arrays = [part.contiguous().numpy() for part in (z, skipped, group, members, slot, out)]
    in_threads(lambda start, stop: _search_buckets(*arrays, start, stop), len(members), 32)
    return out


@vector_kernel
def _search_buckets(
    z: np.ndarray,
    skipped: np.ndarray,
    group: np.ndarray,
    members: np.ndarray,
    slot: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width, dim, count = members.shape[1], z.shape[1], out.shape[1]
    points = np.zeros((dim, BUCKET), z.dtype)
    label, squared = np.empty(BUCKET, np.int32), np.empty(BUCKET, z.dtype)
    least, listed = np.empty(count, z.dtype), np.empty(BUCKET + 1, np.uint32)
    zero, never = z.dtype.type(0), z.dtype.type(np.inf)
    for bucket in range(start, stop):
        rows = members[bucket, : len(z) - bucket * width]
        label[:] = -1
        for a, i in enumerate(rows):
            label[a] = group[i]
            for c in range(dim):
                points[c, a] = z[i, c]
        for a, i in enumerate(rows):
            out[i] = i
            own = label[a]
            if own < 0:
                continue
            for b in range(BUCKET):
                squared[b] = zero if label[b] == own else never
            for c in range(0, dim - 3, 4):  # four axes at a time, for fewer passes over the sums
                p, q, r, s = z[i, c], z[i, c + 1], z[i, c + 2], z[i, c + 3]
                for b in range(BUCKET):
                    t, u = points[c, b] - p, points[c + 1, b] - q
                    v, w = points[c + 2, b] - r, points[c + 3, b] - s
                    squared[b] += t * t + u * u + v * v + w * w
            for c in range(dim - dim % 4, dim):
                p = z[i, c]
                for b in range(BUCKET):
                    squared[b] += (points[c, b] - p) * (points[c, b] - p)
            for j in skipped[i]:
                b = slot[j] - bucket * width
                squared[b if 0 <= b < width else a] = never
            squared[a] = never

            # The greatest of `count` disjoint minima bounds the search, and leaves few to sort.
            bound = zero
            for lane in range(NEAREST):
                low = never
                for b in range(BUCKET // NEAREST):
                    low = min(low, squared[b * NEAREST + lane])
                bound = max(bound, low)
            found = 0
            for b in range(BUCKET):
                listed[np.uint32(found)] = b
                found += squared[b] <= bound
            least[:] = never
            for b in listed[:found]:
                value, at = squared[b], count - 1
                if value < least[at]:
                    while at and least[at - 1] > value:
                        least[at], out[i, at] = least[at - 1], out[i, at - 1]
                        at -= 1
                    least[at], out[i, at] = value, rows[b]


nearest_others = operator(
    nearest_in_torch, lambda z, skipped, *_: skipped.new_empty(z.size(0), NEAREST), _nearest_on_cpu
)
