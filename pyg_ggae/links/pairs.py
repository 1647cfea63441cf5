"""Describes pairs of nodes by what a graph knows of them: angles, degrees, walks and spectra."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyg_ggae._jit import in_threads
from pyg_ggae._linalg import leading_span
from pyg_ggae.graph.table.propagation import SparseMatrix
from pyg_ggae.links.paths import Offer, Walks, products, walk

_BOTH, _OUT, _IN = range(3)
_STEPS = [(-1, _BOTH), (0, _BOTH), (1, _BOTH)]
# One and two steps in each direction, and then out, in and out, as from a user to a new item.
_DIRECTED_STEPS = [(-1, _OUT), (-1, _IN), (3, _OUT), (3, _IN), (4, _OUT), (4, _IN), (6, _OUT)]
# The edges that a step reads from all nodes together, and the fewest and the most from one.
_WORK, _BUDGET = 2**32, (2**14, 2**21)
_RANK = 64
_PAIRS_AT_ONCE = 2**15  # so that their descriptions stay in the cache


@dataclass
class Pairs:
    """A graph, and what is worked out from it. A file holds the fields."""

    edges: Tensor  # [2, E] each edge once, or if the graph is directed each direction once
    affinity: Tensor  # [E], with a mean of 1
    is_directed: Tensor
    node_type: Tensor  # [N]
    is_joined: Tensor  # [types, types] whether an edge may lead from the one to the other
    x: Tensor  # [N, m] the features' principal components as unit rows; m may be 0
    alike: Tensor  # [N, k] the nodes with the nearest features
    z: Tensor  # the embedding, with zeros for nodes without edges

    def __post_init__(self) -> None:
        size = len(self.z)
        out = scipy.sparse.csr_array((self.affinity.numpy(), self.edges.numpy()), (size, size))
        matrices = [out + out.T, out, out.T] if self.is_directed else [out + out.T]
        stack = scipy.sparse.csr_array(scipy.sparse.vstack(matrices))
        degree = stack.sum(1).astype(np.float32)
        chance = stack.data / degree.repeat(np.diff(stack.indptr))
        steps = np.array(_STEPS + _DIRECTED_STEPS * bool(self.is_directed))
        ids = stack.indptr.astype(np.int64), stack.indices.astype(np.int32)
        self._walks = Walks(*ids, chance, steps, int(np.clip(_WORK // size, *_BUDGET)))
        self.degree = torch.from_numpy(degree).view(-1, size)
        self._by_degree = np.argsort(-self.degree[-1].numpy(), kind="stable")
        component = scipy.sparse.csgraph.connected_components(matrices[0], directed=False)[1]
        self.component = torch.from_numpy(component)
        self._log_size = self.component.bincount().log()[self.component]
        mean = scipy.sparse.csr_array((chance, stack.indices, stack.indptr), stack.shape)[:size]
        self._factors = [
            _low_rank(matrices[0], out if self.is_directed else matrices[0], p) for p in (0, 0.5)
        ]
        around = mean @ self.x.numpy()
        self._around = normalize(torch.from_numpy(around + mean @ around)).numpy()

    def visit(
        self,
        use: Callable[[Tensor], Tensor],
        sources: np.ndarray,
        targets: np.ndarray,
        count: int = 0,
        is_joined: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Pairs as ``[P, 2]``, and what ``use`` makes of each description.

        The ``sources`` are sorted. Each distinct one gets its ``count`` most promising new targets,
        with −1 for any that it lacks, and then its ``targets``, of which −1 is none.
        """
        distinct, own = np.unique(sources, return_inverse=True)
        given = np.flatnonzero(targets >= 0)
        ptr = np.append(0, (np.bincount(own[given], minlength=len(distinct)) + count).cumsum())
        ends = np.full(ptr[-1], -1)
        ends[np.arange(len(given)) + (own[given] + 1) * count] = targets[given]
        pairs, found = np.empty((len(ends), 2), np.int64), dict[int, Tensor]()
        offer = self._offer(self.is_joined if is_joined is None else is_joined)

        def work(start: int, stop: int) -> None:
            cuts, rows = ptr[start : stop + 1] - ptr[start], slice(ptr[start], ptr[stop])
            chances = np.empty((cuts[-1], len(self._walks.steps)), np.float32)
            walk(self._walks, offer, distinct[start:stop], cuts, count, ends[rows], chances)
            pairs[rows, 0], pairs[rows, 1] = distinct[start:stop].repeat(np.diff(cuts)), ends[rows]
            for first in range(0, max(len(chances), 1), _PAIRS_AT_ONCE):
                some = slice(first, first + _PAIRS_AT_ONCE)
                found[rows.start + first] = use(
                    self._describe(pairs[rows][some].clip(0), chances[some])
                )

        in_threads(work, len(distinct), 256)
        return torch.from_numpy(pairs), torch.cat([found[first] for first in sorted(found)])

    def _offer(self, is_joined: Tensor) -> Offer:
        kinds, order = self.node_type.numpy(), self._by_degree
        popular = np.full((len(is_joined), len(order)), -1)
        for own, may_get in zip(popular, is_joined.numpy(), strict=True):
            targets = order[may_get[kinds[order]]]
            own[: len(targets)] = targets
        root = (1 + self.degree[0]).sqrt().numpy()
        return Offer(
            int(self.is_directed), kinds, is_joined.numpy(), popular, self.alike.numpy(), root
        )

    def _describe(self, pairs: np.ndarray, chances: np.ndarray) -> Tensor:
        """The columns begin with the cosine, resource allocation and the two degrees."""

        def cosine(left: np.ndarray, right: np.ndarray) -> Tensor:
            products(left, right, pairs, out := np.empty(len(pairs), np.float32))
            return torch.from_numpy(out)

        (i, j), chance, z = torch.from_numpy(pairs).T, torch.from_numpy(chances).T, self.z.numpy()
        own, other = self.degree[:, i], self.degree[:, j]
        first, second, kinds = own[0], other[0], (self.node_type[i], self.node_type[j])
        if not self.is_directed:  # a pair has one description, whichever end it is seen from
            swaps = (kinds[0] > kinds[1]) | ((kinds[0] == kinds[1]) & (first > second))
            first, second = second.where(swaps, first), first.where(swaps, second)
            kinds = torch.minimum(*kinds), torch.maximum(*kinds)
        three = chance[2] * (own[0] / other[0].clamp(min=1e-9)).sqrt()
        counts = [10 * chance[1] * own[0], first, second, 1000 * three]
        if self.is_directed:
            by_step = own[[_OUT, _OUT, _IN, _IN]] * chance[5:9]
            counts += [*own[1:], *other[1:], *(10 * by_step), 1000 * chance[9]]
        columns = [cosine(z, z), *(part.log1p() for part in counts)]
        columns += [(10 * cosine(*factors)).asinh() for factors in self._factors]
        sizes = self._log_size[i], self._log_size[j]
        columns += [
            self.component[i] == self.component[j],
            torch.minimum(*sizes),
            torch.maximum(*sizes),
        ]
        columns += [chance[4] > 0] if self.is_directed else []
        if self.x.size(1):
            x, around = self.x.numpy(), self._around
            columns += [cosine(x, x), cosine(around, around), cosine(x, around) + cosine(around, x)]
        if self.is_joined.sum() > 2:
            columns += [(kinds[0] == a) & (kinds[1] == b) for a, b in self.is_joined.nonzero()]
        return torch.stack([column.float() for column in columns], dim=1)


def _low_rank(
    both: "scipy.sparse.csr_array", out: "scipy.sparse.csr_array", power: float
) -> list[np.ndarray]:
    """Two factors whose product is near ``out``, within the leading eigenvectors of ``both``.

    For that, rows and columns are divided by this ``power`` of their degrees. With 0 the hubs get
    the most detail, and with a half the communities do.
    """
    scale = torch.from_numpy(both.sum(1).clip(1e-9) ** power).float()[:, None]
    matrices = SparseMatrix(both, "cpu"), SparseMatrix(out, "cpu")

    def times(rows: Tensor, which: int = 0) -> Tensor:
        return matrices[which].times(rows / scale).div_(scale)

    span = leading_span(lambda rows: times(times(rows)), len(scale), _RANK, rounds=2)
    return [(scale * rows).numpy() for rows in (span @ (span.T @ times(span, 1)), span)]
