"""Trains the cosine form's encoder: a ``GGAE`` that rebuilds each node's neighbourhood."""

import copy
import math

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae._checkpoint import checksum
from pyg_ggae.embedding.encoder import Training, require_width
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.models.cosine_encoder import CosineEncoder, PrincipalComponents
from pyg_ggae.models.ggae import GGAE
from pyg_ggae.training.encoding import Inputs
from pyg_ggae.training.fit import fit

_ALPHA, _RATE = 0.15, 5e-3
_ROWS_AT_ONCE = 8192


def encoder_steps(table: Geodesics) -> int:
    """More nodes take more steps, and on few nodes a long run would overfit their features."""
    size = table.num_nodes if table.node_mask is None else int(table.node_mask.sum())
    return math.ceil(3 * math.sqrt(size))


def train_stock(
    table: Geodesics, x: Features, dim: int, training: Training
) -> tuple[CosineEncoder, Tensor]:
    """A new encoder, on the CPU, and its output. Only its layers visit the device."""
    encoder = CosineEncoder(math.prod(x.shape[1:]), dim)
    components = _adapted(encoder.components, table, x, training)
    training = training._replace(device=training.device or getattr(x, "device", None))
    _fit(encoder.layers, Data(x=components), components, table, dim, training)
    encoder.cpu().eval().adapt_output_to(components[_kept(table)])
    with torch.no_grad():
        return encoder, torch.cat([*map(encoder.from_components, components.split(_ROWS_AT_ONCE))])


def train_own(
    encoder: nn.Module,
    table: Geodesics,
    x: Features,
    edge_index: Tensor | None,
    dim: int,
    training: Training,
) -> tuple[nn.Module, Tensor]:
    """Trains the user's ``encoder`` in place, and returns a copy of it and its output."""
    inputs = encoder, x, edge_index, training.num_neighbors
    require_width(encoder, Inputs(*inputs), dim)
    components = _adapted(PrincipalComponents(math.prod(x.shape[1:])), table, x, training)
    _fit(encoder, Data(x=x, edge_index=edge_index), components, table, dim, training)
    return copy.deepcopy(encoder), Inputs(*inputs).encode_all()


def _kept(table: Geodesics) -> Tensor | slice:
    return slice(None) if table.node_mask is None else table.node_mask


def _adapted(
    components: PrincipalComponents, table: Geodesics, x: Features, training: Training
) -> Tensor:
    """Adapts ``components`` to the nodes that are not held out, and returns those of all nodes."""
    if training.checkpoint.path is not None:
        training.checkpoint.require(features=checksum(x))
    components.adapt_to(x, table.node_mask)
    return components.of_all(x)


def _fit(
    encoder: nn.Module,
    data: Data,
    components: Tensor,
    table: Geodesics,
    dim: int,
    training: Training,
) -> None:
    data.num_nodes = table.num_nodes
    decoder = nn.Linear(dim, components.size(1)).to(next(encoder.parameters()))
    geometry = GeometryPreservingLoss(table, metric="cosine", check_graph=False)
    model = GGAE(encoder, decoder, geometry, alpha=_ALPHA)
    fit(model, data, lr=_RATE, reconstruct=table.propagate(components), **training._asdict())
