"""Neighbours among points in space: the k-rule and the ε-rule.

Both rules apply to distinct points. Equal points would use up each other's k neighbours, and make
a quadratic number of pairs. So each copy of a point gets its edges, and edges to a few other
copies.
"""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae.graph.reading.features import Features, as_features, dense_rows
from pyg_ggae.graph.reading.knn import find_knn, kd_tree, without_own
from pyg_ggae.graph.reading.short_cuts import are_short_cuts
from pyg_ggae.typing import MatrixLike

_MOST_EDGES = 100_000_000  # which take 2 GB with their lengths
_LINKED_COPIES = 10  # under the ε-rule


def as_points(values: MatrixLike, name: str, metric: str = "euclidean") -> Features:
    """``values`` as finite float64 rows on the CPU, for measuring distances between them.

    For the cosine they have norm 1.
    """
    points = as_features(values, name)
    if isinstance(points, Tensor):
        points = points.cpu().reshape(len(points), -1)
        if points.dtype == torch.int64 and metric == "euclidean":
            points = points - points[:1]  # float64 would round time stamps in nanoseconds
        points = points.double()
    else:
        points = points.astype(np.float64)
        points.sum_duplicates()
        points.eliminate_zeros()
    if metric == "euclidean":
        return points
    norm = np.sqrt(np.asarray((points * points).sum(1)))[:, None]
    if not norm.all():
        raise ValueError(
            f"Row {norm.argmin()} of {name} is all zeros, so it has no direction for the cosine. "
            "Drop it, or use metric='euclidean'."
        )
    if isinstance(points, Tensor):  # in single precision, multiples of a row come out equal
        return (points / torch.from_numpy(norm)).float().double()
    return (points * (1 / norm)).astype(np.float32).astype(np.float64).tocsr()


def nearest_pairs(points: Features, k: int, drop_short_cuts: bool = False) -> Tensor:
    """An ``edge_index`` from each point to its ``k`` nearest distinct points, and to its copies."""
    copies = _Copies(points)
    near = _nearest(copies.distinct, k)
    pairs = np.stack([np.arange(len(near)).repeat(near.shape[1]), near.ravel()])
    if drop_short_cuts and pairs.size:
        length = pair_lengths(copies.distinct, torch.from_numpy(pairs)).numpy()
        pairs = pairs[:, ~are_short_cuts(near, length.reshape(near.shape)).ravel()]
    return copies.edges(pairs, k)


def nearest_points(points: Features, k: int) -> Tensor:
    """``[N, k]`` ids of each point's nearest distinct others, or of all if there are fewer."""
    copies = _Copies(points)
    return torch.from_numpy(copies.first[_nearest(copies.distinct, k)[copies.group]])


def close_pairs(points: Features, radius: float) -> Tensor:
    """An ``edge_index`` of the pairs that are at most ``radius`` apart."""
    copies = _Copies(points)
    tree = kd_tree(dense_rows(copies.distinct, slice(None)).numpy())
    probes = tree.data[copies.group[:: -(-len(copies.group) // 100)]]
    edges = len(copies.group) * tree.query_ball_point(probes, radius, return_length=True).mean()
    if edges > _MOST_EDGES:
        raise ValueError(
            f"radius={radius:g} would give about {edges:,.0f} edges, over the limit of "
            f"{_MOST_EDGES:,}. Lower it, or join the k nearest points instead."
        )
    pairs = tree.query_pairs(radius, output_type="ndarray").astype(np.int64).T
    return copies.edges(np.hstack([pairs, pairs[::-1]]), _LINKED_COPIES)


def pair_lengths(points: Features, index: Tensor) -> Tensor:
    """The Euclidean length of each edge, in float32."""
    if isinstance(points, Tensor):
        blocks = index.split(max(1, 2**18 // points.size(1)), dim=1)
        return torch.cat([(points[a] - points[b]).norm(dim=1).float() for a, b in blocks])
    steps = (points[a.numpy()] - points[b.numpy()] for a, b in index.split(2**14, dim=1))
    return torch.from_numpy(np.sqrt(np.hstack([(step * step).sum(1) for step in steps]))).float()


class _Copies:
    """Groups equal rows, and numbers the groups in the order of their first rows."""

    def __init__(self, points: Features) -> None:
        _, first, group = np.unique(_row_keys(points), return_index=True, return_inverse=True)
        self.first, self.group = np.sort(first), first.argsort().argsort()[group]
        self.distinct = points if len(first) == len(group) else points[self.first]

    def edges(self, pairs: np.ndarray, linked: int) -> Tensor:
        """Directed ``pairs`` of groups as edges of rows, and each row's to ``linked`` copies."""
        if len(self.first) == len(self.group):
            return torch.from_numpy(pairs)
        members, size = np.argsort(self.group, kind="stable"), np.bincount(self.group)
        start, repeated = size.cumsum() - size, np.flatnonzero(size > 1)
        # A pair of a group with itself joins each copy to the one that is `shift` further on.
        own = [repeated[size[repeated] > shift] for shift in range(1, linked + 1)]
        shift = np.repeat(np.arange(linked + 1), [pairs.shape[1], *map(len, own)])
        source, target = (np.hstack([end, *own]) for end in pairs)
        count = size[source]
        copy = np.arange(count.sum()) - (count.cumsum() - count).repeat(count)
        source, target, shift = (values.repeat(count) for values in (source, target, shift))
        ends = start[source] + copy, start[target] + (copy + shift) % size[target]
        return torch.from_numpy(members[np.stack(ends)])


def _row_keys(points: Features) -> np.ndarray:
    """One sortable value a row, which is equal for equal rows."""
    if isinstance(points, Tensor):
        rows = np.ascontiguousarray(points.numpy()) + 0  # −0.0 becomes 0.0
        return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    seen: dict[bytes, int] = {}
    spans = map(slice, points.indptr[:-1], points.indptr[1:])
    keys = (points.indices[span].tobytes() + points.data[span].tobytes() for span in spans)
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


def _nearest(points: Features, k: int) -> np.ndarray:
    size = points.shape[0]
    return without_own(find_knn(points, points, min(k + 1, size)), np.arange(size))
