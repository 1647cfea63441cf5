"""Reads a call's features: lines them up with the nodes, and gives each type its own columns."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import scipy
from torch import Tensor

from pyg_ggae import _archive
from pyg_ggae.graph.reading.features import Features, as_features, dense_rows
from pyg_ggae.graph.reading.names import column_names, index_names, node_features, positions_of
from pyg_ggae.graph.reading.read import node_stores, type_counts
from pyg_ggae.models.feature_encoder import sparse_minus
from pyg_ggae.typing import Kind, PyGData

# Features with their columns' names, by node type. The key None stands for all rows of z.
Parts = dict[Kind, tuple[Features, list[str] | None]]


def with_rows_of(x: Any, data: PyGData, node_type: str | None) -> PyGData:
    """``data`` with a node for each name that only the index of ``x`` has."""
    data = copy.copy(data)
    counts, stores = type_counts(data, node_type), node_stores(data, node_type)
    for kind, store in zip(counts or [None], stores, strict=True):
        listed = index_names(x.get(kind) if isinstance(x, Mapping) else x) or []
        if len(counts) > 1 and not isinstance(x, Mapping):
            listed = [name[1] for name in listed if isinstance(name, tuple) and name[0] == kind]
        known = set(getattr(store, "node_names", ()))
        if known and (added := [name for name in dict.fromkeys(listed) if name not in known]):
            store.node_names = [*store.node_names, *added]
            store.num_nodes = len(store.node_names)
    return data


def feature_parts(
    x: Any, data: PyGData | None, names: list[Any] | None, counts: dict[str, int], size: int
) -> Parts:
    """``x``, or else those of ``data``, for nodes with these ``names`` and type ``counts``."""
    columns = column_names(data if x is None else x)
    if x is None and data is not None:
        x = {kind: data[kind].x for kind in counts if "x" in data[kind]} if counts else data.x
    if not isinstance(x, Mapping):
        return {} if x is None else {None: (node_features(x, names, size), columns)}
    if unknown := set(x) - set(counts):
        raise ValueError(f"x has the node type {unknown.pop()!r}, but z has only {list(counts)}.")
    parts: Parts = {}
    for kind in (kind for kind in counts if kind in x):
        own = names if len(counts) == 1 else names and [n for of, n in names if of == kind]
        found = node_features(x[kind], own, counts[kind]), column_names(x[kind])
        parts[kind if len(counts) > 1 else None] = found
    return parts


@dataclass
class Columns:
    """How features were read, so that later ones are read alike.

    With several node types, the columns of each follow those of the one before. They are measured
    from their ``origins``, so that the zeros in other types' rows are typical values.
    """

    names: dict[Kind, list[str] | None] = field(default_factory=dict)
    origins: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Parts) -> Self:
        origins = {
            kind: _flat(dense_rows(x, slice(None, None, 1 + x.shape[0] // 32))).median(0).values
            for kind, (x, _) in parts.items()
            if kind is not None
        }
        return cls({kind: names for kind, (_, names) in parts.items()}, origins)

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        origins = {f"origin.{kind}": origin for kind, origin in self.origins.items()}
        return {"columns": list(self.names.items())}, origins

    @classmethod
    def from_state(cls, header: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        return cls(dict(header["columns"]), _archive.section(tensors, "origin."))

    def of_nodes(self, parts: Parts, counts: dict[str, int]) -> Features | None:
        """One matrix for all nodes, or ``None`` if there are no ``parts``."""
        if not parts or (None in parts and not self.origins):
            return self.of_points(*parts[None], None) if parts else None
        if set(parts) != set(self.origins):
            raise ValueError(f"x must be a dict with the node types {list(self.origins)}.")
        width = sum(map(len, self.origins.values()))
        blocks = [
            self.of_points(*parts[kind], kind)
            if kind in parts
            else scipy.sparse.csr_array((n, width))
            for kind, n in counts.items()
        ]
        return scipy.sparse.csr_array(scipy.sparse.vstack(blocks))

    def of_points(self, values: Any, names: list[str] | None, kind: Kind) -> Features:
        """The same for some points of one type, whose columns have these ``names``."""
        if self.origins and kind not in self.origins:
            raise ValueError(f"Say whose features these are: node_type= one of {[*self.origins]}.")
        x, own = values, self.names.get(kind if self.origins else None)
        if names is not None and own is not None and names != own:
            x = getattr(x, "iloc", x)[:, positions_of(own, names, "The header of x")]
        x = as_features(x, "x")
        if kind is None or not self.origins:
            return x
        x = scipy.sparse.csr_array(_flat(x).numpy()) if isinstance(x, Tensor) else x
        if x.shape[1] != len(self.origins[kind]):
            raise ValueError(
                f"Expected {len(self.origins[kind])} features per {kind}, not {x.shape[1]}."
            )
        blocks = [
            sparse_minus(x, origin)
            if of == kind
            else scipy.sparse.csr_array((x.shape[0], len(origin)))
            for of, origin in self.origins.items()
        ]
        return scipy.sparse.csr_array(scipy.sparse.hstack(blocks))


def _flat(x: Tensor) -> Tensor:
    return x.cpu().double().reshape(len(x), -1)
