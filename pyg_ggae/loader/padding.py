"""Pads what the sampler has found, so that all batches have one shape."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.sampler import SamplerOutput


def padded(
    found: SamplerOutput, most_nodes: list[int], most_edges: list[int]
) -> tuple[SamplerOutput, Tensor]:
    """``found`` with each hop at its greatest possible size, and which of its nodes are padding.

    Padding nodes repeat the first node. Each hop ends in one, and padding edges join only those, so
    no real node gets their messages.
    """
    num_nodes, num_edges = np.array(most_nodes) + bool(most_edges), np.array(most_edges, np.int64)
    node_slot = _slots(found.num_sampled_nodes, num_nodes)
    edge_slot = _slots(found.num_sampled_edges, num_edges)
    last = num_nodes.cumsum() - 1
    row, col = (torch.from_numpy(end.repeat(num_edges)) for end in (last[1:], last[:-1]))
    row[edge_slot], col[edge_slot] = node_slot[found.row], node_slot[found.col]
    node = found.node[:1].repeat(int(num_nodes.sum())).index_copy_(0, node_slot, found.node)
    edge = torch.zeros_like(row).index_copy_(0, edge_slot, found.edge)
    sizes = {"num_sampled_nodes": num_nodes.tolist(), "num_sampled_edges": num_edges.tolist()}
    is_padding = torch.ones(len(node), dtype=torch.bool).index_fill_(0, node_slot, False)
    return SamplerOutput(node, row, col, edge, **sizes, metadata=found.metadata), is_padding


def mark_padding(batch: Data, is_padding: Tensor) -> None:
    """Takes those nodes out of all masks, which they have from the node that they repeat."""
    for key in batch.node_attrs():
        if key not in ("x", "y") and getattr(batch[key], "dtype", None) == torch.bool:
            batch[key][is_padding] = False
    batch.is_padding = is_padding


def _slots(counts: list[int], room: np.ndarray) -> Tensor:
    """The positions of runs of these ``counts``, if each gets its ``room``."""
    spare = room - np.array(counts, np.int64)
    return torch.from_numpy(np.arange(sum(counts)) + (spare.cumsum() - spare).repeat(counts))
