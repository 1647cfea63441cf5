"""Trains ``embed``'s encoder, with ``fit`` and the public loss, towards the layout."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive
from pyg_ggae._checkpoint import Checkpoint, checksum
from pyg_ggae.embedding.quality import held_out_scores
from pyg_ggae.embedding.result import Embedding, judged
from pyg_ggae.graph.landmarks.positions import positions_by_graph
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.packing import GAP, apart
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.ops.rotation import nearest_rotation
from pyg_ggae.loss.setup import has_edges
from pyg_ggae.models.feature_encoder import FeatureEncoder, from_version_1
from pyg_ggae.training.encoding import Inputs, takes_ids
from pyg_ggae.training.fit import fit

# The layout is a fixed target, which a small MLP follows at a higher rate than fit's default.
STEPS, _BATCH_SIZE, _RATE = 2000, 1024, 5e-3
_PATIENCE = 6  # checks; at this rate, fewer can fail by chance on features that fit exactly
_HELD_OUT, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 500, 10  # a share, and numbers of nodes
# A map of neighbours is to be copied. Paths would distort it.
_COPYING: dict[str, Any] = {"rank_weight": 0, "global_weight": 30}
_POSITIONS = 32  # for an encoder whose first layer takes any width


class Training(NamedTuple):
    """The arguments of ``embed`` that ``fit`` gets."""

    steps: int
    num_neighbors: Sequence[int] | None
    device: torch.device | str | None
    checkpoint: Checkpoint
    progress: bool


def with_encoder(
    layout: Embedding,
    table: Geodesics,
    encoder: nn.Module | None,
    x: Features | None,
    edge_index: Tensor | None,
    training: Training,
) -> Embedding:
    """``layout`` with the output of an encoder that was trained towards it."""
    is_stock, is_by_id = encoder is None, False
    if x is None:
        assert encoder is not None
        is_by_id = takes_ids(encoder, table.num_nodes)
        x = torch.arange(table.num_nodes) if is_by_id else _positions(encoder, table)
    overlays = layout.metric == "l2" and not is_by_id and table.batch is not None
    geometry = _loss(layout, table, overlays)
    held_out = None if is_by_id else _held_out_nodes(table)  # an id tells nothing about another
    if training.checkpoint.path is not None:
        training.checkpoint.require(features=checksum(x))
    if encoder is None:
        encoder = _train_stock(x, layout.z.size(1), geometry, held_out, training)
    else:
        encoder = _train_own(encoder, x, edge_index, layout.z.size(1), geometry, held_out, training)

    codes = Inputs(encoder, x, edge_index, training.num_neighbors).encode_all()
    joined = has_edges(table).cpu()
    rotation, shift, scale = _alignment(codes[joined], layout.z[joined], layout.metric == "l2")
    if is_stock and not overlays:
        assert isinstance(encoder, FeatureEncoder)
        encoder.move(rotation, shift)
        codes = codes @ rotation.float() + shift.float()
    elif (layout.preserve, layout.metric) == ("distances", "l2") and codes.std(0).any():
        scale = geometry.scale(codes)
    gap = GAP * float(table.spacing.median())
    z = torch.from_numpy(apart((scale * codes).numpy(), table.component.numpy(force=True), gap))

    result = judged(replace(layout, z=z, method="encoder", encoder=encoder, scale=scale), table)
    result.quality["overlaid"] = float(overlays or not torch.equal(z, scale * codes))
    if held_out is not None:
        result.quality |= held_out_scores(z, table.joined_graph, layout.metric, held_out)
    return result


def _loss(layout: Embedding, table: Geodesics, overlays: bool) -> GeometryPreservingLoss:
    """The layout is the target, unless separate graphs are to lie where the encoder likes."""
    if overlays:
        return GeometryPreservingLoss(table, preserve=layout.preserve, check_graph=False)
    options: dict[str, Any] = {"metric": layout.metric}
    if layout.preserve == "neighbors":
        table, options = table.measured_in(layout.z), _COPYING
    return GeometryPreservingLoss(table, target=layout.z, check_graph=False, **options)


def _positions(encoder: nn.Module, table: Geodesics) -> Tensor:
    """``AddLandmarkPE``'s positions, as many as the encoder's first layer takes."""
    widths = (
        getattr(m, name, None) for m in encoder.modules() for name in ("in_channels", "in_features")
    )
    width = next((width for width in widths if isinstance(width, int)), 0)
    edges = Edges(*table.whole_graph.edges(), table.whole_graph.num_nodes)
    found = positions_by_graph(edges, width if width > 0 else _POSITIONS)
    return torch.from_numpy(found[: table.num_nodes])


def _held_out_nodes(table: Geodesics) -> Tensor | None:
    """A tenth of the nodes that have edges, up to 500; or none if those are too few to judge."""
    nodes = has_edges(table).nonzero().flatten().cpu()
    count = min(int(_HELD_OUT * len(nodes)), _MOST_HELD_OUT)
    return nodes[torch.randperm(len(nodes))[:count]] if count >= _FEWEST_HELD_OUT else None


def _train_stock(
    x: Features,
    dim: int,
    geometry: GeometryPreservingLoss,
    held_out: Tensor | None,
    training: Training,
) -> FeatureEncoder:
    """A new MLP, which is returned on the CPU. Only its layers visit the device."""
    encoder, state = FeatureEncoder(int(np.prod(x.shape[1:])), dim), training.checkpoint.state
    if "encoder.mean" in state:
        old = from_version_1(_archive.section(state, "encoder."))
        state = training.checkpoint.state = {
            **{name: value for name, value in state.items() if name.startswith("adam.")},
            **{name.replace("layers.", "encoder."): value for name, value in old.items()},
        }
    if "scaling.origin" in state:
        encoder.scaling.load_state_dict(_archive.section(state, "scaling."))
    else:
        kept = geometry.geodesics.node_mask if geometry.geodesics else None
        encoder.scaling.adapt_to(x if kept is None else x[np.flatnonzero(kept)])
        state.update(encoder.scaling.state_dict(prefix="scaling."))
    device = training.device or getattr(x, "device", None)
    _fit(
        encoder.layers,
        Data(x=encoder.scaling.of_all(x)),
        geometry,
        held_out,
        training._replace(device=device),
    )
    return encoder.cpu().eval()


def _train_own(
    encoder: nn.Module,
    x: Features,
    edge_index: Tensor | None,
    dim: int,
    geometry: GeometryPreservingLoss,
    held_out: Tensor | None,
    training: Training,
) -> nn.Module:
    """Trains the user's ``encoder`` in place, and returns a copy that later training spares."""
    require_width(encoder, Inputs(encoder, x, edge_index, training.num_neighbors), dim)
    _fit(encoder, Data(x=x, edge_index=edge_index), geometry, held_out, training)
    return copy.deepcopy(encoder)


@torch.no_grad()
def require_width(encoder: nn.Module, inputs: Inputs, dim: int) -> None:
    shape = inputs.encode(encoder.eval(), torch.arange(2))[0].shape
    if shape[1:] != (dim,):
        raise ValueError(
            f"The encoder returns rows of shape {list(shape[1:])}, but dim={dim}. Make them agree."
        )


def _fit(
    encoder: nn.Module,
    data: Data,
    geometry: GeometryPreservingLoss,
    held_out: Tensor | None,
    training: Training,
) -> None:
    data.num_nodes = data.x.shape[0]
    settings: dict[str, Any] = {"patience": _PATIENCE, **training._asdict()}
    fit(encoder, data, geometry, batch_size=_BATCH_SIZE, lr=_RATE, validation=held_out, **settings)


def are_constant(x: Features) -> bool:
    if isinstance(x, Tensor):
        return bool((x == x[:1]).all())
    return not (x.max(0) != x.min(0)).nnz


def _alignment(codes: Tensor, layout: Tensor, turns: bool) -> tuple[Tensor, Tensor, float]:
    """The rotation, shift and scale that bring scale·(codes @ rotation + shift) to ``layout``."""
    codes, layout = codes.double(), layout.double()
    centred, wanted = codes - codes.mean(0), layout - layout.mean(0)
    cross = centred.T @ wanted
    rotation = (
        nearest_rotation(cross[None])[0] if turns else torch.eye(len(cross), dtype=cross.dtype)
    )
    scale = float(((rotation * cross).sum() / centred.square().sum()).nan_to_num(0)) or 1.0
    return rotation, layout.mean(0) / scale - codes.mean(0) @ rotation, scale
