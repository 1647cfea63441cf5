"""True and latent distances from a sample of the nodes, for scores and pictures."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae._devices import as_float64
from pyg_ggae.graph.reading.clean import Graph, clean, separate_graphs
from pyg_ggae.graph.reading.convert import as_data, is_square
from pyg_ggae.graph.reading.ids import as_mask
from pyg_ggae.graph.reading.lengths import VALUES, EdgeLength
from pyg_ggae.graph.reading.names import by_node, positions_of
from pyg_ggae.graph.reading.read import node_names, read_edges, remembered, stacked, type_counts
from pyg_ggae.graph.search.full import distances_by_id
from pyg_ggae.typing import ArrayLike, GraphLike, ZLike

ALL_SOURCES = 3500  # up to this many nodes, every one is a source
_SCIPY_NAMES = {"l2": "euclidean", "linf": "chebyshev", "cosine": "euclidean"}


class HasEmbedding(Protocol):
    """An ``Embedding``, which this layer cannot import."""

    z: Tensor
    metric: str


Scored = ZLike | np.ndarray | HasEmbedding  # what a score or a picture is of


class SourceDistances:
    """Yields each source with its true and its latent distances to all nodes.

    In a batch of graphs, the nodes of other graphs are infinitely far in both.

    Attributes:
        z: The float64 embedding, in the order of the reference's nodes.
        reference: The cleaned graph, or a matrix of true distances.
    """

    def __init__(
        self,
        z: Any,
        reference: GraphLike | Graph,
        num_sources: int | None,
        sources: Tensor | None = None,
        edge_length: EdgeLength = None,
        node_type: str | None = None,
        metric: str = "l2",
    ) -> None:
        self.metric = _checks.metric(getattr(z, "metric", metric))  # an Embedding brings its own
        self._graph_of = names = None
        if isinstance(reference, Graph):
            self.reference: np.ndarray | Graph = reference
        elif _is_distance_matrix(reference, edge_length):
            self.reference = _distance_matrix(reference)
        else:
            data = as_data(reference)
            edge_length = remembered(getattr(z, "length_source", None), edge_length)
            self.reference = clean(read_edges(data, edge_length, node_type)).require_edges()
            self._graph_of = separate_graphs(data, node_type, self.reference)
            names = node_names(data, node_type)
            counts = type_counts(data, node_type)
            z = stacked(z, counts) if counts else by_node(z, names, "z")
        if isinstance(graph := self.reference, Graph):
            component = graph.component[graph.bfs_id[: graph.num_rows]]
            joined = np.bincount(component)[component] > 1
        else:
            joined = np.isfinite(graph).sum(1) > 1
        z, own = _rows_and_names(z)
        order = slice(None) if own is None or names is None else positions_of(names, own, "z")
        self.z, self.size = as_rows(z, len(joined), order), len(joined)
        if self.metric == "cosine":  # the chord between unit vectors grows with their angle
            self.z = self.z / np.linalg.norm(self.z, axis=1, keepdims=True).clip(min=1e-300)
        if sources is not None:
            joined &= as_mask(sources, len(z)).numpy()[order]
        if not joined.any():
            raise ValueError(
                "The reference holds no finite distance from a source to another node."
            )
        if num_sources is None:
            num_sources = self.size if self.size <= ALL_SOURCES else 500
        self.sources = np.arange(self.size)
        if _checks.count("num_sources", num_sources) < self.size or sources is not None:
            self.sources = np.random.default_rng(0).permutation(self.sources[joined])[:num_sources]

    def __iter__(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for some, latent in self.latent():
            if isinstance(self.reference, Graph):
                true = as_float64(distances_by_id(self.reference, some)[:, : self.size])
            else:
                true = self.reference[some]
            yield from zip(some.tolist(), true, latent, strict=True)

    def latent(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some sources at a time, with their distances in z."""
        step = max(torch.get_num_threads(), 2**20 // self.size)
        for some in np.split(self.sources, range(step, len(self.sources), step)):
            latent = scipy.spatial.distance.cdist(self.z[some], self.z, _SCIPY_NAMES[self.metric])
            if self._graph_of is not None:
                latent[self._graph_of[some, None] != self._graph_of] = np.inf
            yield some, latent


def _rows_and_names(z: Any) -> tuple[Any, list | None]:
    if isinstance(z, Mapping):  # as ``extend`` gives them
        return np.stack([as_float64(row) for row in z.values()]), list(z)
    return (z.z, z.names) if hasattr(z, "length_source") else (z, None)


def _is_distance_matrix(reference: Any, edge_length: EdgeLength) -> bool:
    """A dense square array holds true distances, unless ``edge_length`` makes a graph of it."""
    is_dense = isinstance(reference, np.ndarray) or getattr(reference, "layout", 0) == torch.strided
    return is_dense and is_square(reference) and edge_length in (None, VALUES)


def few_sources(num_nodes: int) -> int:
    """As many sources as give a fair impression in a small part of the time to embed."""
    return int(np.clip(2**20 // num_nodes, 32, 200))


def reached(i: int, true: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` of the other nodes that node i reaches, given its true distances."""
    nodes = np.flatnonzero(np.isfinite(true))
    return nodes[nodes != i][:: -(-len(nodes) // most)]


def as_rows(z: ArrayLike, num_nodes: int, order: np.ndarray | slice = slice(None)) -> np.ndarray:
    z = as_float64(z)[order]
    if z.ndim != 2 or len(z) != num_nodes:
        raise ValueError(
            f"z has shape {list(z.shape)}, but the reference has {num_nodes} nodes. "
            "Give one row per node."
        )
    if not np.isfinite(z).all():
        raise ValueError("z holds NaN or infinite values, so it has no distances to score.")
    return z


def _distance_matrix(reference: Any) -> np.ndarray:
    matrix = as_float64(reference)
    if not (matrix >= 0).all():
        raise ValueError("The reference has negative or NaN distances. Use inf for unreachable.")
    if matrix.diagonal().max() > 1e-2 * matrix.max(where=matrix < np.inf, initial=0):
        raise ValueError(
            "The diagonal of this square reference is not 0, so it holds no distances. Convert "
            "affinities with transforms.AffinityToLength, or points with transforms.KNNGraph."
        )
    first, second = np.nonzero(np.triu(matrix == 0, 1))
    some = slice(None, None, 1 + len(first) // 64)
    own, other = np.nan_to_num(matrix[np.stack([first[some], second[some]])], posinf=0)
    # Two nodes at distance 0 are equally far from each of the others.
    if (np.abs(own - other).sum(1) > 1e-2 * own.sum(1)).any():
        raise ValueError(
            "The zeros of this square reference cannot be distances, so it seems to be an "
            "adjacency matrix. Pass edge_length='hops' to count its edges, edge_length='walk' if "
            "its entries are affinities, or scipy.sparse.csr_array(matrix) with "
            "edge_length='values' if they are lengths."
        )
    return matrix
