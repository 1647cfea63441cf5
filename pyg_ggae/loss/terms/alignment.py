"""The global term: how far z is from a rigid copy of the target. Ours."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_ggae.loss.numerics import divide, extent
from pyg_ggae.loss.step import Step


def _newton_schulz_gains(least: float) -> list[float]:
    """Gains g for which x ← gx·(3 − (gx)²)/2 takes all of [least, 1] to 1 in the fewest steps."""
    gains = []
    while least < 1 - 1e-7:
        gains.append(min((3 / (1 + least + least**2)) ** 0.5, 1.7))  # at √3, 1 would map to 0
        least = gains[-1] * least * (3 - (gains[-1] * least) ** 2) / 2
    return gains


_GAINS = _newton_schulz_gains(1e-6)


class Target(NamedTuple):
    """The coordinates that a block's rows are compared with."""

    coordinates: Tensor  # [b, m], the widest axes first
    frame: Tensor | None  # [b] labels of the rows that move as one, or −1; None if all do
    num_frames: int  # a bound on the number of labels, −1 aside, that occur twice


def misalignment(step: Step, goal: Target) -> Tensor:
    """1 − (Σ_c ‖Y_cᵀZ_c‖_nuclear)² / (‖Y‖²·‖Z‖²), with each component centred, in [0, 1].

    That is what remains after the best rotation, reflection and shift of each component, and one
    scale for all.
    """
    z, component, most = step.z, goal.frame, goal.num_frames
    target = goal.coordinates[:, : z.size(1)]
    if component is None:
        z, target = _center(z), _center(target)
        cross = (target.mT @ z)[None]
    else:
        own = torch.arange(z.size(0), device=z.device)
        component = torch.where(component < 0, -1 - own, component)  # each of those is alone
        z, target = z / extent(z), target / extent(target)
        z, target, cross = _per_component(z, target, component, max(1, min(most, z.size(0) // 2)))
    spread = target.square().sum()
    fit = (cross * _nearest_rotation(cross.detach())).sum()
    value = 1 - divide(fit, spread) * divide(fit, z.square().sum())
    return value.clamp(min=0) * (spread > 0)


def _center(values: Tensor) -> Tensor:
    """The term ignores shifts, so they need no gradient."""
    moved = values - values[:1].detach()  # exact for constant rows, unlike the mean
    return moved.sub_(moved.detach().mean(0)).div_(extent(values))


def _per_component(
    z: Tensor, target: Tensor, component: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Centres each component, and returns the ``count`` products Y_cᵀZ_c, all in fixed shapes."""
    size, width = target.shape
    component, order = component.sort(stable=True)
    first = torch.searchsorted(component, component)
    members = torch.searchsorted(component, component, right=True) - first
    both = torch.cat([target, z], dim=1).index_select(0, order)
    both = both - both.detach().index_select(0, first)
    total = torch.zeros_like(both).index_add(0, first, both)
    both = both - total.index_select(0, first) / members[:, None]

    # Lone rows are zero now, so they may ride along with the component before them.
    own = torch.arange(size, device=z.device)
    group = (((own == first) & (members > 1)).cumsum(0) - 1).clamp(min=0)
    # Cut the groups into zero-padded tiles of equal height, for one batched product.
    height = -(-size // count)
    level = (own - torch.searchsorted(group, group)) % height
    tile = (level == 0).cumsum(0) - 1
    tiles = both.new_zeros(2 * count * height, both.size(1))
    tiles = tiles.index_copy(0, tile * height + level, both).view(2 * count, height, -1)
    products = tiles[:, :, :width].mT @ tiles[:, :, width:]
    owner = group.new_zeros(2 * count).scatter(0, tile, group)
    cross = products.new_zeros(count, *products.shape[1:]).index_add(0, owner, products)
    return both[:, width:], both[:, :width], cross


def _nearest_rotation(matrix: Tensor) -> Tensor:
    """U·Vᵀ of each wide matrix, by products alone: an SVD would wait for the GPU."""
    x = divide(matrix, torch.linalg.matrix_norm(matrix, keepdim=True))
    for gain in _GAINS:
        x = torch.baddbmm(x, x.bmm(x.mT), x, beta=1.5 * gain, alpha=-0.5 * gain**3)
    return x
