"""PyG transforms that give graphs their lengths, their geodesics, and positions as inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.utils import is_sparse, to_undirected

from pyg_ggae import _checks
from pyg_ggae.graph.landmarks.positions import positions_by_graph
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.convert import as_data, from_affinities, points_as_data
from pyg_ggae.graph.reading.features import Features, as_matrix
from pyg_ggae.graph.reading.lengths import (
    WALK,
    EdgeLength,
    as_column,
    inverse_affinities,
    weight_name,
)
from pyg_ggae.graph.reading.points import as_points, close_pairs, nearest_pairs, pair_lengths
from pyg_ggae.graph.reading.read import MATRICES, connectivity, graph_labels, read_edges
from pyg_ggae.graph.table.attached import attributes
from pyg_ggae.typing import GraphLike, MatrixLike, PyGData

__all__ = [
    "AddGeodesics",
    "AddLandmarkPE",
    "AffinityToLength",
    "DropDirections",
    "KNNGraph",
    "RadiusGraph",
]


class _Transform(BaseTransform):
    def __repr__(self) -> str:
        # PyG compares this text to notice that a processed data set is out of date.
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class AddGeodesics(_Transform):
    """Stores a small graph's geodesics on it, for ``GeometryPreservingLoss()`` to read in batches.

    Use it as the last ``pre_transform`` of a data set of molecules, sequences or meshes. It adds
    attributes named ``geodesic_*``, 8·k + 144 bytes a node, which collate in PyG's ``DataLoader``.
    Graphs without edges are allowed. The arguments are those of ``Geodesics``, but ``k`` is needed.
    """

    def __init__(
        self, *, edge_length: str | None = None, k: int = 32, radius: float | None = None
    ) -> None:
        self.edge_length, self.k = edge_length, _checks.count("k", k)
        self.radius = None if radius is None else _checks.positive("radius", radius, or_zero=True)

    def forward(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise TypeError(f"AddGeodesics takes a Data, not {type(data).__name__}.")
        graph = clean(read_edges(data, self.edge_length))
        return data.update(attributes(graph, self.k, self.radius))


class AddLandmarkPE(_Transform):
    """Gives each node its position in the graph, as an input for the encoder.

    The positions are those of landmark Isomap (de Silva and Tenenbaum, 2003): ``[N, k]``, with the
    widest axes first. They take 64 to 1,024 full searches, and at least 4·k. Each component has a
    centre of its own, and axes that a small one cannot fill are constant. Each graph of a ``Batch``
    gets the positions that it would get alone.

    Args:
        k: The number of coordinates.
        attr_name: The attribute to store them in. ``None`` makes them the last columns of ``x``.
        edge_length: As for ``Geodesics``.
        node_mask: Boolean ``[N]``, or the name of such an attribute. Nodes marked ``False`` are
            held out or new: they change no other node's position, and are placed by their edges in
            the others' frame. So an enlarged graph, with its old nodes first and marked ``True``,
            gives those the positions that they had.
        edge_mask: Boolean ``[E]``, or the name of such an attribute. Edges marked ``False`` play no
            part at all.
        normalize: Whether to divide by one number, so that the largest component's entries have a
            root mean square of 1. ``False`` keeps the unit of the lengths, which lets an encoder
            compare the sizes of many small graphs.
    """

    def __init__(
        self,
        k: int,
        attr_name: str | None = "landmark_pe",
        *,
        edge_length: EdgeLength = None,
        node_mask: Tensor | str | None = None,
        edge_mask: Tensor | str | None = None,
        normalize: bool = True,
    ) -> None:
        self.k, self.attr_name, self.edge_length = _checks.count("k", k), attr_name, edge_length
        self.node_mask, self.edge_mask, self.normalize = node_mask, edge_mask, normalize

    def forward(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise TypeError(f"AddLandmarkPE takes a Data, not {type(data).__name__}.")
        edges = read_edges(data, self.edge_length)
        masks = _mask(data, self.node_mask), _mask(data, self.edge_mask)
        graph_of = graph_labels(data) if "ptr" in data else None
        found = positions_by_graph(edges, self.k, *masks, self.normalize, graph_of)
        encoding = torch.from_numpy(found).to(_device(data))
        joins = self.attr_name is None and data.x is not None
        data[self.attr_name or "x"] = _with_columns(data.x, encoding) if joins else encoding
        return data


def _with_columns(x: MatrixLike, columns: Tensor) -> Features:
    """``x`` with more columns: sparse if it was, and in a type that rounds neither part."""
    if scipy.sparse.issparse(x):
        return scipy.sparse.hstack([x, scipy.sparse.csr_array(columns.numpy(force=True))], "csr")
    x = x if isinstance(x, Tensor) else as_matrix(x, "data.x")
    x = x[:, None] if x.dim() == 1 else x
    if x.dim() != 2:
        raise ValueError(
            f"data.x has shape {list(x.shape)}, so no columns can be joined to it. "
            "Flatten it first, or give an attr_name."
        )
    if x.layout != torch.strided:
        x, columns = x.to_sparse_coo(), columns.to_sparse_coo()
    if not x.is_floating_point():
        x = x.double() if (x.float().to(x.dtype) != x).any() else x.float()
    return torch.cat([x, columns.to(x)], dim=1)


def _mask(data: Data, mask: Tensor | str | None) -> Tensor | None:
    if isinstance(mask, str) and mask not in data:
        raise ValueError(f"The graph has no attribute '{mask}' to use as a mask. Check the name.")
    values = data[mask] if isinstance(mask, str) else mask
    return None if values is None else torch.as_tensor(values).cpu()


def _device(data: Data) -> torch.device | None:
    return next((value.device for _, value in data if isinstance(value, Tensor)), None)


class KNNGraph(_Transform):
    """Joins two points if either is among the other's ``k`` nearest.

    It takes a ``Data``, or the points themselves, which become ``x``: an array, a DataFrame or a
    sparse matrix. It replaces any edges and their attributes by ``edge_index``, in both
    directions, and ``edge_length``. No edge joins two graphs of a ``Batch``.

    Equal points count as one: each gets ``k`` distinct neighbours, and edges of length 0 to up to
    ``k`` of its copies. The search is exact, except that dense points of over 10 dimensions search
    only their nearest 32 or more of √N cells once N²·dimensions exceeds 1.4e11. Sparse points take
    N² time.

    Args:
        k: The number of neighbours that each point chooses.
        attr: The attribute that holds the points; by default ``pos``, or else ``x``.
        metric: ``"euclidean"``, or ``"cosine"``, for which an edge's length is the angle between
            its ends. Angles add up along a path, as one minus the cosine would not.
        drop_short_cuts: Whether to leave out edges that jump between two layers of a folded shape,
            as ``embed(points)`` does: those whose ends are over four times as far apart along each
            point's five nearest.
    """

    def __init__(
        self,
        k: int = 10,
        *,
        attr: str | None = None,
        metric: str = "euclidean",
        drop_short_cuts: bool = False,
    ) -> None:
        if metric not in ("euclidean", "cosine"):
            raise ValueError(f"metric must be 'euclidean' or 'cosine', not {metric!r}.")
        self.k, self.attr, self.metric = _checks.count("k", k), attr, metric
        self.drop_short_cuts = drop_short_cuts

    def forward(self, data: Data | MatrixLike) -> Data:
        rule = partial(nearest_pairs, k=self.k, drop_short_cuts=self.drop_short_cuts)
        data = _connect(data, self.attr, self.metric, rule)
        if self.metric == "cosine":  # from the chords between unit vectors
            data.edge_length = 2 * (data.edge_length / 2).clamp(max=1).asin()
        return data


class RadiusGraph(_Transform):
    """Joins all distinct points that are at most ``radius`` apart: the ε-ball graph.

    Otherwise like ``KNNGraph``. More than 100 million edges are refused.
    """

    def __init__(self, radius: float, *, attr: str | None = None) -> None:
        self.radius, self.attr = _checks.positive("radius", radius), attr

    def forward(self, data: Data | MatrixLike) -> Data:
        return _connect(data, self.attr, "euclidean", lambda some: close_pairs(some, self.radius))


def _connect(
    data: Data | MatrixLike, attr: str | None, metric: str, rule: Callable[[Features], Tensor]
) -> Data:
    """``data`` with the edges that ``rule`` finds among the points of each of its graphs."""
    data = data if isinstance(data, Data) else points_as_data(data)
    name = attr or ("pos" if "pos" in data else "x")
    points = as_points(data[name], f"data.{name}", metric) if name in data else None
    if points is None or points.shape[0] < 2:
        raise ValueError(f"A graph needs two or more points in data.{name}. Set it, or attr=.")
    size, labels = points.shape[0], graph_labels(data)
    if labels is None:
        index = rule(points)
    else:
        order = np.argsort(labels, kind="stable")
        graphs = np.split(order, 1 + np.flatnonzero(np.diff(labels[order])))
        index = torch.cat([torch.from_numpy(own)[rule(points[own])] for own in graphs], dim=1)
    index = to_undirected(index, num_nodes=size)

    device = _device(data)
    for key in {*data.edge_attrs(), *MATRICES}:
        del data[key]
    data.edge_index, data.edge_length = index.to(device), pair_lengths(points, index).to(device)
    data._x_metric, data._is_of_points = metric if name == "x" else None, True
    if "ptr" in data and hasattr(data, "_slice_dict"):  # so that batch[i] finds its edges
        cuts, first = torch.searchsorted(index[0], data.ptr.cpu()), data.ptr[:-1].cpu()
        kept = [key for key in data._slice_dict if key in data]
        data._slice_dict = {key: data._slice_dict[key] for key in kept}
        data._slice_dict.update(edge_index=cuts, edge_length=cuts)
        data._inc_dict = {**data._inc_dict, "edge_index": first, "edge_length": 0 * first}
    return data


_CONVERSIONS: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    "inverse": (np.inf, lambda a: 1 / a),
    "neg_log": (1, lambda a: -a.log()),
    "gaussian": (1, lambda a: (-a.log()).sqrt()),
    "one_minus": (1, lambda a: (1 - a).masked_fill(a == 0, torch.inf)),
}


class AffinityToLength(_Transform):
    """Sets ``edge_length`` from affinities, where large means near. Affinity 0 is no edge.

    It takes a graph, or a square matrix of affinities, sparse or dense, and returns a ``Data``.

    Args:
        method: ``"inverse"`` (1/a, for counts and conductances), ``"neg_log"`` (−ln a, for
            probabilities), ``"gaussian"`` (√−ln a, which undoes a heat kernel) or ``"one_minus"``
            (1 − a, for similarities). All but the first need affinities of at most 1. ``"walk"``
            takes any, and gives the lengths of ``edge_length="walk"``. They count all edges in the
            degrees, so drop held-out edges first.
        attr: The attribute that holds the affinities, such as ``"edge_attr"`` or ``"adj_t"``. By
            default ``edge_weight``, or else ``weight``.
    """

    def __init__(self, method: str = "inverse", *, attr: str | None = None) -> None:
        if method not in (*_CONVERSIONS, WALK):
            raise ValueError(f"method must be one of {[*_CONVERSIONS, WALK]}, not {method!r}.")
        self.method, self.attr = method, attr

    def forward(self, data: GraphLike) -> Data | HeteroData:
        data = from_affinities(data, self.attr or "edge_weight")
        attr = self.attr or min(filter(None, map(weight_name, data.edge_stores)), default="weight")
        stores = [store for store in data.edge_stores if attr in store]
        if self.method == WALK and (stores or self.attr is None):
            return _with_walk_lengths(data, self.attr)
        if not stores:
            raise ValueError(
                f"The graph has no '{self.attr or 'edge_weight'}'. Name its affinities with attr=."
            )
        most, convert = _CONVERSIONS[self.method]
        for store in stores:
            values: Any = connectivity(store)[1] if is_sparse(store[attr]) else store[attr]
            affinity = torch.tensor(as_column(values, len(values), attr), dtype=torch.float64)
            bad = ~((affinity >= 0) & (affinity <= most * (1 + 1e-6)))
            if bad.any():
                raise ValueError(
                    f"method='{self.method}' needs affinities from 0 to {most:g}, but {attr} "
                    f"holds {float(affinity[bad][0]):g}. Rescale them, or choose another method."
                )
            length = convert(affinity.abs().clamp(max=most)).abs()
            fits = (length.float().isfinite() == length.isfinite()).all()
            length = length.float() if fits else length
            store.edge_length = length.to(getattr(values, "device", None))
        return data


def _with_walk_lengths(data: PyGData, attr: str | None) -> PyGData:
    """Gives each listed edge the length of its pair of nodes, and infinity to what is no edge."""
    parts = [connectivity(store) for store in data.edge_stores]
    each = list(zip(data.edge_stores, parts, strict=True))
    inverse = [inverse_affinities(store, *part, attr) for store, part in each]
    edges = read_edges(data, np.hstack(inverse))._replace(source=WALK)
    ends, length = clean(edges).require_edges().edges()
    by_pair = scipy.sparse.csr_array((length, ends), (edges.num_nodes,) * 2)
    found = by_pair[tuple(np.sort(edges.ends, axis=0))]
    lengths = torch.from_numpy(np.where(found > 0, found, np.inf)).split([*map(len, inverse)])
    for (store, (index, _)), own in zip(each, lengths, strict=True):
        store.edge_length = own.to(index.device)
    return data


class DropDirections(_Transform):
    """Says that every edge of a graph counts both ways, at the lesser of its lengths.

    All calls read edges so, but ``metric="linf"`` refuses one-way edges until you have said it.
    It takes any graph, and returns a ``Data`` or a ``HeteroData`` with the same edges.
    """

    def forward(self, data: GraphLike) -> PyGData:
        data = as_data(data)
        data.has_directions = False
        return data
