"""The arguments of ``embed`` once they are checked and read, which each of its routes takes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae._checkpoint import Checkpoint
from pyg_ggae.embedding.matching import Match, starting_rows
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.embedding.spaces import space_of
from pyg_ggae.forms import Form
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.training.encoding import Inputs
from pyg_ggae.training.fit import fit

_RATE = 5e-3  # a small encoder with a fixed target takes a higher rate than fit's default


class Request(NamedTuple):
    table: Geodesics
    dim: int
    form: Form
    x: Any  # Features, or None
    encoder: nn.Module | None  # the user's
    edge_index: Tensor | None  # for a GNN
    num_neighbors: list[int] | None
    k: int | None  # as the user gave it
    seed: int
    steps: int | None
    device: torch.device | str | None
    checkpoint: Checkpoint
    progress: bool
    init: Embedding | None  # the result to update
    match: Match | None  # its nodes among the table's

    def start(self) -> Tensor | None:
        """The rows from which an update begins."""
        if self.init is None or self.match is None:
            return None
        return starting_rows(self.init.z, self.match, self.init.space, self.table)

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
        """The ``Embedding`` for ``z``, so far without a placer."""
        sizes = self.table.component_size[self.table.component_size > 0]
        quality = {"components": len(sizes), "largest": float(sizes.max() / sizes.sum())}
        quality |= {"is_directed": float(self.table.is_directed)} | scores
        graph, space = EmbeddedGraph.of(self.table, self.k), space_of(self.form)
        return Embedding(z, distortion, graph, space, quality=quality)
