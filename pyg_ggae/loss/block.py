"""The block of the geodesic table that one step works on."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.graph.induced import induce, is_pair
from pyg_ggae.graph.landmarks import WIDTH


@dataclass
class Block:
    """Padded rows for b nodes. Shapes depend on b alone, so no step waits for the device."""

    index: Tensor  # [b, k] positions in the batch; the row's own where the neighbour is absent
    present: Tensor  # [b, k] whether it is there
    distance: Tensor  # [b, k] to every stored neighbour, present or not; padding is infinite
    spacing: Tensor  # [b]
    n_id: Tensor | None = None  # None if the block holds whole graphs
    sampled: bool = False  # whether a loader gathered the nodes around input nodes


def fits_on(table: Geodesics, device: torch.device) -> bool:
    """Whether the table, with its coordinates, leaves half of the device's free memory."""
    if device.type != "cuda" or table.device == device or torch.compiler.is_compiling():
        return True
    size = table.num_nodes * (8 * table.index.size(1) + 4 * WIDTH + 8)
    return not torch.cuda.is_initialized() or size < torch.cuda.mem_get_info(device)[0] / 2


def pick(values: Tensor, n_id: Tensor | None, device: torch.device) -> Tensor:
    """The rows of a per-node tensor that belong to a block, on ``device``."""
    return _send(values if n_id is None else values.index_select(0, n_id), device)


def table_block(
    table: Geodesics, device: torch.device, n_id: Tensor | None = None, sampled: bool = False
) -> Block:
    """The block of the nodes ``n_id``, or of all. It is cut out where the table is."""
    n_id = None if n_id is None else _send(n_id, table.device)
    index = _send(table.index if n_id is None else induce(table.index, n_id), device)
    distance, spacing = pick(table.distance, n_id, device), pick(table.spacing, n_id, device)
    return Block(index, is_pair(index), distance, spacing, n_id, sampled)


def _send(values: Tensor, device: torch.device) -> Tensor:
    return values.to(device, non_blocking=values.is_cpu)  # only a copy to a GPU may go unawaited


def attached_block(store: Any, offset: Tensor) -> Block:
    """The block of a batch of graphs that went through ``AddGeodesics``."""
    own = torch.arange(offset.size(0), dtype=offset.dtype, device=offset.device)
    distance, spacing = (
        store.geodesic_distance.to(own.device),
        store.geodesic_spacing.to(own.device),
    )
    return Block(offset + own[:, None], offset != 0, distance, spacing)
