"""The embedded nodes' features, among which ``transform`` looks new points up."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyg_ggae.graph.reading.features import Features, dense_rows
from pyg_ggae.graph.reading.knn import find_knn, without_own
from pyg_ggae.layout.interpolation import placed
from pyg_ggae.models.feature_encoder import FeatureScaling

_NEAREST = 20  # nodes among which a point is placed
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(eq=False, repr=False)
class FeatureIndex:
    """The scaled features ``points`` of some ``nodes``, to be compared by distance or by angle."""

    scaling: FeatureScaling
    points: Features
    nodes: Tensor
    is_by_angle: bool

    @classmethod
    def of(cls, x: Features, nodes: Tensor, metric: str | None) -> Self:
        """Points keep the ``metric`` that joined them. Other features are brought to one scale."""
        x = x[nodes.numpy()]
        scaling = FeatureScaling.sized_for(x)
        if metric is None:
            scaling.adapt_to(x)
        elif metric == "euclidean":
            scaling.adapt_origin_to(x)
        index = cls(scaling, x, nodes, is_by_angle=metric == "cosine")
        index.points = index._scaled(x)
        return index

    def place(self, x: Features, z: Tensor, among: Tensor) -> Tensor:
        """Rows for the points ``x``, among those of ``z`` that the mask marks."""
        self.scaling.require_variation()
        if not (kept := among[self.nodes].numpy()).all():
            self = replace(self, points=self.points[kept], nodes=self.nodes[kept])
        queries = self._scaled(x)
        nearest = find_knn(self.points, queries, min(_NEAREST, len(self.nodes)))
        return self._placed(queries, nearest, z)

    def place_as_if_new(self, chosen: Tensor, z: Tensor) -> Tensor:
        """The same for the ``chosen`` of its own points, each among the others."""
        queries = self.points[chosen.numpy()]
        nearest = find_knn(self.points, queries, min(_NEAREST + 1, len(self.nodes)))
        return self._placed(queries, without_own(nearest, chosen.numpy()), z)

    def begins(self, x: Features) -> bool:
        """Whether the first rows of ``x`` are the features of the embedded nodes."""
        if x.shape[0] <= self.nodes[-1] or np.prod(x.shape[1:]) != self.scaling.num_features:
            return False
        return not (self._scaled(x[self.nodes.numpy()]) != self.points).sum()

    def state(self) -> dict[str, Tensor]:
        state = self.scaling.state_dict(prefix="scaling.")
        state |= {"nodes": self.nodes, "is_by_angle": torch.tensor(self.is_by_angle)}
        if isinstance(self.points, Tensor):
            return state | {"points": self.points}
        return state | {name: torch.from_numpy(getattr(self.points, name)) for name in _CSR_PARTS}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        scaling, nodes = FeatureScaling.from_state(state), state["nodes"]
        if (points := state.get("points")) is None:
            parts = tuple(state[name].numpy() for name in _CSR_PARTS)
            points = scipy.sparse.csr_array(parts, (len(nodes), len(scaling.unit)))
        return cls(scaling, points, nodes, bool(state["is_by_angle"]))

    def _scaled(self, x: Features) -> Features:
        """``x`` as the points are: scaled, and dense or sparse."""
        if isinstance(self.points, Tensor):
            rows = self.scaling.of_all(dense_rows(x, slice(None)))
            return normalize(rows, eps=1e-30) if self.is_by_angle else rows
        if isinstance(x, Tensor):
            x = scipy.sparse.csr_array(x.cpu().double().flatten(1).numpy())
        rows = self.scaling.of_all(x)
        length = np.sqrt((rows * rows).sum(1)).clip(min=1e-30)
        return (rows * (1 / length)[:, None]).tocsr() if self.is_by_angle else rows

    def _placed(self, queries: Features, nearest: np.ndarray, z: Tensor) -> Tensor:
        known, parts = z[self.nodes].numpy(), [np.empty((0, z.size(1)), np.float32)]
        step = 1 + 2**21 // (nearest.shape[1] * max(queries.shape[1], z.size(1), _NEAREST))
        for start in range(0, len(nearest), step):
            some = nearest[start : start + step]
            near = dense_rows(self.points, torch.from_numpy(some.ravel())).unflatten(0, some.shape)
            steps = near.double() - dense_rows(queries, slice(start, start + step))[:, None]
            parts.append(placed(known, some, (steps @ steps.mT).numpy()))
        return torch.from_numpy(np.concatenate(parts))
