"""The block of the geodesic table that one step works on."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.induced import induce, is_pair


@dataclass
class Block:
    """Padded rows for b nodes. Shapes depend on b alone, so no step waits for the device."""

    index: Tensor  # [b, k] positions in the batch; the row's own where the neighbour is absent
    present: Tensor  # [b, k] whether it is there
    distance: Tensor  # [b, k] to every stored neighbour, present or not; padding is infinite
    spacing: Tensor  # [b]
    n_id: Tensor | None = None  # None if the block holds whole graphs
    sampled: bool = False  # whether a loader gathered the nodes around input nodes


def pick(values: Tensor, n_id: Tensor | None) -> Tensor:
    """The rows of a per-node tensor that belong to a block."""
    return values if n_id is None else values.index_select(0, n_id)


def table_block(table: Geodesics, n_id: Tensor | None = None, sampled: bool = False) -> Block:
    index = table.index if n_id is None else induce(table.index, n_id)
    distance, spacing = pick(table.distance, n_id), pick(table.spacing, n_id)
    return Block(index, is_pair(index), distance, spacing, n_id, sampled)


def attached_block(store: Any, offset: Tensor) -> Block:
    """The block of a batch of graphs that went through ``AddGeodesics``."""
    own = torch.arange(offset.size(0), dtype=offset.dtype, device=offset.device)
    distance, spacing = (
        store.geodesic_distance.to(own.device),
        store.geodesic_spacing.to(own.device),
    )
    return Block(offset + own[:, None], offset != 0, distance, spacing)
