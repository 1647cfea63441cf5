"""``embed(init=)``: where each node of a changed graph starts, given an earlier result."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae.embedding.cosine.embed import of_codes
from pyg_ggae.embedding.cosine.placing import by_edges
from pyg_ggae.embedding.matching import require_same_nodes, rows_by_type
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.extension import place_new_nodes
from pyg_ggae.layout.plans import Goal
from pyg_ggae.training.encoding import Inputs


def require_same_goal(init: Embedding, goal: Goal, trains: bool) -> None:
    own = Goal(init.z.size(1), init.preserve, init.metric)
    if own != goal:
        raise ValueError(
            f"init was made with dim={own.dim}, preserve={own.preserve!r} and "
            f"metric={own.metric!r}. Pass the same."
        )
    if trains != (init.encoder is not None) or (trains and goal.metric != "cosine"):
        raise ValueError(
            "init= updates a layout, or the cosine form with the method and the kind of features "
            "that it had. Pass those again. An encoder of a map places any node by transform."
        )


def starting_rows(init: Embedding, table: Geodesics, goal: Goal) -> Tensor:
    """Each old node's row of ``init.z``. The new ones are placed by their edges."""
    graph, row = table.joined_graph, _old_rows(init, table)
    if graph.num_rows < graph.num_nodes:
        raise ValueError("init= needs edges between the embedded nodes. Leave node_type= out.")
    had_edges = np.bincount(init.edge_index.numpy().ravel(), minlength=len(init.z)) > 0
    is_old = (row >= 0) & had_edges[row]
    if not is_old.any():
        raise ValueError("This graph has none of the nodes of init. Give them the same names.")
    if init.names is None and len(init.type_counts) < 2:
        require_same_nodes(len(init.z), init.edge_index.numpy(), None, graph, are_known=False)
    z = init.z[row] * torch.from_numpy(row >= 0)[:, None]
    if goal.metric == "cosine":
        return by_edges(z, is_old, graph, None)
    return torch.from_numpy(place_new_nodes(z.numpy(), is_old, graph, goal))


def encoded_again(
    init: Embedding,
    table: Geodesics,
    x: Features,
    columns: list[str] | None,
    edge_index: Tensor | None,
) -> Embedding:
    """The cosine form's result from the encoder of ``init``, which is not trained further."""
    assert init.encoder is not None
    inputs = Inputs(init.encoder, init._in_own_order(x, columns), edge_index, init.num_neighbors)
    propagates = init.method != "encoder"
    return of_codes(inputs.encode_all(), table, init.encoder, init.centre, propagates=propagates)


def _old_rows(init: Embedding, table: Geodesics) -> np.ndarray:
    """For each node its row in ``init``, or −1. Without names, a type's old nodes come first."""
    if init.names is not None:
        known = {name: row for row, name in enumerate(init.names)}
        return np.array([known.get(name, -1) for name in table.names or [None] * table.num_nodes])
    if len(init.type_counts) > 1:
        rows = rows_by_type(init.type_counts, table.type_counts)
    else:
        rows = np.arange(table.num_nodes)
    return np.where(rows < len(init.z), rows, -1)
