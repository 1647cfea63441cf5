"""Which nodes each step of ``fit`` works on."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loader.loader import GeodesicLoader


class Batches:
    """Batches of about ``size`` of the nodes marked in ``mask``.

    With ``groups`` they hold whole groups. With a ``table`` they come from a ``GeodesicLoader``,
    whose ``companions`` an anchor are among the nodes marked ``allowed``. Otherwise they are
    uniform.
    """

    def __init__(
        self,
        mask: Tensor,
        size: int,
        groups: Tensor | None,
        table: Geodesics | None,
        companions: int,
        allowed: Tensor | None = None,
    ) -> None:
        self._nodes, self._count = mask.nonzero().flatten(), size
        self._groups, self._loader = None, None
        if groups is not None:
            if groups.shape != mask.shape:
                raise ValueError(f"groups must have shape [{len(mask)}], not {list(groups.shape)}.")
            labels = groups.cpu()[self._nodes]
            sizes = labels.unique(return_counts=True)[1].tolist()
            self._groups = self._nodes[labels.argsort(stable=True)].split(sizes)
            self._count = max(1, size * len(sizes) // len(labels))
        elif table is not None:
            companions = min(companions, table.index.size(1))
            self._count = max(1, size // (1 + companions))
            self._loader = GeodesicLoader(
                Data(num_nodes=len(mask)),
                table,
                batch_size=self._count,
                num_companions=companions,
                node_mask=allowed,
            )

    def epoch(self) -> Iterator[Tensor | Data]:
        """Every node once, as vectors of ids or as the anchors of a loader's batches."""
        total = len(self._groups or self._nodes)
        for chosen in torch.randperm(total).tensor_split(max(1, round(total / self._count))):
            if self._groups is not None:
                yield torch.cat([self._groups[i] for i in chosen.tolist()])
            else:
                yield (
                    self._nodes[chosen]
                    if self._loader is None
                    else self._loader(self._nodes[chosen])
                )

    def __iter__(self) -> Iterator[Tensor | Data]:
        while True:
            yield from self.epoch()
