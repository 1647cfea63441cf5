"""Finds the lengths of a graph's edges. Values that could be lengths are used or asked about."""

import numpy as np
import scipy
import torch
from torch import Tensor
from torch_geometric.utils import is_sparse

from pyg_ggae._devices import as_numpy
from pyg_ggae.graph.reading.points import as_points, pair_lengths
from pyg_ggae.typing import ArrayLike, Store

EdgeLength = ArrayLike | str | None
WALK, VALUES = "walk", "values"
KEYWORDS = ("hops", "pos", WALK, VALUES)
_WEIGHTS = ("edge_weight", "weight")  # the attributes that "walk" reads as affinities
_LENGTHS = ("length", "distance")
# PyG's own names for labels, types, time stamps and ids, and for what it keeps by node.
_PYG_NAMES = {"y", "edge_label", "edge_label_time", "edge_type", "time", "edge_time", "e_id"}
_PYG_NAMES |= {"x", "pos", "batch", "ptr", "n_id", "input_id", "node_type", "node_time"}
# Distances are stored in float32, whose range must also hold sums of many lengths.
_RANGE = (1e-30, 1e30)


def default_source(store: Store, index: Tensor, value: Tensor | None, matrix: str | None) -> str:
    """Where the lengths are if the user has not said: an attribute, ``"pos"`` or ``"hops"``.

    ``value`` holds the entries of the sparse attribute ``matrix``, if the edges come from one.
    """
    if "is_matrix" in store:
        if np.isin(np.asarray(store.edge_length)[index[0] != index[1]], (0, 1)).all():
            return "hops"
        raise ValueError(
            "The entries of this square matrix are ambiguous. Pass edge_length='walk' or "
            "pyg_ggae.transforms.AffinityToLength()(matrix) if they are affinities (large means "
            "near), edge_length='values' if they are lengths (large means far), or "
            "pyg_ggae.transforms.KNNGraph()(matrix) if its rows are points."
        )
    if "edge_length" in store:
        return "edge_length"
    numbers = _edge_numbers(store, index)
    if len(named := [key for key in numbers if key in _LENGTHS]) == 1:
        return named[0]
    doubtful = named or _not_all_ones(store, numbers)
    if matrix and value is not None and value.shape[1:].numel() == 1 and bool((value != 1).any()):
        doubtful.append(matrix)
    if doubtful:
        weight = weight_name(store)
        name = weight if weight and weight in doubtful else doubtful[0]
        call = "edge_length='walk'" if name in (weight, matrix) else _walk_call(name)
        raise ValueError(
            f"The values of {' and '.join(doubtful)} are ambiguous: they may be affinities (large "
            f"means near), as ratings and counts are, or lengths (large means far). Pass {call} if "
            f"they are affinities, edge_length='{name}' if those are the lengths, or "
            "edge_length='hops' to ignore them."
        )
    if "pos" not in store or not index.size(1):
        return "hops"
    if "face" in store:
        return "pos"
    if (read_lengths(store, index, None, store, "pos") == 1).all():  # both readings agree
        return "hops"
    raise ValueError(
        "The nodes have positions, but the edges have no lengths. Pass edge_length='pos' to "
        "measure the edges between those positions, or edge_length='hops' to count each as 1."
    )


def plain(label: object) -> str:
    """A column's name without its case and padding."""
    return str(label).strip("\ufeff \t\xa0").casefold()


def weight_name(store: Store) -> str | None:
    """The attribute that holds the affinities by default."""
    found = [key for name in _WEIGHTS for key, _ in store.items() if plain(key) == name]
    if len(found) > 1 and plain(found[0]) == plain(found[1]):
        raise ValueError(f"The edges have both {found[0]} and {found[1]}. Drop or rename one.")
    return found[0] if found else None


def _walk_call(name: str) -> str:
    return f"the graph from transforms.AffinityToLength('walk', attr='{name}')"


def _edge_numbers(store: Store, index: Tensor) -> list[str]:
    return [key for key, _ in store.items() if _has_a_number_an_edge(store, key, index.size(1))]


def _not_all_ones(store: Store, keys: list[str]) -> list[str]:
    return sorted(key for key in keys if (as_numpy(store[key]) != 1).any())


def _has_a_number_an_edge(store: Store, key: str, num_edges: int) -> bool:
    """In a converted graph, text that may stand for a number counts too."""
    values, is_converted = store[key], "node_names" in store or "is_table" in store
    if key in (("x", "pos", "node_names") if is_converted else _PYG_NAMES):
        return False
    if key.startswith("geodesic_") and "geodesic_offset" in store:
        return False
    if isinstance(values, list) and values and isinstance(values[0], (int, float)):
        values = np.array(values)
    if not isinstance(values, (Tensor, np.ndarray)) or is_sparse(values):
        return False
    if isinstance(values, Tensor):
        is_number = values.dtype != torch.bool
    else:
        is_number = values.dtype.kind in ("iufmO" if is_converted else "iufm")
    return is_number and tuple(values.shape) in ((num_edges,), (num_edges, 1))


def _matrix_lengths(store: Store, index: Tensor, source: str) -> np.ndarray:
    """The lengths of a square matrix's entries. In hops a zero is no edge; as a value it is one."""
    entries = as_column(store.edge_length, index.size(1), "The matrix")
    if source == "hops":
        return np.where((entries != 0) & (entries != np.inf), np.float32(1), np.float32(np.inf))
    ends, size = index.numpy(), store.num_nodes
    copies = ends[:, (entries == 0) & (ends[0] != ends[1])]
    if copies.size and 2 * len(entries) >= size * (size - 1):
        # Two nodes at distance 0 are equally far from each of the others.
        total = np.bincount(ends.ravel(), np.tile(np.nan_to_num(entries, posinf=0), 2))[copies]
        if 2 * copies.shape[1] > len(entries) or not np.allclose(total[0], total[1], 1e-3, 0):
            raise ValueError(
                "The zeros of this matrix cannot be distances, so they seem to mark missing edges, "
                "as in an adjacency matrix. Pass scipy.sparse.csr_array(matrix), which drops them."
            )
    return entries


def read_lengths(
    store: Store, index: Tensor, value: Tensor | None, nodes: Store, source: str
) -> np.ndarray:
    """One length an edge, from an attribute of ``store``, from ``nodes.pos`` or in hops.

    For ``"walk"`` it is 1 / affinity, which ``clean`` turns into the walk length.
    """
    if source == WALK:
        return inverse_affinities(store, index, value)
    if "is_matrix" in store and source in ("hops", VALUES):
        return _matrix_lengths(store, index, source)
    if source == VALUES and value is not None:
        return as_column(value, index.size(1), "The matrix")
    if source == "hops":
        return np.ones(index.size(1), np.float32)
    if source == "pos" and "pos" in nodes:
        return pair_lengths(as_points(nodes.pos, "pos"), index.cpu()).numpy()
    if source not in store:
        raise ValueError(
            f"edge_length='{source}' names no attribute of the graph, which has "
            f"{sorted(store.keys())}. Pass one of those, a tensor, or 'hops'."
        )
    values = value if is_sparse(store[source]) else store[source]
    if values is None:
        raise ValueError(f"{source} holds no values for these edges. Pass a tensor, or 'hops'.")
    return as_column(values, index.size(1), source)


def inverse_affinities(
    store: Store, index: Tensor, value: Tensor | None, attr: str | None = None
) -> np.ndarray:
    """1 / affinity. As a length, it keeps the stronger of two directions, and makes 0 no edge.

    The affinities are the attribute ``attr``, a weight, a sparse matrix's ``value``, or else 1.
    """
    name = attr or ("edge_length" if "is_matrix" in store else weight_name(store))
    name = name if name and name in store else None
    values = value if name is None or is_sparse(store[name]) else store[name]
    if values is None:
        if attr is None and (unused := _not_all_ones(store, _edge_numbers(store, index))):
            raise ValueError(
                f"Walk lengths read affinities from weight or edge_weight, but these edges have "
                f"{' and '.join(unused)} instead. Pass {_walk_call(unused[0])} to use those. To "
                "ignore them, drop them from the graph, or pass edge_length='hops'."
            )
        return np.ones(index.size(1), np.float32)
    name = name or "the matrix's entries"
    affinity = as_column(values, index.size(1), name).astype(np.float64)
    if len(bad := np.flatnonzero(~((affinity >= 0) & (affinity < np.inf)))):
        raise ValueError(
            f"Walk lengths need finite affinities of 0 or more, but {len(bad)} of {name} are not "
            f"(first: edge {bad[0]}, {affinity[bad[0]]:g}). Correct them, or use 0 for no edge."
        )
    # Kernels give affinities as small as 1e-300, whose inverses must stay in the range of lengths.
    return np.where(affinity > 0, 1 / np.maximum(affinity, 2 / _RANGE[1]), np.inf)


def with_repeats_added(ends: np.ndarray, inverse_affinity: np.ndarray, size: int) -> np.ndarray:
    """Gives each edge the summed affinity of all that have its source and its target."""
    steps = np.diff(ends.astype(np.int32))
    if any(
        ((major > 0) | ((major == 0) & (minor > 0))).all() for major, minor in (steps, steps[::-1])
    ):
        return inverse_affinity  # they are sorted and distinct, as PyG leaves them
    total = scipy.sparse.csr_array((1 / inverse_affinity.astype(np.float64), ends), (size, size))
    if total.nnz == len(inverse_affinity):
        return inverse_affinity
    with np.errstate(divide="ignore"):
        return (1 / total[ends[0], ends[1]]).astype(np.float32)


def walk_lengths(ends: np.ndarray, inverse_affinity: np.ndarray) -> np.ndarray:
    """−ln Â for edges that are listed once each, where Â is GCN's normalised adjacency."""
    affinity, nodes = 1 / inverse_affinity.astype(np.float64), ends.ravel()
    total = with_self_loop(np.bincount(nodes, np.tile(affinity, 2)), np.bincount(nodes))
    return np.log(np.sqrt(total[ends].prod(0)) / affinity).astype(np.float32)


def with_self_loop(total: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """Each node's ``total`` affinity, plus a self-loop's.

    The loop has the mean affinity of the node's edges, so that their unit does not matter.
    """
    return total + total / degree.clip(min=1)


def as_column(values: ArrayLike, num_edges: int, name: str) -> np.ndarray:
    """One floating-point number for each edge. Durations become seconds."""
    column = as_numpy(values)
    column = column / np.timedelta64(1, "s") if column.dtype.kind == "m" else column
    try:
        column = column if column.dtype == np.float32 else np.asarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers ({error}). Remove units, or give read_csv decimal= or "
            "thousands=."
        ) from error
    if column.shape not in ((num_edges,), (num_edges, 1)):
        raise ValueError(
            f"{name} has shape {list(column.shape)}, but the graph has {num_edges} edges. "
            f"Give one length per edge, in shape [{num_edges}] or [{num_edges}, 1]."
        )
    return np.ascontiguousarray(column.reshape(num_edges))


def checked(length: np.ndarray) -> np.ndarray:
    """``length`` in float32, if shortest paths can be found with it."""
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
    if longest and not _RANGE[0] <= longest <= _RANGE[1]:
        raise ValueError(
            f"The longest edge, {longest:g}, is outside the range {_RANGE}. Change the "
            "unit of length, and use inf where there is no edge."
        )
    return np.abs(length, dtype=np.float32)  # −0.0 becomes 0.0
