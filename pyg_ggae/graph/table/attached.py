"""A geodesic table as attributes of a small graph, in a form that survives PyG's collation.

Nodes are named by their offset from the row's owner, which batching does not change.
"""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.table.nearest import nearest_arrays
from pyg_ggae.graph.table.target import refined_coordinates
from pyg_ggae.typing import Store


def attributes(graph: Graph, k: int, radius: float | None) -> dict[str, Tensor]:
    """The table of ``graph``, padded to exactly ``k`` columns."""
    table, own = nearest_arrays(graph, k, radius), np.arange(graph.num_nodes, dtype=np.int32)
    padding = ((0, 0), (0, k - table.node.shape[1]))
    arrays = {
        "geodesic_offset": np.pad(table.node - own[:, None], padding),
        "geodesic_distance": np.pad(table.distance, padding, constant_values=np.inf),
        "geodesic_spacing": table.spacing,
        "geodesic_coordinates": refined_coordinates(graph, table),
        "geodesic_root": graph.roots - own,
        "geodesic_rank": np.stack([own, own[::-1]], axis=1),
        # A batch reads its number of components off this shape, without waiting for the device.
        "geodesic_component_size": graph.sizes[graph.sizes > 1],
    }
    return {name: torch.from_numpy(value) for name, value in arrays.items()}


def is_attached(store: Store) -> bool:
    return "geodesic_offset" in store


def components(store: Store) -> Tensor:
    """Per node, the position of the first node of its component."""
    root = store.geodesic_root
    return root + torch.arange(root.size(0), device=root.device)


def is_displaced(store: Store) -> Tensor:
    """Per node, whether the next node has changed since, which makes the stored offsets wrong."""
    before, after = store.geodesic_rank.unbind(1)
    return before.roll(-1) != torch.where(after == 0, 0, before + 1)
