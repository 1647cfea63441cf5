"""Converts graphs to the ``edge_index`` and dense ``x`` that ``NodeLoader`` slices, and back."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor
from torch_geometric.utils import is_sparse, is_undirected, to_undirected

from pyg_ggae.graph.reading import features
from pyg_ggae.graph.reading.features import Features, as_matrix
from pyg_ggae.graph.reading.read import MATRICES, connectivity, edge_attribute
from pyg_ggae.typing import PyGData, Store

# By edge store: the name of its sparse matrix, and its layout (None for a SparseTensor).
Forms = dict[int, tuple[str, torch.layout | None]]
_VALUE = "edge_matrix_value"


def with_edge_index(data: PyGData) -> tuple[PyGData, Forms]:
    """A shallow copy of ``data`` with an int64 ``edge_index``, and the matrices it replaces."""
    data, forms = copy.copy(data), {}
    for i, store in enumerate(data.edge_stores):
        index, value = connectivity(store)
        name = edge_attribute(store)
        if name is not None and is_sparse(store[name]):
            forms[i] = name, store[name].layout if isinstance(store[name], Tensor) else None
            if value is not None:
                store[_VALUE] = value
        elif name is None and "face" in store:
            index = to_undirected(index)
        elif "node_names" in store or "is_matrix" in store:
            index = _converted_edges(store, index)
        for key in (*MATRICES, "face", "column_names"):  # they would travel whole
            del store[key]
        store.edge_index = index
    return data, forms


def _converted_edges(store: Store, index: Tensor) -> Tensor:
    """The edges both ways. What ``NodeLoader`` cannot slice, such as names and text, is dropped."""
    is_edge = torch.as_tensor(store.edge_length != 0) if "is_matrix" in store else None
    is_ready = is_edge is None and is_undirected(index)
    for key, value in list(store.items()):
        is_text = key == "node_names" or (isinstance(value, np.ndarray) and value.dtype == object)
        if is_text or (not is_ready and key not in ("x", "pos") and store.is_edge_attr(key)):
            del store[key]
    return index if is_ready else to_undirected(index if is_edge is None else index[:, is_edge])


def take_sparse_features(data: PyGData) -> dict[str | None, Features]:
    """Moves each node type's ``x`` out of ``data`` if it is sparse, to fill batches from."""
    taken = {}
    for store in data.node_stores:
        if features.is_sparse(store.get("x")):
            store.num_nodes, taken[store._key] = store.num_nodes, as_matrix(store.pop("x"), "x")
    return taken


def restore_matrices(batch: PyGData, forms: Forms) -> None:
    """Gives ``batch`` the sparse matrices that its graph had."""
    for i, (name, layout) in forms.items():
        store = batch.edge_stores[i]
        index, size, value = store.edge_index, store.size(), store.pop(_VALUE, None)
        if name != "adj":
            index, size = index.flip(0), size[::-1]
        if layout is None:
            store[name] = SparseTensor(row=index[0], col=index[1], value=value, sparse_sizes=size)
        else:
            size = (*size, *value.shape[1:])
            matrix = torch.sparse_coo_tensor(index, value, size, check_invariants=False).coalesce()
            store[name] = matrix if layout == matrix.layout else matrix.to_sparse(layout=layout)
