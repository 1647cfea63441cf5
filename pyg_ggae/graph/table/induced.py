"""The part of a geodesic table that a batch induces, in fixed shapes and without a host sync."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import compiled_bare
from pyg_ggae._operators import with_cpu_form


def induced_rows(index: Tensor, n_id: Tensor) -> tuple[Tensor, Tensor]:
    """The table's rows ``n_id``, with neighbours renumbered by their first position in ``n_id``.

    A neighbour outside the batch becomes padding, which is the row's own position. The second
    result says which positions are the first of their node.
    """
    own = torch.arange(n_id.size(0), device=n_id.device)[:, None]
    wanted = torch.cat([n_id[:, None], index.index_select(0, n_id)], dim=1)
    ids, order = n_id.sort(stable=True)
    first = order[torch.searchsorted(ids, wanted).clamp_(max=n_id.size(0) - 1)]
    present = (n_id[first] == wanted) & (first != first[:, :1])
    return torch.where(present, first, own)[:, 1:].int(), first[:, 0] == own[:, 0]


def _induced_by_hashing(index: Tensor, n_id: Tensor) -> tuple[Tensor, Tensor]:
    """The same, several times faster on the CPU."""
    ids = n_id.contiguous().numpy()
    rows, is_first = index.numpy().take(ids, 0), np.empty(len(ids), np.bool_)
    size = 1 << (8 * len(ids)).bit_length()
    _renumber(rows, ids, is_first, np.full(size, -1, np.int32), np.empty(size, np.int32))
    return torch.from_numpy(rows), torch.from_numpy(is_first)


@compiled_bare
def _renumber(
    rows: np.ndarray, n_id: np.ndarray, is_first: np.ndarray, node: np.ndarray, position: np.ndarray
) -> None:
    """``node`` and ``position`` are an empty hash table."""
    mask = len(node) - 1

    def slot_of(wanted: int) -> np.uint64:
        slot = (wanted * 0x9E3779B97F4A7C1 >> 28) & mask
        while (node[np.uint64(slot)] != wanted) & (node[np.uint64(slot)] >= 0):
            slot = (slot + 1) & mask
        return np.uint64(slot)

    for i in range(len(n_id)):
        slot = slot_of(n_id[i])
        is_first[i] = node[slot] < 0
        if is_first[i]:
            node[slot], position[slot] = n_id[i], i
    for i in range(len(rows)):
        for a in range(rows.shape[1]):
            slot = slot_of(rows[i, a])
            present = (node[slot] >= 0) & (rows[i, a] != n_id[i])
            rows[i, a] = i + present * (position[slot] - i)


induce = with_cpu_form(induced_rows, _induced_by_hashing, fake=induced_rows)


def is_pair(index: Tensor) -> Tensor:
    """Which entries of a table's ``index`` are not padding."""
    return index != torch.arange(index.size(0), dtype=index.dtype, device=index.device)[:, None]
