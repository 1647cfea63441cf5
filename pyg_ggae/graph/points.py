"""Neighbours among points in space: the k-rule and the ε-rule."""

from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

_TREE_DIMENSIONS = 16  # beyond this a k-d tree is slower than comparing all points
_MOST_EDGES = 100_000_000


def as_points(values: Any, name: str) -> Tensor:
    """``values`` as finite float64 rows on the CPU."""
    points = torch.as_tensor(values).detach().cpu().to_dense().double()
    points = points.reshape(len(points), -1)
    if not points.isfinite().all():
        row = int((~points.isfinite()).any(1).nonzero()[0])
        raise ValueError(f"Point {row} of {name} is NaN or infinite. Drop it or fill it in.")
    return points


def nearest_points(points: Tensor, k: int) -> Tensor:
    """``[N, k]`` ids of each point's nearest others, or of all others if there are fewer."""
    size, k = len(points), min(k, len(points) - 1)
    if points.size(1) <= _TREE_DIMENSIONS:
        tree = KDTree(points.numpy())
        near = torch.from_numpy(tree.query(tree.data, k + 1, workers=torch.get_num_threads())[1])
    else:
        points = points - points[0]  # the product form of a distance cancels far from the origin
        blocks = points.split(max(1, 2**24 // size))
        near = torch.cat([torch.cdist(b, points).topk(k + 1, largest=False)[1] for b in blocks])
    # Among duplicates a point need not come first in its own list, or appear in it at all.
    keep = near != torch.arange(size)[:, None]
    return near[keep & (keep.cumsum(1) <= k)].view(size, k)


def nearest_pairs(points: Tensor, k: int) -> Tensor:
    """An ``edge_index`` from each point to its ``k`` nearest."""
    near = nearest_points(points, k)
    return torch.stack([torch.arange(len(near))[:, None].expand_as(near), near]).flatten(1)


def close_pairs(points: Tensor, radius: float) -> Tensor:
    """An ``edge_index`` with each pair that is at most ``radius`` apart, once."""
    tree = KDTree(points.numpy())
    probes = tree.data[:: -(-tree.n // 100)]
    edges = tree.n * tree.query_ball_point(probes, radius, return_length=True).mean()
    if edges > _MOST_EDGES:
        raise ValueError(
            f"radius={radius:g} would give about {edges:,.0f} edges, over the limit of "
            f"{_MOST_EDGES:,}. Lower it, or join the k nearest points instead."
        )
    return torch.from_numpy(tree.query_pairs(radius, output_type="ndarray").astype(np.int64)).t()


def pair_lengths(points: Tensor, index: Tensor) -> Tensor:
    """The Euclidean length of each edge, in float32."""
    blocks = index.split(max(1, 2**22 // points.size(1)), dim=1)
    return torch.cat([(points[a] - points[b]).norm(dim=1).float() for a, b in blocks])
