"""The global term: how far z is from a rigid copy of the target (Procrustes). Ours."""

import torch
from torch import Tensor

from pyg_ggae.loss.numerics import NEGLIGIBLE, divide, extent
from pyg_ggae.loss.ops.rotation import nearest_rotation, product, turned_by_frame
from pyg_ggae.loss.step import Step


def misalignment(step: Step) -> Tensor:
    """2 − 2·Σ_c ‖Y_cᵀZ_c‖_nuclear / (‖Y‖·‖Z‖), in [0, 2].

    That is the squared distance between Y and Z at unit size, after the best rotation, reflection
    and shift of each component. The maximum norm has no rotations, so there the axes are compared
    as they are. At their best the rotations and shifts have no slope, so no gradient need pass
    through them. 1 − correlation² would have the same minimum, but hardly any slope at a random z.
    """
    frames, target, has_shape, _ = step.block.constant("frames", lambda: _prepared(step))
    z = frames.centred(step.scaled[1])
    if step.settings.metric == "l2":
        fit = (frames.turned(target, z.detach()) * z).sum()
    else:
        fit = (target * z).sum().abs()
    return step.has_pairs * (2 * (has_shape - fit * _inverse_norm(z)).clamp(min=0))


def scale_to_target(step: Step) -> Tensor:
    """The factor that takes z nearest to the target, without a rotation."""
    frames, target, _, size = _prepared(step)
    z = frames.centred(step.scaled[1])
    return divide((target * z).sum().abs(), (z * z).sum()) * (size / step.scaled[0])


def _inverse_norm(values: Tensor) -> Tensor:
    """0, with a zero gradient, if all are 0."""
    return torch.threshold((values * values).sum(), NEGLIGIBLE, torch.inf).rsqrt()


def _prepared(step: Step) -> tuple["_OneFrame | _Frames", Tensor, Tensor, Tensor]:
    """The frames, the target centred in them at norm 1, whether it varies, and its former norm."""
    goal = step.target
    is_padding, frame = step.block.is_padding, goal.frame
    if frame is not None and is_padding is not None:
        frame = frame.masked_fill(is_padding, -1)
    frames = _OneFrame(is_padding) if frame is None else _Frames(frame, goal.num_frames)
    target = goal.coordinates[:, : step.z.size(1)]
    size = extent(target) if goal.size is None else goal.size
    target = frames.centred(target / size)
    factor = _inverse_norm(target)
    return frames, target * factor, factor.sign(), size / factor


class _OneFrame:
    """All rows but the padding move as one."""

    def __init__(self, is_padding: Tensor | None) -> None:
        self._counts = None if is_padding is None else ~is_padding[:, None]

    def centred(self, rows: Tensor) -> Tensor:
        moved = rows - rows.detach()[:1]  # exact for constant rows, unlike the mean
        if self._counts is None:
            return moved.sub_(moved.detach().mean(0))
        return (moved - (moved.detach() * self._counts).sum(0) / self._counts.sum()) * self._counts

    def turned(self, target: Tensor, z: Tensor) -> Tensor:
        return product(target, nearest_rotation(product(target.mT, z)[None])[0])


class _Frames:
    """The rows of each label move as one. Shapes depend on ``num_frames``, and on no value."""

    def __init__(self, frame: Tensor, num_frames: int) -> None:
        own = torch.arange(frame.size(0), device=frame.device)
        label, self._order = torch.where(frame < 0, -1 - own, frame).sort(stable=True)
        first, last = (torch.searchsorted(label, label, right=r) for r in (False, True))
        by_position = torch.stack([self._order[first], last - first])
        by_row = torch.empty_like(by_position).index_copy(1, self._order, by_position)
        self._first, self._members, self._num_frames = *by_row.unbind(0), num_frames

    def centred(self, rows: Tensor) -> Tensor:
        moved = rows - rows.detach().index_select(0, self._first)
        total = torch.zeros_like(rows).index_add_(0, self._first, moved.detach())
        return moved.sub_(total.index_select(0, self._first).div_(self._members[:, None].to(rows)))

    def turned(self, target: Tensor, z: Tensor) -> Tensor:
        return turned_by_frame(target, z, self._order, self._members, self._first, self._num_frames)
