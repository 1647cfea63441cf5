"""What ``embed`` returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, plot
from pyg_ggae._devices import as_float64
from pyg_ggae._jit import progress_bars
from pyg_ggae.embedding import placers
from pyg_ggae.embedding.columns import Columns, feature_parts, with_rows_of
from pyg_ggae.embedding.matching import filled_in, old_rows, require_same_nodes
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.embedding.placers import AngleEncoder, Placer
from pyg_ggae.embedding.spaces import Space, space_of
from pyg_ggae.forms import resolve
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.convert import as_data, with_types
from pyg_ggae.graph.reading.directions import is_directed
from pyg_ggae.graph.reading.features import as_matrix
from pyg_ggae.graph.reading.knn import without_own
from pyg_ggae.graph.reading.lengths import WALK, EdgeLength
from pyg_ggae.graph.reading.names import by_node, column_names, positions_of
from pyg_ggae.graph.reading.read import node_names, of_nodes, read_edges, remembered, type_counts
from pyg_ggae.loader.formats import with_edge_index
from pyg_ggae.typing import ArrayLike, Colors, GraphLike, MatrixLike, Nodes

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


def _of(part: str, name: str) -> Any:
    """An attribute that one of the parts holds."""
    return property(lambda self: getattr(getattr(self, part), name))


@dataclass(repr=False, eq=False)
class Embedding:
    """A trained embedding.

    Attributes:
        z: ``[N, dim]`` on the CPU, in the graph's units of length. In the cosine form its rows
            are unit vectors.
        distortion: ``[N]``, each node's local stress. 0 means that near distances are exact. In the
            cosine form it is the mean of 1 − cos to the node's ten nearest in the graph.
        edge_index: The graph's edges, each once, for ``plot`` and ``extend``.
        encoder: The trained encoder, or ``None`` if there is only the layout.
        scale: The factor from the encoder's output to ``z``.
        quality: What printing reports, estimated from 32 to 200 nodes: ``recall`` and ``spearman``
            as in ``metrics``; ``error``, as ``metrics.distortion``; ``held_out_recall`` and
            ``held_out_spearman`` for nodes that were placed by their features; ``folded``, the
            share of nodes with a distant part of the graph among their nearest in ``z``; ``fit``,
            the share of the graph's spread that ``dim`` axes of classical scaling hold; and the
            number of ``components``. The cosine form has ``recall``, ``components``, and the number
            of ``isolated`` nodes.
        method: Whether free ``"coordinates"`` or the ``"encoder"`` gave ``z``, or in the cosine
            form with features the ``"blend"`` of all inputs.
        names: The name of the node in each row, if the graph names its nodes; otherwise ``None``.
        metric: ``"l2"``, ``"linf"`` or ``"cosine"``, in which ``z`` is to be measured.
        component: ``[N]``, each node's connected component.
        features: The nodes' features, if ``transform`` places points among those.
        centre: In the cosine form, the point about which the encoder's output is measured.
    """

    z: Tensor
    distortion: Tensor
    graph: EmbeddedGraph
    space: Space
    placer: Placer = field(default_factory=Placer)
    quality: dict[str, float] = field(default_factory=dict)
    columns: Columns = field(default_factory=Columns)

    edge_index, component = _of("graph", "edge_index"), _of("graph", "component")
    length_source = _of("graph", "length_source")
    encoder, scale = _of("placer", "encoder"), _of("placer", "scale")
    method, centre = _of("placer", "method"), _of("placer", "centre")
    features = _of("placer", "features")

    @property
    def metric(self) -> str:
        return self.space.form.metric

    @property
    def names(self) -> list[Hashable] | None:
        return self.graph.names

    @names.setter
    def names(self, names: list[Hashable] | None) -> None:
        self.graph = replace(self.graph, names=names)

    @property
    def z_dict(self) -> dict[str, Tensor]:
        """For a ``HeteroData`` or a bipartite edge list, the rows of ``z`` by node type."""
        if not self.graph.type_counts:
            raise AttributeError("This graph has no node types. Use z.")
        return _by_type(self.z, self.graph.type_counts)

    def to_frame(self) -> "pandas.DataFrame":
        """``z``, indexed by the nodes' names or numbers, and by type if there are several."""
        import pandas

        return pandas.DataFrame(self.z.numpy(), self.graph.index(), copy=True)

    def distance(self, i: Nodes, j: Nodes) -> Tensor:
        """The estimated lengths of the shortest paths from the nodes ``i`` to the nodes ``j``.

        Each is one node or an array of them, by name if the graph has names, and the two broadcast.
        Nodes in different components are infinitely far apart.
        """
        first, second = self.graph.pairs(i, j)
        apart = self.component[first] != self.component[second]
        return self.space.distance(self.z, first, second).masked_fill_(apart, torch.inf)

    def neighbors(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        *,
        z: ArrayLike | None = None,
        node_type: str | None = None,
        target_type: str | None = None,
    ) -> Tensor | list[Any]:
        """The ``k`` other nodes that lie nearest to each of ``nodes`` in ``z``, from near to far.

        They are a tensor of ids, or lists of names if the graph has names. Where a component has
        too few, −1 or ``None`` fills the places that are left. The cosine form with features looks
        in all components.

        Given ``z`` in place of ``nodes``, such as rows from ``transform``, it finds the embedded
        nodes that are nearest to those.

        With several node types, a node is a pair such as ``("item", 3)``, and so are the results.
        ``node_type`` spares you the pairs in ``nodes``. ``target_type`` finds only that type, and
        spares them in the result. Numbers without any type are rows of ``z``.
        """
        if (nodes is None) == (z is None):
            raise ValueError("Give either nodes or z=, as in neighbors(3) or neighbors(z=rows).")
        graph, k, width = self.graph, _checks.count("k", k), self.z.size(1)
        span, as_pairs = graph.span(target_type), node_type is not None or graph.is_typed(nodes)
        if z is None:
            rows, component = graph.rows(nodes, node_type), self.component
            own, shape = rows.flatten(), rows.shape
            groups = None if self.placer.joins_components else (component[own], component)
            near = self.space.nearest(self.z, self.z[own], k + 1, span, groups)
            near = torch.where(near < 0, near, near + span.start)
            found = torch.from_numpy(without_own(near.numpy(), own.numpy()))
        else:
            rows = torch.from_numpy(as_float64(z))
            if rows.shape[-1:] != (width,) or not rows.isfinite().all():
                raise ValueError(
                    f"z must hold finite rows of {width} numbers, as transform gives, but it has "
                    f"shape {list(rows.shape)} and {int((~rows.isfinite()).sum())} that are not."
                )
            near = self.space.nearest(self.z, rows.reshape(-1, width), k, span, None)
            found, shape = torch.where(near < 0, near, near + span.start), rows.shape[:-1]
        return graph.nodes(found.view(*shape, k), target_type, as_pairs)

    def transform(
        self,
        x: MatrixLike | Data,
        edge_index: Tensor | None = None,
        *,
        node_type: str | None = None,
    ) -> Tensor:
        """Places new points in the frame and the units of ``z``.

        ``x`` is a tensor, an array, a DataFrame, a sparse matrix or a ``Data``. A point goes among
        its nearest nodes in features, or where the encoder puts it if there is one. A GNN needs the
        points' edges too. Where ``z`` was propagated, the embedded nodes that are nearest to a
        point stand in for its neighbours, and finding them takes time linear in N. If node types
        have features of their own, name the points' ``node_type``.
        """
        columns = column_names(x)
        if isinstance(x, Data):
            if x.x is None:
                raise ValueError("This Data has no features in x. To use its edges, call extend.")
            edge_index = with_edge_index(x)[0].edge_index if edge_index is None else edge_index
            x = x.x
        span, among = self.graph.span(node_type), self.component.bincount()[self.component] > 1
        among[: span.start], among[span.stop :] = False, False
        x = self.columns.of_points(x, columns, node_type)
        return self.placer.place(x, edge_index, self.z, among)

    def extend(
        self,
        data: GraphLike,
        *,
        x: MatrixLike | Mapping[str, MatrixLike] | None = None,
        edge_length: EdgeLength = None,
        node_type: str | None = None,
    ) -> Tensor | dict[Any, Tensor]:
        """Places new nodes by their edges, and returns all rows, with the old unchanged.

        ``data`` is the enlarged graph, with the old nodes first. It is read as the embedded one
        was. If that has names the order is free, and the result is a dict by name; with several
        node types it is a dict by type. Old nodes that had no edge count as new. New components are
        laid out beside the old. Any other new node needs an old one among its 32 nearest.

        The cosine form has no such limit. If it has an encoder, it also reads the features of the
        enlarged graph: ``x``, or else ``data.x`` if there is one.
        """
        placer = self.placer
        if x is not None and not isinstance(placer, AngleEncoder):
            raise ValueError("This embedding places new nodes by their edges alone. Leave x= out.")
        data, counts = as_data(data), self.graph.type_counts
        node_type = node_type or self.graph.node_type
        data = with_rows_of(x, with_types(data) if counts else data, node_type)
        edge_length = remembered(self.length_source, edge_length)
        edges = read_edges(data, edge_length, node_type, self.graph.edge_types)
        if edges.num_waypoints:
            raise ValueError(
                "These nodes have no edges of their own to be placed by. Embed all node types, by "
                "leaving node_type= out, and extend that."
            )
        names = node_names(data, node_type)
        if self.names is not None:
            positions_of(self.names, names or (), "The enlarged graph")  # raises if one is missing
        rows = old_rows(self.graph, names, type_counts(data, node_type), edges.num_nodes)
        rows[rows < 0] = np.arange(len(self.z), len(rows))
        graph = clean(edges._replace(ends=rows[edges.ends])).require_edges()
        is_known, old_x = self.names is not None, of_nodes(data, "x", node_type)
        if old_x is not None and self.features is not None and not is_known:
            is_known = self.features.begins(as_matrix(old_x, "x"))
        # Walk lengths have no unit to get wrong, and new edges change them.
        require_same_nodes(self.graph, graph, is_known, same_unit=edges.source != WALK)
        form = self.space.form  # finding directions takes a sort, which the other forms are spared
        form.check_directions(not form.has_rotations and is_directed(data, edges))
        output, counts = None, type_counts(data, node_type)
        if isinstance(placer, AngleEncoder):
            parts = feature_parts(x, data, names, counts, len(rows))
            if (features := self.columns.of_nodes(parts, counts)) is not None:
                ends = torch.from_numpy(graph.edges()[0])
                output = placer.directions(
                    features[rows.argsort()], torch.cat([ends, ends.flip(0)], 1)
                )
                output *= self.quality.get("trust", 1)
        with progress_bars(False):
            z = filled_in(self.z, self.graph.has_edges, graph, self.space, names, output)[rows]
        if self.names is not None:
            return dict(zip(names or (), z, strict=True))
        return _by_type(z, counts) if len(counts) > 1 else z

    def plot(
        self,
        color: Colors | None = None,
        *,
        edges: bool | None = None,
        name_classes: bool = False,
        name_nodes: Nodes = (),
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draws the first two axes, coloured by one value per node: by default the distortion.

        Of the cosine form it draws the two widest directions. ``edges`` are drawn by default,
        unless they only join near points. ``name_classes`` writes the names of the classes in
        ``color`` on them, and ``name_nodes`` are nodes to write the names or numbers of.
        """
        z, label = self.space.picture(self.z)
        shown = self.distortion if color is None else by_node(color, self.names, "color")
        label = label if color is None else ""
        names = {
            row: self.graph.own_names[row] for row in self.graph.rows(name_nodes).flatten().tolist()
        }
        options: dict[str, Any] = {"color": shown, "label": label, "names": names, "ax": ax}
        options["edges"] = not self.quality.get("is_of_points") if edges is None else edges
        options |= {"apart": not self.placer.joins_components, "name_classes": name_classes}
        return plot.embedding(z, self.edge_index, **options)

    def save(self, path: _archive.PathLike) -> None:
        """Writes the embedding and its encoder's weights, atomically and without pickle."""
        header = {
            "metric": self.metric,
            "preserve": self.space.form.preserve,
            "quality": self.quality,
        }
        tensors: dict[str, Tensor | None] = {"z": self.z, "distortion": self.distortion}
        for part in (self.graph, self.placer, self.columns):
            settings, arrays = part.state()
            header, tensors = header | settings, {**tensors, **arrays}
        _archive.write(path, "embedding", header, tensors)

    @classmethod
    def load(cls, path: _archive.PathLike, *, encoder: nn.Module | None = None) -> Self:
        """Reads a saved embedding. If you trained your own encoder, pass a new one to fill."""
        header, tensors = _archive.read(path, "embedding")
        graph = EmbeddedGraph.from_state(header, tensors, len(tensors["z"]))
        space = space_of(resolve(header["metric"], header["preserve"]))
        placer = placers.from_state(header, tensors, encoder)
        rest = header["quality"], Columns.from_state(header, tensors)
        return cls(tensors["z"], tensors["distortion"], graph, space, placer, *rest)

    def __repr__(self) -> str:
        size, dim = self.z.shape
        title = f"Embedding(num_nodes={size}, dim={dim}{self.space.summary(self.distortion)})"
        facts = [f"method: {self.method}"]
        facts += ["directions dropped"] * bool(self.quality.get("is_directed"))
        facts += [self.space.form.remark] * bool(self.space.form.remark)
        if self.length_source is not None:
            facts.append(f"lengths: {self.length_source}")
        if "components" in self.quality:
            facts.append(f"components: {self.quality['components']:,.0f}")
        if "came" in self.quality:
            facts.append("updated: {came:,.0f} nodes came, {went:,.0f} went".format(**self.quality))
        verdict = self.space.describe(self.quality, dim) if self.quality else []
        return "\n  ".join([title, "; ".join(facts), *verdict])


def _by_type(z: Tensor, counts: dict[str, int]) -> dict[str, Tensor]:
    return dict(zip(counts, z.split(list(counts.values())), strict=True))
