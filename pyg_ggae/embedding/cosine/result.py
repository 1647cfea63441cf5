"""The cosine form's result, with its distortion and its recall."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pyg_ggae.embedding.cosine.extension import nearest_by_angle
from pyg_ggae.embedding.placers import AngleEncoder
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import SparseMatrix, adjacency, propagate, unit_rows_
from pyg_ggae.graph.table.spacing import NEIGHBORS, nearest_ten

_SOURCES = 200  # nodes from which the recall is estimated
_NUMBERS_AT_ONCE = 2**20


def of_output(
    request: Request, encoder: nn.Module, z: Tensor, propagates: bool, centre: Tensor | None = None
) -> Embedding:
    """The result for an encoder's output ``z``, about an earlier ``centre`` or else its own."""
    table = request.table
    if centre is None:
        centre = (z if table.node_mask is None else z[table.node_mask]).mean(0)
    z = unit_rows_(z - centre)
    z = propagate(SparseMatrix(adjacency(table.whole_graph), "cpu"), z) if propagates else z
    method = "propagated encoder" if propagates else "encoder"
    placer = AngleEncoder(encoder, request.num_neighbors, centre, method)
    return replace(of_unit_vectors(request, z), placer=placer)


def of_unit_vectors(request: Request, z: Tensor) -> Embedding:
    table = request.table.to("cpu")
    # Padding is a node's own id, and so adds nothing.
    nearest, step = table.index[:, :NEIGHBORS], 1 + _NUMBERS_AT_ONCE // (NEIGHBORS * z.size(1))
    gaps = [
        (1 - z[ids] @ own[:, :, None]).sum((1, 2))
        for ids, own in zip(nearest.split(step), z.split(step), strict=True)
    ]
    count = table.distance[:, :NEIGHBORS].isfinite().sum(1)
    distortion = torch.cat(gaps).clamp(min=0) * count.sign() / count.clamp(min=1)
    scores = {"recall": _recall(z, table), "isolated": int((~table.has_edges).sum())}
    return request.result(z, distortion, scores)


def _recall(z: Tensor, table: Geodesics) -> float:
    """``metrics.recall`` from the table alone, so a tie that it does not store is a miss."""
    nodes = table.has_edges.nonzero().flatten()
    nodes = nodes[:: -(-len(nodes) // _SOURCES)]
    index, distance = table.index[nodes], table.distance[nodes]
    is_near = distance.isfinite() & nearest_ten(distance)
    wanted = is_near.sum(1, keepdim=True).clamp(max=NEIGHBORS)
    found = nearest_by_angle(z[nodes], z, min(NEIGHBORS, len(z) - 1), without=nodes)[1]
    hits = ((found[:, :, None] == index[:, None]) & is_near[:, None]).any(2)
    return float((hits * (torch.arange(hits.size(1)) < wanted) / wanted).sum(1).mean())
