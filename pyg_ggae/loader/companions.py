"""Chooses the nodes that join the anchors of a batch, so that the loss finds pairs in it."""

import math

import numpy as np

from pyg_ggae.graph.geodesics import Geodesics

_FAR = 2


class Companions:
    """Each anchor's nearest nodes and, in a graph of several parts, a few from afar in its own.

    In one large component the other anchors show the global term its shape. With many, near
    companions alone would show it only short arcs of each.
    """

    def __init__(self, geodesics: Geodesics, count: int, share: float) -> None:
        self.index = geodesics.index.numpy(force=True)
        self.share = share
        self.component = geodesics.component.numpy(force=True)
        self.size = geodesics.component_size.numpy(force=True)
        scattered = self.size.max() < 0.9 * self.size[self.size > count + 1].sum()
        self.num_far = min(_FAR, count // 3) if scattered else 0
        self.num_near = count - self.num_far
        if self.num_far:
            self.members = np.argsort(self.component, kind="stable")
            self.start = self.size.cumsum() - self.size

    def __call__(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.share < 1:
            anchors = random.choice(anchors, math.ceil(self.share * len(anchors)), replace=False)
        chosen = self.index[anchors, : self.num_near]
        if self.num_far:
            part = self.component[anchors, None]
            offset = random.integers(self.size[part], size=(len(anchors), self.num_far))
            chosen = np.hstack([chosen, self.members[self.start[part] + offset]])
        return chosen.ravel().astype(np.int64)
