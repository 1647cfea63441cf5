"""The scores, each from the distances that ``sources`` yields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae._linalg import relative_errors
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.table.spacing import TIE
from pyg_ggae.metrics.sources import ALL_SOURCES, Scored, SourceDistances
from pyg_ggae.typing import GraphLike

_SIGMAS = (0.01, 0.1, 1)
_RANKED_PAIRS, _SAMPLED_PAIRS = 2**23, 2**19  # for Spearman, from all nodes and from a sample


def evaluate(
    z: Scored,
    reference: GraphLike,
    *,
    ks: Sequence[int] = range(10, 201, 10),
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    metric: str = "l2",
) -> dict[str, float]:
    """The paper's scores for ``z``. None depends on its scale, and unreachable pairs are left out.

    ``knn`` is the share of a node's k nearest that are also its k nearest in ``z``, averaged over
    nodes and ``ks``, with ties in the graph broken by index. ``spearman`` is the rank correlation
    of the two kinds of distance (0 if either is constant). ``kl_0.01``, ``kl_0.1`` and ``kl_1``
    compare Gaussian density estimates at three scales; 0 is best.

    No score rewards collapse: nodes that tie in ``z`` but not in the graph come in a random order,
    and a constant ``z`` has an infinite KL. A ``Batch`` is scored within each of its graphs.

    Args:
        z: ``[N, n]`` embeddings, for ``HeteroData`` also a dict of them by node type, or an
            ``Embedding``, which brings its own metric, its names and the way it read lengths.
        reference: A dense ``[N, N]`` matrix of true distances, with infinity for unreachable pairs,
            or any graph that ``Geodesics`` takes. A dense adjacency matrix needs its
            ``edge_length``. Nodes are matched by name if both have names.
        ks: The neighbourhood sizes. A node skips those that would cover all that it can reach; if
            that leaves none for any node, half of what each reaches is used.
        num_sources: How many nodes to measure from, always the same ones. The default is all up to
            3,500 nodes and 500 beyond, which keeps time and memory linear in N.
        sources: A mask or the ids of the nodes to draw those from, such as the test nodes.
        edge_length: As for ``Geodesics``.
        node_type: As for ``Geodesics``.
        metric: How ``z`` is measured: ``"l2"``, ``"linf"`` for the largest difference, or
            ``"cosine"``.
    """
    rows = SourceDistances(z, reference, num_sources, sources, edge_length, node_type, metric)
    sizes = np.array([_checks.count("Each of ks", k) for k in ks])
    most = _RANKED_PAIRS if len(rows.sources) == rows.size else _SAMPLED_PAIRS
    stride = -(-rows.size * len(rows.sources) // most)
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
            overlaps.append(_overlap(i, true, latent, sizes[sizes < len(ids)]))
        elif len(ids):
            halves.append(_overlap(i, true, latent, np.array([(len(ids) + 1) // 2])))

    scores = {
        "knn": float(np.mean(overlaps or halves)),
        "spearman": rank_correlation(np.hstack(pairs)),
    }
    is_constant = not any(latent.longest for _, latent in histograms)
    for sigma in _SIGMAS:
        p, q = (_density(side, sigma) for side in zip(*histograms, strict=True))
        scores[f"kl_{sigma}"] = np.inf if is_constant else float(np.sum(p * np.log(p / q)))
    return scores


def recall(
    z: Scored,
    reference: GraphLike,
    *,
    k: int = 10,
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    metric: str = "l2",
) -> float:
    """The share of a node's ``k`` nearest in ``z`` that are no farther in the graph than its k-th.

    Unlike ``knn``, this is fair to graphs whose distances tie. It is lenient where many do: in
    hops, a node two steps away usually counts as much as an adjacent one. A latent neighbour from
    another component is a miss, and a node that reaches fewer than ``k`` others uses that number.
    The other arguments are those of ``evaluate``.
    """
    k = _checks.count("k", k)
    shares = []
    for i, true, latent in SourceDistances(
        z, reference, num_sources, sources, edge_length, node_type, metric
    ):
        found, limit = nearest_in_z(i, true, latent, k)
        if len(found):
            shares.append(np.mean(found <= limit))
    return float(np.mean(shares))


def strict_recall(
    z: Scored,
    reference: GraphLike,
    *,
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    metric: str = "l2",
) -> float:
    """The share of a node's adjacent nodes that are among as many of its nearest in ``z``.

    Only edges count, so ``reference`` must be a graph. The arguments are those of ``evaluate``.
    """
    rows = SourceDistances(z, reference, num_sources, sources, edge_length, node_type, metric)
    graph, shares = rows.reference, []
    if not isinstance(graph, Graph) or graph.num_rows < graph.num_nodes:
        raise ValueError(
            "strict_recall needs edges between the nodes of z, which a distance matrix and a node "
            "type without edges of its own lack. Use recall."
        )
    for some, block in rows.latent():
        for i, latent in zip(some, block, strict=True):
            edges = slice(*graph.ptr[graph.bfs_id[i] :][:2])
            is_adjacent = np.zeros(rows.size)
            is_adjacent[graph.node[graph.neighbor[edges]]] = 1
            latent[i] = np.inf
            if degree := edges.stop - edges.start:
                shares.append(is_adjacent[_nearest(latent, degree, is_adjacent, i)].mean())
    return float(np.mean(shares))


def distortion(
    z: Scored,
    reference: GraphLike,
    metric: str = "l2",
    *,
    num_sources: int | None = None,
    sources: Tensor | None = None,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
) -> float:
    """The mean relative error |d / δ − 1| of distances, over the pairs that a path above 0 joins.

    Unlike the other scores it depends on the scale of ``z``, which must be in the graph's units, as
    that of ``embed`` is. The arguments are those of ``evaluate``.
    """
    rows = SourceDistances(z, reference, num_sources, sources, edge_length, node_type, metric)
    errors = (relative_errors(true, latent) for _, true, latent in rows)
    total, count = np.sum([(error.sum(), len(error)) for error in errors], axis=0)
    if not count:
        raise ValueError("All paths have length 0, so they have no relative error.")
    return float(total / count)


def nearest_in_z(i: int, true: np.ndarray, latent: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """The true distances to node i's k nearest in ``z``, and the most that counts as a hit."""
    true, latent = np.delete(true, i), np.delete(latent, i)
    count = min(k, int(np.isfinite(true).sum()))
    if not count:
        return true[:0], 0.0
    farthest = np.partition(true, count - 1)[count - 1]
    return true[_nearest(latent, count, true, i)], farthest * (1 + TIE)


def _nearest(distance: np.ndarray, k: int, true: np.ndarray, seed: int) -> np.ndarray:
    """The positions of the k least distances, in order.

    Ties are broken by position if the ``true`` distances tie as well, and otherwise at random:
    position would favour low ids, which in many graphs are the hubs.
    """
    near = np.flatnonzero(distance <= np.partition(distance, k - 1)[k - 1])
    near = near[np.argsort(distance[near], kind="stable")]
    value, wanted = distance[near], true[near]
    tied = value[1:] == value[:-1]
    if (wrongly := tied & (wanted[1:] != wanted[:-1])).any():
        run = np.append(0, np.cumsum(~tied))
        shuffled = np.isin(run, run[1:][wrongly]) * np.random.default_rng(seed).random(len(near))
        near = near[np.lexsort((shuffled, run))]
    return near[:k]


def _overlap(i: int, true: np.ndarray, latent: np.ndarray, sizes: np.ndarray) -> float:
    in_graph, in_z = (_nearest(distance, sizes.max(), true, i) for distance in (true, latent))
    _, a, b = np.intersect1d(in_graph, in_z, assume_unique=True, return_indices=True)
    return float(np.mean((np.maximum(a, b) < sizes[:, None]).sum(1) / sizes))


def rank_correlation(pairs: np.ndarray) -> float:
    ranks = np.stack([_mean_ranks(side) for side in pairs])
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def _mean_ranks(values: np.ndarray) -> np.ndarray:
    """As ``scipy.stats.rankdata`` but for a shift, without the time and memory of importing it."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[position]


class _Histogram(NamedTuple):
    value: np.ndarray
    weight: np.ndarray | float  # how many distances each value stands for
    longest: float


def _condense(distance: np.ndarray) -> _Histogram:
    """A row of distances. Long rows shrink to the means of fine bins."""
    longest = distance.max(initial=0)
    if len(distance) <= ALL_SOURCES or not longest:
        return _Histogram(distance, 1.0, longest)
    bins = (distance * (ALL_SOURCES / longest)).astype(np.int64)
    counts = np.bincount(bins)
    return _Histogram(np.bincount(bins, distance) / np.maximum(counts, 1), counts, longest)


def _density(rows: Sequence[_Histogram], sigma: float) -> np.ndarray:
    longest = max(row.longest for row in rows) or 1.0
    density = np.array([1 + np.sum(n * np.exp(-((d / longest) ** 2) / sigma)) for d, n, _ in rows])
    return density / density.sum()
