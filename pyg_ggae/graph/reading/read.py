"""The one reader: finds the edges and their lengths in every graph that we accept."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import SparseTensor
from torch_geometric.utils import is_sparse

from pyg_ggae.graph.reading import lengths
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.typing import GraphLike, Kind, MatrixLike, PyGData, Store

EdgeType = tuple[str, str, str]

MATRICES = ("edge_index", "adj_t", "adj")  # where edges are looked for, in this order
# Edges.source if the lengths came as a tensor, and if the graph had none and so counts hops.
GIVEN, NO_LENGTHS = "as given", "hops, by default"


class Edges(NamedTuple):
    """Checked edges as the user listed them: maybe one-way, repeated, or loops."""

    ends: np.ndarray  # int64 [2, E]
    length: np.ndarray  # float32 [E]
    num_nodes: int
    num_waypoints: int = 0  # the last so many nodes lie on paths, but have no row in z
    source: str = GIVEN  # the edge_length= that reads these lengths again


def read_edges(
    data: GraphLike,
    edge_length: EdgeLength = None,
    node_type: str | None = None,
    edge_types: Sequence[EdgeType] | None = None,
) -> Edges:
    """Reads any graph. The nodes of several types are numbered one type after another."""
    data, waypoints = as_data(data), {}
    if isinstance(data, HeteroData):
        counts, types = type_counts(data, node_type), chosen_edge_types(data, node_type, edge_types)
        waypoints = {k: count_nodes(data, k) for key in types for k in key[::2] if k not in counts}
        counts |= waypoints
        first = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        parts = [(data[key], *connectivity(data[key])) for key in types]
        ends = [
            checked_ends(index, counts[a], counts[b]) + np.array([[first[a]], [first[b]]])
            for (a, _, b), (_, index, _) in zip(types, parts, strict=True)
        ]
        num_nodes, nodes = sum(counts.values()), data[types[0][0]] if len(counts) == 1 else {}
    elif node_type is not None or edge_types is not None:
        raise ValueError("node_type and edge_types apply to HeteroData only. Leave them out.")
    else:
        (index, value), nodes = connectivity(data), data
        num_nodes = int(data.num_nodes or index.numpy(force=True).max(initial=-1) + 1)
        parts, ends = [(data, index, value)], [checked_ends(index, num_nodes, num_nodes)]
    if num_nodes >= 2**31:
        raise ValueError(f"The graph has {num_nodes:,} nodes; the limit is 2**31 - 1.")

    if is_default := edge_length is None:
        edge_length = _default_source(parts)
    if isinstance(edge_length, str):
        length = _joined([lengths.read_lengths(*part, nodes, edge_length) for part in parts])
    else:
        num_edges = sum(part.shape[1] for part in ends)
        length, edge_length = lengths.as_column(edge_length, num_edges, "edge_length"), GIVEN
    source = NO_LENGTHS if is_default and edge_length == "hops" else edge_length
    return Edges(_joined(ends), lengths.checked(length), num_nodes, sum(waypoints.values()), source)


def walks_for_hops(
    data: PyGData,
    edge_length: EdgeLength,
    node_type: str | None,
    edge_types: Sequence[EdgeType] | None,
) -> EdgeLength:
    """The cosine form's ``edge_length``, which is ``"walk"`` where the default counts hops."""
    if edge_length is not None:
        return edge_length
    is_typed = isinstance(data, HeteroData)
    stores = (
        [data[k] for k in chosen_edge_types(data, node_type, edge_types)] if is_typed else [data]
    )
    source = _default_source([(store, *connectivity(store)) for store in stores])
    return lengths.WALK if source == "hops" else None


def remembered(source: str | None, edge_length: EdgeLength) -> EdgeLength:
    """``edge_length``, or else the ``source`` of the lengths that a result was made from."""
    if edge_length is None and source == GIVEN:
        raise ValueError(
            "The lengths were given as a tensor, so they cannot be read from the graph. Pass "
            "edge_length= again, with one length for each of its edges."
        )
    return source if edge_length is None and source != NO_LENGTHS else edge_length


def _default_source(parts: list[tuple[Store, Tensor, Tensor | None]]) -> str:
    sources = {lengths.default_source(*part, edge_attribute(part[0])) for part in parts}
    if len(sources) > 1:
        raise ValueError(
            f"Only some edge types have lengths in {max(sources - {'hops'})}. Give the others "
            "some, choose among them with edge_types=[...], or pass edge_length='hops'."
        )
    return sources.pop()


def checked_ends(edge_index: Tensor, num_sources: int, num_targets: int) -> np.ndarray:
    """``edge_index`` as an array, if its ids are in range."""
    index, sizes = edge_index.numpy(force=True), np.array([num_sources, num_targets])
    if index.size and (index.min() < 0 or (index.max(1) >= sizes).any()):
        edge, side = np.argwhere((index.T < 0) | (sizes <= index.T))[0]
        raise ValueError(
            f"Edge {edge} joins nodes {index[:, edge].tolist()}, but ids must lie in the range 0 "
            f"to {sizes[side] - 1}. Number the nodes from 0, or correct num_nodes."
        )
    return index


def chosen_edge_types(
    data: HeteroData, node_type: str | None, edge_types: Sequence[EdgeType] | None
) -> list[EdgeType]:
    """Those that paths may use. By default they stay within a ``node_type`` that has own edges."""
    if edge_types is None:
        own = [key for key in data.edge_types if key[0] == key[2] == node_type]
        edge_types = own or data.edge_types
    if not edge_types or any(key not in data.edge_types for key in edge_types):
        raise ValueError(
            f"edge_types must be a list drawn from {data.edge_types}, not {edge_types!r}."
        )
    return list(edge_types)


def type_counts(data: PyGData, node_type: str | None) -> dict[str, int]:
    """How many nodes of each type have rows in z. It is empty for a graph without types."""
    if not isinstance(data, HeteroData):
        return {}
    if node_type is not None and node_type not in data.node_types:
        raise ValueError(f"node_type must be one of {data.node_types}, not {node_type!r}.")
    return {kind: count_nodes(data, kind) for kind in data.node_types if node_type in (None, kind)}


def stacked(z: Any, counts: dict[str, int]) -> Any:
    """``z``, or for a dict the rows of the node types in ``counts``, one type after another."""
    if not isinstance(z, Mapping):
        return z
    got = {kind: len(rows) for kind, rows in z.items()}
    if not counts or any(got.get(kind) != count for kind, count in counts.items()):
        raise ValueError(
            f"z is a dict with {got} rows, but the graph's node types have {counts}. Give one row "
            "for each node of those types."
        )
    return torch.cat([torch.as_tensor(z[kind]) for kind in counts])


def count_nodes(data: PyGData, kind: Kind) -> int:
    if kind is not None and (kind not in data.node_types or data[kind].num_nodes is None):
        raise ValueError(f"The number of '{kind}' nodes is unknown. Set their num_nodes.")
    return data.num_nodes if kind is None else int(data[kind].num_nodes)


def node_stores(data: PyGData, node_type: str | None) -> list[Store]:
    """The parts of a ``Data`` or ``HeteroData`` that describe the rows of z."""
    return [data[kind] for kind in type_counts(data, node_type)] or [data]


def node_names(data: PyGData, node_type: str | None) -> list[Hashable] | None:
    """Those of the rows of z, if there are any. With several types, each is ``(type, name)``."""
    counts = type_counts(data, node_type)
    found = [getattr(store, "node_names", None) for store in node_stores(data, node_type)]
    if all(names is None for names in found):
        return None
    lists = [np.asarray(names).tolist() if hasattr(names, "shape") else names for names in found]
    if len(counts) < 2:
        return lists[0]
    each = zip(counts.items(), lists, strict=True)
    return [(kind, name) for (kind, count), names in each for name in names or range(count)]


def of_nodes(data: PyGData, name: str, node_type: str | None) -> MatrixLike | None:
    """An attribute of the rows of z, if they are of one type and have it."""
    stores = node_stores(data, node_type)
    return getattr(stores[0], name, None) if len(stores) == 1 else None


def graph_labels(data: PyGData, node_type: str | None = None) -> np.ndarray | None:
    """PyG's ``batch`` vector, which gives each row its graph, if there is one."""
    labels = [getattr(store, "batch", None) for store in node_stores(data, node_type)]
    found = [part.numpy(force=True) for part in labels if isinstance(part, Tensor)]
    return np.hstack(found) if len(found) == len(labels) else None


def gpu_of(data: PyGData) -> torch.device | None:
    """The CUDA device that holds the graph's edges, if one does."""
    found = (store.get(key) for store in data.edge_stores for key in (*MATRICES, "face"))
    return next((part.device for part in found if isinstance(part, Tensor) and part.is_cuda), None)


def edge_attribute(store: Store) -> str | None:
    """The name of the attribute that holds the edges, unless they come from faces."""
    return next((key for key in MATRICES if key in store), None)


def connectivity(store: Store) -> tuple[Tensor, Tensor | None]:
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
    if key := edge_attribute(store):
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


def _entries(matrix: Tensor | SparseTensor, name: str) -> tuple[Tensor, Tensor | None]:
    if not is_sparse(matrix):
        raise TypeError(f"{name} must be a sparse tensor. Convert it with {name}.to_sparse().")
    if isinstance(matrix, Tensor):
        matrix = matrix.detach().to_sparse_coo()
        return matrix._indices(), matrix._values()  # coalescing would add up duplicates
    row, col, value = matrix.coo()
    return torch.stack([row, col]), value
