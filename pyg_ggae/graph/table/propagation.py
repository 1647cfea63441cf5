"""Averages rows over the nodes' neighbourhoods, as APPNP does (Gasteiger et al., 2019)."""

import copy
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from pyg_ggae._devices import send
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.lengths import with_self_loop
from pyg_ggae.graph.table.spacing import NEIGHBORS, spacing

# A node's own row keeps this share in each round, so that far nodes cannot wash it out.
ROUNDS, _OWN_SHARE = 5, 0.3


class SparseMatrix:
    """A sparse matrix on a device. ``embedding_bag`` multiplies faster than ``torch.sparse``."""

    def __init__(self, matrix: "scipy.sparse.csr_array", device: torch.device | str) -> None:
        self.num_rows, self._indptr, self.device = matrix.shape[0], matrix.indptr, device
        self._columns = torch.from_numpy(matrix.indices).to(device)
        self._values = torch.from_numpy(matrix.data).float().to(device)

    def to(self, device: torch.device | str) -> Self:
        moved = copy.copy(self)
        moved.device, moved._columns, moved._values = (
            device,
            self._columns.to(device),
            self._values.to(device),
        )
        return moved

    def times(self, dense: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """The rows from ``start`` to ``stop`` of the product."""
        indptr = self._indptr[start : None if stop is None else stop + 1]
        entries = slice(indptr[0], indptr[-1])
        offsets = send(torch.from_numpy(indptr[:-1] - indptr[0]), self.device)
        weights = self._values[entries].to(dense)
        return embedding_bag(
            self._columns[entries], dense, offsets, mode="sum", per_sample_weights=weights
        )


def adjacency(graph: Graph) -> "scipy.sparse.csr_array":
    """GCN's normalised adjacency by the user's ids, with the kernel of each edge as its affinity.

    The kernel's bandwidth is the product of the spacings at the two ends, measured on their edges.
    """
    degree, column = np.diff(graph.ptr), np.arange(NEIGHBORS, dtype=np.int32)
    shortest = graph.length.take(graph.ptr[:-1, None] + column, mode="clip")
    width = spacing(np.where(column < degree[:, None], shortest, np.inf), graph.length)
    first, second = np.repeat(np.arange(graph.num_nodes, dtype=np.int32), degree), graph.neighbor
    exponent = graph.length / width[first] * (graph.length / width[second])
    affinity = np.exp(-exponent.clip(max=30))  # an outlier keeps its edges, however long
    total = with_self_loop(np.bincount(first, affinity, graph.num_nodes), degree)
    values = np.hstack([affinity / np.sqrt(total[first] * total[second]), 1 / (1 + degree)])
    ends = [np.hstack([graph.node[end], graph.node]) for end in (first, second)]
    return scipy.sparse.csr_array((values.astype(np.float32), ends), (graph.num_nodes,) * 2)


class Averages:
    """A graph's ``adjacency`` as a ``matrix`` on a device, and the plain means that it gives."""

    def __init__(self, graph: Graph, device: torch.device | str) -> None:
        self.matrix, self.num_nodes = SparseMatrix(adjacency(graph), device), graph.num_nodes
        self.degree = np.diff(graph.ptr)[graph.bfs_id]

    def of_neighbors(self, rows: Tensor) -> Tensor:
        """Each node's weighted mean of its neighbours' rows, without its own."""
        own = torch.from_numpy(1 / (1 + self.degree)).to(rows)[:, None]
        total, weight = (self.matrix.times(x) - own * x for x in (rows, torch.ones_like(own)))
        return total.div_(weight.clamp_(min=1e-6))


def unit_rows_(rows: Tensor) -> Tensor:
    """Scales each row to length 1, in place. A row of zeros stays one."""
    return normalize(rows, out=rows, eps=1e-30)


def propagate(matrix: SparseMatrix, own: Tensor, num_centred: int = 0) -> Tensor:
    """The unit rows ``own``, each drawn towards those of its neighbourhood.

    The matrix may have further nodes, which only pass on what they get. If ``num_centred`` nodes
    have rows, their mean is taken off in each round: on a nearly complete graph it would take over.
    """
    size = len(own)
    rows = own = own if size == matrix.num_rows else pad(own, (0, 0, 0, matrix.num_rows - size))
    for _ in range(ROUNDS):
        rows = matrix.times(rows)
        rows = mixed(rows.sub_(rows.sum(0) / num_centred) if num_centred else rows, own)
    return rows[:size]


def mixed(neighbors: Tensor, own: Tensor) -> Tensor:
    """One round's rows, from the sums over the ``neighbors``, which it overwrites."""
    return unit_rows_(unit_rows_(neighbors).lerp_(own, _OWN_SHARE))
