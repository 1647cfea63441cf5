"""Places new nodes among finished unit vectors: by an encoder's output, or by their edges."""

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from pyg_ggae._linalg import top_k
from pyg_ggae.embedding.cosine.coordinates import least_used_direction, unit_vectors
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import ROUNDS, SparseMatrix, adjacency, mixed
from pyg_ggae.layout.extension import subgraph

# A voter whose cosine is lower by this much counts 1/e as much, so that only the nearest few do.
_VOTE_TEMPERATURE, _VOTERS = 0.02, 16
_BYSTANDERS = 256


def nearest_by_angle(
    rows: Tensor, z: Tensor, k: int, groups: tuple[Tensor, Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """The cosines and the ids of the ``k`` unit rows of ``z`` that are nearest to each unit row.

    Given the ``groups`` of both, each stays within its own, and −1 fills up. All pairs are
    compared, since a tree is no help in many dimensions.
    """

    def cosines(some: slice) -> Tensor:
        cosine = rows[some] @ z.T
        if groups is not None:
            cosine.masked_fill_(groups[0][some, None] != groups[1], -torch.inf)
        return cosine

    cosine, ids = top_k(cosines, (len(rows), len(z)), k, largest=True)
    return cosine, pad(ids.masked_fill_(cosine == -torch.inf, -1), (0, k - ids.size(1)), value=-1)


def by_vote(rows: Tensor, z: Tensor) -> Tensor:
    """Unit ``rows``, each moved halfway to its nearest rows of ``z``.

    Those have seen their neighbourhoods, so they stand in for the one that a new node lacks.
    """
    cosine, nearest = nearest_by_angle(rows, z, min(_VOTERS, len(z)))
    weights = (cosine / _VOTE_TEMPERATURE).softmax(1)
    votes = embedding_bag(nearest, z, mode="sum", per_sample_weights=weights)
    return normalize(rows + normalize(votes))


def by_edges(
    z: Tensor, old: np.ndarray, new: np.ndarray, graph: Graph, output: Tensor | None, seed: int
) -> None:
    """Writes the rows of ``z`` that the mask ``new`` marks, given those that ``old`` marks.

    They go through the rounds of propagation, from the encoder's ``output`` if there is one.
    """
    if output is None:
        new, own = _start_from_edges(z, old, new, graph, seed), torch.zeros(z.size(1))
    else:
        z[new] = own = output[new]
    matrix = SparseMatrix(adjacency(graph)[np.flatnonzero(new)], "cpu")
    for _ in range(ROUNDS if new.any() else 0):
        z[new] = mixed(matrix.times(z), own)


def _start_from_edges(
    z: Tensor, old: np.ndarray, new: np.ndarray, graph: Graph, seed: int
) -> np.ndarray:
    """Starts new nodes at their nearest old one, and says which have one. It embeds the rest."""
    size = graph.num_nodes
    hops = scipy.sparse.csr_array(
        (np.ones(len(graph.neighbor)), graph.neighbor, graph.ptr.astype(np.int32)), (size, size)
    )
    options = {"indices": graph.bfs_id[old], "min_only": True, "return_predecessors": True}
    nearest = scipy.sparse.csgraph.dijkstra(hops, **options)[2][graph.bfs_id]
    joined, apart = new & (nearest >= 0), new & (nearest < 0)
    z[joined] = z[graph.node[nearest[joined]]]
    if (part := subgraph(graph, np.flatnonzero(apart))).num_edges:
        # Lone edges stand in for the rest of the graph, or small pieces would fill the sphere.
        others = part.num_nodes + torch.arange(2 * _BYSTANDERS).view(2, -1)
        part.edge_index = torch.cat([part.edge_index, others], dim=1)
        part.edge_length = pad(part.edge_length, (0, _BYSTANDERS), value=1)
        part.num_nodes += others.numel()
        table = Geodesics(part, k="degree")
        edges = SparseMatrix(adjacency(table.whole_graph), "cpu")
        z[apart] = unit_vectors(table, edges, z.size(1), seed)[: int(apart.sum())]
    z[apart & (np.diff(graph.ptr) == 0)[graph.bfs_id]] = least_used_direction(z[old])
    return joined
