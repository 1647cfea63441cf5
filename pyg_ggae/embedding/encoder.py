"""Trains ``embed``'s encoder, with ``fit`` and the public loss, towards the layout."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyg_ggae import _archive
from pyg_ggae.embedding.quality import held_out_scores, judge
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.landmarks.positions import positions_by_graph
from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.packing import GAP, apart
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.ops.rotation import nearest_rotation
from pyg_ggae.loss.setup import has_edges
from pyg_ggae.models.feature_encoder import FeatureEncoder, from_version_1
from pyg_ggae.training.encoding import takes_ids

_STEPS, _BATCH_SIZE = 2000, 1024
_PATIENCE = 6  # checks; fewer can fail by chance on features that fit exactly
_HELD_OUT, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 500, 10  # a share, and numbers of nodes
_POSITIONS = 32  # for an encoder whose first layer takes any width


def with_encoder(request: Request, layout: Embedding) -> Embedding:
    """``layout`` with the output of an encoder that was trained towards it."""
    table, encoder, is_by_id = request.table, request.encoder, False
    if request.x is None and encoder is not None:
        is_by_id = takes_ids(encoder, table.num_nodes)
        x = torch.arange(table.num_nodes) if is_by_id else _positions(encoder, table)
        request = request._replace(x=x)
    overlays = layout.metric == "l2" and not is_by_id and table.batch is not None
    geometry = _loss(layout, table, overlays)
    held_out = None if is_by_id else _held_out_nodes(table)  # an id tells nothing about another
    options: dict[str, Any] = {"batch_size": _BATCH_SIZE, "patience": _PATIENCE}
    options |= {"geometry": geometry, "validation": held_out}
    if encoder is None:
        encoder = stock = _stock_encoder(request)
        request.fit(stock.layers, stock.scaling.of_all(request.x), _STEPS, **options)
        stock.cpu()  # only its layers were on the device
    else:
        request.require_width(encoder)
        request.fit(encoder, request.x, _STEPS, **options)
        encoder = copy.deepcopy(encoder)  # so that later training leaves the result alone

    output, joined = request.inputs(encoder).encode_all(), has_edges(table).cpu()
    rotation, shift, scale = _alignment(output[joined], layout.z[joined], layout.metric == "l2")
    if request.encoder is None and not overlays:
        stock.move(rotation, shift)
        output = output @ rotation.float() + shift.float()
    elif (layout.preserve, layout.metric) == ("distances", "l2") and output.std(0).any():
        scale = geometry.scale(output)
    gap = GAP * float(table.spacing.median())
    z = torch.from_numpy(apart((scale * output).numpy(), table.component.numpy(force=True), gap))

    layout.distortion, scores = judge(z, table, layout.metric)
    layout.quality |= scores | {"overlaid": float(overlays or not torch.equal(z, scale * output))}
    if held_out is not None:
        layout.quality |= held_out_scores(z, table.joined_graph, layout.metric, held_out)
    return replace(layout, z=z, method="encoder", encoder=encoder, scale=scale)


def _loss(layout: Embedding, table: Geodesics, overlays: bool) -> GeometryPreservingLoss:
    """The layout is the target, unless separate graphs are to lie where the encoder likes."""
    if overlays:
        return GeometryPreservingLoss(table, preserve=layout.preserve, check_graph=False)
    options: dict[str, Any] = {"metric": layout.metric}
    if layout.preserve == "neighbors":  # it is to be copied, and path lengths would distort it
        table, options = table.measured_in(layout.z), {"rank_weight": 0, "global_weight": 30}
    return GeometryPreservingLoss(table, target=layout.z, check_graph=False, **options)


def _positions(encoder: nn.Module, table: Geodesics) -> Tensor:
    """``AddLandmarkPE``'s positions, as many as the encoder's first layer takes."""
    widths = (getattr(m, "in_channels", getattr(m, "in_features", None)) for m in encoder.modules())
    width = next((width for width in widths if isinstance(width, int)), 0)
    edges = Edges(*table.whole_graph.edges(), table.whole_graph.num_nodes)
    found = positions_by_graph(edges, width if width > 0 else _POSITIONS)
    return torch.from_numpy(found[: table.num_nodes])


def _held_out_nodes(table: Geodesics) -> Tensor | None:
    """A tenth of the nodes that have edges, up to 500; or none if those are too few to judge."""
    nodes = has_edges(table).nonzero().flatten().cpu()
    count = min(int(_HELD_OUT * len(nodes)), _MOST_HELD_OUT)
    return nodes[torch.randperm(len(nodes))[:count]] if count >= _FEWEST_HELD_OUT else None


def _stock_encoder(request: Request) -> FeatureEncoder:
    """A new MLP, with the checkpoint's scaling of the features or else one adapted to them."""
    x, kept, state = request.x, request.table.node_mask, request.checkpoint.state
    encoder = FeatureEncoder(int(np.prod(x.shape[1:])), request.dim)
    if "encoder.mean" in state:
        old = from_version_1(_archive.section(state, "encoder."))
        state = request.checkpoint.state = {
            **{name: value for name, value in state.items() if name.startswith("adam.")},
            **{name.replace("layers.", "encoder."): value for name, value in old.items()},
        }
    if "scaling.origin" in state:
        encoder.scaling.load_state_dict(_archive.section(state, "scaling."))
    else:
        encoder.scaling.adapt_to(x if kept is None else x[np.flatnonzero(kept)])
        state.update(encoder.scaling.state_dict(prefix="scaling."))
    return encoder


def _alignment(output: Tensor, layout: Tensor, turns: bool) -> tuple[Tensor, Tensor, float]:
    """The rotation, shift and scale that bring scale·(output @ rotation + shift) to ``layout``."""
    output, layout = output.double(), layout.double()
    centred, wanted = output - output.mean(0), layout - layout.mean(0)
    cross = centred.T @ wanted
    rotation = nearest_rotation(cross[None])[0] if turns else torch.eye(len(cross)).double()
    scale = float(((rotation * cross).sum() / centred.square().sum()).nan_to_num(0)) or 1.0
    return rotation, layout.mean(0) / scale - output.mean(0) @ rotation, scale
