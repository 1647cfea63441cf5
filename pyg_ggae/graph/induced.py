"""The part of a geodesic table that a batch induces, in fixed shapes and without a host sync."""

import torch
from torch import Tensor


def induce(index: Tensor, n_id: Tensor) -> Tensor:
    """The table's rows ``n_id``, with neighbours renumbered by their first position in ``n_id``.

    A neighbour outside the batch becomes padding, which is the row's own position.
    """
    num_nodes, size = index.size(0), n_id.size(0)
    wanted = index.index_select(0, n_id)
    own = torch.arange(size, dtype=torch.int32, device=n_id.device)
    if num_nodes <= 8 * wanted.numel():  # then a map of all nodes is cheaper than searching
        position = own.new_full((num_nodes,), size).scatter_reduce_(0, n_id, own, "amin")
        found = position.index_select(0, wanted.flatten()).view_as(wanted)
        present = found < size
    else:
        ids, order = n_id.int().sort(stable=True)
        at = torch.searchsorted(ids, wanted).clamp_(max=size - 1)
        found, present = order.int().take(at), ids.take(at) == wanted
    return torch.where(present & (wanted != n_id.int()[:, None]), found, own[:, None])


def is_pair(index: Tensor) -> Tensor:
    """Which entries of a table's ``index`` are not padding."""
    return index != torch.arange(index.size(0), dtype=index.dtype, device=index.device)[:, None]
