"""MNIST's files, and its threes and eights with a graph that is stretched between the classes."""

import gzip
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_ggae import _checks
from pyg_ggae._archive import PathLike
from pyg_ggae._linalg import top_k
from pyg_ggae.datasets.base import GeometryDataset, Transform, download, euclidean, part_of

_SHA256 = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}


class FromMNIST(GeometryDataset):
    """A data set made from MNIST (LeCun, Cortes and Burges), whose files are in ``root/raw``."""

    url = "https://ossci-datasets.s3.amazonaws.com/mnist"

    @property
    def raw_file_names(self) -> list[str]:
        return [f"{name}-ubyte.gz" for name in _SHA256]

    def download(self) -> None:
        for path, sha256 in zip(self.raw_paths, _SHA256.values(), strict=True):
            download(f"{self.url}/{Path(path).name}", path, sha256)

    def _digits(self, *digits: int) -> tuple[Tensor, Tensor]:
        """All images of ``digits`` in [0, 1], the training file first, and their labels."""
        images = np.concatenate([_read(path, 16) for path in self.raw_paths[:2]])
        labels = np.concatenate([_read(path, 8) for path in self.raw_paths[2:]])
        chosen = np.isin(labels, digits)
        images = images.reshape(-1, 1, 28, 28)[chosen]
        return torch.from_numpy(images) / 255, torch.from_numpy(labels[chosen]).long()


def _read(path: str, offset: int) -> np.ndarray:
    try:
        return np.frombuffer(gzip.decompress(Path(path).read_bytes()), np.uint8, offset=offset)
    except (EOFError, ValueError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it to download it again.") from error


class StretchedMNIST(FromMNIST):
    """Threes (``y`` = 0) and eights (1), with pixel distances multiplied between the classes.

    The graph joins each image to its 10 nearest under those distances, which count as true.

    Args:
        root: The folder whose ``raw`` holds MNIST's four ``.gz`` files, or will after a download.
        split: ``"train"``, ``"val"`` or ``"test"``, of up to 9,975, 1,995 and 1,996 images.
        stretch: The factor between the classes.
        num_nodes: Keeps only the split's first so many images.
    """

    def __init__(
        self,
        root: PathLike,
        *,
        split: str = "train",
        stretch: float = 2.0,
        num_nodes: int | None = None,
        transform: Transform = None,
    ) -> None:
        self.stretch = _checks.positive("stretch", stretch)
        num_nodes = None if num_nodes is None else _checks.count("num_nodes", num_nodes, 11)
        super().__init__(str(root), transform)
        x, y = (part_of(values, split)[:num_nodes] for values in self._digits(3, 8))
        points = x.flatten(1).double()

        def distances(rows: slice) -> Tensor:
            distance = torch.cdist(points[rows], points)
            distance[y[rows, None] != y] *= self.stretch
            distance.diagonal(rows.start).fill_(torch.inf)
            return distance

        length, near = (part.flatten() for part in top_k(distances, (len(x), len(x)), 10))
        index = torch.stack([torch.arange(len(x)).repeat_interleave(10), near])
        index, length = to_undirected(index, length.float(), reduce="min")
        self._hold(Data(x, index, y=(y == 8).long(), edge_length=length))

    def _distances(self, data: Data, n_id: Tensor) -> Tensor:
        distance = euclidean(data.x[n_id])
        return torch.where(data.y[n_id, None] == data.y[n_id], distance, self.stretch * distance)
