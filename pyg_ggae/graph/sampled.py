"""True and latent distances from a sample of the nodes, for scores and pictures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae.graph.clean import Graph, clean
from pyg_ggae.graph.geodesics import as_ids, check_range
from pyg_ggae.graph.paths import distances_by_id
from pyg_ggae.graph.read import EdgeLength, read_edges

ALL_SOURCES = 3500  # up to this many nodes, every one is a source


class Rows:
    """Yields each source with its true and its latent distances to all nodes."""

    def __init__(
        self,
        z: Tensor | np.ndarray,
        reference: Any,
        num_sources: int | None,
        sources: Tensor | None = None,
        edge_length: EdgeLength = None,
        node_type: str | None = None,
    ) -> None:
        self.reference: np.ndarray | Graph
        if isinstance(reference, (Tensor, np.ndarray)):
            self.reference = _distance_matrix(reference)
            joined = np.isfinite(self.reference).sum(1) > 1
        else:
            graph = as_graph(reference, edge_length, node_type)
            self.reference, joined = graph, np.diff(graph.ptr)[graph.place] > 0
        self.size = len(joined)
        self.z = as_rows(z, self.size)
        if sources is not None:
            joined &= _as_mask(sources, self.size)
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
        step = max(torch.get_num_threads(), 2**22 // self.size)
        for some in np.split(self.sources, range(step, len(self.sources), step)):
            if isinstance(self.reference, Graph):
                true = as_float64(distances_by_id(self.reference, some))
            else:
                true = self.reference[some]
            yield from zip(some.tolist(), true, cdist(self.z[some], self.z), strict=True)


def few_sources(num_nodes: int) -> int:
    """As many sources as give a fair impression in a small part of the time to embed."""
    return int(np.clip(2**20 // num_nodes, 32, 200))


def reached(i: int, true: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` of the other nodes that node i reaches, given its true distances."""
    nodes = np.flatnonzero(np.isfinite(true))
    return nodes[nodes != i][:: -(-len(nodes) // most)]


def as_graph(data: Any, edge_length: EdgeLength, node_type: str | None) -> Graph:
    if isinstance(data, Graph):
        return data
    return clean(read_edges(data, edge_length, node_type)).require_edges()


def as_rows(z: Tensor | np.ndarray, num_nodes: int) -> np.ndarray:
    z = as_float64(z)
    if z.ndim != 2 or len(z) != num_nodes:
        raise ValueError(
            f"z has shape {list(z.shape)}, but the reference has {num_nodes} nodes. "
            "Give one row per node."
        )
    if not np.isfinite(z).all():
        raise ValueError("z holds NaN or infinite values, so it has no distances to score.")
    return z


def _as_mask(sources: Tensor, size: int) -> np.ndarray:
    sources = torch.as_tensor(sources).cpu()
    if sources.dtype == torch.bool and sources.shape == (size,):
        return sources.numpy()
    check_range(as_ids(sources), size)
    return np.isin(np.arange(size), sources.numpy())


def as_float64(values: Tensor | np.ndarray) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, np.float64)


def _distance_matrix(reference: Tensor | np.ndarray) -> np.ndarray:
    matrix = as_float64(reference)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(
            f"A reference matrix must be square, not of shape {list(matrix.shape)}. For true "
            "coordinates, pass torch.cdist(coordinates, coordinates)."
        )
    if not (matrix >= 0).all():
        raise ValueError("The reference has negative or NaN distances. Use inf for unreachable.")
    return matrix
