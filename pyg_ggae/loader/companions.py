"""Chooses the nodes that join the anchors of a batch, so that the loss finds pairs in it."""

import math
from itertools import accumulate, pairwise

import numpy as np
from torch import Tensor

from pyg_ggae.graph.reading.ids import as_mask
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.typing import Kind

_FAR = 2  # random companions; with their anchor they span a triangle, the least that has a shape
_FEWEST = 8  # companions in a batch; one or two pairs fit some scale of any z, and teach nothing


class Companions:
    """Draws nodes near each anchor, by their weight in the kernel and without replacement.

    The global term also needs distant pairs within a component. In a connected graph the anchors
    give those. In one of several large components, an anchor also brings random nodes of its own.
    """

    def __init__(
        self,
        geodesics: Geodesics,
        count: int,
        share: float,
        counts: dict[Kind, int],
        allowed: Tensor | None,
    ) -> None:
        """``counts`` are the sizes of the node types in the table, under the batches' keys."""
        self.ids = dict(zip(counts, pairwise(accumulate(counts.values(), initial=0)), strict=True))
        self.index, self.distance, self.spacing = geodesics.as_arrays()
        self.share = share
        self.allowed = None if allowed is None else as_mask(allowed, geodesics.num_nodes).numpy()
        self.component = geodesics.component.numpy(force=True)
        self.size = geodesics.component_size.numpy(force=True)
        scattered = self.size.max() < 0.9 * self.size[self.size > count + 1].sum()
        self.num_far = min(_FAR, (count + 1) // 2) if scattered else 0
        self.num_near = max(1, count - self.num_far)
        if self.num_far:
            self.members = np.argsort(self.component, kind="stable")
            self.start = self.size.cumsum() - self.size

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
        return min(self._num_bringing(num_anchors), num_anchors) * (self.num_near + self.num_far)

    def _num_bringing(self, num_anchors: int) -> int:
        return math.ceil(self.share and max(self.share * num_anchors, _FEWEST / self.num_near))

    def _draw(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count = self._num_bringing(len(anchors))
        if count < len(anchors):
            anchors = random.choice(anchors, count, replace=False)
        # The least of δ²/h − Gumbel noise are a draw in proportion to exp(−δ²/h).
        ratio = self.distance[anchors] / self.spacing[anchors, None].astype(np.float64)
        order = (ratio**2 - random.gumbel(size=ratio.shape)).argsort(1)
        chosen = self.index[anchors[:, None], order[:, : self.num_near]]
        if self.num_far:
            part = self.component[anchors, None]
            offset = random.integers(self.size[part], size=(len(anchors), self.num_far))
            chosen = np.hstack([chosen, self.members[self.start[part] + offset]])
        return chosen.ravel().astype(np.int64)
