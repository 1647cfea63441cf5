"""Checks that node ids, and a batch's edges, belong to the graph that a table was built from."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import compiled_bare, scramble
from pyg_ggae.graph.reading.read import node_stores
from pyg_ggae.typing import ArrayLike, PyGData

FOREIGN_IDS = (
    "data.n_id numbers the nodes in another graph, and batches would carry those ids. Move it to "
    "another attribute and set data.n_id = torch.arange(data.num_nodes), then build the loss and "
    "the loader."
)
# With six bits an edge, an edge of another graph passes the filter one time in seven.
_BITS_AN_EDGE, _MOST_BITS = 6, 2**23
_FEWEST_TESTED, _MOST_TESTED = 8, 64  # edges of a batch


def as_ids(n_id: ArrayLike) -> Tensor:
    """``n_id`` as an int64 vector."""
    n_id = torch.as_tensor(n_id)
    if n_id.dim() != 1 or n_id.dtype == torch.bool or n_id.is_floating_point():
        raise ValueError(
            f"n_id must be a vector of integer node ids, not {n_id.dtype} with shape "
            f"{list(n_id.shape)}. For a mask, pass mask.nonzero().flatten()."
        )
    return n_id.long()


def check_range(n_id: Tensor, num_nodes: int) -> None:
    ids = n_id.numpy(force=True)
    if len(ids) and (ids.min() < 0 or ids.max() >= num_nodes):
        raise ValueError(
            f"Node id {ids[(ids < 0) | (ids >= num_nodes)][0]} is out of range: the graph has "
            f"{num_nodes} nodes. Ids must be positions in the graph that the geodesics were built "
            "from."
        )


def as_mask(nodes: ArrayLike, num_nodes: int) -> Tensor:
    """A mask or a vector of ids as a mask on the CPU."""
    nodes = torch.as_tensor(nodes).cpu()
    if nodes.dtype != torch.bool:
        check_range(as_ids(nodes), num_nodes)
        if len(nodes) == num_nodes > 2 and nodes.max() <= 1:
            raise ValueError(
                f"These {num_nodes} zeros and ones may be a mask or node ids. Pass mask.bool() for "
                "a mask, or ids.unique() for ids."
            )
        return torch.zeros(num_nodes, dtype=torch.bool).index_fill_(0, nodes.long(), True)
    if nodes.shape != (num_nodes,):
        raise ValueError(
            f"A mask of nodes must have shape [{num_nodes}], not {list(nodes.shape)}. If it holds "
            "several splits, choose one column."
        )
    return nodes


def check_not_labels(n_id: Tensor, num_nodes: int) -> None:
    """Refuses a vector that numbers graphs or classes: few values, from 0 and without a gap."""
    ids = n_id.numpy(force=True)
    count = ids.max(initial=0) + 1
    if 2 * count <= len(ids) and count < num_nodes and np.bincount(ids).all():
        raise ValueError(
            f"These {len(ids)} node ids only take the values 0 to {count - 1}, as PyG's "
            "batch.batch or class labels do. Pass the batch itself or its n_id, or z alone for the "
            "graph that the loss was built from."
        )


def has_foreign_ids(data: PyGData, node_type: str | None) -> bool:
    """Whether ``data`` has an ``n_id`` that loaders would pass on in place of node positions."""
    found = [store.n_id for store in node_stores(data, node_type) if "n_id" in store]
    return any(not torch.equal(ids.cpu().long(), torch.arange(len(ids))) for ids in found)


def edge_filter(ends: np.ndarray) -> Tensor:
    """A Bloom filter of at most a megabyte, by which to tell this graph's edges from another's."""
    wanted = max(64, _BITS_AN_EDGE * ends.shape[1])
    words = np.zeros(1 + -(-min(wanted, _MOST_BITS) // 64), np.int64)
    words[0] = 2 ** (-(-wanted // _MOST_BITS) - 1).bit_length()  # it samples one edge in so many
    _look_up(words, np.ascontiguousarray(ends), True)
    return torch.from_numpy(words)


def edges_to_test(words: Tensor, edge_index: Tensor) -> np.ndarray:
    step = max(1, edge_index.size(1) // (_MOST_TESTED * int(words[0])))
    return edge_index[:, ::step].numpy(force=True)


def check_edges(words: Tensor, ends: np.ndarray) -> None:
    """Refuses a batch if most of these edges of it are not in the filter ``words``."""
    tested, missing = _look_up(words.numpy(), np.ascontiguousarray(ends), False)
    if tested >= _FEWEST_TESTED and 2 * missing > tested:
        raise ValueError(
            f"Of {tested} edges of this batch, {missing} are not in the graph that the loss was "
            "built from, so its n_id counts the nodes of another or a renumbered graph. Build both "
            "from one Data. If the nodes are the same and only the edges differ, give the loss "
            "check_graph=False."
        )


@compiled_bare
def _look_up(words: np.ndarray, ends: np.ndarray, adds: bool) -> tuple[int, int]:
    """Counts the edges in the filter's sample and those it lacks. ``adds`` also enters them."""
    tested = missing = 0
    for e in range(ends.shape[1]):
        u, v = ends[0, e], ends[1, e]
        code = scramble(min(u, v), max(u, v))
        if u != v and not code & (words[0] - 1):
            bit = 64 + (code >> 24) % (64 * (len(words) - 1))
            tested, missing = tested + 1, missing + 1 - ((words[bit >> 6] >> (bit & 63)) & 1)
            if adds:
                words[bit >> 6] |= 1 << (bit & 63)
    return tested, missing
