"""Each node's nearest in the map, in linear time and in any dimension.

The lists are approximate, and improve with each update. Candidates are the nodes in the same leaf
of a random projection tree (Dasgupta and Freund, 2008), and the neighbours of neighbours, as in
NN-descent (Dong, Charikar and Li, 2011).
"""

from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled_simd, in_threads, scramble, unrolled
from pyg_ggae.graph.landmarks.stress import squared_gap

WATCHED = 20  # the ten nearest stay among so many between two updates
_LEAF = 32  # the most nodes in a leaf; above WATCHED, so that one leaf can fill a list
_ASKED = 4  # neighbours whose lists a node reads in an update


class _Leaves(NamedTuple):
    order: np.ndarray  # the nodes, leaf by leaf
    cuts: np.ndarray  # where each leaf begins
    seed: int  # of this tree


def updated(z: np.ndarray, lists: np.ndarray, bounds: np.ndarray, seed: int) -> np.ndarray:
    """Better int32 ``[N, 20]`` lists, from near to far and within the components ``bounds``.

    ``lists`` may have any width. Short rows are padded with their own node.
    """
    axes, out = unrolled(z), np.empty((len(z), WATCHED), np.int32)
    order, cuts = _split(z, axes, bounds, seed)
    leaves = _Leaves(order, cuts, seed)
    in_threads(lambda a, b: _update(z, axes, lists, leaves, out, a, b), len(cuts) - 1, 512)
    return out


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
def _update(
    z: np.ndarray,
    axes: tuple[int, ...],
    lists: np.ndarray,
    leaves: _Leaves,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    order, cuts, seed = leaves
    dim, width = (len(axes) - 1) or z.shape[1], lists.shape[1]
    offered = np.empty(_LEAF + (1 + _ASKED) * width, np.uint32)
    least = np.empty(WATCHED, np.float32)
    for leaf in range(start, stop):
        for i in order[cuts[leaf] : cuts[leaf + 1]]:
            count, code = 0, scramble(seed, np.int64(i))
            for asked in range(1 + _ASKED):
                owner = lists[i, (code + asked * width // _ASKED) % width] if asked else np.int32(i)
                for a in range(width):
                    offered[count + a] = lists[owner, a]
                count += width
            for at in range(cuts[leaf], cuts[leaf + 1]):
                offered[count] = order[at]
                count += 1
            for a in range(WATCHED):
                out[i, a], least[a] = i, np.inf
            for b in range(count):
                j = offered[b]
                squared = squared_gap(z, dim, i, j)
                if squared < least[WATCHED - 1] and j != i:
                    known = False
                    for a in range(WATCHED):
                        known |= out[i, a] == np.int32(j)
                    if not known:
                        at = WATCHED - 1
                        while at and least[at - 1] > squared:
                            least[at], out[i, at] = least[at - 1], out[i, at - 1]
                            at -= 1
                        least[at], out[i, at] = squared, j
