"""An embedding whose largest difference is the length of the shortest path.

Under the maximum norm, a node's distances to a few landmarks are already an embedding that never
overstates a distance (Fréchet, 1910). From there, steps of gradient descent lower the mean relative
error, as in Taha et al. (2024). The gradient of a maximum reaches one axis only, and soon stalls.
Here it reaches all the axes that are nearly the largest, within a band that narrows step by step.
"""

from typing import NamedTuple

import numpy as np

from pyg_ggae._jit import aligned_zeros, compiled_bare, in_threads, scramble
from pyg_ggae._linalg import relative_errors
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.stress import FreeNodes, LandmarkTable

_PAIRS, _NEAR_PAIRS = 128, 8  # of a node in a step; those that are not near are with landmarks
_TILE = 64  # nodes that meet the same landmarks
_NEAR_WEIGHT = 0.2  # more would trade the error of far pairs for that of near ones
_SHORTEST = 0.02  # in mean distances; the error of a shorter pair counts as if it were this long
_MOMENTUM, _MEMORY = 0.8, 0.95  # of a node's gradient and of its squared norm, as in Adam
_BAND = 1.0, 0.001  # of the axes that share the gradient, relative to the largest: first and last
_HUBER = 0.5, 0.003  # the relative error beyond which the gradient no longer grows, likewise
_RATE_BY_ERROR = 8  # the first rate, as a multiple of the starting relative error
_LANDING = 6  # in this part of the steps, the last, the rate falls to the scale of near pairs
_CANDIDATES, _JUDGED_PAIRS = 512, 8000  # from which, and on which, the first axes are chosen


def landmark_count(graph: Graph) -> int:
    """As many as 512 MB hold, from 128 to 2,048. With few, ``z`` is true towards those only."""
    return int(np.clip(2**27 // max(graph.num_nodes, 1), _PAIRS, 2048))


def step_count(graph: Graph, dim: int) -> int:
    """Up to 1,500: as many as about ten seconds allow, but 180 as long as two minutes do."""
    numbers = max(graph.num_joined, 1) * dim
    return int(np.clip(max(2**28 // numbers, min(180, 2**32 // numbers)), 40, 1500))


def landmark_distances(far: LandmarkTable, dim: int) -> np.ndarray:
    """``[rows, dim]`` distances to those landmarks of each component that bound the paths best."""
    counts = np.diff(far.ptr)
    chosen = np.arange(dim) * counts[:, None] // dim
    for large in np.flatnonzero(counts > max(2 * dim, _PAIRS)).tolist():
        chosen[large] = _best_landmarks(far, large, dim)
    part = np.arange(len(counts)).repeat(np.diff(far.bounds))
    rows = np.arange(len(part))
    z = np.stack([far.distance[axis[part], rows] for axis in chosen.T], axis=1)
    return np.nan_to_num(z, posinf=0) / np.float32(far.unit)  # a lone node has no landmark


def _best_landmarks(far: LandmarkTable, part: int, dim: int) -> list[int]:
    """Each in turn is the one that most raises the lower bounds of some random pairs."""
    random, count = np.random.default_rng(0), far.ptr[part + 1] - far.ptr[part]
    first = random.integers(far.bounds[part], far.bounds[part + 1], _JUDGED_PAIRS)
    row = random.integers(count, size=_JUDGED_PAIRS)
    true, stride = far.distance[row, first], -(-count // max(_CANDIDATES, 2 * dim))
    candidates = far.distance[:count:stride]
    bound = np.abs(candidates[:, first] - candidates[:, far.landmark[far.ptr[part] + row]])
    share, best, chosen = bound / np.where(true > 0, true, np.inf), np.zeros_like(true), []
    for _ in range(dim):
        chosen.append(int(np.maximum(share, best).sum(1).argmax()))
        best = np.maximum(best, share[chosen[-1]])
    return [stride * candidate for candidate in chosen]


def first_rate(z: np.ndarray, far: LandmarkTable, steps: int) -> float:
    """The length of the first moves from the start ``z``, in mean distances.

    It grows with the starting error, so that a poor start leaves its local minimum and a good one
    is kept. It is capped in a short run, which has no time to settle after long moves.
    """
    counts = np.diff(far.ptr)
    part = np.arange(len(counts)).repeat(np.diff(far.bounds))
    random = np.random.default_rng(0)
    rows = random.choice(np.flatnonzero(counts[part]), _JUDGED_PAIRS)
    drawn = random.integers(counts[part[rows]])
    true = far.distance[drawn, rows] / far.unit
    found = np.abs(z[rows] - z[far.landmark[far.ptr[part[rows]] + drawn]]).max(1)
    error = relative_errors(true, found).mean()
    return float(min(_RATE_BY_ERROR * error, max(steps / 1000, 0.18) ** 1.5, 1.5))


class _Settings(NamedTuple):
    """Those of one step."""

    mean: np.ndarray  # [C] the mean distance in each component, or 0 if it is to stay
    seed: int
    step: int
    rate: float  # the length of a move, in mean distances
    band: float
    huber: float


class _Scratch(NamedTuple):
    others: np.ndarray  # [n, pairs] the other ends of a node's pairs
    pulls: np.ndarray  # [n, pairs] each axis's share of a pair's gradient, signed and unnormalised
    true: np.ndarray  # [tile, pairs] the lengths of the paths
    sums: np.ndarray  # [3, pairs]


class MaxNormSteps:
    """Moves the ``free`` rows of ``z`` in place, at first by ``rate`` mean distances.

    The band and the Huber limit ``start`` this far along their way.

    Attributes:
        velocity: ``[nodes, n + 1]``, the running mean of each gradient, and of its squared norm.
    """

    def __init__(
        self, z: np.ndarray, free: FreeNodes, rate: float, start: float, seed: int
    ) -> None:
        self.z, self._free, self._rate, self._start, self._seed = z, free, rate, start, seed
        nodes, _, far = free
        self.velocity = np.zeros((len(nodes), z.shape[1] + 1), np.float32)
        some = far.distance[:: -(-len(far.distance) // 16)]
        sums = [
            np.add.reduceat(v.sum(0), far.bounds[:-1])
            for v in (np.nan_to_num(some, posinf=0), some < np.inf)
        ]
        self._mean = (sums[0] / np.maximum(sums[1], 1) / far.unit).astype(np.float32)
        # A component with an axis for each of its nodes is exact as it starts.
        self._mean[np.diff(far.ptr) <= z.shape[1] * (len(nodes) == len(z))] = 0

    def step(self, step: int, total: int) -> None:
        left = 1 - step / total
        done = 1 - (1 - self._start) * left
        band, huber = (first * (last / first) ** done for first, last in (_BAND, _HUBER))
        rate = self._rate * left**2 * min(_LANDING * left, 1)
        settings = _Settings(self._mean, self._seed, step, rate, band, huber)
        moves, dim = np.zeros_like(self.velocity[:, 1:]), self.z.shape[1]
        task = self.z, self._free, settings, self.velocity

        def work(low: int, high: int) -> None:
            memory = aligned_zeros((2 * dim + _TILE + 3, _PAIRS), self.z.dtype)
            scratch = _Scratch(*np.split(memory, [dim, 2 * dim, 2 * dim + _TILE]))
            _find_moves(*task, scratch, (low, high), moves)

        in_threads(work, len(moves), 32 * _TILE)
        self.z[slice(None) if len(moves) == len(self.z) else self._free.nodes] += moves


@compiled_bare
def _find_moves(
    z: np.ndarray,
    free: FreeNodes,
    settings: _Settings,
    velocity: np.ndarray,
    scratch: _Scratch,
    rows: tuple[int, int],
    out: np.ndarray,
) -> None:
    """Writes the moves of the ``rows``."""
    nodes, near, far = free
    start, stop = rows
    others, true, mean = scratch.others, scratch.true, settings.mean
    dim, drawn, k = z.shape[1], _PAIRS - _NEAR_PAIRS, near.node.shape[1]
    while start < stop:
        part = np.searchsorted(far.bounds, start, "right") - 1
        size = min(_TILE, stop - start, far.bounds[part + 1] - start)
        first, count = far.ptr[part], far.ptr[part + 1] - far.ptr[part]
        code, scale = scramble(scramble(settings.seed, settings.step), start), 1 / far.unit
        for a in range(drawn if mean[part] else 0):  # one from each run of the landmarks
            r = (a * count + scramble(code, a) % count) // drawn
            for c in range(dim):
                others[c, a] = z[far.landmark[first + r], c]
            for t in range(size):
                true[t, a] = far.distance[r, start + t] * scale
        for t in range(size if mean[part] else 0):
            row = start + t
            for a in range(_NEAR_PAIRS):
                column = (settings.step + a * k // _NEAR_PAIRS) % k
                true[t, drawn + a], j = near.distance[row, column], near.node[row, column]
                for c in range(dim):
                    others[c, drawn + a] = z[j, c]
            _gradient(z, nodes[row], t, mean[part], settings, scratch, out, row)
            norm = np.float32(0)
            for c in range(dim):
                norm += out[row, c] * out[row, c]
            if velocity[row, dim] > 0:
                norm = np.float32(_MEMORY * velocity[row, dim] + (1 - _MEMORY) * norm)
            velocity[row, dim] = norm
            factor = np.float32(-settings.rate * mean[part] / np.sqrt(norm) if norm > 0 else 0)
            for c in range(dim):
                velocity[row, c] += np.float32(1 - _MOMENTUM) * (out[row, c] - velocity[row, c])
                out[row, c] = factor * velocity[row, c]
        start += size


@compiled_bare
def _gradient(
    z: np.ndarray,
    i: int,
    t: int,
    mean: float,
    settings: _Settings,
    scratch: _Scratch,
    out: np.ndarray,
    row: int,
) -> None:
    """Writes that of node i's relative errors, over the pairs in ``scratch``, to ``out[row]``."""
    others, pulls, true, sums = scratch
    largest, total, factor, pairs = 0, 1, 2, others.shape[1]  # the rows of sums
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-20)
    steep, strict = np.float32(1 / settings.band), np.float32(1 / settings.huber)
    for a in range(pairs):
        sums[largest, a] = sums[total, a] = tiny
    for c in range(z.shape[1]):
        own = z[i, c]
        for a in range(pairs):
            gap, most = abs(own - others[c, a]), sums[largest, a]
            sums[largest, a] = gap if gap > most else most
    for a in range(pairs):
        sums[factor, a] = steep / sums[largest, a]
    for c in range(z.shape[1]):
        own = z[i, c]
        for a in range(pairs):
            step = own - others[c, a]
            share = one - steep + abs(step) * sums[factor, a]
            share = share * share if share > zero else zero
            sums[total, a] += share
            pulls[c, a] = np.copysign(share, step)
    for a in range(pairs):
        length = true[t, a]
        slope = max(-one, min((sums[largest, a] / length - one) * strict, one))
        weight = one if a < _PAIRS - _NEAR_PAIRS else np.float32(_NEAR_WEIGHT)
        slope *= weight / ((length / mean + np.float32(_SHORTEST)) * sums[total, a])
        sums[factor, a] = slope if (length > zero) & (sums[largest, a] > tiny) else zero
    for c in range(z.shape[1]):
        pull = zero
        for a in range(pairs):
            pull += sums[factor, a] * pulls[c, a]
        out[row, c] = pull
