"""Each node's nearest in the embedding, in linear time and in any dimension.

The lists are approximate, and improve with each call. Candidates are the nodes in the same leaf
of a random projection tree (Dasgupta and Freund, 2008), and the neighbours of neighbours, as in
NN-descent (Dong, Charikar and Li, 2011).
"""

from functools import partial

import numpy as np
import torch

from pyg_ggae._jit import compiled_simd, in_threads, scramble, unrolled
from pyg_ggae._linalg import top_k
from pyg_ggae.graph.stress import squared_gap

NUM_CANDIDATES = 20  # the ten nearest stay among so many between two refinements
_LEAF = 32  # the most nodes in a leaf; enough for one leaf to fill a list
_ASKED = 4  # neighbours whose lists a node reads in a refinement


def refine_knn(z: np.ndarray, knn_index: np.ndarray, bounds: np.ndarray, seed: int) -> np.ndarray:
    """Better int32 ``[N, 20]`` lists, from near to far and within the components ``bounds``.

    ``knn_index`` may have any width. Short rows are padded with their own node.
    """
    axes, out = unrolled(z), np.empty((len(z), NUM_CANDIDATES), np.int32)
    order, cuts = _split(z, axes, bounds, seed)
    in_threads(partial(_refine, z, axes, knn_index, (order, cuts, seed), out), len(cuts) - 1, 512)
    return out


def exact_knn(z: np.ndarray, nodes: np.ndarray, component: np.ndarray) -> np.ndarray:
    """The same lists for a few ``nodes``, which are compared with all."""
    points, labels, own = map(torch.from_numpy, (z, component, nodes))

    def gaps(rows: slice) -> torch.Tensor:
        found = torch.cdist(points[own[rows]], points, compute_mode="donot_use_mm_for_euclid_dist")
        return found.masked_fill_(labels[own[rows], None] != labels, torch.inf)

    least, nearest = top_k(gaps, (len(own), len(z)), NUM_CANDIDATES + 1)
    return torch.where(least.isfinite(), nearest, own[:, None])[:, 1:].int().contiguous().numpy()


@compiled_simd
def _split(
    z: np.ndarray, axes: tuple[int, ...], bounds: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes leaf by leaf, and where each leaf begins."""
    dim = (len(axes) - 1) or z.shape[1]
    order, is_cut = np.arange(len(z)).astype(np.uint32), np.zeros(len(z) + 1, np.bool_)
    for bound in bounds:
        is_cut[bound] = True
    start = 0
    stop = bounds[1]
    while start < len(z):
        if stop - start <= _LEAF:
            start, stop = stop, stop + 1
            while stop < len(z) and not is_cut[stop]:
                stop += 1
            continue
        code = scramble(seed, start * len(z) + stop)
        p, q = order[start + code % (stop - start)], order[start + (code >> 32) % (stop - start)]
        middle = start
        for at in range(start, stop):  # those nearer to p come first
            i = order[at]
            order[at], order[middle] = order[middle], i
            middle += squared_gap(z, dim, i, p) < squared_gap(z, dim, i, q)
        stop = middle if start < middle < stop else (start + stop) // 2
        is_cut[stop] = True
    return order, np.nonzero(is_cut)[0]


@compiled_simd
def _refine(
    z: np.ndarray,
    axes: tuple[int, ...],
    knn_index: np.ndarray,
    tree: tuple[np.ndarray, np.ndarray, int],
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Writes the lists of some leaves of the ``tree``: the result of ``_split``, and its seed."""
    order, cuts, seed = tree
    dim, width = (len(axes) - 1) or z.shape[1], knn_index.shape[1]
    offered = np.empty(_LEAF + (1 + _ASKED) * width, np.uint32)
    least = np.empty(NUM_CANDIDATES, np.float32)
    for leaf in range(start, stop):
        for i in order[cuts[leaf] : cuts[leaf + 1]]:
            count, code = 0, scramble(seed, np.int64(i))
            for asked in range(1 + _ASKED):
                column = (code + asked * width // _ASKED) % width
                owner = knn_index[i, column] if asked else np.int32(i)
                for a in range(width):
                    offered[count + a] = knn_index[owner, a]
                count += width
            for at in range(cuts[leaf], cuts[leaf + 1]):
                offered[count] = order[at]
                count += 1
            for a in range(NUM_CANDIDATES):
                out[i, a], least[a] = i, np.inf
            for b in range(count):
                j = offered[b]
                squared = squared_gap(z, dim, i, j)
                if squared < least[NUM_CANDIDATES - 1] and j != i:
                    known = False
                    for a in range(NUM_CANDIDATES):
                        known |= out[i, a] == np.int32(j)
                    if not known:
                        at = NUM_CANDIDATES - 1
                        while at and least[at - 1] > squared:
                            least[at], out[i, at] = least[at - 1], out[i, at - 1]
                            at -= 1
                        least[at], out[i, at] = squared, j
