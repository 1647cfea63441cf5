"""Short walks from one node at a time, with bounded work, and the nodes that they favour."""

from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import compiled, compiled_bare

_SHIFT = 21  # leaves a float32's exponent and two more bits, by which values are put into bins


class Walks(NamedTuple):
    """Transition matrices, one below the other in CSR form, and the steps to take on them."""

    ptr: np.ndarray
    neighbor: np.ndarray
    chance: np.ndarray
    steps: np.ndarray  # [steps, 2] the step that each follows (−1 for none), and its matrix
    budget: int  # the most edges that a step reads, of the nodes with the most chance an edge


class Offer(NamedTuple):
    """Which targets a source may get, and how promising they are."""

    known: int  # the matrix whose edges are not new
    node_type: np.ndarray  # [N]
    is_joined: np.ndarray  # [types, types]
    popular: np.ndarray  # [types, N] the targets of each type of source by falling degree, then −1
    alike: np.ndarray  # [N, m] the nodes with the nearest features
    root: np.ndarray  # [N] the root of each degree


@compiled
def walk(
    walks: Walks,
    offer: Offer,
    sources: np.ndarray,
    ptr: np.ndarray,
    count: int,
    targets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes the chance of each step to be at each target, to ``out``.

    Source i has the targets from ``ptr[i]`` to ``ptr[i + 1]``. The first ``count`` of them are
    chosen here, as its most promising new ones, and stay −1 if there are too few.
    """
    size, depth = len(offer.root), len(walks.steps)
    mass, reached = (
        np.zeros((depth + 1, size), np.float32),
        np.empty((depth + 1, size + 1), np.uint32),
    )
    found, is_seen = np.ones(depth + 1, np.int64), np.zeros(size, np.bool_)
    nodes, cost = np.empty(size + 1, np.uint32), np.empty(size, np.int64)
    value, bins = np.empty(size, np.float32), np.empty(2 ** (31 - _SHIFT), np.int64)
    bits = value.view(np.int32)
    for i, source in enumerate(sources):
        reached[-1, 0], mass[-1, source] = source, 1
        for step in range(depth):
            before, first = walks.steps[step, 0], walks.steps[step, 1] * size
            for a in range(found[before]):
                nodes[a] = u = reached[before, a]
                cost[a] = walks.ptr[first + u + 1] - walks.ptr[first + u]
                value[a] = mass[before, u] / max(cost[a], 1)
            taken = _keep_best(nodes, bits, cost, found[before], walks.budget, bins)
            found[step] = _spread(
                walks, first, nodes[:taken], mass[before], mass[step], reached[step]
            )
        if count:
            first = offer.known * size + source
            known = walks.neighbor[walks.ptr[first] : walks.ptr[first + 1]]
            listed = _list_promising(
                offer, source, known, count, mass, reached, found, is_seen, nodes, value
            )
            for a in range(listed):
                cost[a] = 1
            for a in range(_keep_best(nodes, bits, cost, listed, count, bins)):
                targets[ptr[i] + a] = nodes[a]
        for step in range(depth):
            for pair in range(ptr[i], ptr[i + 1]):
                out[pair, step] = mass[step, targets[pair]]
        for step in range(depth + 1):
            for u in reached[step, : found[step]]:
                mass[step, u] = 0


@compiled_bare
def _spread(
    walks: Walks,
    first: int,
    nodes: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    reached: np.ndarray,
) -> int:
    """One step from the ``nodes``. Returns how many it has ``reached``."""
    count = np.uint64(0)
    for u in nodes:
        own = old[u]
        for e in range(np.uint64(walks.ptr[first + u]), np.uint64(walks.ptr[first + u + 1])):
            v = np.uint32(walks.neighbor[e])
            reached[count] = v
            count += np.uint64(new[v] == 0)
            new[v] += own * walks.chance[e] + np.float32(1e-30)  # never 0, or v would come twice
    return int(np.int64(count))


@compiled_bare
def _list_promising(
    offer: Offer,
    source: int,
    known: np.ndarray,
    count: int,
    mass: np.ndarray,
    reached: np.ndarray,
    found: np.ndarray,
    is_seen: np.ndarray,
    nodes: np.ndarray,
    value: np.ndarray,
) -> int:
    """Lists the new targets that are alike, near or popular. Steps 0 to 2 ignore directions."""
    kind, root, listed = offer.node_type[source], offer.root, 0
    for v in known:
        is_seen[v] = True
    is_seen[source] = True

    def add(v: int, factor: float, at: int) -> int:
        if is_seen[v] or not offer.is_joined[kind, offer.node_type[v]]:
            return at
        two, three = mass[1, v] * root[source] * root[source], mass[2, v] * root[source]
        is_seen[v], nodes[at] = True, v
        value[at] = factor * (1 + 10 * two) * (root[v] + 3000 * three)
        return at + 1

    for v in offer.alike[source]:
        listed = add(v, 1e6, listed)
    for step in range(3):
        for u in reached[step, : found[step]]:
            listed = add(u, 1.0, listed)
    for v in offer.popular[kind, : count + len(known) + 1]:
        listed = add(v, 1.0, listed) if v >= 0 else listed
    for v in known:
        is_seen[v] = False
    for u in nodes[:listed]:
        is_seen[u] = False
    is_seen[source] = False
    return listed


@compiled_bare
def _keep_best(
    nodes: np.ndarray, bits: np.ndarray, cost: np.ndarray, size: int, budget: int, bins: np.ndarray
) -> int:
    """Moves to the front the nodes of about the highest values whose costs fit the ``budget``."""
    for b in range(len(bins)):
        bins[b] = 0
    for a in range(size):
        bins[bits[a] >> _SHIFT] += cost[a]
    last, kept = len(bins) - 1, 0
    while last >= 0 and bins[last] <= budget:
        budget, last = budget - bins[last], last - 1
    for a in range(size):
        if bits[a] >> _SHIFT == last and cost[a] <= budget:
            budget -= cost[a]
        elif bits[a] >> _SHIFT <= last:
            continue
        nodes[kept], kept = nodes[a], kept + 1
    return kept


@compiled_bare
def products(left: np.ndarray, right: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Writes the product of the two rows of each of the ``[P, 2]`` pairs."""
    for p in range(len(pairs)):
        i, j, total = np.uint64(pairs[p, 0]), np.uint64(pairs[p, 1]), np.float32(0)
        for c in range(left.shape[1]):
            total += left[i, c] * right[j, c]
        out[p] = total
