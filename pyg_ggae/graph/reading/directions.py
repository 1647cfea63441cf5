"""Notices a graph whose edges have directions, which everything else here ignores."""

import numpy as np

from pyg_ggae.graph.reading.read import Edges
from pyg_ggae.typing import PyGData

_MOST_COMPARED = 2**19  # edges; of a larger graph, those of a sample of the pairs are compared
_ROUNDING = 1e-3  # the relative difference up to which two lengths count as equal


def is_directed(data: PyGData, edges: Edges) -> bool:
    """Whether some edges are one-way, or differ in length by direction.

    A list that gives no edge in both directions is undirected, unless its type says otherwise.
    """
    declared = getattr(data, "has_directions", None)
    if declared is False or "face" in data:
        return False
    (first, second), length = edges.ends, edges.length
    if (step := 1 << (len(length) // _MOST_COMPARED).bit_length()) > 1:
        code = (first * second + first + second) * 0x9E3779B1 >> 20  # the same in both directions
        some = np.flatnonzero(code & (step - 1) == 0)
        first, second, length = first[some], second[some], length[some]
    is_edge = (first != second) & (length < np.inf)
    first, second, length = first[is_edge], second[is_edge], length[is_edge]
    pair = np.minimum(first, second) * edges.num_nodes + np.maximum(first, second)
    pairs, which = np.unique(pair, return_inverse=True)
    least = np.full(2 * len(pairs), np.inf, np.float32)
    np.minimum.at(least, 2 * which + (first > second), length)
    there, back = least.reshape(-1, 2).T
    is_two_way = np.maximum(there, back) < np.inf
    is_alike = np.isclose(there, back, _ROUNDING, 0)
    return bool((declared or is_two_way.any()) and not is_alike.all())
