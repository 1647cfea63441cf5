"""The table of shortest-path distances that the loss and the loader share."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_ggae import _archive, _checks
from pyg_ggae.graph.clean import Fingerprint, Graph, clean
from pyg_ggae.graph.induced import induce, is_pair
from pyg_ggae.graph.nearest import MAX_PAIRS, nearest
from pyg_ggae.graph.read import (
    EdgeLength,
    Edges,
    EdgeType,
    chosen_edge_types,
    chosen_node_type,
    gpu_of,
    read_edges,
)
from pyg_ggae.graph.spacing import spacing
from pyg_ggae.graph.target import refined_coordinates
from pyg_ggae.graph.team import ALONE, Ranks, Team

_TENSORS = ("index", "distance", "spacing", "component", "component_size")


class Geodesics:
    """Exact shortest-path distances from every node to its nearest other nodes.

    Edges count in both directions, duplicates keep their least length, self-loops are ignored,
    zero lengths are edges and infinite ones are not. Ties for the last place are broken
    reproducibly, and differently for each node. The table takes 8 bytes a pair. A node's search
    reads at most about k² edges, whatever the graph's size and degrees. The searches run on
    ``torch.get_num_threads()`` threads, or on the GPU if the graph's edges are there.

    Args:
        data: A ``Data`` (with ``edge_index``, ``adj_t`` or ``face``), a ``HeteroData``, or a scipy
            sparse matrix of distances. It is not changed.
        edge_length: One length per edge, the name of an attribute that holds them, ``"pos"`` for
            Euclidean lengths, or ``"hops"``. The default is ``data.edge_length``; failing that,
            ``"pos"`` for a mesh and ``"hops"`` otherwise. A graph with weights is refused until
            you say which, since weights are often affinities.
        k: The most neighbours to keep per node, or ``None`` for all within ``radius``.
        radius: The greatest distance to keep, a length, or ``None`` for any.
        node_mask: Boolean ``[N]``. Nodes marked ``False`` keep their ids but lie on no path.
        edge_mask: Boolean ``[E]``. An edge marked ``False`` is dropped, with its reverse and its
            duplicates.
        node_type: For ``HeteroData``, the nodes to work on.
        edge_types: For ``HeteroData``, which of the edge types within ``node_type`` to use, by
            default all. Per-edge tensors list them one after another.
        scaffold: A second graph on the same nodes, with lengths in the same unit, such as the
            k-NN graph of the features. Its edges are added for ``coordinates`` and ``component``
            alone, so that the global term can arrange a graph that has fallen into pieces.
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
    """

    def __init__(
        self,
        data: Any,
        *,
        edge_length: EdgeLength = None,
        k: int | None = 32,
        radius: float | None = None,
        node_mask: Tensor | None = None,
        edge_mask: Tensor | None = None,
        node_type: str | None = None,
        edge_types: Sequence[EdgeType] | None = None,
        scaffold: Any = None,
        max_pairs: int = MAX_PAIRS,
        distributed: bool = False,
    ) -> None:
        self.k, self.radius = check_bounds(k, radius)
        self.node_type = chosen_node_type(data, node_type)
        self.edge_types = (
            None if self.node_type is None else chosen_edge_types(data, self.node_type, edge_types)
        )
        graph = data
        if not isinstance(data, Graph):  # as the package's own callers may have it already
            edges = read_edges(data, edge_length, node_type, edge_types)
            graph = clean(edges, node_mask, edge_mask)
            del edges
        team = Ranks() if distributed else ALONE
        if len(set(team.gather((graph.num_nodes, graph.fingerprint, self.k, self.radius)))) > 1:
            raise ValueError("The ranks hold different graphs or settings. Give all the same.")
        graph.require_edges()
        gpu = None if distributed else gpu_of(data)
        index, distance = nearest(graph, self.k, self.radius, int(max_pairs), team, gpu)
        self.index, self.distance = index.to(gpu), distance.to(gpu)
        self.spacing = torch.from_numpy(spacing(distance.numpy(force=True))).to(gpu)
        self.fingerprint = graph.fingerprint
        if scaffold is not None:
            graph = clean(_joined(graph, read_edges(scaffold)), node_mask)
        self.component = torch.from_numpy(graph.component[graph.place]).to(gpu)
        self.component_size = torch.from_numpy(graph.sizes).to(gpu)
        self._coordinates: Graph | Tensor = graph
        if distributed:  # now, while all the ranks are here
            self._coordinates = self._refined(graph, team)

    @property
    def num_nodes(self) -> int:
        return self.index.size(0)

    @property
    def device(self) -> torch.device:
        return self.index.device

    @property
    def coordinates(self) -> Tensor:
        """The target of the global term, float32 ``[N, 32]``, with the widest axes first.

        It is landmark Isomap, refined by up to 30 steps of stress. That costs 64 to 1,024 full
        searches and some seconds more, on first use.
        """
        if isinstance(self._coordinates, Graph):
            self._coordinates = self._refined(self._coordinates, ALONE)
        return self._coordinates

    def _refined(self, graph: Graph, team: Team) -> Tensor:
        index, distance, spacing = (
            part.numpy(force=True) for part in (self.index, self.distance, self.spacing)
        )
        found = refined_coordinates(graph, (index, distance, spacing), team=team)
        return torch.from_numpy(found).to(self.device)

    def induced(self, n_id: Tensor) -> tuple[Tensor, Tensor]:
        """The stored pairs with both ends in ``n_id``, as ``(edge_index, distance)``.

        Nodes are numbered by their position in ``n_id``, and ``edge_index[0]`` is the row's owner.
        A repeated node owns a row at each position, and is a neighbour at its first.
        """
        n_id = as_ids(n_id).to(self.device)
        check_range(n_id, self.num_nodes)
        index = induce(self.index, n_id)
        owner, column = is_pair(index).nonzero(as_tuple=True)
        return torch.stack([owner, index[owner, column].long()]), self.distance[n_id[owner], column]

    def to(self, device: torch.device | str | int) -> Self:
        """This table on ``device``. As with a tensor, the original stays where it is."""
        moved = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(moved, name, value.to(device))
        return moved

    def check_graph(self, data: Any, edges: bool = True) -> None:
        """Raises unless ``data`` has this table's nodes and, if it has edges, the table's edges.

        Masked edges may be there or not. With ``edges=False`` only the nodes are counted.
        """
        store = data[self.node_type] if isinstance(data, HeteroData) else data
        if not edges:
            self._require(store.num_nodes, True, "")
            return
        types = (self.node_type, self.edge_types) if store is not data else ()
        graph = clean(read_edges(data, "hops", *types))
        same = graph.fingerprint.listed in (0, self.fingerprint.listed, self.fingerprint.kept)
        what = "edges differ (if they are meant to, give the loader check_graph=False)"
        self._require(graph.num_nodes, same, what)

    def save(self, path: _archive.PathLike) -> None:
        """Writes the table and its landmark coordinates, atomically and without pickle."""
        settings = ("k", "radius", "node_type", "edge_types", "fingerprint")
        tensors = {name: getattr(self, name) for name in (*_TENSORS, "coordinates")}
        _archive.write(path, "geodesics", {name: getattr(self, name) for name in settings}, tensors)

    @classmethod
    def load(
        cls,
        path: _archive.PathLike,
        data: Any = None,
        *,
        edge_length: EdgeLength = None,
        node_mask: Tensor | None = None,
        edge_mask: Tensor | None = None,
    ) -> Self:
        """Reads a saved table onto the CPU.

        Given ``data``, and the lengths and masks as for building, it raises unless the table was
        built from just that graph.
        """
        header, tensors = _archive.read(path, "geodesics")
        self = cls.__new__(cls)
        self.k, self.radius, self.node_type = header["k"], header["radius"], header["node_type"]
        self.edge_types = header["edge_types"] and [tuple(key) for key in header["edge_types"]]
        self.fingerprint = Fingerprint(*header["fingerprint"])
        self._coordinates = tensors["coordinates"]
        for name in _TENSORS:
            setattr(self, name, tensors[name])
        if data is not None:
            edges = read_edges(data, edge_length, self.node_type, self.edge_types)
            graph = clean(edges, node_mask, edge_mask)
            same = graph.fingerprint.lengths == self.fingerprint.lengths
            self._require(graph.num_nodes, same, "edges, lengths or masks differ")
        return self

    def _require(self, num_nodes: int, same: bool, what: str) -> None:
        if num_nodes != self.num_nodes:
            reason = f"it has {self.num_nodes} nodes and this graph has {num_nodes}"
        elif not same:
            reason = f"the {what}"
        else:
            return
        raise ValueError(
            f"The table was built for another graph: {reason}. Build it anew with Geodesics(data)."
        )

    def __repr__(self) -> str:
        return f"Geodesics(num_nodes={self.num_nodes}, k={self.k}, radius={self.radius})"


def _joined(graph: Graph, extra: Edges) -> Edges:
    if extra.num_nodes != graph.num_nodes:
        raise ValueError(
            f"The scaffold has {extra.num_nodes} nodes and the graph has {graph.num_nodes}. Build "
            "both on the same nodes, and set num_nodes on each."
        )
    index, length = graph.edges()
    return Edges(np.hstack([index, extra[0]]), np.hstack([length, extra[1]]), graph.num_nodes)


def check_bounds(k: int | None, radius: float | None) -> tuple[int | None, float | None]:
    if k is None and radius is None:
        raise ValueError("k and radius are both None, which would store all pairs. Set either.")
    return (
        None if k is None else _checks.count("k", k),
        None if radius is None else _checks.positive("radius", radius, or_zero=True),
    )


def as_ids(n_id: Any) -> Tensor:
    """``n_id`` as an int64 vector."""
    n_id = torch.as_tensor(n_id)
    if n_id.dim() != 1 or n_id.dtype == torch.bool or n_id.is_floating_point():
        raise ValueError(
            f"n_id must be a vector of integer node ids, not {n_id.dtype} with shape "
            f"{list(n_id.shape)}. For a mask, pass mask.nonzero().flatten()."
        )
    return n_id.long()


def out_of_range(num_nodes: int) -> str:
    """The message for a bad id, with a gap for it."""
    return (
        f"Node id {{}} is out of range: the graph has {num_nodes} nodes. Ids must be positions in "
        "the graph that the geodesics were built from."
    )


def check_range(n_id: Tensor, num_nodes: int) -> None:
    outside = (n_id < 0) | (n_id >= num_nodes)
    if outside.any():
        raise ValueError(out_of_range(num_nodes).format(int(n_id[outside][0])))
