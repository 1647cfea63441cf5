"""The part of a geodesic table that a batch induces, in fixed shapes and without a host sync."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import kernel
from pyg_ggae._operators import operator


def induced_rows(index: Tensor, n_id: Tensor) -> Tensor:
    """The table's rows ``n_id``, with neighbours renumbered by their first position in ``n_id``.

    A neighbour outside the batch becomes padding, which is the row's own position.
    """
    wanted, n_id = index.index_select(0, n_id), n_id.int()
    ids, order = n_id.sort(stable=True)
    at = torch.searchsorted(ids, wanted).clamp_(max=n_id.size(0) - 1)
    present = (ids.take(at) == wanted) & (wanted != n_id[:, None])
    own = torch.arange(n_id.size(0), device=n_id.device)
    return torch.where(present, order.take(at), own[:, None]).int()


def _hashed(index: Tensor, n_id: Tensor) -> Tensor:
    """The same, several times faster on the CPU."""
    rows = index.index_select(0, n_id)
    _renumber(rows.numpy(), n_id.contiguous().numpy())
    return rows


@kernel
def _renumber(rows: np.ndarray, n_id: np.ndarray) -> None:
    bits = 4
    while 1 << bits < 8 * len(n_id):
        bits += 1
    mask = (1 << bits) - 1
    node, position = np.full(mask + 1, -1, np.int32), np.empty(mask + 1, np.int32)

    def slot_of(wanted: int) -> int:
        slot = (wanted * 0x9E3779B97F4A7C1 >> 28) & mask
        while (node[slot] != wanted) & (node[slot] >= 0):
            slot = (slot + 1) & mask
        return slot

    for i in range(len(n_id) - 1, -1, -1):
        slot = slot_of(n_id[i])
        node[slot], position[slot] = n_id[i], i
    for i in range(len(rows)):
        for a in range(rows.shape[1]):
            slot = slot_of(rows[i, a])
            present = (node[slot] >= 0) & (rows[i, a] != n_id[i])
            rows[i, a] = i + present * (position[slot] - i)


induce = operator(
    induced_rows, lambda index, n_id: index.new_empty(n_id.size(0), index.size(1)), _hashed
)


def is_pair(index: Tensor) -> Tensor:
    """Which entries of a table's ``index`` are not padding."""
    return index != torch.arange(index.size(0), dtype=index.dtype, device=index.device)[:, None]
