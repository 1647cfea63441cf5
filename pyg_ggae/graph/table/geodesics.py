"""The table of shortest-path distances that the loss and the loader share."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_ggae import _archive, _checks
from pyg_ggae._devices import as_numpy
from pyg_ggae.graph.reading.clean import Fingerprint, Graph, clean, separate_graphs
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.directions import is_directed
from pyg_ggae.graph.reading.ids import as_ids, check_range, edge_filter, has_foreign_ids
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.names import Names, by_node, positions_of
from pyg_ggae.graph.reading.read import (
    Edges,
    EdgeType,
    chosen_edge_types,
    gpu_of,
    graph_labels,
    node_names,
    read_edges,
    remembered,
    type_counts,
)
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.search.processes import SINGLE_PROCESS, ProcessGroup
from pyg_ggae.graph.table.induced import induce, is_pair
from pyg_ggae.graph.table.nearest import DEFAULT_K, MAX_PAIRS, k_by_degree, nearest_arrays
from pyg_ggae.graph.table.propagation import SparseMatrix, adjacency, propagate, unit_rows_
from pyg_ggae.graph.table.target import refined_coordinates
from pyg_ggae.typing import GraphLike

# to() never moves these.
_ON_HOST = ("edge_filter", "node_mask", "scaffold_index", "scaffold_length", "held_out_edges")
# What a file holds.
_TENSORS = ("index", "distance", "spacing", "component", "component_size")
_OPTIONAL = (*_ON_HOST, "batch")
_SETTINGS: tuple[str, ...] = (
    "k",
    "radius",
    "node_type",
    "edge_types",
    "fingerprint",
    "type_counts",
)
_SETTINGS += ("names", "length_source", "foreign_ids", "is_directed", "adds_repeats")


class Geodesics:
    """Exact shortest-path distances from every node to its nearest other nodes.

    Edges count in both directions, duplicates keep their least length, self-loops are ignored,
    zero lengths are edges and infinite ones are not. Ties for the last column are broken
    reproducibly, and differently for each node. The table takes 8 bytes a pair. A node's search
    reads at most about k² edges, whatever the graph's size and degrees. The searches run on
    ``torch.get_num_threads()`` threads, and the table goes to the GPU if the edges are there.

    Args:
        data: A ``Data``, a ``HeteroData``, a networkx graph, a DataFrame with the columns
            ``source`` and ``target``, a square matrix, or points. It is not changed.
        edge_length: One length per edge, the name of an attribute that holds them, ``"values"`` for
            a matrix's entries, ``"pos"`` for Euclidean lengths, ``"hops"``, or ``"walk"`` for
            lengths whose shortest path is the likeliest walk. That reads ``edge_weight`` or
            ``weight``, in any case, as affinities, and adds up repeated edges. By default an
            attribute called ``edge_length``, ``length`` or ``distance``, or ``"pos"`` for a mesh. A
            graph that has other numbers on its edges instead is refused until you say what they
            mean, since weights are often affinities. One without any counts hops.
        k: The most neighbours to keep per node, or ``None`` for all within ``radius``.
            ``"degree"`` is 32, or up to 512 on a dense graph, so that most edges fit the table.
        radius: The greatest distance to keep, a length, or ``None`` for any.
        node_mask: Boolean ``[N]``. Nodes marked ``False`` keep their ids but lie on no path.
        edge_mask: Boolean ``[E]``. An edge marked ``False`` is dropped, with its reverse and its
            duplicates.
        node_type: For ``HeteroData``, the nodes to work on. By default all types, one after
            another.
        edge_types: For ``HeteroData``, the edge types that paths may use. By default those within
            ``node_type``, or all if it has none. Per-edge tensors list them one after another.
        scaffold: A second graph on the same nodes, with lengths in the same unit, such as the
            k-NN graph of the features. Its edges are added for ``coordinates``, ``component`` and
            layouts, so that those can arrange a graph that has fallen into pieces.
        max_pairs: A table with more entries, counted as N × its longest row, is refused. The
            default allows 3.2 GB.
        distributed: Whether all ranks of ``torch.distributed``, each making this same call, share
            the searches. The ranks of a host then map one copy of the table, a file in ``TMPDIR``.

    Attributes:
        index: int32 ``[N, width]``, each node's neighbours from near to far. Short rows are padded
            with the node's own id.
        distance: float32 ``[N, width]``, the distances to them, padded with infinity.
        spacing: float32 ``[N]``, the typical distance to a node's ten nearest. Its square is the
            automatic bandwidth.
        component: int32 ``[N]``, the number of each node's connected component.
        component_size: int64 ``[C]``, the number of nodes in each.
        batch: ``[N]``, PyG's vector that gives each node its graph, or ``None`` for one graph.
        node_mask: The one that it was built with, or ``None``.
        names: The name of the node in each row, if the graph names its nodes; otherwise ``None``.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        data: GraphLike,
        *,
        edge_length: EdgeLength = None,
        k: int | Literal["degree"] | None = 32,
        radius: float | None = None,
        node_mask: Tensor | None = None,
        edge_mask: Tensor | None = None,
        node_type: str | None = None,
        edge_types: Sequence[EdgeType] | None = None,
        scaffold: GraphLike | None = None,
        max_pairs: int = MAX_PAIRS,
        distributed: bool = False,
    ) -> None:
        if k is None and radius is None:
            raise ValueError("k and radius are both None, which would store all pairs. Set either.")
        self.k = None if k is None else _checks.count("k", DEFAULT_K if k == "degree" else k)
        self.radius = None if radius is None else _checks.positive("radius", radius, or_zero=True)
        data = as_data(data)
        edges = read_edges(data, edge_length, node_type, edge_types)
        self.names: list[Hashable] | None = node_names(data, node_type)
        self.length_source: str | None = edges.source
        self.type_counts = type_counts(data, node_type)
        self.node_type = next(iter(self.type_counts)) if len(self.type_counts) == 1 else None
        self.edge_types = None
        if isinstance(data, HeteroData):
            self.edge_types = chosen_edge_types(data, node_type, edge_types)
        self.foreign_ids = has_foreign_ids(data, node_type)
        self.edge_filter: Tensor | None = edge_filter(edges.ends)
        self.is_directed, self.adds_repeats = is_directed(data, edges), True
        self.node_mask = _node_mask(node_mask, self.names)
        graph = clean(edges, self.node_mask, edge_mask)
        self.held_out_edges = _held_out(edges, edge_mask)
        del edges
        group = ProcessGroup(distributed)
        if len(set(group.gather((graph.num_nodes, graph.fingerprint, self.k, self.radius)))) > 1:
            raise ValueError("The ranks hold different graphs or settings. Give all the same.")
        labels = separate_graphs(data, node_type, graph.require_edges())
        if k == "degree":
            self.k = k_by_degree(graph, int(max_pairs))
        gpu = None if distributed else gpu_of(data)
        table = nearest_arrays(graph, self.k, self.radius, int(max_pairs), group)
        self.index, self.distance, self.spacing = (torch.from_numpy(part).to(gpu) for part in table)
        self.fingerprint = graph.fingerprint
        self._graph: Graph | None = None if distributed else graph
        self.scaffold_index = self.scaffold_length = None
        if scaffold is not None:
            self.scaffold_index, self.scaffold_length = _scaffold(scaffold, self.names, graph)
            graph = self._with_scaffold(graph)
        component = graph.component[graph.bfs_id[: graph.num_rows]]
        self.component = torch.from_numpy(component).to(gpu)
        self.component_size = torch.from_numpy(np.bincount(component)).to(gpu)
        self.batch = None if labels is None else torch.tensor(labels).to(gpu)
        self._coordinates: Tensor | None = None
        # The graph, until first use replaces it by the target. Copies of the table share the list.
        self._target: list[Graph | Tensor] = [self._refined(graph, group) if distributed else graph]

    @property
    def num_nodes(self) -> int:
        return self.index.size(0)

    @property
    def device(self) -> torch.device:
        return self.index.device

    @property
    def has_edges(self) -> Tensor:
        """Which nodes do. Held-out nodes have none."""
        return self.component_size[self.component] > 1

    @property
    @torch.inference_mode(False)
    def coordinates(self) -> Tensor:
        """The target of the global term, float32 ``[N, 32]``, with the widest axes first.

        It is landmark Isomap, refined by up to 30 steps of stress. That costs 64 to 1,024 full
        searches and some seconds more, on first use.
        """
        if self._coordinates is None:
            found = self._target[0]
            if isinstance(found, Graph):
                found = self._target[0] = self._refined(found, SINGLE_PROCESS)
            self._coordinates = found.to(self.device)
        return self._coordinates

    @property
    def whole_graph(self) -> Graph:
        """The cleaned graph, for searches that go beyond the table."""
        if self._graph is None:
            raise ValueError(
                "This needs the graph itself, which a loaded or a distributed table lacks. Pass "
                "the graph, or load the table with it: Geodesics.load(path, data)."
            )
        return self._graph

    @property
    def joined_graph(self) -> Graph:
        """That graph with the edges of the scaffold, if there is one."""
        return self._with_scaffold(self.whole_graph)

    def _with_scaffold(self, graph: Graph) -> Graph:
        if self.scaffold_index is None or self.scaffold_length is None:
            return graph
        index, length = graph.edges()
        index = np.hstack([index, self.scaffold_index.numpy()])
        length = np.hstack([length, self.scaffold_length.numpy()])
        edges = Edges(index, length, graph.num_nodes, graph.num_nodes - graph.num_rows)
        return clean(edges, self.node_mask)

    def as_arrays(self) -> NeighborTable:
        """``index``, ``distance`` and ``spacing`` as NumPy arrays."""
        return NeighborTable(*map(as_numpy, (self.index, self.distance, self.spacing)))

    def _refined(self, graph: Graph, group: ProcessGroup) -> Tensor:
        table = self.as_arrays()
        if graph.num_rows < graph.num_nodes:  # the refinement moves the waypoints too
            graph = replace(graph, num_rows=graph.num_nodes)
            table = nearest_arrays(graph)
        return torch.from_numpy(refined_coordinates(graph, table, group)[: self.num_nodes])

    def induced(self, n_id: Tensor) -> tuple[Tensor, Tensor]:
        """The stored pairs with both ends in ``n_id``, as ``(edge_index, distance)``.

        Nodes are numbered by their position in ``n_id``, and ``edge_index[0]`` is the row's owner.
        A repeated node owns a row at each position, and is a neighbour at its first.
        """
        n_id = as_ids(n_id).to(self.device)
        check_range(n_id, self.num_nodes)
        index = induce(self.index, n_id)[0]
        owner, column = is_pair(index).nonzero(as_tuple=True)
        return torch.stack([owner, index[owner, column].long()]), self.distance[n_id[owner], column]

    @torch.no_grad()
    def propagate(self, x: Tensor) -> Tensor:
        """Each node's neighbourhood as a unit vector: its row of ``x`` mixed with those around it.

        ``x`` is ``[N, n]``. Its rows are centred and brought to unit length, and then go through
        five rounds of h ← 0.7·Âh + 0.3·x, with Âh and h at unit length too. No gradient flows back.
        """
        if not isinstance(x, Tensor) or x.dim() != 2 or len(x) != self.num_nodes:
            raise ValueError(
                f"x must be a tensor of shape [{self.num_nodes}, n], with a row for each node, not "
                f"{type(x).__name__} of shape {list(np.shape(x))}."
            )
        x = x.to_dense().to(torch.promote_types(x.dtype, torch.float32))
        mean = (x if self.node_mask is None else x[self.node_mask]).mean(0)
        return propagate(SparseMatrix(adjacency(self.whole_graph), x.device), unit_rows_(x - mean))

    @torch.inference_mode(False)
    def to(self, device: torch.device | str | int) -> Self:
        """This table on ``device``. As with a tensor, the original stays where it is."""
        moved = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and name not in _ON_HOST:
                setattr(moved, name, value.to(device))
        return moved

    def without_held_out(self, edge_index: Tensor) -> Tensor:
        """Those of the edges that neither of the table's masks holds out."""
        if self.node_mask is not None:
            edge_index = edge_index[:, self.node_mask.to(edge_index.device)[edge_index].all(0)]
        if self.held_out_edges is not None:
            both = edge_index, self.held_out_edges.to(edge_index.device)
            pairs = [ends.amin(0) * 2**31 + ends.amax(0) for ends in both]
            edge_index = edge_index[:, ~torch.isin(pairs[0], pairs[1])]
        return edge_index

    def check_graph(self, data: GraphLike, edges: bool = True) -> None:
        """Raises unless ``data`` has this table's nodes and, if it has edges, the table's edges.

        Masked edges may be there or not. With ``edges=False`` only the nodes are counted.
        """
        data = as_data(data)
        types = (self.node_type, self.edge_types) if isinstance(data, HeteroData) else (None, None)
        if not edges:
            self._require(sum(type_counts(data, types[0]).values()) or data.num_nodes)
            return
        graph = clean(read_edges(data, "hops", *types))
        same = graph.fingerprint.listed in (0, self.fingerprint.listed, self.fingerprint.kept)
        what = "the edges differ (if they are meant to, give the loader check_graph=False)"
        self._require(graph.num_rows, same, what)

    def save(self, path: _archive.PathLike) -> None:
        """Writes the table and its landmark coordinates, atomically and without pickle."""
        header = {name: getattr(self, name) for name in _SETTINGS}
        tensors = {name: getattr(self, name) for name in (*_TENSORS, "coordinates", *_OPTIONAL)}
        _archive.write(path, "geodesics", header, tensors)

    @classmethod
    @torch.inference_mode(False)
    def load(
        cls,
        path: _archive.PathLike,
        data: GraphLike | None = None,
        *,
        edge_length: EdgeLength = None,
        node_mask: Tensor | None = None,
        edge_mask: Tensor | None = None,
    ) -> Self:
        """Reads a saved table onto the CPU.

        Given ``data``, and the masks as for building, it raises unless the table was built from
        just that graph. The lengths are read as they were then, unless they came as a tensor.
        """
        header, tensors = _archive.read(path, "geodesics")
        self = cls.__new__(cls)
        vars(self).update({name: header[name] for name in _SETTINGS})
        vars(self).update({name: tensors[name] for name in _TENSORS})
        vars(self).update({name: tensors.get(name) for name in _OPTIONAL})
        self.names, self.edge_types = map(
            _archive.as_names, (header["names"], header["edge_types"])
        )
        self.fingerprint = Fingerprint(*header["fingerprint"])
        self._graph, self._coordinates, self._target = None, None, [tensors["coordinates"]]
        if data is not None:
            data, edge_length = as_data(data), remembered(self.length_source, edge_length)
            edges = read_edges(data, edge_length, self.node_type, self.edge_types)
            graph = clean(edges, _node_mask(node_mask, self.names), edge_mask, self.adds_repeats)
            same = graph.fingerprint.lengths == self.fingerprint.lengths
            self._require(graph.num_rows, same, "the edges, lengths or masks differ")
            self._graph, labels = graph, graph_labels(data, self.node_type)
            self.held_out_edges = _held_out(edges, edge_mask)
            self.batch = self.batch if labels is None else torch.tensor(labels)
        return self

    def _require(self, num_nodes: int, same: bool = True, what: str = "") -> None:
        if num_nodes != self.num_nodes:
            same, what = False, f"it has {self.num_nodes} nodes and this graph has {num_nodes}"
        if not same:
            raise ValueError(
                f"The table was built for another graph: {what}. Build it anew with "
                "Geodesics(data)."
            )

    def __repr__(self) -> str:
        return f"Geodesics(num_nodes={self.num_nodes}, k={self.k}, radius={self.radius})"


def _node_mask(mask: Tensor | None, names: Names | None) -> Tensor | None:
    return None if mask is None else torch.tensor(as_numpy(by_node(mask, names, "node_mask")))


def _held_out(edges: Edges, mask: Tensor | None) -> Tensor | None:
    return None if mask is None else torch.from_numpy(edges.ends[:, ~as_numpy(mask)])


def _scaffold(scaffold: GraphLike, names: Names | None, graph: Graph) -> tuple[Tensor, Tensor]:
    """Its edges by the graph's ids, and their lengths."""
    try:
        scaffold = as_data(scaffold)
        extra = read_edges(scaffold)
    except ValueError as error:
        raise ValueError(
            f"The scaffold cannot be read. edge_length= does not apply to it, so store its lengths "
            f"as scaffold.edge_length. ({str(error).split('. ')[0]}.)"
        ) from error
    if names is not None and "node_names" in scaffold:
        rows = positions_of(scaffold.node_names, names, "The graph, unlike its scaffold,")
        extra = extra._replace(ends=rows[extra.ends])
    elif extra.num_nodes != graph.num_rows:
        raise ValueError(
            f"The scaffold has {extra.num_nodes} nodes and the graph has {graph.num_rows}. Build "
            "both on the same nodes, and set num_nodes on each."
        )
    return torch.tensor(extra.ends), torch.tensor(extra.length)
