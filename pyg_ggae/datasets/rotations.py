"""Objects that turn full circle. Each is a cycle of unit edges, with no edge to any other."""

import hashlib
from pathlib import Path

import scipy
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae._archive import PathLike
from pyg_ggae.datasets.base import GeometryDataset, Transform, download, part_of, split_number
from pyg_ggae.datasets.mnist import FromMNIST


class _Cycles(GeometryDataset):
    def _hold_cycles(self, frames: Tensor) -> None:
        """Takes ``[sequences, period, ...]`` images."""
        self.period = frames.size(1)
        nodes = torch.arange(frames.shape[:2].numel()).view(-1, self.period)
        index = torch.stack([nodes.flatten(), nodes.roll(-1, 1).flatten()])
        data = Data(frames.flatten(0, 1), torch.cat([index, index.flip(0)], dim=1))
        data.sequence, data.frame = index[0] // self.period, index[0] % self.period
        data.batch = data.sequence  # so that the loss lets the cycles share one region of z
        self._hold(data)

    def _distances(self, data: Data, n_id: Tensor) -> Tensor:
        gap = (data.frame[n_id, None] - data.frame[n_id]).abs().double()
        apart = data.sequence[n_id, None] != data.sequence[n_id]
        return gap.minimum(self.period - gap).masked_fill(apart, torch.inf)


class RotatingMNIST(_Cycles, FromMNIST):
    """Handwritten threes, each in 36 frames 10° apart from a random start, as in Lim et al. (2024).

    ``x`` has shape ``[N, 1, 28, 28]``; ``sequence`` and ``frame`` say which image each node is.

    Args:
        root: The folder whose ``raw`` holds MNIST's four ``.gz`` files, or will after a download.
        split: ``"train"``, ``"val"`` or ``"test"``, of up to 3,642, 728 and 730 different threes.
        num_sequences: Keeps only the split's first so many.
        seed: Chooses the starting angles.
    """

    def __init__(
        self,
        root: PathLike,
        *,
        split: str = "train",
        num_sequences: int | None = None,
        seed: int = 0,
        transform: Transform = None,
    ) -> None:
        if num_sequences is not None:
            _checks.count("num_sequences", num_sequences)
        random = torch.Generator().manual_seed(3 * seed + split_number(split))
        super().__init__(str(root), transform)
        images = part_of(self._digits(3)[0][:5100], split)
        start = torch.rand(len(images), generator=random)[:num_sequences]
        turns = [_rotate(images[:num_sequences], start + step / 36) for step in range(36)]
        self._hold_cycles(torch.stack(turns, dim=1))


def _rotate(images: Tensor, turns: Tensor) -> Tensor:
    """Anticlockwise about the centre, with nearest-neighbour sampling and zero fill."""
    cos, sin = (2 * torch.pi * turns).cos(), (2 * torch.pi * turns).sin()
    matrix = torch.stack([cos, -sin, 0 * cos, sin, cos, 0 * cos], dim=1).view(-1, 2, 3)
    grid = affine_grid(matrix, list(images.shape), align_corners=False)
    return grid_sample(images, grid, mode="nearest", align_corners=False)


class COIL20(_Cycles):
    """Photographs of 20 objects in 72 poses 5° apart (Nene, Nayar and Murase, 1996; for research).

    ``x`` has shape ``[N, 1, 32, 32]``; ``sequence`` and ``frame`` say which image each node is.

    Args:
        root: The folder whose ``raw`` holds ``COIL20.mat``. It is downloaded if missing.
        split: ``"train"``, ``"val"`` or ``"test"``: 14, 2 and 4 different objects.
    """

    url = "https://github.com/jundongl/scikit-feature/raw/master/skfeature/data/COIL20.mat"
    sha256 = "4595ebdda07f47b0eb014fcfaddc22b452f9aed9c1d9261a0d5bc336c1ee1344"

    def __init__(
        self, root: PathLike, *, split: str = "train", transform: Transform = None
    ) -> None:
        super().__init__(str(root), transform)
        path = self.raw_paths[0]
        if hashlib.sha256(Path(path).read_bytes()).hexdigest() != self.sha256:
            raise ValueError(f"{path} is damaged. Delete it to download it again.")
        images = torch.from_numpy(scipy.io.loadmat(path)["X"]).float()
        self._hold_cycles(part_of(images.reshape(20, 72, 1, 32, 32).mT, split).contiguous())

    @property
    def raw_file_names(self) -> list[str]:
        return ["COIL20.mat"]

    def download(self) -> None:
        download(self.url, self.raw_paths[0], self.sha256)
