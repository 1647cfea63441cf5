"""What the features say about a graph's components: whether they are pieces of one shape."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae.graph.convert import POINT_NEIGHBORS
from pyg_ggae.graph.features import Features
from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.nearest import DEFAULT_K
from pyg_ggae.graph.points import as_points, nearest_pairs, pair_lengths
from pyg_ggae.typing import MatrixLike

_INTERLEAVED = 0.1  # of the nodes, which have one of another component among their nearest
_EXPLAINED = 0.05  # the relative error with which distances between points give the edges' lengths
_SAMPLED = 20_000  # edges


def joined(
    table: Geodesics, candidates: list[MatrixLike | None], node_mask: Tensor | None
) -> Geodesics:
    """``table``, or a new one if some of the nodes' ``candidates`` for points join its pieces."""
    if len(table.component_size) == 1 or table.whole_graph.num_nodes > table.num_nodes:
        return table
    found = (_joined_by(table, points, node_mask) for points in candidates if points is not None)
    return next(filter(None, found), table)


def _joined_by(table: Geodesics, points: MatrixLike, node_mask: Tensor | None) -> Geodesics | None:
    """The graph with the missing edges between near ``points``, if it is one shape in pieces.

    That needs its edges to be as long as the points are apart, and its components to interleave.
    Sequences of images interleave too, but their edges count frames.
    """
    points = as_points(points, "the points")
    index, length = table.whole_graph.edges()
    some = slice(None, None, 1 + len(length) // _SAMPLED)
    straight = pair_lengths(points, torch.from_numpy(index[:, some])).double().numpy()
    unit = straight @ length[some] / (straight @ straight or 1)
    if np.linalg.norm(unit * straight - length[some]) >= _EXPLAINED * np.linalg.norm(
        length[some].astype(float)
    ):
        return None
    kept = np.arange(table.num_nodes) if node_mask is None else np.flatnonzero(node_mask.cpu())
    pairs = torch.from_numpy(kept)[nearest_pairs(points[kept], POINT_NEIGHBORS)]
    extra = unit * pair_lengths(points, pairs).numpy()
    pairs, extra = pairs[:, extra <= length.max()], extra[extra <= length.max()]
    if not _interleave(pairs, table.component.cpu(), len(kept)):
        return None
    edges = {"edge_index": np.hstack([index, pairs]), "edge_length": np.hstack([length, extra])}
    return Geodesics(Data(**edges, num_nodes=table.num_nodes), k=table.k or DEFAULT_K)


def are_alike(table: Geodesics, x: Features, is_batch: bool) -> bool:
    """Whether the components are many of a kind, such as sequences, and not parts of one graph.

    An encoder then cannot know where each belongs, and must be free to overlay them.
    """
    sizes = table.component_size[table.component_size > 1]
    if len(sizes) < 2 or (2 * sizes.max() > sizes.sum() and not is_batch):
        return False
    some = np.random.default_rng(0).permutation(table.num_nodes)[:2000]
    pairs = nearest_pairs(as_points(x[some], "the features"), 1)
    return _interleave(pairs, table.component.cpu()[some], len(some))


def _interleave(pairs: Tensor, component: Tensor, num_nodes: int) -> bool:
    crossing = pairs[0, component[pairs[0]] != component[pairs[1]]]
    return len(crossing.unique()) >= _INTERLEAVED * num_nodes
