"""How well an embedding keeps a graph's geometry, in float64."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae.graph.clean import Graph, clean
from pyg_ggae.graph.geodesics import as_ids, check_range
from pyg_ggae.graph.paths import distances
from pyg_ggae.graph.read import EdgeLength, read_edges

__all__ = ["evaluate", "recall"]

_SIGMAS = (0.01, 0.1, 1)
_ALL_SOURCES = 3500  # up to this many nodes, every one is a source
_RANKED_PAIRS = 2**23


def evaluate(
    z: Tensor | np.ndarray,
    reference: Any,
    *,
    ks: Sequence[int] = range(10, 201, 10),
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
) -> dict[str, float]:
    """The paper's scores for ``z``. None depends on its scale, and unreachable pairs are left out.

    ``knn`` is the share of a node's k nearest that are also its k nearest in ``z``, averaged over
    nodes and ``ks``, with ties broken by index. ``spearman`` is the rank correlation of the two
    kinds of distance (0 if either is constant). ``kl_0.01``, ``kl_0.1`` and ``kl_1`` compare
    Gaussian density estimates at three scales; 0 is best.

    Args:
        z: ``[N, n]`` embeddings.
        reference: A dense ``[N, N]`` matrix of true distances, with infinity for unreachable pairs,
            or any graph that ``Geodesics`` takes.
        ks: The neighbourhood sizes. A node skips those that would cover all that it can reach; if
            that leaves none for any node, half of what each reaches is used.
        num_sources: How many nodes to measure from, always the same ones. The default is all up to
            3,500 nodes and 500 beyond, which keeps time and memory linear in N.
        sources: A mask or the ids of the nodes to draw those from, such as the test nodes.
        edge_length: As for ``Geodesics``.
        node_type: As for ``Geodesics``.
    """
    rows = _Rows(z, reference, num_sources, sources, edge_length, node_type)
    sizes = np.array([_checks.count("Each of ks", k) for k in ks])
    stride = -(-rows.size * len(rows.sources) // _RANKED_PAIRS)
    overlaps, halves, pairs, histograms = [], [], [], []
    for i, true, latent in rows:
        others = np.isfinite(true)
        others[i] = False
        ids, true, latent = np.flatnonzero(others), true[others], latent[others]
        ranked = ids > i if len(rows.sources) == rows.size else np.ones(len(ids), bool)
        thin = slice(i % stride, None, stride if len(ids) > stride else 1)
        pairs.append(np.stack([true[ranked][thin], latent[ranked][thin]]))
        histograms.append((_condense(true), _condense(latent)))
        if (sizes < len(ids)).any():
            overlaps.append(_overlap(true, latent, sizes[sizes < len(ids)]))
        elif len(ids):
            halves.append(_overlap(true, latent, np.array([(len(ids) + 1) // 2])))

    scores = {"knn": float(np.mean(overlaps or halves)), "spearman": _spearman(np.hstack(pairs))}
    for sigma in _SIGMAS:
        p, q = (_density(side, sigma) for side in zip(*histograms, strict=True))
        scores[f"kl_{sigma}"] = float(np.sum(p * np.log(p / q)))
    return scores


def recall(
    z: Tensor | np.ndarray,
    reference: Any,
    *,
    k: int = 10,
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
) -> float:
    """The share of a node's ``k`` nearest in ``z`` that are no farther in the graph than its k-th.

    Unlike ``knn``, this is fair to graphs whose distances tie. A latent neighbour from another
    component is a miss, and a node that reaches fewer than ``k`` others uses that number. The
    other arguments are those of :func:`evaluate`.
    """
    k = _checks.count("k", k)
    shares = []
    for i, true, latent in _Rows(z, reference, num_sources, sources, edge_length, node_type):
        true[i] = latent[i] = np.inf
        if count := min(k, int(np.isfinite(true).sum())):
            limit = np.partition(true, count - 1)[count - 1] * (1 + 1e-6)
            shares.append(np.mean(true[_nearest(latent, count)] <= limit))
    return float(np.mean(shares))


class _Rows:
    """Yields each source with its true and its latent distances to all nodes."""

    def __init__(
        self,
        z: Tensor | np.ndarray,
        reference: Any,
        num_sources: int | None,
        sources: Tensor | None,
        edge_length: EdgeLength,
        node_type: str | None,
    ) -> None:
        self.reference: np.ndarray | Graph
        if isinstance(reference, (Tensor, np.ndarray)):
            self.reference = _distance_matrix(reference)
            joined = np.isfinite(self.reference).sum(1) > 1
        else:
            graph = clean(read_edges(reference, edge_length, node_type)).require_edges()
            self.reference, joined = graph, np.diff(graph.ptr)[graph.place] > 0
        self.size = len(joined)
        self.z = _float64(z)
        if self.z.ndim != 2 or len(self.z) != self.size:
            raise ValueError(
                f"z has shape {list(self.z.shape)}, but the reference has {self.size} nodes. "
                "Give one row per node."
            )
        if not np.isfinite(self.z).all():
            raise ValueError("z holds NaN or infinite values, so it has no distances to score.")
        if sources is not None:
            joined &= _as_mask(sources, self.size)
        if not joined.any():
            raise ValueError(
                "The reference holds no finite distance from a source to another node."
            )
        if num_sources is None:
            num_sources = self.size if self.size <= _ALL_SOURCES else 500
        self.sources = np.arange(self.size)
        if _checks.count("num_sources", num_sources) < self.size or sources is not None:
            self.sources = np.random.default_rng(0).permutation(self.sources[joined])[:num_sources]

    def __iter__(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        step = max(torch.get_num_threads(), 2**22 // self.size)
        for some in np.split(self.sources, range(step, len(self.sources), step)):
            if isinstance(self.reference, Graph):
                place = self.reference.place
                true = _float64(distances(self.reference, list(place[some, None])).take(place, 1))
            else:
                true = self.reference[some]
            yield from zip(some.tolist(), true, cdist(self.z[some], self.z), strict=True)


def _as_mask(sources: Tensor, size: int) -> np.ndarray:
    sources = torch.as_tensor(sources).cpu()
    if sources.dtype == torch.bool and sources.shape == (size,):
        return sources.numpy()
    check_range(as_ids(sources), size)
    return np.isin(np.arange(size), sources.numpy())


def _float64(values: Tensor | np.ndarray) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, np.float64)


def _distance_matrix(reference: Tensor | np.ndarray) -> np.ndarray:
    matrix = _float64(reference)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(
            f"A reference matrix must be square, not of shape {list(matrix.shape)}. For true "
            "coordinates, pass torch.cdist(coordinates, coordinates)."
        )
    if not (matrix >= 0).all():
        raise ValueError("The reference has negative or NaN distances. Use inf for unreachable.")
    return matrix


def _nearest(distance: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k least distances, in order, with ties broken by position."""
    near = np.flatnonzero(distance <= np.partition(distance, k - 1)[k - 1])
    return near[np.argsort(distance[near], kind="stable")[:k]]


def _overlap(true: np.ndarray, latent: np.ndarray, sizes: np.ndarray) -> float:
    _, a, b = np.intersect1d(
        _nearest(true, sizes.max()), _nearest(latent, sizes.max()), True, return_indices=True
    )
    return float(np.mean((np.maximum(a, b) < sizes[:, None]).sum(1) / sizes))


def _spearman(pairs: np.ndarray) -> float:
    ranks = rankdata(pairs, axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def _condense(distance: np.ndarray) -> tuple[np.ndarray, np.ndarray | float, float]:
    """A row as values, their counts and its maximum. Long rows shrink to the means of fine bins."""
    longest = distance.max(initial=0)
    if len(distance) <= _ALL_SOURCES or not longest:
        return distance, 1.0, longest
    bins = (distance * (_ALL_SOURCES / longest)).astype(np.int64)
    counts = np.bincount(bins)
    return np.bincount(bins, distance) / np.maximum(counts, 1), counts, longest


def _density(rows: Sequence[Any], sigma: float) -> np.ndarray:
    longest = max(row[2] for row in rows) or 1.0
    density = np.array([1 + np.sum(n * np.exp(-((d / longest) ** 2) / sigma)) for d, n, _ in rows])
    return density / density.sum()
