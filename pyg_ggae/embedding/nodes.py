"""The graph that a result belongs to: its nodes by name or number, and how it was read."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyg_ggae import _archive
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.ids import as_ids, check_range
from pyg_ggae.graph.reading.read import Edges, EdgeType
from pyg_ggae.graph.table.geodesics import Geodesics

_TENSORS = ("edge_index", "edge_length", "component")
_SETTINGS = ("names", "length_source", "type_counts", "edge_types")


class _RowByName(dict[Hashable, int]):
    def __missing__(self, name: Hashable) -> int:
        if isinstance(name, str) and name.strip() in self:  # an edge list's padding was dropped too
            return self[name.strip()]
        raise ValueError(
            f"No node is called {name!r}. This graph names its nodes, such as "
            f"{next(iter(self))!r}, so give those names and not row numbers."
        )


@dataclass(frozen=True, eq=False)
class EmbeddedGraph:
    """The attributes are those of ``Embedding`` and ``Geodesics``."""

    edge_index: Tensor
    component: Tensor
    edge_length: Tensor | None = None
    names: list[Hashable] | None = None
    length_source: str | None = None
    type_counts: dict[str, int] = field(default_factory=dict)
    edge_types: list[EdgeType] | None = None

    @classmethod
    def of(cls, table: Geodesics) -> Self:
        index, length = table.whole_graph.edges()
        own = index[1] < table.num_nodes  # an edge to a node without a row cannot be drawn
        ends, lengths = torch.from_numpy(index[:, own]), torch.from_numpy(length[own])
        settings = {name: getattr(table, name) for name in _SETTINGS}
        return cls(ends, table.component.cpu(), lengths, **settings)

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The header and the tensors of a file."""
        header, tensors = ({n: getattr(self, n) for n in part} for part in (_SETTINGS, _TENSORS))
        return header, tensors

    @classmethod
    def from_state(cls, header: dict[str, Any], tensors: dict[str, Tensor], size: int) -> Self:
        settings = {name: header[name] for name in _SETTINGS}
        settings |= {name: _archive.as_names(header[name]) for name in ("names", "edge_types")}
        if (component := tensors.get("component")) is None:
            ends = tensors["edge_index"].numpy()
            graph = clean(Edges(ends, np.ones(ends.shape[1], np.float32), size))
            component = torch.from_numpy(graph.component[graph.bfs_id])
        return cls(tensors["edge_index"], component, tensors.get("edge_length"), **settings)

    @property
    def num_nodes(self) -> int:
        return len(self.component)

    @property
    def has_edges(self) -> np.ndarray:
        return np.bincount(self.edge_index.numpy().ravel(), minlength=self.num_nodes) > 0

    def rows(self, nodes: Any) -> Tensor:
        """The rows of one node or of an array of them, by name if the graph has names."""
        if self.names is None:
            if not isinstance(nodes, Tensor):
                nodes = torch.tensor(np.asarray(nodes, None if np.size(nodes) else int))
            ids = nodes.cpu()
            check_range(as_ids(ids.flatten()), self.num_nodes)
            return ids.long()
        is_tuple = isinstance(nodes, tuple)  # which may be one name, or several
        if hasattr(nodes, "shape"):
            array = nodes.numpy(force=True) if isinstance(nodes, Tensor) else np.asarray(nodes)
            names, shape = array.ravel().tolist(), array.shape
        elif isinstance(nodes, (list, range)) or (is_tuple and nodes not in self._row_of):
            names, shape = list(nodes), (len(nodes),)
        else:
            names, shape = [nodes], ()
        rows = np.fromiter(map(self._row_of.__getitem__, names), np.int64, len(names))
        return torch.from_numpy(rows).view(shape)

    def pairs(self, i: Any, j: Any) -> list[Tensor]:
        """The rows of the nodes ``i`` and of the nodes ``j``, in one shape."""
        first, second = self.rows(i), self.rows(j)
        try:
            return list(torch.broadcast_tensors(first, second))
        except RuntimeError:
            raise ValueError(
                f"i has shape {list(first.shape)} and j {list(second.shape)}. Give one of each for "
                "every pair, or a single node for either."
            ) from None

    def nodes(self, rows: Tensor) -> Tensor | list[Any]:
        """The inverse of ``rows``. The row −1 is no node, and its name is ``None``."""
        return rows if self.names is None else self._name_of[rows.numpy()].tolist()

    @cached_property
    def _name_of(self) -> np.ndarray:
        return np.fromiter([*(self.names or ()), None], object)

    @cached_property
    def _row_of(self) -> _RowByName:
        return _RowByName((name, row) for row, name in enumerate(self.names or ()))
