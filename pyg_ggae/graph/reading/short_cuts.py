"""Finds the edges of a k-NN graph that jump between two layers of a folded shape."""

import numpy as np
import scipy

from pyg_ggae._jit import compiled_bare, in_threads

_BACKBONE = 5  # of each point's nearest, whose edges are trusted
_DETOUR = 4  # an edge is a short cut if trusted ones have no path within so many of its lengths
_MOST_REACHED = 2048  # by a search. In many dimensions a detour covers more, and the edge stays


def are_short_cuts(near: np.ndarray, length: np.ndarray) -> np.ndarray:
    """For the ``[N, k]`` edges from distinct points to their nearest, from near to far.

    The first of each are the backbone, with a spanning tree so that no component falls apart.
    """
    size, length = len(near), length.astype(np.float64) + 1e-300  # scipy drops edges of length 0

    def matrix(kept: np.ndarray) -> "scipy.sparse.csr_array":
        ptr = np.append(0, kept.sum(1).cumsum()).astype(np.int32)
        return scipy.sparse.csr_array(
            (length[kept], near[kept].astype(np.int32), ptr), (size, size)
        )

    is_trusted = np.broadcast_to(np.arange(near.shape[1]) < _BACKBONE, near.shape)
    backbone = matrix(is_trusted)
    count, piece = scipy.sparse.csgraph.connected_components(backbone, directed=False)
    if count > 1:
        joining = matrix(is_trusted | (piece[near] != piece[:, None]))
        backbone = backbone.maximum(scipy.sparse.csgraph.minimum_spanning_tree(joining))
    backbone = scipy.sparse.csr_array(backbone.maximum(backbone.T))
    edges, out = (backbone.indptr, backbone.indices, backbone.data), np.zeros(near.shape, bool)

    def work(start: int, stop: int) -> None:
        scratch = np.full(size, np.inf), np.empty(_MOST_REACHED, np.uint32)
        _search(edges, (near, length), *scratch, out, start, stop)

    in_threads(work, size, max(4096, size // 16))
    return out


@compiled_bare
def _search(
    backbone: tuple,
    tested: tuple,
    best: np.ndarray,
    queue: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Bellman and Ford's search from each point, until each edge has a detour or can have none."""
    (ptr, neighbor, step), (near, length) = backbone, tested
    for source in range(start, stop):
        queue[0], best[source], head, tail = source, 0, 0, 1
        last = near.shape[1] - 1  # the longest edge that has no detour yet
        while head < tail and last >= _BACKBONE:
            u, limit = queue[head], _DETOUR * length[source, last]
            if tail + ptr[u + 1] - ptr[u] >= len(queue):
                break
            head += 1
            for e in range(np.uint64(ptr[u]), np.uint64(ptr[u + 1])):
                v, offer = np.uint32(neighbor[e]), best[u] + step[e]
                is_better = (offer < best[v]) & (offer <= limit)
                queue[tail], best[v] = v, offer if is_better else best[v]
                tail += is_better
            while last >= _BACKBONE and best[near[source, last]] <= _DETOUR * length[source, last]:
                last -= 1
        for a in range(_BACKBONE, last + 1 if head == tail else 0):
            out[source, a] = best[near[source, a]] > _DETOUR * length[source, a]
        for v in queue[:tail]:
            best[v] = np.inf
