"""Autoencoders that compare latent distances with those of the data, over all pairs of a batch."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pyg_ggae import _checks
from pyg_ggae._devices import beside_mps, send
from pyg_ggae._jit import compiled
from pyg_ggae.baselines.jacobian import metric_eigenvalues
from pyg_ggae.baselines.plain import Regularized, node_ids, optional_graph
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.search.full import distances
from pyg_ggae.graph.table.nearest import MAX_PAIRS
from pyg_ggae.typing import BatchLike, GraphLike


class _AllPaths:
    """Every shortest path of a graph, in N × (largest component) numbers."""

    def __init__(self, graph: Graph) -> None:
        starts, sizes = graph.bounds[:-1], graph.sizes
        if (pairs := graph.num_nodes * int(sizes.max())) > MAX_PAIRS:
            raise ValueError(
                f"This baseline needs all {pairs:,} shortest paths, over the limit of "
                f"{MAX_PAIRS:,}. Use a smaller graph, or GGAE, which needs near pairs only."
            )
        sources = [starts[sizes > r] + r for r in range(sizes.max())]
        self.table = torch.from_numpy(distances(graph, sources, "Shortest paths"))
        component_start = starts[graph.component][graph.bfs_id]
        self.bfs_ids = torch.from_numpy(np.stack([graph.bfs_id, component_start]))

    def among(self, batch: BatchLike | None, num_rows: int, device: torch.device) -> Tensor:
        """The distances of the pairs i < j, in the order of ``torch.pdist``."""
        self.table = self.table.to(device)
        n_id = node_ids(batch, num_rows, self.bfs_ids.size(1))
        bfs_id, start = send(self.bfs_ids[:, n_id], device)
        block = self.table[(bfs_id - start)[:, None], bfs_id]
        i, j = torch.triu_indices(num_rows, num_rows, 1, device=device)
        return block.masked_fill_(start[:, None] != start, math.inf)[i, j]


class _PairPenalty(Regularized):
    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        graph: GraphLike | None = None,
        *,
        edge_length: EdgeLength = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(encoder, decoder, weight)
        cleaned = optional_graph(graph, edge_length)
        self._paths = None if cleaned is None else _AllPaths(cleaned)

    def _pairs(self, z: Tensor, x: Tensor, batch: BatchLike | None) -> tuple[Tensor, Tensor]:
        """Latent and data distances of the pairs i < j."""
        latent = beside_mps(torch.pdist, z)
        if self._paths is None:
            return latent, beside_mps(torch.pdist, x.detach().flatten(1)).to(z)
        return latent, self._paths.among(batch, len(z), z.device).to(z)


class SPAE(_PairPenalty):
    """Singh and Nag (2021): the variance of log(d / δ) over the pairs with a positive, finite δ.

    δ is Euclidean distance in ``x``. Given a ``graph`` it is shortest-path length: SPAE-graph.
    ``graph`` and ``edge_length`` are read as by ``Geodesics``, here and in the other baselines.
    """

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        latent, true = self._pairs(z, x, batch)
        usable = (true > 0) & true.isfinite()
        ratio = (latent.clamp(min=1e-8) / true.where(usable, 1)).log() * usable
        count = usable.sum()
        deviation = (ratio - ratio.sum() / count.clamp(min=1)) * usable
        return deviation.square().sum() / (count - 1).clamp(min=1)


class TopoAE(_PairPenalty):
    """Moor, Horn, Rieck and Borgwardt (2020): distances agree along both minimum spanning trees.

    Data distances are divided by the batch's largest, and latent ones by a learned scale. Given a
    ``graph`` they are shortest paths, with unreachable pairs at 1: TopoAE-graph.
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        graph: GraphLike | None = None,
        *,
        edge_length: EdgeLength = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(encoder, decoder, graph, edge_length=edge_length, weight=weight)
        self.latent_scale = nn.Parameter(torch.ones(()))

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        if len(z) < 2:
            return 0 * z.sum()
        latent, true = self._pairs(z, x, batch)
        true = (true / true.nan_to_num(posinf=0).max().clamp(min=1e-30)).clamp(max=1)
        edges = torch.cat([spanning_tree(true, len(z)), spanning_tree(latent, len(z))])
        return (true[edges] - latent[edges] / self.latent_scale).square().sum() / len(z)


def spanning_tree(distance: Tensor, size: int) -> Tensor:
    """The positions, among the pairs i < j, of a minimum spanning tree's edges."""
    return torch.from_numpy(_prim(distance.float().numpy(force=True), size))


@compiled
def _prim(distance: np.ndarray, size: int) -> np.ndarray:
    """scipy's version sorts all pairs, which would take most of a training step."""
    waiting, link = np.arange(1, size), np.arange(size - 1)
    gap = distance[: size - 1].copy()
    for done in range(size - 1):
        best = done + gap[done:].argmin()
        u, pair = waiting[best], link[best]
        waiting[best], link[best], gap[best] = waiting[done], link[done], gap[done]
        link[done] = pair
        for at in range(done + 1, size - 1):
            i, j = min(u, waiting[at]), max(u, waiting[at])
            pair = i * (2 * size - i - 3) // 2 + j - 1
            if distance[pair] < gap[at]:
                gap[at], link[at] = distance[pair], pair
    return link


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
        graph: GraphLike | None = None,
        *,
        edge_length: EdgeLength = None,
        weight: float = 1.0,
        epsilon: float = 0.5,
        kappa: float = 1.2,
        threshold: float = 0.0,
    ) -> None:
        super().__init__(encoder, decoder, graph, edge_length=edge_length, weight=weight)
        self.epsilon = _checks.positive("epsilon", epsilon)
        self.kappa = _checks.positive("kappa", kappa)
        self.threshold = _checks.positive("threshold", threshold, or_zero=True)

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        latent, true = self._pairs(z, x, batch)
        far = (true > self.threshold) & (true < math.inf)
        collapse = (self.epsilon * true.where(far, 0) / latent.clamp(min=1e-8)).clamp(min=1).log()
        singular = metric_eigenvalues(self.decoder, z).clamp(min=1e-12).sqrt()
        excess = torch.stack([1 / self.kappa - singular[:, 0], singular[:, -1] - self.kappa]).relu()
        return collapse.sum() / far.sum().clamp(min=1) + excess.square().sum(0).mean()
