"""The global term: how far z is from a rigid copy of the target. Ours."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_ggae.loss.numerics import divide, extent, widened
from pyg_ggae.loss.ops.cpu.alignment import Alignment
from pyg_ggae.loss.ops.gradient import is_plain_cpu, with_gradient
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
    scale for all. The maximum norm has no rotations, so there the axes are compared as they are.
    """
    if is_plain_cpu(step.z):
        found = compiled_alignment(step, goal)
        slopes = np.zeros_like(step.z.numpy(force=True), order="C")
        found.add_gradient(1.0, slopes)
        return with_gradient(step.z, step.z.new_tensor(found.value), torch.from_numpy(slopes))

    size, z = step.scaled
    z, target = widened(z.detach()), widened(goal.coordinates[:, : z.size(1)])
    if target.dtype != torch.float64:
        target = target / extent(target)
    turns = step.metric == "l2"
    if goal.frame is None:
        z, target = _center(z), _center(target)
        turned = target @ _nearest_rotation((target.mT @ z)[None])[0] if turns else target
    else:
        own = torch.arange(z.size(0), device=z.device)
        component = torch.where(goal.frame < 0, -1 - own, goal.frame)  # each of those is alone
        count = max(1, min(goal.num_frames, z.size(0) // 2))
        z, target, turned = _per_component(z, target, component, count, turns)
    fit, spread = _dot(turned, z), _dot(target, target)
    best = divide(fit, _dot(z, z))
    slope = best / torch.threshold(spread, 0, 1.0)
    value = torch.addcmul(spread.sign(), slope, fit, value=-1).clamp_(min=0)
    gradient = torch.addcmul(turned, z, best, value=-1).mul_(-2 * slope / size)
    return with_gradient(step.z, value.to(step.z.dtype), gradient.to(step.z.dtype))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return a.flatten().dot(b.flatten())


def compiled_alignment(step: Step, goal: Target) -> Alignment:
    """The term from compiled code, on the CPU."""
    frame = None if goal.frame is None else goal.frame.numpy(force=True)
    z, target = step.z.numpy(force=True), goal.coordinates.numpy(force=True)[:, : step.z.size(1)]
    return Alignment(z, target, frame, turns=step.metric == "l2")


def _center(values: Tensor) -> Tensor:
    moved = values - values[:1]  # exact for constant rows, unlike the mean
    return moved.sub_(moved.mean(0))


def _per_component(
    z: Tensor, target: Tensor, component: Tensor, count: int, turns: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """z and the target with each component centred, and that target at its best rotation.

    The shapes depend on ``count``, a bound on the number of components, and on no value.
    """
    size, width = target.shape
    component, order = component.sort(stable=True)
    first = torch.searchsorted(component, component)
    members = torch.searchsorted(component, component, right=True) - first
    both = torch.cat([target, z], dim=1).index_select(0, order)
    both = both - both.index_select(0, first)
    total = torch.zeros_like(both).index_add(0, first, both)
    both = both - total.index_select(0, first) / members[:, None]
    own = torch.arange(size, device=z.device)
    back = torch.empty_like(order).scatter(0, order, own)
    z, target = both[back, width:], both[back, :width]
    if not turns:
        return z, target, target

    # Lone rows are zero now, so they may ride along with the component before them.
    group = (((own == first) & (members > 1)).cumsum(0) - 1).clamp(min=0)
    # Cut the groups into zero-padded tiles of equal height, for one batched product.
    height = -(-size // count)
    level = (own - torch.searchsorted(group, group)) % height
    tile = (level == 0).cumsum(0) - 1
    tiles = both.new_zeros(2 * count * height, both.size(1))
    slot = tile * height + level
    tiles = tiles.index_copy(0, slot, both).view(2 * count, height, -1)
    products = tiles[:, :, :width].mT @ tiles[:, :, width:]
    owner = group.new_zeros(2 * count).scatter(0, tile, group)
    cross = products.new_zeros(count, *products.shape[1:]).index_add(0, owner, products)
    turned = (tiles[:, :, :width] @ _nearest_rotation(cross)[owner]).flatten(0, 1)
    return z, target, turned[slot[back]]


def _nearest_rotation(matrix: Tensor) -> Tensor:
    """U·Vᵀ of each wide matrix, by products alone: an SVD would wait for the GPU."""
    norm = torch.linalg.vector_norm(matrix, dim=(1, 2), keepdim=True)
    x = matrix / norm.clamp_(min=torch.finfo(matrix.dtype).tiny)
    for gain in _GAINS:
        x = torch.baddbmm(x, x.bmm(x.mT), x, beta=1.5 * gain, alpha=-0.5 * gain**3)
    return x
