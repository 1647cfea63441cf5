"""Finds the lengths of a graph's edges. Values that could be lengths are used or asked about."""

import re

import numpy as np
import scipy
import torch
from torch import Tensor
from torch_geometric.utils import is_sparse

from pyg_ggae.graph.points import as_points, pair_lengths
from pyg_ggae.typing import ArrayLike, Store

EdgeLength = ArrayLike | str | None
WALK = "walk"
ENTRIES = "edge_entries"  # of a graph that came as a matrix
_WEIGHTS = ("edge_weight", "weight", ENTRIES)  # the attributes that "walk" reads as affinities

# Words in the names of attributes.
_LENGTHS = {"length", "lengths", "distance", "distances", "dist"}
_MEASURES = {"edge", "weight", "weights", "cost", "time", "duration", "km", "miles", "meters"}
_NO_MEASURES = {
    *("label", "labels", "type", "types", "reltype", "class", "category", "relation", "sign"),
    *("id", "ids", "osmid", "key", "index", "idx", "mask", "split", "color", "ptr", "batch"),
    *("timestamp", "timestamps", "stamp", "ts", "date", "datetime", "year", "month", "created"),
}
_NO_MEASURES_ALONE = ({"time"}, {"t"}, {"day"}, {"x"}, {"y"}, {"pos"}, {"face"})
# Distances are stored in float32, whose range must also hold sums of many lengths.
_RANGE = (1e-30, 1e30)
_SAMPLED_EDGES = 256


def default_source(store: Store, index: Tensor, matrix: str | None, value: Tensor | None) -> str:
    """Where the lengths are if the user has not said: an attribute, ``"pos"`` or ``"hops"``.

    ``value`` holds the entries of the sparse attribute ``matrix``, if the edges come from one.
    """
    if "edge_length" in store:
        return "edge_length"
    size = index.size(1)
    doubtful = [key for key, _ in store.items() if _could_be_lengths(store, key, size)]
    if value is not None and value.shape[1:].numel() == 1 and bool((value != 1).any()):
        doubtful.append(matrix)
    if len(doubtful) == 1 and _words(doubtful[0]) - {"edge", "m", "km"} <= _LENGTHS:
        return doubtful[0]
    if doubtful:
        first = min(doubtful, key=lambda key: (not _words(key) & _LENGTHS, key))
        for_affinities = (
            "edge_length='walk'"
            if first in (*_WEIGHTS, matrix)
            else f"the graph from pyg_ggae.transforms.AffinityToLength('walk', attr='{first}')"
        )
        raise ValueError(
            f"The values of {' and '.join(sorted(doubtful))} are ambiguous: they may be lengths "
            f"(large means far) or affinities (large means near). Pass edge_length='{first}' if "
            f"those are the lengths, {for_affinities} if they are affinities, or "
            "edge_length='hops' to ignore them."
        )
    if "pos" not in store or not size:
        return "hops"
    if "face" in store or _is_mesh(index):
        return "pos"
    if (read_lengths(store, store, index, None, "pos") == 1).all():
        return "hops"
    raise ValueError(
        "The nodes have positions, but the edges have no lengths. Pass edge_length='pos' to "
        "measure the edges between those positions, or edge_length='hops' to count each as 1."
    )


def _words(key: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()))


def _could_be_lengths(store: Store, key: str, num_edges: int) -> bool:
    """Whether an attribute has one number an edge, and is no label, type or time stamp."""
    values, words = store[key], _words(key)
    if words & _NO_MEASURES or words - {"edge"} in _NO_MEASURES_ALONE or key == "node_names":
        return False
    if key.startswith("geodesic_") and "geodesic_offset" in store:
        return False
    if isinstance(values, list) and values and isinstance(values[0], (int, float)):
        values = np.array(values)
    if not isinstance(values, (Tensor, np.ndarray)) or is_sparse(values):
        return False
    if tuple(values.shape) not in ((num_edges,), (num_edges, 1)):
        return False
    kind = values.dtype.kind if isinstance(values, np.ndarray) else _kind(values)
    is_converted = "node_names" in store  # so that all its other attributes are by edge
    if kind not in ("f" if key == "edge_attr" else "iufO" if is_converted else "iuf"):
        return False
    may_be_by_node = not is_converted and getattr(store, "num_nodes", None) == num_edges
    if may_be_by_node and ("node" in words or not words & (_LENGTHS | _MEASURES)):
        return False
    return bool((values != 1).any())


def _kind(values: Tensor) -> str:
    return "f" if values.is_floating_point() else "b" if values.dtype == torch.bool else "i"


def _is_mesh(index: Tensor) -> bool:
    """Whether every edge of a sample is a side of a triangle."""
    ends = index.numpy(force=True)
    ends = ends[:, ends[0] != ends[1]]
    if not ends.size:
        return False
    both = np.hstack([ends, ends[::-1]])
    adjacency = scipy.sparse.csr_array((np.ones(both.shape[1], bool), tuple(both)))
    first, second = ends[:, :: -(-ends.shape[1] // _SAMPLED_EDGES)]
    return bool((adjacency[first] * adjacency[second]).sum(1).all())


def read_lengths(
    store: Store, nodes: Store, index: Tensor, value: Tensor | None, source: str
) -> np.ndarray:
    """One length an edge, from an attribute of ``store``, from ``nodes.pos`` or in hops.

    For ``"walk"`` it is 1 / affinity, which ``clean`` turns into the walk length.
    """
    if source == WALK:
        return inverse_affinities(store, index, value)
    if source == "hops":
        return np.ones(index.size(1), np.float32)
    if source == "pos" and "pos" in nodes:
        return pair_lengths(as_points(nodes.pos, "pos"), index.cpu()).numpy()
    if source not in store:
        raise ValueError(
            f"edge_length='{source}' names no attribute of the graph, which has "
            f"{sorted(store.keys())}. Pass one of those, a tensor, or 'hops'."
        )
    if not is_sparse(store[source]):
        return as_column(store[source], index.size(1), source)
    if value is None:
        raise ValueError(f"{source} holds no values for these edges. Pass a tensor, or 'hops'.")
    return as_column(value, index.size(1), source)


def inverse_affinities(
    store: Store, index: Tensor, value: Tensor | None, attr: str | None = None
) -> np.ndarray:
    """1 / affinity. As a length, it keeps the strongest of duplicates, and makes 0 no edge.

    The affinities are the attribute ``attr``, a weight, a sparse matrix's ``value``, or else 1.
    """
    name = next((key for key in ([attr] if attr else _WEIGHTS) if key in store), None)
    values = value if name is None or is_sparse(store[name]) else store[name]
    if values is None:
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
    if isinstance(values, Tensor):
        exact = values.dtype == torch.float32
        values = values.numpy(force=True) if exact else values.detach().cpu().double()
    column = np.asarray(values)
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
