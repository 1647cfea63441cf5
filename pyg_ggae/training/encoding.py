"""Calls any encoder on some nodes of a graph: with their features, and for a GNN their edges."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing
from torch_geometric.sampler import NodeSamplerInput

from pyg_ggae._devices import send
from pyg_ggae.graph.reading.features import Features, dense_rows
from pyg_ggae.loader.sampler import GeodesicSampler
from pyg_ggae.models.cosine_encoder import CosineEncoder
from pyg_ggae.models.feature_encoder import FeatureEncoder

_ROWS_AT_ONCE, _SAMPLED_AT_ONCE = 4096, 512


def takes_edges(encoder: nn.Module) -> bool:
    """Whether ``encoder`` is a GNN, to be called as ``encoder(x, edge_index)``."""
    return "edge_index" in inspect.signature(encoder.forward).parameters or any(
        isinstance(module, MessagePassing) for module in encoder.modules()
    )


def looks_up(encoder: nn.Module) -> bool:
    """Whether ``encoder`` has an embedding table, and so takes whole numbers as they are."""
    return any(isinstance(part, (nn.Embedding, nn.EmbeddingBag)) for part in encoder.modules())


def are_ids(x: Features) -> bool:
    """A vector of int64 names a row of weights for each node, as ``torch.arange(N)`` does."""
    return isinstance(x, Tensor) and x.dim() == 1 and x.dtype == torch.int64


class Inputs:
    """A graph's features and edges, as ``encoder`` takes them.

    A GNN sees the whole graph, or with ``num_neighbors`` sampled hops around the wanted nodes.
    """

    def __init__(
        self,
        encoder: nn.Module,
        x: Features,
        edge_index: Tensor | None,
        num_neighbors: Sequence[int] | None,
    ) -> None:
        self._encoder, self._x, self.num_nodes = encoder, x, x.shape[0]
        self._edge_index, self._sampler = edge_index if takes_edges(encoder) else None, None
        if takes_edges(encoder) and edge_index is None:
            raise ValueError("The encoder is a GNN, so it needs an edge_index beside the features.")
        if num_neighbors is not None:
            if self._edge_index is None:
                raise ValueError("num_neighbors applies to a GNN only. Pass one as the encoder.")
            graph = Data(edge_index=edge_index, num_nodes=self.num_nodes)
            self._sampler = GeodesicSampler(graph, None, None, num_neighbors, None)
        is_whole = isinstance(x, Tensor) and not x.is_floating_point()
        self._keeps_type = False
        if isinstance(encoder, (FeatureEncoder, CosineEncoder)):
            self._x, self._keeps_type = encoder.scaling.select(x), True
        self._keeps_type |= are_ids(x) or (is_whole and looks_up(encoder))
        if not self._keeps_type:
            self._require_precision()

    def encode(self, call: Callable[..., Tensor], n_id: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of ``z`` that ``call`` gives the nodes ``n_id``, and their features."""
        if self._edge_index is None:
            x = self._rows(n_id)
            return call(x), x
        if self._sampler is None:
            x, edge_index = self._whole_graph
            n_id = send(n_id, x.device)
            return call(x, edge_index)[n_id], x[n_id]
        found = self._sampler.sample_from_nodes(NodeSamplerInput(None, n_id))
        x = self._rows(found.node)
        z = call(x, send(torch.stack([found.row, found.col]), x.device))
        return z[: len(n_id)], x[: len(n_id)]

    @torch.no_grad()
    def encode_all(self) -> Tensor:
        """The encoder's output for every node, in evaluation mode, on the CPU."""
        size = _ROWS_AT_ONCE if self._edge_index is None else self.num_nodes
        parts = torch.arange(self.num_nodes).split(_SAMPLED_AT_ONCE if self._sampler else size)
        with torch.random.fork_rng([], device_type="cuda"):
            torch.default_generator.manual_seed(0)  # of the sampled hops
            rows = [self.encode(self._encoder.eval(), ids)[0].float().cpu() for ids in parts]
        return torch.cat(rows)

    @cached_property
    def _whole_graph(self) -> tuple[Tensor, Tensor]:
        assert self._edge_index is not None
        x = self._rows(slice(None))
        return x.clone() if x.is_inference() else x, self._edge_index.to(x.device, copy=True)

    @property
    def _weight(self) -> Tensor:
        return next(self._encoder.parameters(), torch.empty(0))

    def _rows(self, rows: Tensor | slice) -> Tensor:
        x, weight = dense_rows(self._x, rows), self._weight
        return send(x if self._keeps_type else x.to(weight.dtype), weight.device)

    def _require_precision(self) -> None:
        some = dense_rows(self._x, slice(None, None, 1 + self.num_nodes // 256)).cpu()
        if some.dtype not in (torch.float64, torch.int64, torch.int32):
            return
        exact = some.reshape(len(some), -1).double()
        dtype = torch.promote_types(self._weight.dtype, torch.float32)
        error, spread = (exact.to(dtype) - exact).abs().amax(0), exact.amax(0) - exact.amin(0)
        if len(lost := ((error > 1e-3 * spread) & (spread > 0)).nonzero()):
            raise ValueError(
                f"Feature {int(lost[0])} lies so far from 0 that the encoder's {dtype} would round "
                "its differences away. Subtract its mean first."
            )
