"""The rotation that is nearest to a matrix, which solves the Procrustes problem."""

import torch
from torch import Tensor

from pyg_ggae._operators import with_cpu_form
from pyg_ggae.loss.numerics import safe_from_tf32
from pyg_ggae.loss.ops.cpu.frames import turned

_LEAST = 1e-5  # a direction that holds a smaller share of a matrix is turned only in part


def _newton_schulz_gains(least: float) -> list[float]:
    """Gains g for which x ← gx·(3 − (gx)²)/2 takes all of [least, 1] to 1 in the fewest steps."""
    gains = []
    while least < 1 - 1e-7:
        gains.append(min((3 / (1 + least + least**2)) ** 0.5, 1.7))  # at √3, 1 would map to 0
        least = gains[-1] * least * (3 - (gains[-1] * least) ** 2) / 2
    return gains


_GAINS = _newton_schulz_gains(_LEAST)


def rotation_by_products(matrix: Tensor) -> Tensor:
    """U·Vᵀ of each matrix of a ``[count, m, n]`` stack with m ≤ n. An SVD would wait for a GPU."""
    x = safe_from_tf32(matrix)
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=1e-30)
    for gain in _GAINS:
        x = torch.baddbmm(x, x.bmm(x.mT), x, beta=1.5 * gain, alpha=-0.5 * gain**3)
    return x.to(matrix.dtype)


def rotation_by_eigenvectors(matrix: Tensor) -> Tensor:
    """The same as (M·Mᵀ)^−½·M."""
    wide = matrix.double().nan_to_num(0, 0, 0)
    values, vectors = torch.linalg.eigh(wide @ wide.mT)
    values.masked_fill_(values <= 1e-14 * values[:, -1:], torch.inf)  # these are rounding
    return ((vectors * values.rsqrt_()[:, None]) @ vectors.mT @ wide).to(matrix.dtype)


def product(left: Tensor, right: Tensor) -> Tensor:
    return (safe_from_tf32(left) @ safe_from_tf32(right)).to(left.dtype)


def turned_in_tiles(
    target: Tensor, z: Tensor, order: Tensor, members: Tensor, first: Tensor, num_frames: int
) -> Tensor:
    """Each frame's centred rows of ``target``, turned to lie nearest to its centred rows of ``z``.

    ``order`` lists the rows frame by frame. Each row's frame has so many ``members``, and that
    ``first`` row. For one batched product, the frames are cut into padded tiles of equal height.
    """
    size, own = order.size(0), torch.arange(order.size(0), device=order.device)
    # A lone row is 0, so it may share the tiles of the frame before it.
    group = (((first == own) & (members > 1))[order].cumsum(0) - 1).clamp(min=0)
    count = max(1, min(num_frames, size // 2))
    height = -(-size // count)
    level = (own - torch.searchsorted(group, group)) % height
    tile = (level == 0).cumsum(0) - 1
    group_of_tile = group.new_zeros(2 * count).scatter(0, tile, group)
    slot = torch.empty_like(own).index_copy(0, order, tile * height + level)
    target, z = (
        rows.new_zeros(2 * count * height, rows.size(1)).index_copy_(0, slot, rows)
        for rows in (target, z)
    )
    target, z = target.view(2 * count, height, -1), z.view(2 * count, height, -1)
    cross = z.new_zeros(count, target.size(2), z.size(2))
    rotation = rotation_by_products(cross.index_add_(0, group_of_tile, product(target.mT, z)))
    return product(target, rotation.index_select(0, group_of_tile)).flatten(0, 1)[slot]


nearest_rotation = with_cpu_form(rotation_by_products, rotation_by_eigenvectors, torch.empty_like)
turned_by_frame = with_cpu_form(turned_in_tiles, turned, lambda _, z, *rest: z.new_empty(z.shape))
