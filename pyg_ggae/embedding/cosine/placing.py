"""Places new nodes among finished unit vectors: by their codes, or by their edges."""

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad
from torch_geometric.data import Data

from pyg_ggae.embedding.cosine.coordinates import least_used_direction, unit_vectors
from pyg_ggae.embedding.queries import nearest_by_angle
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import ROUNDS, SparseMatrix, adjacency, mixed

# A voter whose cosine is lower by this much counts 1/e as much, so that only the nearest few do.
_VOTE_TEMPERATURE, _VOTERS = 0.02, 16


def by_vote(codes: Tensor, z: Tensor) -> Tensor:
    """Unit ``codes``, each moved halfway to its nearest rows of ``z``.

    Those rows have seen their neighbourhoods, so they stand in for the one that a new node lacks.
    """
    cosine, nearest = nearest_by_angle(codes, z, min(_VOTERS, len(z)))
    weights = (cosine / _VOTE_TEMPERATURE).softmax(1)
    votes = embedding_bag(nearest, z, mode="sum", per_sample_weights=weights)
    return normalize(codes + normalize(votes))


def by_edges(z: Tensor, is_old: np.ndarray, graph: Graph, codes: Tensor | None) -> Tensor:
    """Unit vectors for all of ``graph``, given those of its first nodes, of which some are old.

    The others go through the rounds of propagation, from their ``codes`` if they have features.
    """
    old, has_edges = np.pad(is_old, (0, graph.num_nodes - len(z))), np.diff(graph.ptr) > 0
    new = ~old & (has_edges[graph.bfs_id] | (np.arange(graph.num_nodes) >= len(z)))
    out = pad(z, (0, 0, 0, graph.num_nodes - len(z)))
    if codes is None:
        new, own = _start_from_edges(out, old, new, graph), torch.zeros(z.size(1))
    else:
        out[new] = own = codes[new]
    matrix = SparseMatrix(adjacency(graph)[np.flatnonzero(new)], "cpu")
    for _ in range(ROUNDS if new.any() else 0):
        out[new] = mixed(matrix.times(out), own)
    return out


def _start_from_edges(out: Tensor, old: np.ndarray, new: np.ndarray, graph: Graph) -> np.ndarray:
    """Starts new nodes at their nearest old one, and says which have one. It embeds the rest."""
    size = graph.num_nodes
    hops = scipy.sparse.csr_array(
        (np.ones(len(graph.neighbor)), graph.neighbor, graph.ptr.astype(np.int32)), (size, size)
    )
    options = {"indices": graph.bfs_id[old], "min_only": True, "return_predecessors": True}
    nearest = scipy.sparse.csgraph.dijkstra(hops, **options)[2][graph.bfs_id]
    joined, apart = new & (nearest >= 0), new & (nearest < 0)
    out[joined] = out[graph.node[nearest[joined]]]

    index, length = graph.edges()
    inside, nodes = apart[index[0]], np.flatnonzero(apart)
    if inside.any():
        ends = torch.from_numpy(np.searchsorted(nodes, index[:, inside]))
        part = Data(edge_index=ends, edge_length=length[inside], num_nodes=len(nodes))
        out[apart] = unit_vectors(Geodesics(part, k="degree"), out.size(1))
    out[apart & (np.diff(graph.ptr) == 0)[graph.bfs_id]] = least_used_direction(out[old])
    return joined
