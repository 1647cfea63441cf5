"""Autoencoders that compare latent distances with those of the data, over all pairs of a batch."""

import math
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor, nn

from pyg_ggae import _checks
from pyg_ggae.baselines.jacobian import pullback_metric
from pyg_ggae.baselines.plain import Regularized, node_ids
from pyg_ggae.graph.clean import clean
from pyg_ggae.graph.nearest import MAX_PAIRS
from pyg_ggae.graph.paths import distances
from pyg_ggae.graph.read import read_edges


class _AllPaths:
    """Every shortest path of a graph, in N × (largest component) numbers."""

    def __init__(self, data: Any) -> None:
        graph = clean(read_edges(data)).require_edges()
        starts, sizes = graph.bounds[:-1], graph.sizes
        if (pairs := graph.num_nodes * int(sizes.max())) > MAX_PAIRS:
            raise ValueError(
                f"This baseline needs all {pairs:,} shortest paths, over the limit of "
                f"{MAX_PAIRS:,}. Use a smaller graph, or GGAE, which needs near pairs only."
            )
        sources = [starts[sizes > r] + r for r in range(sizes.max())]
        self.table = distances(graph, sources, "Shortest paths")
        self.place, self.start = graph.place, starts[graph.component]

    def among(self, batch: Any, num_rows: int) -> Tensor:
        """The distances of the pairs i < j, in the order of ``torch.pdist``."""
        place = self.place[node_ids(batch, num_rows, len(self.place)).numpy()]
        i, j = place[np.array(np.triu_indices(num_rows, 1))]
        found = self.table[i - self.start[i], j]
        return torch.from_numpy(np.where(self.start[i] == self.start[j], found, np.inf))


class _PairPenalty(Regularized):
    def __init__(self, encoder: nn.Module, decoder: nn.Module, graph: Any, weight: float) -> None:
        super().__init__(encoder, decoder, weight)
        self._paths = None if graph is None else _AllPaths(graph)

    def _pairs(self, z: Tensor, x: Tensor, batch: Any) -> tuple[Tensor, Tensor]:
        """Latent and data distances of the pairs i < j."""
        if self._paths is None:
            return torch.pdist(z), torch.pdist(x.detach().flatten(1)).to(z)
        return torch.pdist(z), self._paths.among(batch, len(z)).to(z)


class SPAE(_PairPenalty):
    """Singh and Nag (2021): the variance of log(d / δ) over the pairs with a positive, finite δ.

    δ is Euclidean distance in ``x``. Given a ``graph`` it is shortest-path length: SPAE-graph.
    """

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, graph: Any = None, *, weight: float = 1.0
    ) -> None:
        super().__init__(encoder, decoder, graph, weight)

    def penalty(self, z: Tensor, x: Tensor, batch: Any = None) -> Tensor:
        latent, true = self._pairs(z, x, batch)
        usable = (true > 0) & true.isfinite()
        ratio = (latent[usable].clamp(min=1e-8) / true[usable]).log()
        return ratio.var() if len(ratio) > 1 else 0 * z.sum()


class TopoAE(_PairPenalty):
    """Moor, Horn, Rieck and Borgwardt (2020): distances agree along both minimum spanning trees.

    Data distances are divided by the batch's largest, and latent ones by a learned scale. Given a
    ``graph`` they are shortest paths, with unreachable pairs at 1: TopoAE-graph.
    """

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, graph: Any = None, *, weight: float = 1.0
    ) -> None:
        super().__init__(encoder, decoder, graph, weight)
        self.latent_scale = nn.Parameter(torch.ones(()))

    def penalty(self, z: Tensor, x: Tensor, batch: Any = None) -> Tensor:
        if len(z) < 2:
            return 0 * z.sum()
        latent, true = self._pairs(z, x, batch)
        true = (true / true.nan_to_num(posinf=0).max().clamp(min=1e-30)).clamp(max=1)
        edges = torch.cat([spanning_tree(true, len(z)), spanning_tree(latent, len(z))])
        return (true[edges] - latent[edges] / self.latent_scale).square().sum() / len(z)


def spanning_tree(distance: Tensor, size: int) -> Tensor:
    """The positions, among the pairs i < j, of a minimum spanning tree's edges."""
    matrix = np.zeros((size, size))
    values = distance.detach().double().numpy(force=True)
    matrix[np.triu_indices(size, 1)] = 1 + values / (values.max() or 1)  # scipy reads 0 as no edge
    i, j = np.sort(minimum_spanning_tree(matrix).nonzero(), axis=0).astype(np.int64)
    return torch.from_numpy(i * (2 * size - i - 3) // 2 + j - 1)


class BiLipschitzAE(_PairPenalty):
    """The Bi-Lipschitz autoencoder (ICLR 2026): far pairs stay apart, and the decoder stays tame.

    The penalty is the mean of relu(log(ε·δ / d)) over the pairs with δ above ``threshold``, plus
    the mean of relu(1/κ − σ_min)² + relu(σ_max − κ)² over the decoder's Jacobians. δ is as for
    ``SPAE``. The defaults of ``epsilon`` and ``kappa`` are ours; tune them with the weight.
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        graph: Any = None,
        *,
        weight: float = 1.0,
        epsilon: float = 0.5,
        kappa: float = 1.2,
        threshold: float = 0.0,
    ) -> None:
        super().__init__(encoder, decoder, graph, weight)
        self.epsilon = _checks.positive("epsilon", epsilon)
        self.kappa = _checks.positive("kappa", kappa)
        self.threshold = _checks.positive("threshold", threshold, or_zero=True)

    def penalty(self, z: Tensor, x: Tensor, batch: Any = None) -> Tensor:
        latent, true = self._pairs(z, x, batch)
        far = (true > self.threshold) & (true < math.inf)
        collapse = (self.epsilon * true[far] / latent[far].clamp(min=1e-8)).log().relu()
        singular = torch.linalg.eigvalsh(pullback_metric(self.decoder, z)).clamp(min=1e-12).sqrt()
        excess = torch.stack([1 / self.kappa - singular[:, 0], singular[:, -1] - self.kappa]).relu()
        return collapse.sum() / max(len(collapse), 1) + excess.square().sum(0).mean()
