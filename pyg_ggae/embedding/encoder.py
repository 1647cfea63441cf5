"""Trains ``embed``'s encoder, with ``fit`` and the public loss, towards the layout."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._devices import as_numpy
from pyg_ggae.embedding.placers import LayoutEncoder
from pyg_ggae.embedding.quality import held_out_scores, judge
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.forms import Form, resolve
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.spacing import spacing
from pyg_ggae.layout.packing import GAP, apart
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.ops.rotation import nearest_rotation
from pyg_ggae.models.feature_encoder import FeatureEncoder, FeatureScaling
from pyg_ggae.training.encoding import are_ids

_STEPS, _BATCH_SIZE = 2000, 1024
_PATIENCE = 6  # checks; fewer can fail by chance on features that fit exactly
_HELD_OUT, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 500, 10  # a share, and numbers of nodes


def with_encoder(request: Request, layout: Embedding, overlay: bool) -> Embedding:
    """``layout`` with the output of an encoder that was trained towards it."""
    table, encoder, form = request.table, request.encoder, request.form
    geometry = _loss(layout.z, table, form, overlay)
    # An id tells nothing about another node.
    held_out = None if encoder is not None and are_ids(request.x) else _held_out_nodes(table)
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

    output, joined = request.inputs(encoder).encode_all(), table.has_edges.cpu()
    rotation, shift, scale = _alignment(output[joined], layout.z[joined], form.has_rotations)
    if request.encoder is None and not overlay:
        stock.move(rotation, shift)
        output = output @ rotation.float() + shift.float()
    elif form is resolve() and output.std(0).any():
        scale = geometry.scale(output)
    gap = GAP * float(table.spacing.median())
    z = torch.from_numpy(apart((scale * output).numpy(), table.component.numpy(force=True), gap))

    layout.distortion, scores = judge(z, table, layout.metric)
    layout.quality |= scores | {"overlaid": float(overlay or not torch.equal(z, scale * output))}
    if held_out is not None:
        layout.quality |= held_out_scores(z, table.joined_graph, layout.metric, held_out)
    return replace(layout, z=z, placer=LayoutEncoder(encoder, request.num_neighbors, scale))


def _loss(z: Tensor, table: Geodesics, form: Form, overlay: bool) -> GeometryPreservingLoss:
    """The layout ``z`` is the target, unless separate graphs are to lie where the encoder likes."""
    options: dict[str, Any] = {"metric": form.metric, "check_graph": False}
    if overlay:
        return GeometryPreservingLoss(table, preserve=form.preserve, **options)
    if form.preserve == "neighbors":  # it is to be copied, and path lengths would distort it
        table = _measured_in(table, z)
        options |= {"rank_weight": 0, "global_weight": 30, "precision_weight": 0}
    return GeometryPreservingLoss(table, target=z, **options)


def _measured_in(table: Geodesics, z: Tensor) -> Geodesics:
    """A copy whose pairs are as far apart as their rows of ``z``, in their old order."""
    copied, z = copy.copy(table), z.to(table.device)
    straight = torch.stack([(z[ids] - z).norm(dim=1) for ids in table.index.T], dim=1)
    copied.distance = straight.float().where(table.distance.isfinite(), torch.inf)
    width = spacing(as_numpy(copied.distance), np.ones(1, np.float32))
    copied.spacing = torch.from_numpy(width).to(table.device)
    return copied


def _held_out_nodes(table: Geodesics) -> Tensor | None:
    """A tenth of the nodes that have edges, up to 500; or none if those are too few to judge."""
    nodes = table.has_edges.nonzero().flatten().cpu()
    count = min(int(_HELD_OUT * len(nodes)), _MOST_HELD_OUT)
    return nodes[torch.randperm(len(nodes))[:count]] if count >= _FEWEST_HELD_OUT else None


def _stock_encoder(request: Request) -> FeatureEncoder:
    """A new MLP, with the checkpoint's scaling of the features or else one adapted to them."""
    x, kept, state = request.x, request.table.node_mask, request.checkpoint.state
    if "scaling.origin" in state:
        return FeatureEncoder(FeatureScaling.from_state(state), request.dim)
    x = x if kept is None else x[np.flatnonzero(kept)]
    scaling = FeatureScaling.sized_for(x)
    scaling.adapt_to(x)
    scaling.require_variation()
    state.update(scaling.state_dict(prefix="scaling."))
    return FeatureEncoder(scaling, request.dim)


def _alignment(output: Tensor, layout: Tensor, turns: bool) -> tuple[Tensor, Tensor, float]:
    """The rotation, shift and scale that bring scale·(output @ rotation + shift) to ``layout``."""
    output, layout = output.double(), layout.double()
    centred, wanted = output - output.mean(0), layout - layout.mean(0)
    cross = centred.T @ wanted
    rotation = nearest_rotation(cross[None])[0] if turns else torch.eye(len(cross)).double()
    scale = float(((rotation * cross).sum() / centred.square().sum()).nan_to_num(0)) or 1.0
    return rotation, layout.mean(0) / scale - output.mean(0) @ rotation, scale
