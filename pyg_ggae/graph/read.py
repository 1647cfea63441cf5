"""Finds the edges and their lengths in every form of graph that we accept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import is_sparse

from pyg_ggae.graph.points import as_points, pair_lengths

EdgeLength = Tensor | np.ndarray | str | None
EdgeType = tuple[str, str, str]

MATRICES = ("edge_index", "adj_t", "adj")  # where edges are looked for, in this order
FOREIGN_IDS = (
    "data.n_id numbers the nodes in another graph, and batches would carry those ids. Move it to "
    "another attribute and set data.n_id = torch.arange(data.num_nodes), then build the loss and "
    "the loader."
)
# Distances are stored in float32, whose range must also hold sums of many lengths.
_LENGTH_RANGE = (1e-30, 1e30)


class Edges(NamedTuple):
    """Checked edges as the user listed them: maybe one-way, repeated, or loops."""

    ends: np.ndarray  # int64 [2, E]
    length: np.ndarray  # float32 [E]
    num_nodes: int


def read_edges(
    data: Any,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    edge_types: Sequence[EdgeType] | None = None,
) -> Edges:
    """Reads a ``Data``, one node type of a ``HeteroData``, or a scipy sparse distance matrix."""
    if isinstance(data, HeteroData):
        node_type = chosen_node_type(data, node_type)
        stores = [data[key] for key in chosen_edge_types(data, node_type, edge_types)]
        nodes = data[node_type]
    elif node_type is not None or edge_types is not None:
        raise ValueError("node_type and edge_types apply to HeteroData only. Leave them out.")
    elif scipy.sparse.issparse(data):
        return read_edges(_from_scipy(data), edge_length)
    elif isinstance(data, Data):
        stores, nodes = [data], data
    else:
        raise TypeError(
            f"Expected a Data, a HeteroData or a scipy sparse distance matrix, not "
            f"{type(data).__name__}. Wrap edges as Data(edge_index=..., num_nodes=...), and take "
            "a graph out of a data set with dataset[0]."
        )

    parts = [connectivity(store) for store in stores]
    index = _joined([part.numpy(force=True) for part, _ in parts])
    num_nodes = int(nodes.num_nodes or index.max(initial=-1) + 1)
    if num_nodes >= 2**31:
        raise ValueError(f"The graph has {num_nodes:,} nodes; the limit is 2**31 - 1.")
    if index.size and (index.min() < 0 or index.max() >= num_nodes):
        edge = np.flatnonzero(((index < 0) | (index >= num_nodes)).any(0))[0]
        raise ValueError(
            f"Edge {edge} joins nodes {index[:, edge].tolist()}, but ids must lie in the range 0 "
            f"to {num_nodes - 1}. Number the nodes from 0, or correct num_nodes."
        )
    if edge_length is None or isinstance(edge_length, str):
        if edge_length is None and len({"edge_length" in store for store in stores}) > 1:
            raise ValueError(
                "Only some edge types have an edge_length. Give the others one, choose among "
                "them with edge_types=[...], or pass edge_length='hops'."
            )
        length = _joined(
            [_lengths(s, nodes, *part, edge_length) for s, part in zip(stores, parts, strict=True)]
        )
    else:
        length = _column(edge_length, index.shape[1], "edge_length")
    _check_lengths(length)
    return Edges(index, np.abs(length, dtype=np.float32), num_nodes)  # −0.0 becomes 0.0


def chosen_node_type(data: Any, node_type: str | None) -> str | None:
    """The node type to work on: ``None`` for a homogeneous graph, else the named or only one."""
    if not isinstance(data, HeteroData):
        return None
    if node_type is None and len(data.node_types) == 1:
        return data.node_types[0]
    if node_type not in data.node_types:
        raise ValueError(
            f"Choose the nodes of this HeteroData with node_type=, one of {data.node_types}; "
            f"got {node_type!r}."
        )
    return node_type


def chosen_edge_types(
    data: HeteroData, node_type: str | None, edge_types: Sequence[EdgeType] | None
) -> list[EdgeType]:
    """The named edge types, or else all that stay within ``node_type``."""
    inner = [key for key in data.edge_types if key[0] == key[2] == node_type]
    if not inner:
        raise ValueError(
            f"No edge type joins '{node_type}' nodes to each other. Add one, for example with "
            "torch_geometric.transforms.AddMetaPaths."
        )
    if edge_types is None:
        return inner
    if not edge_types or any(key not in inner for key in edge_types):
        raise ValueError(f"edge_types must be a list drawn from {inner}, not {edge_types!r}.")
    return list(edge_types)


def gpu_of(data: Any) -> torch.device | None:
    """The CUDA device that holds the graph's edges, if one does."""
    for store in getattr(data, "edge_stores", ()):
        for key in (*MATRICES, "face"):
            if isinstance(edges := store.get(key), Tensor) and edges.is_cuda:
                return edges.device
    return None


def has_foreign_ids(data: Any, node_type: str | None) -> bool:
    """Whether ``data`` has an ``n_id`` that loaders would pass on in place of node positions."""
    store = data[node_type] if isinstance(data, HeteroData) else data
    if not isinstance(data, (Data, HeteroData)) or "n_id" not in store:
        return False
    return not torch.equal(store.n_id.cpu().long(), torch.arange(len(store.n_id)))


def connectivity(store: Any) -> tuple[Tensor, Tensor | None]:
    """An int64 ``edge_index`` for ``store``, and the values of its sparse matrix if it has one."""
    index = store.edge_index if "edge_index" in store else None
    if isinstance(index, EdgeIndex):
        index = index.as_tensor()
    if index is not None and not is_sparse(index):
        index = torch.as_tensor(index)
        if index.dim() != 2 or index.size(0) != 2 or (index.is_floating_point() and index.numel()):
            raise ValueError(
                f"edge_index must hold integers in shape [2, E], not {index.dtype} in shape "
                f"{list(index.shape)}. For a list of pairs, use edge_index.t().long()."
            )
        return index.long(), None
    for key in MATRICES:
        if key in store:
            index, value = _entries(store[key], key)
            return index if key == "adj" else index.flip(0), value
    if "face" in store:
        face = store.face.long()
        if face.dim() != 2 or face.size(0) != 3:
            raise ValueError(
                f"face must list triangles in shape [3, F], not {list(face.shape)}. "
                "Transpose it, or give the mesh an edge_index."
            )
        return torch.stack([face.flatten(), face.roll(1, 0).flatten()]), None
    return torch.empty(2, 0, dtype=torch.long), None


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)  # spares a large copy


def _entries(matrix: Any, name: str) -> tuple[Tensor, Tensor | None]:
    if not is_sparse(matrix):
        raise TypeError(f"{name} must be a sparse tensor. Convert it with {name}.to_sparse().")
    if isinstance(matrix, Tensor):
        matrix = matrix.detach().to_sparse_coo()
        return matrix._indices(), matrix._values()  # coalescing would add up duplicates
    row, col, value = matrix.coo()
    return torch.stack([row, col]), value


def _from_scipy(matrix: Any) -> Data:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A distance matrix must be square, not of shape {matrix.shape}.")
    matrix = matrix.tocoo()
    index = torch.from_numpy(np.stack([matrix.row, matrix.col]))
    return Data(edge_index=index, edge_length=matrix.data, num_nodes=matrix.shape[0])


def _lengths(
    store: Any, nodes: Any, index: Tensor, value: Tensor | None, name: str | None
) -> np.ndarray:
    name = name or _default_length(store, value)
    if name == "hops":
        return np.ones(index.size(1), np.float32)
    if name == "pos" and "pos" in nodes:
        return pair_lengths(as_points(nodes.pos, "pos"), index.cpu()).numpy()
    if name not in store:
        raise ValueError(
            f"edge_length='{name}' names no attribute of the graph, which has "
            f"{sorted(store.keys())}. Pass one of those, a tensor, or 'hops'."
        )
    if not is_sparse(store[name]):
        return _column(store[name], index.size(1), name)
    if value is None:
        raise ValueError(f"{name} holds no values for these edges. Pass a tensor, or 'hops'.")
    return _column(value, index.size(1), name)


def _default_length(store: Any, value: Tensor | None) -> str:
    if "edge_length" in store:
        return "edge_length"
    attr = getattr(store, "edge_attr", None)
    attr = torch.as_tensor(attr) if isinstance(attr, (Tensor, np.ndarray)) else None
    if "edge_weight" in store:
        doubtful = "edge_weight"
    elif value is not None and value.shape[1:].numel() == 1 and bool((value != 1).any()):
        doubtful = next(key for key in MATRICES if key in store)
    elif attr is not None and attr.is_floating_point() and attr.shape[1:].numel() == 1:
        doubtful = "edge_attr"
    else:
        return "pos" if "face" in store and "pos" in store else "hops"
    raise ValueError(
        f"The values of {doubtful} are ambiguous: they may be lengths (large means far) or "
        f"affinities (large means near). Pass edge_length='{doubtful}' if they are lengths, "
        "edge_length='hops' to ignore them, or convert affinities with "
        "pyg_ggae.transforms.AffinityToLength."
    )


def _column(values: Any, num_edges: int, name: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.to(torch.promote_types(values.dtype, torch.float32)).numpy(force=True)
    column = np.asarray(values)
    column = column if column.dtype == np.float32 else np.asarray(column, np.float64)
    if column.shape not in ((num_edges,), (num_edges, 1)):
        raise ValueError(
            f"{name} has shape {list(column.shape)}, but the graph has {num_edges} edges. "
            f"Give one length per edge, in shape [{num_edges}] or [{num_edges}, 1]."
        )
    return np.ascontiguousarray(column.reshape(num_edges))


def _check_lengths(length: np.ndarray) -> None:
    for bad, what, remedy in (
        (np.isnan(length), "NaN", "Fill them in, or use inf where there is no edge."),
        (length < 0, "negative", "Shortest paths need lengths of zero or more."),
    ):
        if bad.any():
            first = int(bad.argmax())
            raise ValueError(
                f"{bad.sum()} of the edge lengths are {what} (first: edge {first}, "
                f"{length[first]:g}). {remedy}"
            )
    longest = length.max(initial=0, where=np.isfinite(length))
    if longest and not _LENGTH_RANGE[0] <= longest <= _LENGTH_RANGE[1]:
        raise ValueError(
            f"The longest edge, {longest:g}, is outside the range {_LENGTH_RANGE}. Change the "
            "unit of length, and use inf where there is no edge."
        )
