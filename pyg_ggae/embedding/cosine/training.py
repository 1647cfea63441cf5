"""Trains the cosine form's encoder: a ``GGAE`` that rebuilds each node's neighbourhood."""

import copy
import math

import torch
from torch import Tensor, nn

from pyg_ggae.embedding.request import Request
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.models.cosine_encoder import CosineEncoder, PrincipalComponents
from pyg_ggae.models.ggae import GGAE

_ALPHA = 0.15
_ROWS_AT_ONCE = 8192


def trained_encoder(request: Request) -> tuple[nn.Module, Tensor, Tensor]:
    """A new encoder on the CPU, or a copy of the user's once that is trained; its output; and the
    features' principal components."""
    table, x, own = request.table, request.x, request.encoder
    if x is None:
        raise ValueError(
            "With metric='cosine' an encoder needs features. Pass x=, leave encoder= out, or train "
            "it by fit(encoder, data, GeometryPreservingLoss(data, metric='cosine'))."
        )
    if own is not None:
        request.require_width(own)
        _fit(request, own, x, components := components_of(request, own))
        return copy.deepcopy(own), request.inputs(own).encode_all(), components
    encoder = CosineEncoder(PrincipalComponents.sized_for(x, table.node_mask), request.dim)
    components = encoder.components.adapt_to(x, table.node_mask).of_all(x)
    _fit(request, encoder.layers, components, components)  # only the layers visit the device
    kept = slice(None) if table.node_mask is None else table.node_mask
    encoder.cpu().eval().adapt_output_to(components[kept])
    with torch.no_grad():
        output = torch.cat([*map(encoder.from_components, components.split(_ROWS_AT_ONCE))])
    return encoder, output, components


def components_of(request: Request, encoder: nn.Module) -> Tensor:
    if isinstance(encoder, CosineEncoder):
        return encoder.components.of_all(request.x)
    given = request.x, request.table.node_mask
    return PrincipalComponents.sized_for(*given).adapt_to(*given).of_all(request.x)


def _fit(request: Request, encoder: nn.Module, x: Features, components: Tensor) -> None:
    table = request.table
    decoder = nn.Linear(request.dim, components.size(1)).to(next(encoder.parameters()))
    geometry = GeometryPreservingLoss(table, metric="cosine", check_graph=False)
    # More nodes take more steps, and on few nodes a long run would overfit their features.
    size = table.num_nodes if table.node_mask is None else int(table.node_mask.sum())
    model, steps = GGAE(encoder, decoder, geometry, alpha=_ALPHA), math.ceil(3 * math.sqrt(size))
    request.fit(model, x, steps, reconstruct=table.propagate(components))
