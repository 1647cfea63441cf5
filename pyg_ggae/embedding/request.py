"""The arguments of ``embed`` once they are checked and read, which each of its routes takes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae._checkpoint import Checkpoint
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.training.encoding import Inputs
from pyg_ggae.training.fit import fit

_RATE = 5e-3  # a small encoder with a fixed target takes a higher rate than fit's default


class Request(NamedTuple):
    table: Geodesics
    dim: int
    preserve: str
    metric: str
    x: Any  # Features, or None
    encoder: nn.Module | None  # the user's
    edge_index: Tensor | None  # for a GNN
    num_neighbors: list[int] | None
    steps: int | None
    device: torch.device | str | None
    checkpoint: Checkpoint
    progress: bool

    def inputs(self, encoder: nn.Module) -> Inputs:
        return Inputs(encoder, self.x, self.edge_index, self.num_neighbors)

    @torch.no_grad()
    def require_width(self, encoder: nn.Module) -> None:
        shape = self.inputs(encoder).encode(encoder.eval(), torch.arange(2))[0].shape
        if shape[1:] != (self.dim,):
            raise ValueError(
                f"The encoder returns rows of shape {list(shape[1:])}, but dim={self.dim}. Make "
                "them agree."
            )

    def fit(self, model: nn.Module, x: Features, steps: int, **options: Any) -> None:
        """Trains ``model`` on ``x``, by default for ``steps``."""
        data = Data(x, self.edge_index, num_nodes=self.table.num_nodes)
        # The user's encoder trains where it is, and a stock one where the features are.
        device = self.device or (getattr(self.x, "device", None) if self.encoder is None else None)
        options.update(steps=self.steps or steps, num_neighbors=self.num_neighbors, device=device)
        fit(model, data, lr=_RATE, checkpoint=self.checkpoint, progress=self.progress, **options)

    def result(self, z: Tensor, distortion: Tensor, scores: dict[str, float]) -> Embedding:
        """The ``Embedding`` for ``z``, so far without an encoder."""
        table = self.table
        index, length = table.whole_graph.edges()
        own = index[1] < table.num_nodes  # an edge to a node of another type cannot be drawn
        sizes = table.component_size[table.component_size > 0]
        quality = {"components": len(sizes), "largest": float(sizes.max() / sizes.sum())}
        return Embedding(
            z,
            distortion,
            edge_index=torch.from_numpy(index[:, own]),
            encoder=None,
            scale=1.0,
            quality=quality | {"is_directed": float(table.is_directed)} | scores,
            names=table.names,
            metric=self.metric,
            component=table.component.cpu(),
            preserve=self.preserve,
            edge_length=torch.from_numpy(length[own]),
            length_source=table.length_source,
            type_counts=table.type_counts,
            edge_types=table.edge_types,
            num_neighbors=self.num_neighbors,
        )
