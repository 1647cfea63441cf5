"""``GeodesicLoader``: NeighborLoader-style batches that hold geodesic neighbourhoods."""

import copy
from collections.abc import Callable, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import HeteroSamplerOutput, NegativeSampling, SamplerOutput
from torch_geometric.typing import InputEdges, InputNodes

from pyg_ggae import _checks
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.features import dense_rows
from pyg_ggae.graph.reading.ids import FOREIGN_IDS, as_mask, has_foreign_ids
from pyg_ggae.graph.reading.read import type_counts
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loader.companions import Companions
from pyg_ggae.loader.formats import restore_matrices, take_sparse_features, with_edge_index
from pyg_ggae.loader.links import Links
from pyg_ggae.loader.padding import mark_padding, padded
from pyg_ggae.loader.sampler import GeodesicSampler, NumNeighbors
from pyg_ggae.typing import GraphLike, Kind, PyGData

# Lightning rebuilds a loader from the attributes that have its arguments' names.
_KEPT = (
    "data geodesics num_neighbors shuffle input_nodes edge_label_index edge_label neg_sampling "
    "neg_sampling_ratio num_companions companion_share node_mask check_graph fixed_shape transform"
)


class GeodesicLoader(NodeLoader):
    """Mini-batches in which the geometry loss finds its pairs, on a pip-only install.

    A batch lists ``batch_size`` anchors, then their companions, then the hops sampled around all
    of those. The companions make pairs of near nodes, from all over the graph, whichever nodes the
    anchors are.
    ``n_id[:batch.batch_size]`` are the anchors alone, for a supervised loss;
    ``n_id[:batch.num_geometry_nodes]`` adds the companions, and are the rows that the geometry loss
    reads. Batches follow ``torch.manual_seed``, or ``generator`` if you pass one.

    An L-layer GNN needs L hops. ``GCNConv`` also reads the degrees of the outermost nodes, so give
    it one hop more, or apply ``T.GCNNorm()`` to ``data`` first and use ``normalize=False``.

    Args:
        data: The graph. A sparse ``x`` is made dense a batch at a time.
        geodesics: Its table, usually ``geometry.geodesics``. Without one there are no companions,
            as suits inference and the links of a test split.
        batch_size: The number of anchors in a batch, or of links.
        num_neighbors: How many edges to sample into each node at each hop, −1 for all. Leave it
            out for an encoder that needs no edges. For ``HeteroData`` also a dict by edge type.
        shuffle: Whether anchors come in random order.
        input_nodes: The nodes to draw anchors from, as a mask or ids; by default all. Companions
            may be any nodes of the table. If that has several node types, name the anchors' type,
            as in ``"user"`` or ``("user", mask)``.
        edge_label_index: Links to draw batches from instead, as for PyG's ``LinkNeighborLoader``.
            Their ends are the anchors, and a batch has ``edge_label_index`` and ``edge_label`` in
            place of ``batch_size``. For ``HeteroData`` it is ``(edge_type, index)``.
        edge_label: The links' labels.
        neg_sampling: ``"binary"``, ``"triplet"`` or a ``NegativeSampling``, as in PyG. Without an
            ``edge_label_index``, all edges are the links.
        neg_sampling_ratio: Short for binary sampling with this many negatives a link.
        num_companions: How many near nodes a node brings, drawn by their weight in the kernel.
            One suits the default loss; give the other estimators 16. In a graph of several large
            components, one or two come from afar instead, though never the only near one.
        companion_share: How many nodes bring companions, as a share of ``batch_size``: by default
            1, or a half if hops are sampled, since each companion then brings its own. Lower it to
            keep a GNN's batches close to their size without the loss. At least eight companions
            come, unless it is 0, which gives plain neighbour batches.
        node_mask: The nodes of the table that may be companions, as a mask or ids; by default all.
        check_graph: ``False`` allows a table made from other edges on the same nodes.
        fixed_shape: Pads each batch's nodes and edges to the most that it could have, so that
            ``torch.compile(mode="reduce-overhead")`` records one CUDA graph. ``batch.is_padding``
            marks the added nodes. They have no edge to another, are in no mask, and the loss
            ignores them. A short last batch of links is filled with repeats of its own.
        transform: Is applied to each batch.
        **kwargs: As for ``NodeLoader`` and ``DataLoader``: ``num_workers``, ``drop_last``...
    """

    def __init__(
        self,
        data: GraphLike,
        geodesics: Geodesics | None = None,
        *,
        batch_size: int,
        num_neighbors: NumNeighbors = (),
        shuffle: bool = True,
        input_nodes: InputNodes = None,
        edge_label_index: InputEdges = None,
        edge_label: Tensor | None = None,
        neg_sampling: NegativeSampling | str | dict[str, Any] | None = None,
        neg_sampling_ratio: float | None = None,
        num_companions: int = 1,
        companion_share: float | None = None,
        node_mask: Tensor | None = None,
        check_graph: bool = True,
        fixed_shape: bool = False,
        transform: Callable[[PyGData], PyGData] | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name in _KEPT.split()}
        if not isinstance(geodesics, Geodesics | None):
            raise TypeError(
                f"Expected a graph and a Geodesics, not {type(data).__name__} and "
                f"{type(geodesics).__name__}. Call GeodesicLoader(data, geometry.geodesics, ...)."
            )
        if kwargs.get("input_time") is not None:
            raise ValueError(
                "GeodesicLoader does not sample by time, so input_time would let the future in. "
                "Drop the later edges first, or use PyG's NeighborLoader."
            )
        if companion_share is None:
            has_hops = isinstance(num_neighbors, Sized) and len(num_neighbors) > 0
            companion_share = 0.5 if has_hops else 1.0
        if not 0 <= companion_share <= 1:
            raise ValueError(f"companion_share must lie in [0, 1], not {companion_share!r}.")
        data = as_data(data)
        counts = _node_counts(data, geodesics)
        self._graph = None
        if geodesics is not None:
            if has_foreign_ids(data, geodesics.node_type):
                raise ValueError(FOREIGN_IDS)
            geodesics.check_graph(data, edges=check_graph)
            self._graph = geodesics.num_nodes, *geodesics.fingerprint[:2]

        data, self._forms = with_edge_index(data)
        for kind, count in counts.items():
            (data[kind] if kind else data).num_nodes = count
        self._features, self._kinds = take_sparse_features(data), list(counts)
        self._links = None
        if neg_sampling_ratio:
            neg_sampling = {"mode": "binary", "amount": neg_sampling_ratio}
        if edge_label_index is None and edge_label is None and neg_sampling is None:
            kind, anchors = _anchors(input_nodes, counts)
            inputs = [(kind, anchors.numpy())]
        elif input_nodes is None:
            self._links = Links(data, edge_label_index, edge_label, neg_sampling)
            kind, anchors = self._links.node_types[0], torch.from_numpy(self._links.ends[0])
            inputs = list(zip(self._links.node_types, self._links.ends, strict=True))
        else:
            raise ValueError("Batches start from input_nodes or from links. Give only one of them.")

        count = _checks.count("num_companions", num_companions)
        size = self._size = getattr(kwargs.get("batch_sampler"), "batch_size", batch_size)
        companions = None
        if geodesics is not None:
            companions = Companions(
                geodesics, count, companion_share, counts, node_mask, inputs, size
            )
        sampler = GeodesicSampler(
            data, companions, self._links, num_neighbors, kwargs.get("generator")
        )
        self._bounds = sampler.bounds(size) if fixed_shape else None
        super().__init__(
            data,
            sampler,
            input_nodes=(kind, anchors) if kind else anchors,
            batch_size=batch_size,
            shuffle=shuffle and kwargs.get("sampler") is kwargs.get("batch_sampler") is None,
            **kwargs,
        )
        self._slicer = copy.copy(self)  # it keeps the graph in the format that NodeLoader slices
        self.__dict__.update(arguments)

    def __repr__(self) -> str:
        return f"GeodesicLoader(batch_size={self._size}, hops={self.node_sampler.num_hops})"

    def collate_fn(self, index: Tensor | list[int]) -> Any:
        """Samples around some of the input nodes or links, given by their positions."""
        if self._bounds is not None and self._links is not None:
            index = np.resize(np.asarray(index), self._size).tolist()
        return super().collate_fn(index)

    def filter_fn(self, out: SamplerOutput | HeteroSamplerOutput) -> PyGData:
        """Makes a batch of what the sampler has found."""
        out, is_padding = (out, None) if self._bounds is None else padded(out, *self._bounds)
        batch = NodeLoader.filter_fn(self._slicer, out)
        if is_padding is not None:
            mark_padding(batch, is_padding)
        if self._graph is not None:
            batch.geodesic_graph = self._graph  # by which a loss knows its own graph's batches
        for store in batch.node_stores:
            if store._key in self._kinds:
                store.num_geometry_nodes = store.num_sampled_nodes[0]
            if store._key in self._features:
                store.x = dense_rows(self._features[store._key], store.n_id)
        if self._links is not None:
            self._links.describe(batch, out.metadata[0], *out.metadata[2:])
        restore_matrices(batch, self._forms)
        return batch if self.transform is None else self.transform(batch)


def _node_counts(data: PyGData, geodesics: Geodesics | None) -> dict[Kind, int]:
    """The number of the table's nodes by type, which for a ``Data`` is ``None``."""
    if geodesics is None:
        return dict(type_counts(data, None).items()) or {None: data.num_nodes}
    if not isinstance(data, HeteroData):
        return {None: geodesics.num_nodes}
    if not geodesics.type_counts or not set(geodesics.type_counts) <= set(data.node_types):
        raise ValueError("The table was built for another graph. Build it from this HeteroData.")
    return dict(geodesics.type_counts.items())


def _anchors(input_nodes: InputNodes, counts: dict[Kind, int]) -> tuple[Kind, Tensor]:
    """The node type of ``input_nodes``, and their mask or ids."""
    if isinstance(input_nodes, str):
        input_nodes = input_nodes, None
    if not (isinstance(input_nodes, tuple) and input_nodes and isinstance(input_nodes[0], str)):
        input_nodes = next(iter(counts)) if len(counts) == 1 else "", input_nodes
    kind, nodes = input_nodes
    if kind not in counts:
        raise ValueError(f"input_nodes must name one of the table's node types, {list(counts)}.")
    if nodes is None:
        return kind, torch.arange(counts[kind])
    nodes = torch.as_tensor(nodes).cpu()
    if not as_mask(nodes, counts[kind]).any():
        raise ValueError("input_nodes selects no node.")
    # A mask stays one, since NodeLoader takes input_id from its positions.
    return kind, nodes if nodes.dtype == torch.bool else nodes.long()
