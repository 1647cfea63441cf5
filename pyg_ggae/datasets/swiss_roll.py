"""The Swiss roll with a hole."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae.datasets.base import GeometryDataset, Transform, split_number
from pyg_ggae.transforms import KNNGraph

_ANGLES = np.array([1.5 * np.pi, 4 * np.pi])


class SwissRoll(GeometryDataset):
    """One graph on points of a rolled-up square with a square hole, as in Lim et al. (2024).

    It is generated, not downloaded. ``x`` holds the points in space, ``chart`` their true flat
    coordinates (arc length and height, each spanning 68.3), and ``edge_index`` and ``edge_length``
    their k-nearest graph.

    Args:
        num_nodes: The number of points, drawn uniformly by area.
        split: ``"train"``, ``"val"`` or ``"test"``. Each is a draw of its own.
        noise: The standard deviation of Gaussian noise added to ``x`` before the graph is built.
        hole: Whether to leave out the middle third of both coordinates.
        k: The number of neighbours that each point chooses.
        seed: Another seed gives other points.
    """

    def __init__(
        self,
        num_nodes: int = 10_000,
        *,
        split: str = "train",
        noise: float = 0.0,
        hole: bool = True,
        k: int = 10,
        seed: int = 0,
        transform: Transform = None,
    ) -> None:
        super().__init__(None, transform)
        x, chart = self.points(num_nodes, split=split, noise=noise, hole=hole, seed=seed)
        self._hold(KNNGraph(k)(Data(x=x, chart=chart)))

    @staticmethod
    def points(
        num_nodes: int, *, split: str = "train", noise: float = 0, hole: bool = True, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """``x`` and ``chart`` alone, without the graph."""
        num_nodes = _checks.count("num_nodes", num_nodes, 2)
        random = np.random.default_rng([seed, split_number(split)])
        unit = random.random((2 * num_nodes + 100, 2))
        if hole:
            unit = unit[(np.abs(unit - 0.5) >= 0.17).any(1)]
        first, last = _arc_length(_ANGLES)
        chart = unit[:num_nodes] * (last - first) + [first, 0]

        angle = np.sqrt(2 * chart[:, 0])
        for _ in range(5):  # Newton's method
            angle -= (_arc_length(angle) - chart[:, 0]) / np.hypot(1, angle)
        x = np.stack([angle * np.cos(angle), angle * np.sin(angle), chart[:, 1]], axis=1)
        x += random.normal(0, _checks.positive("noise", noise, or_zero=True), x.shape)
        return torch.from_numpy(x).float(), torch.from_numpy(chart).float()


def _arc_length(angle: np.ndarray) -> np.ndarray:
    return 0.5 * (angle * np.hypot(1, angle) + np.arcsinh(angle))
