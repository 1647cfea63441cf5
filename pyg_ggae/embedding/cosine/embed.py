"""The steps of ``embed(metric="cosine")``, and its verdict."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pyg_ggae.embedding.cosine.coordinates import unit_vectors
from pyg_ggae.embedding.cosine.training import train_own, train_stock
from pyg_ggae.embedding.encoder import Training
from pyg_ggae.embedding.queries import nearest_by_angle
from pyg_ggae.embedding.result import Embedding, of_table
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import SparseMatrix, adjacency, propagate, unit_rows_
from pyg_ggae.graph.table.spacing import NEIGHBORS, TIE
from pyg_ggae.layout.plans import Goal, steps_of_update
from pyg_ggae.loss.setup import has_edges

_SOURCES = 200  # nodes from which the recall is estimated
_NUMBERS_AT_ONCE = 2**20


def from_edges(
    table: Geodesics, dim: int, seed: int, training: Training, start: Tensor | None
) -> Embedding:
    """``z`` is free unit vectors, propagated."""
    steps, _, device, checkpoint, progress = training
    steps = steps if start is None else steps_of_update(steps)
    checkpoint.require(steps=steps)
    z = unit_vectors(table, dim, seed, steps, device or table.device, checkpoint, progress, start)
    return _of_unit_vectors(z, table)


def from_features(
    table: Geodesics,
    encoder: nn.Module | None,
    x: Features | None,
    edge_index: Tensor | None,
    dim: int,
    training: Training,
    *,
    propagates: bool,
) -> Embedding:
    """``z`` is the trained encoder's centred output, after propagation if it ``propagates``."""
    if x is None:
        raise ValueError(
            "With metric='cosine' an encoder needs features. Pass x=, leave encoder= out, or train "
            "it by fit(encoder, data, GeometryPreservingLoss(data, metric='cosine'))."
        )
    if encoder is None:
        encoder, codes = train_stock(table, x, dim, training)
    else:
        encoder, codes = train_own(encoder, table, x, edge_index, dim, training)
    return of_codes(codes, table, encoder, None, propagates=propagates)


def of_codes(
    codes: Tensor,
    table: Geodesics,
    encoder: nn.Module | None,
    centre: Tensor | None,
    *,
    propagates: bool,
) -> Embedding:
    """The result for an encoder's output, about the ``centre`` of an earlier one or its own."""
    if centre is None:
        centre = (codes if table.node_mask is None else codes[table.node_mask]).mean(0)
    z = unit_rows_(codes - centre)
    z = propagate(SparseMatrix(adjacency(table.whole_graph), "cpu"), z) if propagates else z
    method = "propagated encoder" if propagates else "encoder"
    return replace(_of_unit_vectors(z, table), encoder=encoder, centre=centre, method=method)


def _of_unit_vectors(z: Tensor, table: Geodesics) -> Embedding:
    """The result, with each node's distortion and a recall that the table alone can tell."""
    table = table.to("cpu")
    result = of_table(z, table, Goal(z.size(1), "neighbors", "cosine"))
    # Padding is a node's own id, and so adds nothing.
    nearest, step = table.index[:, :NEIGHBORS], 1 + _NUMBERS_AT_ONCE // (NEIGHBORS * z.size(1))
    gaps = [
        (1 - z[ids] @ own[:, :, None]).sum((1, 2))
        for ids, own in zip(nearest.split(step), z.split(step), strict=True)
    ]
    count = table.distance[:, :NEIGHBORS].isfinite().sum(1)
    result.distortion = torch.cat(gaps).clamp(min=0) * count.sign() / count.clamp(min=1)
    result.quality |= {"recall": _recall(z, table), "isolated": int((~has_edges(table)).sum())}
    return result


def _recall(z: Tensor, table: Geodesics) -> float:
    """``metrics.recall`` in the table's lengths, where a tie that is not stored is a miss."""
    nodes = has_edges(table).nonzero().flatten()
    nodes = nodes[:: -(-len(nodes) // _SOURCES)]
    index, distance = table.index[nodes], table.distance[nodes]
    is_near = distance.isfinite() & (distance <= distance[:, :NEIGHBORS][:, -1:] * (1 + TIE))
    wanted = is_near.sum(1, keepdim=True).clamp(max=NEIGHBORS)
    found = nearest_by_angle(z[nodes], z, min(NEIGHBORS, len(z) - 1), without=nodes)[1]
    hits = ((found[:, :, None] == index[:, None]) & is_near[:, None]).any(2)
    return float((hits * (torch.arange(hits.size(1)) < wanted) / wanted).sum(1).mean())
