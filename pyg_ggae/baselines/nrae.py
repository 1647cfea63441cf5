"""The neighbourhood-reconstructing autoencoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import jvp

from pyg_ggae import _checks
from pyg_ggae.baselines.plain import AE, node_ids, optional_graph, squared_error
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.points import as_points, nearest_points
from pyg_ggae.loss.rows import require_batch_features
from pyg_ggae.typing import BatchLike, GraphLike


class NRAE(AE):
    """Lee, Kwon and Park (2021): a Taylor expansion of the decoder must rebuild the neighbours.

    Each step draws one neighbour per point, from the whole training set. The encoder must work on
    features alone.

    Args:
        x: The features of all training nodes.
        graph: If given, its edges give the neighbours: NRAE-graph. Isolated nodes use themselves.
        edge_length: As for ``Geodesics``. An infinite length is no edge.
        weight: How much a neighbour's error counts beside the point's own.
        k: Without a graph, how many Euclidean neighbours to draw from.
        quadratic: Whether to expand to second order (NRAE-Q) and not first (NRAE-L).
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        x: Tensor,
        graph: GraphLike | None = None,
        *,
        edge_length: EdgeLength = None,
        weight: float = 10.0,
        k: int = 10,
        quadratic: bool = False,
    ) -> None:
        super().__init__(encoder, decoder)
        self.weight = _checks.positive("weight", weight, or_zero=True)
        self.quadratic, self._x = quadratic, x.detach()
        if (cleaned := optional_graph(graph, edge_length)) is None:
            near = nearest_points(as_points(x, "x"), _checks.count("k", k))
            first, degree = np.arange(len(x)) * near.size(1), np.full(len(x), near.size(1))
            self._neighbor = near.flatten()
        else:
            if cleaned.num_nodes != len(x):
                raise ValueError(f"x has {len(x)} rows for {cleaned.num_nodes} nodes.")
            first, degree = cleaned.ptr[cleaned.bfs_id], np.diff(cleaned.ptr)[cleaned.bfs_id]
            self._neighbor = torch.from_numpy(cleaned.node[cleaned.neighbor]).long()
        self._first, self._degree = torch.from_numpy(first), torch.from_numpy(degree)

    def loss(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        require_batch_features(x, len(z), batch, None)
        n_id = node_ids(batch, len(z), len(self._x))
        degree = self._degree[n_id]
        edge = self._first[n_id] + torch.randint(2**62, n_id.shape) % degree.clamp(min=1)
        other = torch.where(degree > 0, self._neighbor[edge * (degree > 0)], n_id)
        theirs = self._x[other].to(x)
        own, rebuilt = self.expand(z, self.encode(theirs) - z)
        factor = torch.where((theirs == x).flatten(1).all(1), 1.0, self.weight)
        errors = [squared_error(*pair).flatten(1).sum(1) for pair in ((own, x), (rebuilt, theirs))]
        self._report("recon", errors[0].mean() / x[0].numel())
        self._report("penalty", errors[1].mean() / x[0].numel())
        return (errors[0] + factor * errors[1]).mean() / 2

    def expand(self, z: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder at ``z``, and its Taylor expansion from there at ``z + step``."""

        def first_order(at: Tensor) -> Any:
            return jvp(self.decoder, (at,), (step,))

        if not self.quadratic:
            value, slope = first_order(z)
            return value, value + slope
        (value, slope), (_, curvature) = jvp(first_order, (z,), (step,))[:2]
        return value, value + slope + curvature / 2
