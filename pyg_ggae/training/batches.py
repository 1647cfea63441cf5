"""Which nodes each step of ``fit`` works on."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae.loader.loader import GeodesicLoader
from pyg_ggae.loss.module import GeometryPreservingLoss


class Batches:
    """Batches of about ``size`` of the nodes marked in ``mask``.

    With ``groups`` they hold whole groups. Otherwise they are uniform, unless the loss needs near
    pairs: then a ``GeodesicLoader`` adds companions, which in ``training`` are in the mask too.
    """

    def __init__(
        self,
        mask: Tensor,
        size: int,
        groups: Tensor | None,
        geometry: GeometryPreservingLoss | None,
        training: bool,
    ) -> None:
        nodes = mask.nonzero().flatten()
        # An epoch draws `_count` of `_total` nodes or groups at a time, and collates those.
        self._total, self._count = len(nodes), size
        self._collate: Callable[[Tensor], Tensor | Data] = lambda chosen: nodes[chosen]
        table = None if geometry is None else geometry.geodesics
        if groups is not None:
            if groups.shape != mask.shape:
                raise ValueError(f"groups must have shape [{len(mask)}], not {list(groups.shape)}.")
            labels = groups.cpu()[nodes]
            sizes = labels.unique(return_counts=True)[1].tolist()
            members = nodes[labels.argsort(stable=True)].split(sizes)
            self._total, self._count = len(sizes), max(1, size * len(sizes) // len(labels))
            self._collate = lambda chosen: torch.cat([members[i] for i in chosen.tolist()])
        elif geometry and table and (wanted := geometry.form.num_companions):
            # With one companion each, every near pair of a validation batch has a held-out node.
            # A form that can sample its rows needs no more.
            is_enough = not training and geometry.form.draws_rows
            companions = 1 if is_enough else min(wanted, table.index.size(1))
            self._count = max(1, size // (1 + companions))
            graph, allowed = Data(num_nodes=len(mask)), mask if training else None
            loader = GeodesicLoader(
                graph, table, batch_size=self._count, num_companions=companions, node_mask=allowed
            )
            self._collate = lambda chosen: loader(nodes[chosen])

    def epoch(self) -> Iterator[Tensor | Data]:
        """Every node once, as vectors of ids or as the anchors of a loader's batches."""
        count = max(1, round(self._total / self._count))
        return map(self._collate, torch.randperm(self._total).tensor_split(count))

    def __iter__(self) -> Iterator[Tensor | Data]:
        while True:
            yield from self.epoch()
