"""The plain and the variational autoencoder, and what all baselines share."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.ids import as_ids, check_not_labels, check_range
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.read import read_edges
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.rows import require_batch_features, require_rows
from pyg_ggae.models.ggae import require_same_shape
from pyg_ggae.typing import BatchLike, GraphLike


class AE(Reporting):
    """Minimises the squared error, averaged over points and features."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.encode(*args, **kwargs)

    def encode(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.encoder(*args, **kwargs)

    def decode(self, z: Tensor) -> Tensor:
        return self.decoder(z)

    def loss(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        """The training loss for the embedding ``z`` of ``x``. Leave ``batch`` out for all nodes."""
        require_batch_features(x, len(z), batch, None)
        return self._report("recon", squared_error(self.decode(z), x, "mean"))


class Regularized(AE):
    """Adds ``weight`` × a penalty. Sweep the weight by decades, on validation data."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module, weight: float) -> None:
        super().__init__(encoder, decoder)
        self.weight = _checks.positive("weight", weight, or_zero=True)

    def loss(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        error = super().loss(z, x, batch)
        return error + self.weight * self._report("penalty", self.penalty(z, x, batch))

    def extra_repr(self) -> str:
        return f"weight={self.weight}"

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        raise NotImplementedError


class VAE(AE):
    """Kingma and Welling (2013), with a Gaussian likelihood of learned variance.

    The encoder emits 2n numbers: the mean and the log standard deviation. As in PyG's ``VGAE``,
    ``encode`` samples in training mode, and ``loss`` scores the last call to it. ``weight``
    multiplies the KL term.
    """

    def __init__(self, encoder: nn.Module, decoder: nn.Module, *, weight: float = 1.0) -> None:
        super().__init__(encoder, decoder)
        self.weight = _checks.positive("weight", weight, or_zero=True)
        self.log_noise = nn.Parameter(torch.zeros(()))
        self._divergence: Tensor | None = None

    def encode(self, *args: Any, **kwargs: Any) -> Tensor:
        both = self.encoder(*args, **kwargs)
        if both.size(1) % 2:
            raise ValueError(f"A VAE's encoder must emit 2n numbers, not {both.size(1)}.")
        mean, log_spread = both.chunk(2, dim=1)
        spread = log_spread.exp()
        self._divergence = (mean.square() + spread.square() - 2 * log_spread - 1).sum(1).mean() / 2
        return mean + spread * torch.randn_like(mean) if self.training else mean

    def loss(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        if self._divergence is None:
            raise RuntimeError("Call model.encode(x) before model.loss, for the KL term.")
        error = super().loss(z, x, batch) / (2 * (2 * self.log_noise).exp())
        per_feature = error + self.log_noise + math.log(2 * math.pi) / 2
        return x[0].numel() * per_feature + self.weight * self._report("penalty", self._divergence)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_divergence": None}  # autograd's graphs do not copy


def squared_error(decoded: Tensor, x: Tensor, reduction: str = "none") -> Tensor:
    require_same_shape(decoded, x)
    return mse_loss(decoded, x, reduction=reduction)


def node_ids(batch: BatchLike | None, num_rows: int, num_nodes: int) -> Tensor:
    """The ids, on the CPU, of the rows of a batch."""
    if isinstance(batch, Data) and "n_id" not in batch:
        raise ValueError("The batch has no n_id. Set data.n_id = torch.arange(data.num_nodes).")
    if batch is None:
        batch = torch.arange(num_nodes)
    n_id = as_ids(batch.n_id if isinstance(batch, Data) else batch).cpu()
    require_rows(num_rows, len(n_id), "the batch, or else the graph,")
    check_range(n_id, num_nodes)
    if not isinstance(batch, Data):
        check_not_labels(n_id, num_nodes)
    return n_id


def optional_graph(graph: GraphLike | None, edge_length: EdgeLength) -> Graph | None:
    if edge_length is not None and graph is None:
        raise ValueError("edge_length= describes a graph. Pass one too, or leave it out.")
    return None if graph is None else clean(read_edges(graph, edge_length)).require_edges()
