"""Which rows of ``z`` a batch lets the loss read, and which nodes they are."""

from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch_geometric.data import Data, HeteroData

from pyg_ggae.graph.reading.ids import as_ids
from pyg_ggae.graph.reading.read import connectivity
from pyg_ggae.loss.guard import has_values
from pyg_ggae.typing import BatchLike, Kind, PyGData, Store

Selection = slice | Tensor  # an index into the rows of z


class Rows(NamedTuple):
    """The rows of ``z`` that hold reliable embeddings."""

    read: Selection
    n_id: Tensor  # their node ids
    sampled: bool  # whether they were gathered around input nodes, and so are not a uniform draw


def node_store(batch: PyGData, node_type: Kind) -> Store:
    """The part of ``batch`` that describes the nodes of ``z``."""
    if not isinstance(batch, HeteroData):
        return batch.stores[0]
    if node_type not in batch.node_types:
        raise ValueError(
            f"The batch is a HeteroData with node types {batch.node_types}, but the loss was built "
            f"for node_type={node_type!r}. Build it from the HeteroData, with one of those."
        )
    return batch[node_type]


def readable_rows(batch: BatchLike, num_rows: int, node_type: Kind) -> Rows:
    """Reads a loader's batch or a vector of ids, for a ``z`` of ``num_rows`` rows."""
    if not isinstance(batch, (Data, HeteroData)):
        n_id = as_ids(batch)
        require_rows(num_rows, n_id.size(0), "n_id")
        return Rows(slice(None), n_id, sampled=False)

    store = node_store(batch, node_type)
    if "n_id" not in store:
        raise ValueError(
            "The batch has no n_id, so its nodes cannot be found in the graph. Set "
            "data.n_id = torch.arange(data.num_nodes) before you make the loader. For the full "
            "graph, call the loss with z alone; for many small graphs, use AddGeodesics."
        )
    n_id = as_ids(store.n_id)
    sampled = any("input_id" in part for part in batch.stores)
    read: Selection = slice(None)
    if "num_geometry_nodes" in store:
        read = _first(store.num_geometry_nodes, n_id)
        if num_rows not in list(accumulate(store.num_sampled_nodes)):  # trimming is harmless here
            require_rows(num_rows, n_id.size(0), "the batch")
    elif sampled and num_rows < n_id.size(0):
        raise ValueError(
            f"z has {num_rows} rows but the batch has {n_id.size(0)} nodes. The loss reads the "
            "input nodes and their first hop, and a trimmed z lacks those rows or their last "
            "layer. Pass z whole and untrimmed, or use GeodesicLoader, which allows trimming."
        )
    else:
        require_rows(num_rows, n_id.size(0), "the batch")
        if sampled:
            read = _inputs_and_first_hop(batch, store, node_type)
    return Rows(read, n_id[read], sampled)


def _first(count: int, n_id: Tensor) -> Selection:
    """Compiled code would take a slice's bound for a constant, and compile anew for each batch."""
    return torch.arange(count, device=n_id.device) if is_compiling() else slice(count)


def require_rows(num_rows: int, num_nodes: int, what: str) -> None:
    if num_rows != num_nodes:
        raise ValueError(
            f"z has {num_rows} rows but {what} has {num_nodes} nodes. Give one row per node: "
            "geometry(z) for the full graph, geometry(z, batch) or geometry(z, n_id) for a batch."
        )


def require_batch_features(
    x: Tensor, num_rows: int, batch: BatchLike | None, node_type: Kind
) -> None:
    """Refuses features that are not the batch's, for a ``z`` of ``num_rows`` rows."""
    store: Any = node_store(batch, node_type) if isinstance(batch, (Data, HeteroData)) else None
    n_id, own = getattr(store, "n_id", None), getattr(store, "x", None)
    fits = len(x) == num_rows or (n_id is not None and len(x) == len(n_id))
    # A batch of all nodes has as many rows as the graph, so only the values can tell them apart.
    may_differ = own is not x and isinstance(own, Tensor) and own.shape == x.shape and has_values(x)
    is_readable = may_differ and n_id is not None and n_id.is_cpu and x.is_cpu
    if fits and is_readable and store.n_id.max() < len(x):
        fits = torch.equal(x, store.x) or not torch.equal(x[n_id], store.x)
    if not fits:
        raise ValueError(
            f"The {len(x)} rows of x are not those of the {num_rows} nodes of z. With a batch, "
            "pass batch.x or x[batch.n_id], and not the features of the whole graph."
        )


def _inputs_and_first_hop(batch: PyGData, store: Store, node_type: Kind) -> Selection:
    if "num_sampled_nodes" in store:
        return _first(sum(store.num_sampled_nodes[:2]), store.n_id)
    # torch-sparse's sampler does not count its hops, so the edges have to tell.
    inputs = _input_nodes(batch)
    found = [inputs[node_type]] if node_type in inputs else []
    for edges in batch.edge_stores:
        source, target = _ends(edges)
        if source == node_type and target in inputs:
            index = connectivity(edges)[0]
            found.append(index[0, torch.isin(index[1], inputs[target])])
    return torch.cat(found).unique() if found else slice(0)


def _input_nodes(batch: PyGData) -> dict[Kind, Tensor]:
    """The positions of the nodes that a node or link loader started from, by node type."""
    store = next(part for part in batch.stores if "input_id" in part)
    if "batch_size" in store:
        return {store._key: torch.arange(store.batch_size, device=store.n_id.device)}
    source, target = _ends(store)
    if "edge_label_index" in store:
        first, second = store.edge_label_index
    else:
        first = node_store(batch, source).src_index
        ends = node_store(batch, target)
        second = torch.cat([ends.dst_pos_index, ends.dst_neg_index.flatten()])
    if source == target:
        return {source: torch.cat([first, second])}
    return {source: first, target: second}


def _ends(edges: Store) -> tuple[Kind, Kind]:
    return (edges._key[0], edges._key[-1]) if edges._key else (None, None)
