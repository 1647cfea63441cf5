"""The upright squares of dSprites, drawn by rule."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae.datasets.base import GeometryDataset, Transform, part_of
from pyg_ggae.transforms import KNNGraph

_DRAWN = 2709  # as many as the paper's splits hold together


class DSprites(GeometryDataset):
    """White squares of 6 sizes at 32 × 32 positions, less a hole in the middle.

    The images, ``x`` of shape ``[N, 1, 64, 64]``, match those of dSprites (Matthey et al., 2017).
    ``chart`` holds the size and the position. The graph joins each square to its 15 nearest in grid
    steps. The splits hold 1,935, 387 and 387 squares and, unlike the paper's, share none.

    Args:
        split: ``"train"``, ``"val"`` or ``"test"``.
        norm: The norm of the edge lengths: 2 to match the true distances, or the paper's 1.
        seed: Chooses the squares.
    """

    def __init__(
        self, *, split: str = "train", norm: int = 2, seed: int = 0, transform: Transform = None
    ) -> None:
        super().__init__(None, transform)
        if norm not in (1, 2):
            raise ValueError(f"norm must be 1 or 2, not {norm!r}.")
        grid = torch.cartesian_prod(torch.arange(5, 11), torch.arange(32), torch.arange(32))
        grid = grid[((grid[:, 1:] < 11) | (grid[:, 1:] > 20)).any(1)]
        order = torch.randperm(len(grid), generator=torch.Generator().manual_seed(seed))
        grid = grid[part_of(order[:_DRAWN], split)].double()
        chart = grid / torch.tensor([10, 31, 31])
        edge_index = KNNGraph(15)(Data(x=grid)).edge_index
        length = (chart[edge_index[0]] - chart[edge_index[1]]).norm(norm, dim=1).float()
        self._hold(Data(draw_squares(chart), edge_index, edge_length=length, chart=chart.float()))


def draw_squares(chart: Tensor) -> Tensor:
    """A pixel is lit if its centre lies in the square of side 19.2·size around 16 + 32·position."""
    offset = torch.arange(64) + 0.5 - (16 + 32 * chart[:, 1:, None])
    inside = offset.abs() < 9.6 * chart[:, :1, None]
    return (inside[:, None, 1, :, None] & inside[:, None, 0, None, :]).float()
