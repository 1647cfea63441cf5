"""How the terms of one step add up to the loss."""

from torch import Tensor

from pyg_ggae.loss.numerics import full_precision
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.sources import Source
from pyg_ggae.loss.step import Step
from pyg_ggae.loss.terms.alignment import misalignment
from pyg_ggae.loss.terms.batch_kernel import batch_kernel
from pyg_ggae.loss.terms.correlation import decorrelation
from pyg_ggae.loss.terms.cosine import cosine_rank
from pyg_ggae.loss.terms.laplacian_slicing import LaplacianSlicing
from pyg_ggae.loss.terms.normalized import normalized
from pyg_ggae.loss.terms.rank import distance_rank, neighbor_rank
from pyg_ggae.loss.terms.stress import precision, stress, stress_by_node
from pyg_ggae.loss.weights import Weights
from pyg_ggae.typing import BatchLike


class Objective(Reporting):
    """The arithmetic of ``GeometryPreservingLoss``, which sets these attributes."""

    preserve: str
    metric: str
    temperature: float | None
    estimator: str
    bandwidth: float | None
    rank_weight: float | None
    global_weight: float | None
    precision_weight: float | None
    _defaults: Weights
    _source: Source
    _slicing: LaplacianSlicing | None

    @property
    def weights(self) -> dict[str, float]:
        """The factor on each of the ``terms``, such that the loss is their weighted sum."""
        if self.metric == "cosine":
            return {"rank": 1.0}
        rank, far, exact = self.rank_weight, self.global_weight, self.precision_weight
        if exact is None:
            exact = self._defaults.precision if rank is None or far is None else 0.0
        rank = self._defaults.rank if rank is None else rank
        far = self._defaults.far if far is None else far
        local = float(self.preserve == "distances")
        named = {"local": local, "precision": exact, "rank": rank, "global": far}
        return {name: weight / (1 + far) for name, weight in named.items()}

    def _total(self, step: Step, batch: BatchLike | None) -> Tensor:
        parts = [
            weight * self._report(name, self._term(name, step, batch))
            for name, weight in self.weights.items()
            if weight
        ]
        return sum(parts[1:], parts[0])

    def _term(self, name: str, step: Step, batch: BatchLike | None) -> Tensor:
        if self.metric == "cosine":
            return self._cosine(step)[0]
        with full_precision(step.z):
            if name == "local":
                return stress(step)[0] if self.estimator == "stress" else self._local(step).mean()
            if name == "precision":
                return precision(step)
            if name == "rank":
                return distance_rank(step) if self.preserve == "distances" else neighbor_rank(step)
            target = step.constant("target", lambda: self._source.target(step.z, step.block, batch))
            has_pairs = step.constant("has_pairs", lambda: step.block.present.any(1).any())
            if self.preserve == "distances":
                return has_pairs * misalignment(step, target)[0]
            return has_pairs * decorrelation(step, target)

    def _cosine(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        assert self.temperature is not None
        with full_precision(step.z):
            return cosine_rank(step, self.temperature)

    def _local(self, step: Step) -> Tensor:
        """The local term by row."""
        if self.estimator == "stress":
            return stress_by_node(step)
        if self.estimator == "normalized":
            return normalized(step.z, step.block.index, step.kernel)
        assert self.bandwidth is not None
        if self._slicing is None:
            by_row = batch_kernel(step.z, step.block, self.bandwidth)
        else:
            by_row = self._slicing(step.z, step.block)
        if step.block.is_padding is None:
            return by_row
        counts = (~step.block.is_padding).to(by_row)
        return by_row * counts / counts.mean()
