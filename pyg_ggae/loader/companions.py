"""Chooses the nodes that join the anchors of a batch, so that the loss finds pairs in it."""

import math
from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
from torch import Tensor

from pyg_ggae.graph.reading.ids import as_mask
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.typing import Kind

_FAR = 2  # random companions; with their anchor they span a triangle, the least that has a shape
_FEWEST = 8  # companions in a batch; one or two pairs fit some scale of any z, and teach nothing


class Companions:
    """Draws the pairs of a batch: first nodes from the whole table, and nodes near each of those.

    The first nodes are a stratified sample. The anchors stand for the input nodes, and the rest
    are drawn from the other nodes, in proportion to their number. So a few labelled nodes do not
    narrow what the loss sees, and where all nodes are anchors, none is added.

    Near nodes are drawn by their weight in the kernel, without replacement. The global term also
    needs distant pairs within a component. In a connected graph the first nodes give those. In one
    of several large components, each also brings random nodes of its own.
    """

    def __init__(
        self,
        geodesics: Geodesics,
        count: int,
        share: float,
        counts: dict[Kind, int],
        allowed: Tensor | None,
        inputs: Iterable[tuple[Kind, np.ndarray]],
        batch_size: int,
    ) -> None:
        """``counts`` are the sizes of the node types in the table, under the batches' keys.

        ``inputs`` are all the nodes that may be anchors, with their types.
        """
        self.ids = dict(zip(counts, pairwise(accumulate(counts.values(), initial=0)), strict=True))
        # Tensors, since an array would be left behind when they move to a worker's shared memory.
        self.table = [
            part.cpu() for part in (geodesics.index, geodesics.distance, geodesics.spacing)
        ]
        self.share = share
        self.allowed = (
            None if allowed is None else as_mask(allowed, geodesics.num_nodes).numpy().copy()
        )
        self.component = geodesics.component.numpy(force=True).copy()
        self.size = geodesics.component_size.numpy(force=True).copy()
        scattered = self.size.max() < 0.9 * self.size[self.size > count + 1].sum()
        self.num_far = min(_FAR, (count + 1) // 2) if scattered else 0
        self.num_near = max(1, count - self.num_far)
        if self.num_far:
            self.members = np.argsort(self.component, kind="stable")
            self.start = self.size.cumsum() - self.size
        is_other = geodesics.has_edges.numpy(force=True) & (
            True if self.allowed is None else self.allowed
        )
        total = max(int(is_other.sum()), 1)
        for kind, nodes in inputs:
            if kind in self.ids:
                is_other[slice(*self.ids[kind])][nodes] = False
        self.others = np.flatnonzero(is_other)
        self.input_share = 1 - len(self.others) / total
        wanted = round((1 - self.input_share) * self._num_pairs(batch_size))
        self.num_others = min(wanted, len(self.others))

    def __call__(
        self, anchors: dict[Kind, np.ndarray], random: np.random.Generator
    ) -> dict[Kind, np.ndarray]:
        """The companions of ``anchors``, both by node type."""
        ids = np.hstack([anchors[kind] + first for kind, (first, _) in self.ids.items()])
        chosen = self._draw(ids, random)
        chosen = chosen if self.allowed is None else chosen[self.allowed[chosen]]
        return {kind: chosen[(a <= chosen) & (chosen < b)] - a for kind, (a, b) in self.ids.items()}

    def most(self, num_anchors: int) -> int:
        """A bound on the companions of so many anchors."""
        first = self._num_bringing(num_anchors) + self.num_others
        return self.num_others + first * (self.num_near + self.num_far)

    def _num_pairs(self, size: int) -> int:
        return math.ceil(self.share and max(self.share * size, _FEWEST / self.num_near))

    def _num_bringing(self, num_anchors: int) -> int:
        return min(round(self.input_share * self._num_pairs(num_anchors)), num_anchors)

    def _draw(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count = self._num_bringing(len(anchors))
        if count < len(anchors):
            anchors = random.choice(anchors, count, replace=False)
        others = random.choice(self.others, self.num_others, replace=False)
        first = np.hstack([anchors, others])
        # The least of δ²/h − Gumbel noise are a draw in proportion to exp(−δ²/h).
        index, distance, spacing = (part.numpy() for part in self.table)
        ratio = distance[first] / spacing[first, None].astype(np.float64)
        order = (ratio**2 - random.gumbel(size=ratio.shape)).argsort(1)
        chosen = index[first[:, None], order[:, : self.num_near]]
        if self.num_far:
            part = self.component[first, None]
            offset = random.integers(self.size[part], size=(len(first), self.num_far))
            chosen = np.hstack([chosen, self.members[self.start[part] + offset]])
        return np.hstack([others, chosen.ravel()])
