"""Checks that need a tensor's values, made during the first few steps.

They are custom operators, so ``torch.compile`` keeps them and fake tensors pass through. After
the first steps they no longer wait for a GPU, and they never do while a CUDA graph is captured.
Their ``tally`` is a tensor on the CPU that counts the calls, nodes and pairs so far.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch_geometric.data import Data

from pyg_ggae._operators import operator
from pyg_ggae.graph.reading import ids
from pyg_ggae.graph.table.induced import is_pair
from pyg_ggae.typing import BatchLike

_CALLS = 5  # so that one batch that lacks pairs by chance raises nothing
_LEAST_PAIRS = 0.1  # per node


def has_values(tensor: Tensor) -> bool:
    """False while the code is only being traced."""
    if torch.compiler.is_compiling() or tensor.is_meta:
        return False
    return type(tensor) is Tensor or not is_fake(tensor)


def padding_of(batch: BatchLike | None) -> Tensor | None:
    """The mask of the nodes that fill a batch up to its fixed shape, if it has one."""
    return batch.is_padding if isinstance(batch, Data) and "is_padding" in batch.stores[0] else None


def is_replayed(batch: BatchLike | None) -> bool:
    """Whether a padded batch is being compiled. Its loader has checked it, so it needs no guard.

    A guard's input on the CPU would keep the step out of a CUDA graph.
    """
    return padding_of(batch) is not None and torch.compiler.is_compiling()


def _checked_offset(offset: Tensor, is_displaced: Tensor, tally: Tensor) -> Tensor:
    """Hands on the ``offset`` of attached tables, if their nodes are still in place."""
    if _may_read(is_displaced, tally) and is_displaced.any():
        raise ValueError(
            "Nodes were dropped, sampled or reordered after AddGeodesics. Apply it last, or for "
            "batches of one large graph use GeometryPreservingLoss(data)."
        )
    return offset.clone()


def _checked_ids(n_id: Tensor, num_nodes: int, is_bare: bool, tally: Tensor) -> Tensor:
    """Hands on ``n_id`` if it holds node ids. A vector that ``is_bare`` came with no batch."""
    if _may_read(n_id, tally):
        ids.check_range(n_id, num_nodes)
        if is_bare:
            ids.check_not_labels(n_id, num_nodes)
    return n_id.clone()


def _check_edges(
    edge_index: Tensor, n_ids: list[Tensor], edge_filter: Tensor, has_edges: Tensor, tally: Tensor
) -> None:
    """Raises unless a batch's edges are the graph's. ``n_ids`` number their sources and targets."""
    if _may_read(edge_index, tally):
        sides = zip(n_ids, ids.edges_to_test(edge_filter, edge_index), strict=True)
        ends = np.stack([n_id.numpy(force=True)[positions] for n_id, positions in sides])
        # Nodes that the table knows no edge of may have been cut off on purpose.
        ids.check_edges(edge_filter, ends[:, has_edges.numpy().take(ends, mode="clip").all(0)])


def is_early(tally: Tensor) -> bool:
    """Whether this is one of the first calls, outside of compiled code."""
    return not torch.compiler.is_compiling() and has_values(tally) and int(tally[0]) < _CALLS


def _may_read(values: Tensor, tally: Tensor) -> bool:
    if values.is_cpu:
        return True
    is_captured = values.is_cuda and torch.cuda.is_current_stream_capturing()
    return tally.numpy()[0] < _CALLS and not is_captured


def _count_pairs(
    index: Tensor, distance: Tensor, reach: float, sampled: bool, tally: Tensor
) -> None:
    """Raises if the first calls together held almost no pairs within ``reach``.

    A loader that ``sampled`` neighbours may bring as few as it likes, but must bring some.
    """
    seen = tally.numpy()
    if seen[0] >= _CALLS or not _may_read(index, tally):
        return
    visible = distance < reach
    seen += [1, int(visible.any(1).sum()), int((is_pair(index) & visible).sum())]
    calls, nodes, pairs = seen.tolist()
    if calls == _CALLS and pairs <= (0 if sampled else _LEAST_PAIRS * nodes):
        seen[:] = 0
        raise RuntimeError(
            f"The first {calls} batches held almost no pairs of near nodes ({pairs} pairs for "
            f"{nodes} nodes), so the loss has nothing to learn from. Draw batches with "
            "pyg_ggae.GeodesicLoader, which keeps neighbours together, or make the batches, k or "
            "the bandwidth larger."
        )


_check = partial(operator, reads_values=True)
checked_offset = _check(_checked_offset, lambda offset, *_: torch.empty_like(offset))
checked_ids = _check(_checked_ids, lambda n_id, *_: torch.empty_like(n_id))
check_edges = _check(_check_edges, lambda *_: None, mutates=("tally",))
count_pairs = _check(_count_pairs, lambda *_: None, mutates=("tally",))
