"""Drawn image sequences of a two-link arm that carries a block."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae.datasets.base import GeometryDataset, Transform, split_number
from pyg_ggae.transforms import KNNGraph

# In pixels, from the image's top left corner.
_SHOULDER, _LINK = (24.0, 58.0), 26.0
_CORNER, _SIDE = (24.0, 18.0), 28.0  # of the square in which the block moves
_FRAMES, _STEP = 20, 0.03  # the step is in sides of that square


class RobotArm(GeometryDataset):
    """An arm moves a small block at even speed along arcs, 20 frames each.

    This is our stand-in for the paper's robot images, which are not public. The arm fills far more
    pixels than the block, so pixel distance is a poor guide to the block's position. ``x`` has
    shape ``[N, 1, 64, 64]``, ``chart`` is that position in the unit square, and ``sequence`` and
    ``frame`` say which image each node is. The graph joins each to its 10 nearest by position.

    Args:
        num_sequences: The number of arcs.
        split: ``"train"``, ``"val"`` or ``"test"``. Each has arcs of its own.
        seed: Chooses the arcs.
    """

    def __init__(
        self,
        num_sequences: int = 150,
        *,
        split: str = "train",
        seed: int = 0,
        transform: Transform = None,
    ) -> None:
        super().__init__(None, transform)
        count = _checks.count("num_sequences", num_sequences)
        random = np.random.default_rng([seed, split_number(split)])
        arcs: list[Tensor] = []
        while len(arcs) < count:
            heading = random.uniform(0, 2 * np.pi) + random.uniform(-0.1, 0.1) * np.arange(_FRAMES)
            steps = _STEP * np.stack([np.cos(heading), np.sin(heading)], axis=1)
            arc = random.random(2) + steps.cumsum(0)
            if arc.min() >= 0 and arc.max() <= 1:
                arcs.append(torch.from_numpy(arc).float())
        nodes = torch.arange(count * _FRAMES)
        data = Data(x=torch.cat([_draw(arc) for arc in arcs]), chart=torch.cat(arcs))
        data.sequence, data.frame = nodes // _FRAMES, nodes % _FRAMES
        self._hold(KNNGraph(10, attr="chart")(data))


def _draw(position: Tensor) -> Tensor:
    hand, shoulder = torch.tensor(_CORNER) + _SIDE * position, torch.tensor(_SHOULDER)
    reach = hand - shoulder
    bulge = (_LINK**2 / reach.square().sum(1, keepdim=True) - 0.25).sqrt()
    elbow = shoulder + reach / 2 + bulge * torch.stack([reach[:, 1], -reach[:, 0]], dim=1)
    pixels = torch.cartesian_prod(torch.arange(64), torch.arange(64)).flip(1) + 0.5

    image = torch.zeros(len(position), 64 * 64)
    for outside, shade in (
        (_to_segment(pixels, shoulder.expand_as(elbow), elbow) - 4, 0.8),
        (_to_segment(pixels, elbow, hand) - 2.5, 0.5),
        ((pixels - hand[:, None]).abs().amax(2) - 2.5, 1.0),
    ):
        image += (0.5 - outside).clamp(0, 1) * (shade - image)  # a ramp of one pixel smooths edges
    return image.view(-1, 1, 64, 64)


def _to_segment(pixels: Tensor, start: Tensor, end: Tensor) -> Tensor:
    offset, along = pixels - start[:, None], (end - start)[:, None]
    share = ((offset * along).sum(2, keepdim=True) / _LINK**2).clamp(0, 1)
    return (offset - share * along).norm(dim=2)
