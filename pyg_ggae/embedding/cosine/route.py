"""``embed`` in the cosine form, from the request to the result."""

from dataclasses import replace

import torch
from torch import Tensor

from pyg_ggae._linalg import rotation_onto
from pyg_ggae.embedding.cosine.blend import FREE_WIDTH, blend
from pyg_ggae.embedding.cosine.coordinates import FREE_STEPS, least_used_direction, unit_vectors
from pyg_ggae.embedding.cosine.extension import nearest_by_angle
from pyg_ggae.embedding.cosine.training import components_of, trained_encoder
from pyg_ggae.embedding.placers import AngleEncoder
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.reading.knn import without_own
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import Averages, SparseMatrix, adjacency, unit_rows_
from pyg_ggae.graph.table.spacing import NEIGHBORS, nearest_ten
from pyg_ggae.layout.free import steps_taken
from pyg_ggae.models.cosine_encoder import CosineEncoder

_SOURCES = 200  # nodes from which the recall is estimated
_NUMBERS_AT_ONCE = 2**20


def from_edges(request: Request) -> Embedding:
    table, saved, start = request.table, request.checkpoint, request.start()
    steps = steps_taken(request.steps or FREE_STEPS, start)
    saved.require(steps=steps)
    edges = SparseMatrix(adjacency(table.whole_graph), request.device or table.device)
    z = unit_vectors(table, edges, request.dim, request.seed, steps, saved, start)
    return _result(request, _in_old_frame(request, z), {})


def with_features(request: Request, method: str) -> Embedding:
    """An encoder's output, or the blend in its frame. An update keeps the encoder as it is."""
    table, dim, init = request.table, request.dim, request.init
    figures: dict[str, float] = {}
    if init is None:
        encoder, output, components = trained_encoder(request)
        centre = (output if table.node_mask is None else output[table.node_mask]).mean(0)
    else:
        encoder, centre = init.encoder, init.centre
        output, components = request.inputs(encoder).encode_all(), components_of(request, encoder)
    z = output = unit_rows_(output - centre)
    if method == "encoder" and isinstance(encoder, CosineEncoder):
        encoder.scaling.require_variation()
    if method != "encoder":
        averages, device = Averages(table.whole_graph, "cpu"), request.device or table.device
        edges, width = averages.matrix.to(device), min(dim, FREE_WIDTH)
        free = unit_vectors(table, edges, width, request.seed)
        z, figures = blend(table, averages, output, free, components)
        joined = table.has_edges.cpu()
        z = _in_old_frame(request, z) if init else z @ rotation_onto(z[joined], output[joined])
        z[~z.any(1)] = least_used_direction(z)  # no edges, and nothing in the features
    placer = AngleEncoder(encoder, request.num_neighbors, centre, "blend" if figures else method)
    return replace(_result(request, z, figures), placer=placer)


def _in_old_frame(request: Request, z: Tensor) -> Tensor:
    """``z``, turned to the result that it updates, if there is one."""
    if request.init is None or request.match is None:
        return z
    row, is_old = request.match
    return z @ rotation_onto(z[is_old], request.init.z[row[is_old]])


def _result(request: Request, z: Tensor, figures: dict[str, float]) -> Embedding:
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
    return request.result(z, distortion, scores | figures)


def _recall(z: Tensor, table: Geodesics) -> float:
    """``metrics.recall`` from the table alone, so a tie that it does not store is a miss."""
    nodes = table.has_edges.nonzero().flatten()
    nodes = nodes[:: -(-len(nodes) // _SOURCES)]
    index, distance = table.index[nodes], table.distance[nodes]
    is_near = distance.isfinite() & nearest_ten(distance)
    wanted = is_near.sum(1, keepdim=True).clamp(max=NEIGHBORS)
    near = nearest_by_angle(z[nodes], z, min(NEIGHBORS + 1, len(z)))[1]
    found = torch.from_numpy(without_own(near.numpy(), nodes.numpy()))
    hits = ((found[:, :, None] == index[:, None]) & is_near[:, None]).any(2)
    return float((hits * (torch.arange(hits.size(1)) < wanted) / wanted).sum(1).mean())
