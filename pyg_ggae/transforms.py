"""PyG transforms that give graphs their lengths, their geodesics, and positions as inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform
from torch_geometric.utils import is_sparse, to_undirected

from pyg_ggae import _checks
from pyg_ggae.graph.attached import attributes
from pyg_ggae.graph.clean import clean
from pyg_ggae.graph.geodesics import check_bounds
from pyg_ggae.graph.points import as_points, close_pairs, nearest_pairs, pair_lengths
from pyg_ggae.graph.positions import positions
from pyg_ggae.graph.read import MATRICES, EdgeLength, connectivity, read_edges

__all__ = ["AddGeodesics", "AddLandmarkPE", "AffinityToLength", "KNNGraph", "RadiusGraph"]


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
        self.edge_length = edge_length
        self.k, self.radius = _checks.count("k", k), check_bounds(k, radius)[1]

    def forward(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise TypeError(f"AddGeodesics takes a Data, not {type(data).__name__}.")
        graph = clean(read_edges(data, self.edge_length))
        return data.update(attributes(graph, self.k, self.radius))


class AddLandmarkPE(_Transform):
    """Gives each node its position in the graph, as an input for the encoder.

    The positions are those of landmark Isomap (de Silva and Tenenbaum, 2003): ``[N, k]``, with the
    widest axes first. They take 64 to 1,024 full searches, and at least 4·k. Each component has a
    centre of its own, and axes that a small one cannot fill are constant.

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
        found, size = positions(
            edges, self.k, _mask(data, self.node_mask), _mask(data, self.edge_mask)
        )
        encoding = torch.from_numpy(found / size if self.normalize else found).to(_device(data))
        if self.attr_name is None and data.x is not None:
            x = data.x[:, None] if data.x.dim() == 1 else data.x
            if x.dim() != 2:
                raise ValueError(
                    f"data.x has shape {list(x.shape)}, so no columns can be joined to it. "
                    "Flatten it first, or give an attr_name."
                )
            x = x if x.is_floating_point() else x.float()
            encoding = torch.cat([x.to_dense(), encoding.to(x)], dim=1)
        data[self.attr_name or "x"] = encoding
        return data


def _mask(data: Data, mask: Tensor | str | None) -> Tensor | None:
    if isinstance(mask, str) and mask not in data:
        raise ValueError(f"The graph has no attribute '{mask}' to use as a mask. Check the name.")
    return (
        None
        if mask is None
        else torch.as_tensor(data[mask] if isinstance(mask, str) else mask).cpu()
    )


def _device(data: Data) -> torch.device | None:
    return next((value.device for _, value in data if isinstance(value, Tensor)), None)


class KNNGraph(_Transform):
    """Joins two points if either is among the other's ``k`` nearest.

    It replaces the graph's edges and their attributes by ``edge_index``, in both directions, and
    the Euclidean ``edge_length``. Above 16 dimensions the search takes quadratic time.

    Args:
        k: The number of neighbours that each point chooses.
        attr: The attribute that holds the points; by default ``pos``, or else ``x``.
    """

    def __init__(self, k: int = 10, *, attr: str | None = None) -> None:
        self.k, self.attr = _checks.count("k", k), attr

    def forward(self, data: Data) -> Data:
        points = _points(data, self.attr)
        return _connect(data, points, nearest_pairs(points, self.k))


class RadiusGraph(_Transform):
    """Joins all points that are at most ``radius`` apart: the ε-ball graph.

    Otherwise like ``KNNGraph``. More than 100 million edges are refused.
    """

    def __init__(self, radius: float, *, attr: str | None = None) -> None:
        self.radius, self.attr = _checks.positive("radius", radius), attr

    def forward(self, data: Data) -> Data:
        points = _points(data, self.attr)
        return _connect(data, points, close_pairs(points, self.radius))


def _points(data: Data, attr: str | None) -> Tensor:
    name = attr or ("pos" if "pos" in data else "x")
    if name not in data or len(data[name]) < 2:
        raise ValueError(f"A graph needs two or more points in data.{name}. Set it, or attr=.")
    return as_points(data[name], f"data.{name}")


def _connect(data: Data, points: Tensor, index: Tensor) -> Data:
    device = _device(data)
    for key in {*data.edge_attrs(), *MATRICES}:
        del data[key]
    index = to_undirected(index, num_nodes=len(points))
    data.edge_index, data.edge_length = index.to(device), pair_lengths(points, index).to(device)
    return data


_CONVERSIONS: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    "inverse": (np.inf, lambda a: 1 / a),
    "neg_log": (1, lambda a: -a.log()),
    "gaussian": (1, lambda a: (-a.log()).sqrt()),
    "one_minus": (1, lambda a: (1 - a).masked_fill(a == 0, torch.inf)),
}


class AffinityToLength(_Transform):
    """Sets ``edge_length`` from affinities, where large means near. Affinity 0 is no edge.

    Args:
        method: ``"inverse"`` (1/a, for counts and conductances), ``"neg_log"`` (−ln a, for
            probabilities), ``"gaussian"`` (√−ln a, which undoes a heat kernel) or ``"one_minus"``
            (1 − a, for similarities). All but the first need affinities of at most 1.
        attr: The attribute that holds the affinities, such as ``"edge_attr"`` or ``"adj_t"``.
    """

    def __init__(self, method: str = "inverse", *, attr: str = "edge_weight") -> None:
        if method not in _CONVERSIONS:
            raise ValueError(f"method must be one of {list(_CONVERSIONS)}, not {method!r}.")
        self.method, self.attr = method, attr

    def forward(self, data: Any) -> Any:
        most, convert = _CONVERSIONS[self.method]
        stores = [store for store in data.edge_stores if self.attr in store]
        if not stores:
            raise ValueError(f"The graph has no '{self.attr}'. Name its affinities with attr=.")
        for store in stores:
            values = connectivity(store)[1] if is_sparse(store[self.attr]) else store[self.attr]
            affinity = torch.as_tensor(values).detach().double()
            bad = ~((affinity >= 0) & (affinity <= most * (1 + 1e-6)))
            if bad.any():
                raise ValueError(
                    f"method='{self.method}' needs affinities from 0 to {most:g}, but {self.attr} "
                    f"holds {float(affinity[bad][0]):g}. Rescale them, or choose another method."
                )
            store.edge_length = convert(affinity.abs().clamp(max=most)).abs().float()
        return data
