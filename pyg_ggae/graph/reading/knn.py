"""Finds the points that are nearest to some queries."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae._linalg import top_k
from pyg_ggae.graph.reading.features import Features

_TREE_DIMENSIONS = 10  # beyond this a k-d tree can be slower than comparing all points
_MOST_COMPARED = 2**37  # pairs × dimensions, which take some seconds; more are searched by cells
_PROBED_CELLS = 32  # by each query, or as many as make about half of that work
_SAMPLED_A_CELL, _ROUNDS = 32, 4  # of k-means
_FARTHEST = 1e12  # in typical distances; float32 must hold its square


def kd_tree(points: np.ndarray) -> "scipy.spatial.KDTree":
    """One that splits at midpoints. Medians crash scipy once subnormal numbers are flushed."""
    return scipy.spatial.KDTree(points, balanced_tree=False)


def find_knn(points: Features, queries: Features, k: int) -> np.ndarray:
    """``[queries, k]`` ids, from near to far. Both are dense on the CPU, or both are sparse."""
    if not isinstance(points, Tensor) or not isinstance(queries, Tensor):
        return _compare_sparse(points, queries, k)
    if points.size(1) <= _TREE_DIMENSIONS:
        tree = kd_tree(points.numpy())
        return tree.query(queries.numpy(), k, workers=torch.get_num_threads())[1].reshape(-1, k)
    some = points[:: -(-len(points) // 256)]
    origin = some.median(0).values  # or products would cancel
    if points.numel() * len(queries) <= _MOST_COMPARED:
        return _compare(points - origin, queries - origin, k)[1].numpy()
    unit = (some - origin).norm(dim=1).median().clamp(min=1e-30)
    scaled = [
        torch.cat(
            [((b - origin) / unit).clamp_(-_FARTHEST, _FARTHEST).float() for b in x.split(4096)]
        )
        for x in ((points,) if queries is points else (points, queries))
    ]
    return _search_cells(scaled[0], scaled[-1], k).numpy()


def _compare(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The squared distances and the ids of each query's nearest."""
    squares, shape = points.square().sum(1), (len(queries), len(points))
    least, nearest = top_k(lambda rows: squares.addmm(queries[rows], points.T, alpha=-2), shape, k)
    return least + torch.linalg.vector_norm(queries, dim=1, keepdim=True).square(), nearest


def _search_cells(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """An inverted file (Sivic and Zisserman, 2003): each query reads its nearest of √N cells."""
    count = math.isqrt(len(points))
    sample = points[np.random.default_rng(0).permutation(len(points))[: _SAMPLED_A_CELL * count]]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        cell = _compare(centres, sample, 1)[1].flatten()
        centres = centres.index_add(0, cell, sample) / (1 + cell.bincount(minlength=count)[:, None])
    affordable = int(0.6 * count * _MOST_COMPARED / (points.numel() * len(queries)))
    probed = _compare(centres, queries, max(_PROBED_CELLS, affordable))[1]
    own = probed[:, :1] if queries is points else _compare(centres, points, 1)[1]

    least = queries.new_full((len(queries), k), torch.inf)
    nearest = torch.arange(k).repeat(len(queries), 1)
    cells = zip(centres, _rows_by_cell(own, count), _rows_by_cell(probed, count), strict=True)
    for centre, members, askers in cells:
        near = points[members].sub_(centre)
        for some in askers.split(1 + 2**21 // max(near.shape)) if len(members) else ():
            squared, found = _compare(near, queries.index_select(0, some).sub_(centre), k)
            least[some], at = torch.cat([least[some], squared], 1).topk(k, largest=False)
            nearest[some] = torch.cat([nearest[some], members[found]], 1).gather(1, at)
    return nearest


def _rows_by_cell(cells: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each cell, the rows of ``cells`` that list it."""
    rows = cells.flatten().argsort(stable=True) // cells.size(1)
    return rows.split(cells.flatten().bincount(minlength=count).tolist())


def _compare_sparse(
    points: "scipy.sparse.csr_array", queries: "scipy.sparse.csr_array", k: int
) -> np.ndarray:
    columns, half_norm = points.T.tocsr(), (points * points).sum(1) / 2

    def closeness(rows: slice) -> Tensor:
        return torch.from_numpy((queries[rows] @ columns).toarray() - half_norm)

    return top_k(closeness, (queries.shape[0], points.shape[0]), k, largest=True)[1].numpy()


def without_own(near: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The lists ``near`` without the points ``own`` that they were found for, so one shorter.

    A duplicate may come before a point in its own list, or in its place.
    """
    count, is_other = near.shape[1] - 1, near != own[:, None]
    return near[is_other & (is_other.cumsum(1) <= count)].reshape(len(own), count)
