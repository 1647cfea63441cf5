"""What the data sets share: one graph per split, its true distances, and checked downloads."""

import gzip
import hashlib
import zlib
from collections.abc import Callable
from pathlib import Path
from urllib.request import urlopen

import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset

from pyg_ggae._archive import replacing

Transform = Callable[[Data], Data] | None
_SPLITS = ("train", "val", "test")


class GeometryDataset(InMemoryDataset):
    """One graph, ``dataset[0]``, whose true geometry is known."""

    def distances(self, n_id: Tensor | None = None) -> Tensor:
        """The true distances among ``n_id``, or among all nodes, for ``metrics.evaluate``."""
        data = self.get(0)
        return self._distances(data, torch.arange(data.num_nodes) if n_id is None else n_id)

    def _distances(self, data: Data, n_id: Tensor) -> Tensor:
        return euclidean(data.chart[n_id])

    def _hold(self, data: Data) -> None:
        self.data, self.slices = self.collate([data])


def euclidean(points: Tensor) -> Tensor:
    points = points.flatten(1).double()
    return torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")


def split_number(split: str) -> int:
    if split not in _SPLITS:
        raise ValueError(f"split must be one of {_SPLITS}, not {split!r}.")
    return _SPLITS.index(split)


def part_of(items: Tensor, split: str) -> Tensor:
    """The paper's splits, in order: five sevenths, one seventh, and the rest."""
    train = 5 * len(items) // 7
    return items.tensor_split([train, train + len(items) // 7])[split_number(split)]


def download(url: str, path: str, sha256: str) -> None:
    """Fetches ``path`` unless it is there. The hash of a ``.gz`` file is that of its content."""
    if Path(path).exists():
        return
    with urlopen(url, timeout=60) as response:
        content = response.read()
    try:
        found = hashlib.sha256(gzip.decompress(content) if path.endswith(".gz") else content)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        found = hashlib.sha256()
    if found.hexdigest() != sha256:
        raise OSError(
            f"The download of {url} is damaged or not the expected file, and was not kept. Try "
            f"again, or put a good copy at {path}."
        )
    with replacing(path) as file:
        file.write(content)
