"""The graph that a result belongs to: its nodes by name or number, and how it was read."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from pyg_ggae import _archive
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.ids import as_ids, check_range
from pyg_ggae.graph.reading.read import Edges, EdgeType
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.typing import Kind

if TYPE_CHECKING:
    import pandas

_TENSORS = ("edge_index", "edge_length", "component")
_SETTINGS = ("names", "length_source", "type_counts", "edge_types", "k")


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
    k: int | None = None  # the table's, if the user chose it

    @classmethod
    def of(cls, table: Geodesics, k: int | None = None) -> Self:
        index, length = table.whole_graph.edges()
        own = index[1] < table.num_nodes  # an edge to a node without a row cannot be drawn
        ends, lengths = torch.from_numpy(index[:, own]), torch.from_numpy(length[own])
        settings: dict[str, Any] = {
            name: k if name == "k" else getattr(table, name) for name in _SETTINGS
        }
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

    @property
    def node_type(self) -> Kind:
        """The type of all rows, if they have one and the same."""
        return next(iter(self.type_counts)) if len(self.type_counts) == 1 else None

    def span(self, kind: Kind) -> range:
        """The rows of a node type, or all."""
        if kind is None:
            return range(self.num_nodes)
        if kind not in self.type_counts:
            raise ValueError(f"The node types are {list(self.type_counts)}, and {kind!r} is none.")
        first = sum(list(self.type_counts.values())[: list(self.type_counts).index(kind)])
        return range(first, first + self.type_counts[kind])

    def is_typed(self, nodes: Any) -> bool:
        """Whether ``nodes`` are one or more pairs of a type and a name or number."""
        one = nodes[0] if isinstance(nodes, list) and nodes else nodes
        return isinstance(one, tuple) and len(one) == 2 and one[0] in self.type_counts

    def rows(self, nodes: Any, kind: Kind = None) -> Tensor:
        """The rows of one node or of an array of them, by name if the graph has names.

        With a ``kind``, names and numbers count within that node type.
        """
        span = self.span(kind)
        if self.names is None and not self.is_typed(nodes):
            if not isinstance(nodes, Tensor):
                nodes = torch.tensor(np.asarray(nodes, None if np.size(nodes) else int))
            check_range(as_ids(nodes.cpu().flatten()), len(span))
            return nodes.cpu().long() + span.start
        is_tuple = isinstance(nodes, tuple)  # which may be one name, or several
        is_several = is_tuple and nodes not in self._row_of and not self.is_typed(nodes)
        if hasattr(nodes, "shape"):
            array = nodes.numpy(force=True) if isinstance(nodes, Tensor) else np.asarray(nodes)
            names, shape = array.ravel().tolist(), array.shape
        elif isinstance(nodes, (list, range)) or is_several:
            names, shape = list(nodes), (len(nodes),)
        else:
            names, shape = [nodes], ()
        if kind is not None and len(self.type_counts) > 1:
            names = [(kind, name) for name in names]
        rows = np.fromiter(map(self._row_of.__getitem__, names), np.int64, len(names))
        return torch.from_numpy(rows).view(shape)

    def pairs(self, i: Any, j: Any, kinds: tuple[Kind, Kind] = (None, None)) -> list[Tensor]:
        """The rows of the nodes ``i`` and of the nodes ``j``, in one shape."""
        first, second = self.rows(i, kinds[0]), self.rows(j, kinds[1])
        try:
            return list(torch.broadcast_tensors(first, second))
        except RuntimeError:
            raise ValueError(
                f"i has shape {list(first.shape)} and j {list(second.shape)}. Give one of each for "
                "every pair, or a single node for either."
            ) from None

    def nodes(self, rows: Tensor, kind: Kind = None, as_pairs: bool = False) -> Tensor | list[Any]:
        """The inverse of ``rows``. The row −1 is no node, and its name is ``None``.

        Nodes that have types and no names come as numbers, unless they are wanted ``as_pairs``.
        """
        if self.names is None and (kind is not None or not as_pairs):
            return torch.where(rows < 0, rows, rows - self.span(kind).start)
        return (self.labels if kind is None else self.own_names)[rows.numpy()].tolist()

    def index(self) -> "pandas.Index":
        """One that names each row, by type too if there are several."""
        import pandas

        if len(self.type_counts) > 1:
            return pandas.MultiIndex.from_tuples(self.labels[:-1], names=["type", "node"])
        return pandas.Index(self.labels[:-1].tolist(), name="node", tupleize_cols=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's name or number, with its type if there are several, and last ``None``."""
        counts, labels = self.type_counts, self.names or range(self.num_nodes)
        if self.names is None and len(counts) > 1:
            labels = [(kind, i) for kind, count in counts.items() for i in range(count)]
        return np.fromiter([*labels, None], object)

    @cached_property
    def own_names(self) -> np.ndarray:
        """The same without the types."""
        if len(self.type_counts) < 2:
            return self.labels
        return np.fromiter([*(name for _, name in self.labels[:-1]), None], object)

    @cached_property
    def _row_of(self) -> _RowByName:
        return _RowByName((name, row) for row, name in enumerate(self.labels[:-1]))
