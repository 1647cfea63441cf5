"""How the terms of one step add up to the loss."""

from itertools import compress

import torch
from torch import Tensor

from pyg_ggae.loss.numerics import full_precision
from pyg_ggae.loss.ops.cpu.near import NearPairs
from pyg_ggae.loss.ops.gradient import is_plain_cpu, with_gradient
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.sources import Source
from pyg_ggae.loss.step import Step
from pyg_ggae.loss.terms.alignment import Target, compiled_alignment, misalignment
from pyg_ggae.loss.terms.batch_kernel import batch_kernel
from pyg_ggae.loss.terms.correlation import decorrelation
from pyg_ggae.loss.terms.cosine import cosine_rank
from pyg_ggae.loss.terms.laplacian_slicing import LaplacianSlicing
from pyg_ggae.loss.terms.normalized import normalized
from pyg_ggae.loss.terms.rank import distance_rank, neighbor_rank
from pyg_ggae.loss.terms.scale import scale_pull, scale_slope
from pyg_ggae.loss.terms.stress import stress
from pyg_ggae.loss.weights import Scalar, balanced
from pyg_ggae.typing import BatchLike

TERMS = ("local", "rank", "global")


class Objective(Reporting):
    """The arithmetic of ``GeometryPreservingLoss``, which sets these attributes."""

    preserve: str
    metric: str
    temperature: float | None
    estimator: str
    bandwidth: float | None
    rank_weight: float | None
    global_weight: float | None
    _source: Source
    _slicing: LaplacianSlicing | None
    _is_scoring: bool

    def _total(self, step: Step, batch: BatchLike | None) -> Tensor:
        if self.metric == "cosine":
            return self._report("rank", self._cosine(step)[1])
        z, block = step.z, step.block
        one_region = self.training and self._source.is_one_region(block, batch)
        target = None if self.global_weight == 0 else self._source.target(z, block, batch)
        is_default = self.estimator == "stress" and self.preserve == "distances"
        if is_default and self.bandwidth is None and is_plain_cpu(z):
            return self._on_cpu(step, target, bool(one_region))
        with full_precision(z):
            local, rank, scale = self._near(step, self._needs_rank, one_region is not False)
            weights = self._weights(local, rank)
            terms = local, rank, None if target is None else self._global(step, target)
            parts = [
                weight * self._report(name, term)
                for name, weight, term in zip(TERMS, weights, terms, strict=True)
                if term is not None
            ]
            if scale is not None and one_region is not False:
                parts.append(scale_pull(scale / self._source.unit, one_region))
            return sum(parts[1:], parts[0])

    def _cosine(self, step: Step) -> tuple[Tensor, Tensor]:
        """The cosine form's term by row, and its mean over the rows that have one."""
        assert self.temperature is not None
        with full_precision(step.z):
            by_row, counts = cosine_rank(step, self.temperature)
            return by_row, by_row.sum() / counts.sum().clamp(min=1)

    def _local(
        self, step: Step, near: Tensor | None, by_node: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The per-node terms, and the scale of ``z`` if they ignore it."""
        if self.estimator == "stress":
            return stress(step, near, by_node)
        if self.estimator == "normalized":
            return normalized(step.z, step.block.index, step.kernel)
        if self._slicing is not None:
            return self._slicing(step.z, step.block), None
        assert self.bandwidth is not None
        return batch_kernel(step.z, step.block, self.bandwidth), None

    @property
    def _needs_rank(self) -> bool:
        return self.rank_weight != 0 or self.global_weight is None

    def _groups(self, step: Step) -> Tensor:
        return step.groups(step.block.component if self._source.is_collection else None)

    def _near(
        self, step: Step, needs_rank: bool, needs_local: bool
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The local term, the rank term and the scale. One that is not needed may be ``None``."""
        near = rank = None
        if needs_rank and self.preserve == "neighbors":
            rank = neighbor_rank(step, self._groups(step))
        elif needs_rank:
            near, rank = distance_rank(step, self._groups(step))
        if self.preserve == "neighbors" and not needs_local:
            return None, rank, None
        per_node, scale = self._local(step, near)
        return per_node.mean(), rank, scale

    def _global(self, step: Step, target: Target) -> Tensor:
        form = misalignment if self.preserve == "distances" else decorrelation
        return step.block.present.any() * form(step, target)

    def _weights(self, local: Scalar | None, rank: Scalar | None) -> tuple[Scalar, Scalar, Scalar]:
        """The factors on the three terms, given two of them as tensors or as numbers."""
        if self.preserve == "neighbors" and (
            self.rank_weight is None or self.global_weight is None
        ):
            raise ValueError("preserve='neighbors' has no local term to balance by. Give weights.")
        rank_weight, global_weight = balanced(local, rank, self.rank_weight, self.global_weight)
        share = 1.0 if self._is_scoring and self.global_weight is None else 1 / (1 + global_weight)
        own = share if self.preserve == "distances" else 0.0
        return own, share * rank_weight, share * global_weight

    def _on_cpu(self, step: Step, target: Target | None, one_region: bool) -> Tensor:
        """The default loss from compiled code, which finds the gradient along with the value."""
        near = NearPairs(step, self._groups(step).numpy() if self._needs_rank else None)
        far = compiled_alignment(step, target) if target is not None and near.has_pairs else None
        terms = near.stress, near.rank, 0.0 if far is None else far.value
        weights = [float(weight) for weight in self._weights(near.stress, near.rank)]
        if self._report_to is not None:
            are_used = True, self._needs_rank, target is not None
            for name, term in compress(zip(TERMS, terms, strict=True), are_used):
                self._report(name, step.z.new_tensor(term))
        value = sum(weight * term for weight, term in zip(weights, terms, strict=True))
        if not (step.z.requires_grad and torch.is_grad_enabled()):
            return step.z.new_tensor(value)
        pull = scale_slope(near.scale / self._source.unit) if one_region else 0.0
        gradient = near.gradient(weights[0], weights[1], pull)
        if far is not None:
            far.add_gradient(weights[2], gradient)
        return with_gradient(step.z, step.z.new_tensor(value), torch.from_numpy(gradient))
