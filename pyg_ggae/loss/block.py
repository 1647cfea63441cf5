"""The block of the geodesic table that one step works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from pyg_ggae._devices import send
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.induced import induce, is_pair

_T = TypeVar("_T")


@dataclass
class Block:
    """Padded rows for b nodes. Shapes depend on b alone, so no step waits for the device."""

    index: Tensor  # [b, k] positions in the batch; the row's own where the neighbour is absent
    distance: Tensor  # [b, k] to every stored neighbour, present or not; padding is infinite
    spacing: Tensor  # [b]
    graph: Tensor | None  # [b] labels of separate graphs, which may overlap in z; None if one
    n_id: Tensor | None = None  # None if the block holds whole graphs
    sampled: bool = False  # whether a loader gathered the nodes around input nodes
    is_first: Tensor | None = None  # [b] False for the repeats of a node; None if there are none
    is_padding: Tensor | None = None  # [b] rows that only fill a batch up to its fixed shape
    transition: Tensor | None = None  # [N, k] the whole graph's, for the slicing estimator

    def __post_init__(self) -> None:
        self._constants: dict[str, Any] = {}

    def constant(self, name: str, compute: Callable[[], _T]) -> _T:
        """A result that does not depend on ``z``, and so is kept between steps on this block."""
        if name not in self._constants:
            self._constants[name] = compute()
        return self._constants[name]

    def mark_padding(self, is_padding: Tensor) -> None:
        """Takes away the pairs of those rows. They repeat a node, so no other row lists them."""
        own = torch.arange(self.index.size(0), dtype=self.index.dtype, device=self.index.device)
        self.index = torch.where(is_padding[:, None], own[:, None], self.index)
        self.distance = self.distance.masked_fill(is_padding[:, None], torch.inf)
        self.is_padding = is_padding

    @property
    def present(self) -> Tensor:
        """``[b, k]``, whether each stored neighbour is in the batch."""
        return is_pair(self.index)


def pick(values: Tensor, n_id: Tensor | None, device: torch.device) -> Tensor:
    """The rows of a per-node tensor that belong to a block, on ``device``."""
    return send(values if n_id is None else values.index_select(0, n_id), device)


def table_block(
    table: Geodesics, device: torch.device, n_id: Tensor | None = None, sampled: bool = False
) -> Block:
    """The block of the nodes ``n_id``, or of all. It is cut out on the table's own device."""
    index, is_first = table.index, None
    if n_id is not None:
        n_id = send(n_id, table.device)
        index, is_first = (send(part, device) for part in induce(table.index, n_id))
    distance, spacing = pick(table.distance, n_id, device), pick(table.spacing, n_id, device)
    graph = None if table.batch is None else pick(table.batch, n_id, device)
    return Block(send(index, device), distance, spacing, graph, n_id, sampled, is_first)
