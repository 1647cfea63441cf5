"""``GeodesicLoader``: NeighborLoader-style batches that hold geodesic neighbourhoods."""

from collections.abc import Callable, Sized
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NodeLoader

from pyg_ggae import _checks
from pyg_ggae.graph.geodesics import Geodesics, as_ids, check_range
from pyg_ggae.graph.read import FOREIGN_IDS, has_foreign_ids
from pyg_ggae.loader.companions import Companions
from pyg_ggae.loader.forms import Forms, restore_matrices, with_edge_index
from pyg_ggae.loader.sampler import GeodesicSampler, NumNeighbors


class GeodesicLoader(NodeLoader):
    """Mini-batches in which the geometry loss finds its pairs, on a pip-only install.

    A batch lists ``batch_size`` anchors, then their geodesic companions, then the hops sampled
    around all of those. ``n_id[:batch.batch_size]`` are the anchors alone, for a supervised loss;
    ``n_id[:batch.num_geometry_nodes]`` adds the companions, and are the rows that the geometry loss
    reads. Batches follow ``torch.manual_seed``, or ``generator`` if you pass one.

    An L-layer GNN needs L hops. ``GCNConv`` also reads the degrees of the outermost nodes, so give
    it one hop more, or apply ``T.GCNNorm()`` to ``data`` first and use ``normalize=False``.

    Args:
        data: The graph, a ``Data`` or a ``HeteroData``.
        geodesics: Its table, usually ``geometry.geodesics``.
        batch_size: The number of anchors in a batch.
        num_neighbors: How many edges to sample into each node at each hop, −1 for all. Leave it
            out for an encoder that needs no edges. For ``HeteroData`` also a dict by edge type.
        shuffle: Whether anchors come in random order.
        input_nodes: The nodes to draw anchors from, as a mask or ids; by default all. Companions
            may be any nodes of the table.
        num_companions: How many near nodes an anchor brings, drawn by their weight in the kernel.
            One suits the default loss; give the other estimators 16. In a graph of several large
            components, one or two come from afar instead, though never the only near one.
        companion_share: The share of a batch's anchors that bring companions: by default all, or
            half if hops are sampled, since each companion then brings its own. Lower it to keep a
            GNN's batches close to their size without the loss. At least eight companions come,
            unless it is 0, which gives plain neighbour batches.
        check_graph: ``False`` allows a table made from other edges on the same nodes.
        **kwargs: As for ``NodeLoader`` and ``DataLoader``: ``num_workers``, ``drop_last``...
    """

    def __init__(
        self,
        data: Data | HeteroData,
        geodesics: Geodesics,
        *,
        batch_size: int,
        num_neighbors: NumNeighbors = (),
        shuffle: bool = True,
        input_nodes: Any = None,
        num_companions: int = 1,
        companion_share: float | None = None,
        check_graph: bool = True,
        **kwargs: Any,
    ) -> None:
        if not isinstance(data, (Data, HeteroData)) or not isinstance(geodesics, Geodesics):
            raise TypeError(
                f"Expected a Data or HeteroData and a Geodesics, not {type(data).__name__} and "
                f"{type(geodesics).__name__}. Call GeodesicLoader(data, geometry.geodesics, ...)."
            )
        if companion_share is None:
            has_hops = isinstance(num_neighbors, Sized) and len(num_neighbors) > 0
            companion_share = 0.5 if has_hops else 1.0
        if not 0 <= companion_share <= 1:
            raise ValueError(f"companion_share must lie in [0, 1], not {companion_share!r}.")
        node_type = geodesics.node_type if isinstance(data, HeteroData) else None
        if isinstance(data, HeteroData) and node_type not in data.node_types:
            raise ValueError(
                "The table was built for another graph. Build it from this HeteroData."
            )
        if has_foreign_ids(data, node_type):
            raise ValueError(FOREIGN_IDS)
        geodesics.check_graph(data, edges=check_graph)

        data, forms = with_edge_index(data)
        (data if node_type is None else data[node_type]).num_nodes = geodesics.num_nodes
        anchors = _anchors(input_nodes, node_type, geodesics.num_nodes)
        count = _checks.count("num_companions", num_companions)
        companions = Companions(geodesics, count, companion_share)
        super().__init__(
            data,
            GeodesicSampler(data, companions, num_neighbors, kwargs.get("generator")),
            input_nodes=anchors if node_type is None else (node_type, anchors),
            transform=partial(_finish, node_type, forms, kwargs.pop("transform", None)),
            batch_size=batch_size,
            shuffle=shuffle and kwargs.get("sampler") is None,
            **kwargs,
        )


def _finish(
    node_type: str | None, forms: Forms, transform: Callable[[Any], Any] | None, batch: Any
) -> Any:
    store = batch if node_type is None else batch[node_type]
    store.num_geometry_nodes = store.num_sampled_nodes[0]
    restore_matrices(batch, forms)
    return batch if transform is None else transform(batch)


def _anchors(input_nodes: Any, node_type: str | None, num_nodes: int) -> Tensor:
    if isinstance(input_nodes, str):
        input_nodes = (input_nodes, None)
    if isinstance(input_nodes, tuple) and input_nodes and isinstance(input_nodes[0], str):
        if input_nodes[0] != node_type:
            raise ValueError(f"input_nodes must be of the table's node type, {node_type!r}.")
        input_nodes = input_nodes[1]
    if input_nodes is None:
        return torch.arange(num_nodes)
    input_nodes = torch.as_tensor(input_nodes).cpu()
    if input_nodes.dtype == torch.bool:
        if input_nodes.shape != (num_nodes,):
            raise ValueError(
                f"A mask of input_nodes must have shape [{num_nodes}], not "
                f"{list(input_nodes.shape)}. If it holds several splits, choose one column."
            )
        anchors = input_nodes  # NodeLoader takes input_id from a mask's positions
    else:
        anchors = as_ids(input_nodes)
        check_range(anchors, num_nodes)
    if not (anchors.any() if anchors.dtype == torch.bool else len(anchors)):
        raise ValueError("input_nodes selects no node.")
    return anchors
