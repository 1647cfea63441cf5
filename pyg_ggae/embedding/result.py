"""What ``embed`` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, plot
from pyg_ggae._devices import as_float64
from pyg_ggae.embedding import placers
from pyg_ggae.embedding.matching import filled_in, old_rows, require_same_nodes
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.embedding.placers import AngleEncoder, Placer
from pyg_ggae.embedding.spaces import Space, space_of
from pyg_ggae.forms import resolve
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.directions import is_directed, require_two_way
from pyg_ggae.graph.reading.features import as_features, as_matrix
from pyg_ggae.graph.reading.lengths import WALK, EdgeLength
from pyg_ggae.graph.reading.names import by_node, column_names, node_features, positions_of
from pyg_ggae.graph.reading.read import of_nodes, read_edges, remembered, type_counts
from pyg_ggae.loader.formats import with_edge_index
from pyg_ggae.typing import ArrayLike, Colors, GraphLike, MatrixLike, Nodes

if TYPE_CHECKING:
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
            form the ``"propagated encoder"``.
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
    columns: list[str] | None = None  # of the features, so that later ones are read alike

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
        """For a ``HeteroData``, the rows of ``z`` by node type."""
        if not self.graph.type_counts:
            raise AttributeError("This graph has no node types. Use z.")
        return _by_type(self.z, self.graph.type_counts)

    def distance(self, i: Nodes, j: Nodes) -> Tensor:
        """The estimated lengths of the shortest paths from the nodes ``i`` to the nodes ``j``.

        Each is one node or an array of them, by name if the graph has names, and the two broadcast.
        Nodes in different components are infinitely far apart.
        """
        first, second = self.graph.pairs(i, j)
        apart = self.component[first] != self.component[second]
        return self.space.distance(self.z, first, second).masked_fill_(apart, torch.inf)

    def neighbors(
        self, nodes: Nodes | None = None, k: int = 10, *, z: ArrayLike | None = None
    ) -> Tensor | list[Any]:
        """The ``k`` other nodes that lie nearest to each of ``nodes`` in ``z``, from near to far.

        They are a tensor of ids, or lists of names if the graph has names. Where a component has
        too few, −1 or ``None`` fills the places that are left. The cosine form with features looks
        in all components.

        Given ``z`` in place of ``nodes``, such as rows from ``transform``, it finds the embedded
        nodes that are nearest to those.
        """
        if (nodes is None) == (z is None):
            raise ValueError("Give either nodes or z=, as in neighbors(3) or neighbors(z=rows).")
        k, width = _checks.count("k", k), self.z.size(1)
        if z is None:
            rows, component = self.graph.rows(nodes), self.component
            component = component * (not self.placer.joins_components)
            found = self.space.nearest_others(self.z, rows.flatten(), k, component)
            return self.graph.nodes(found.view(*rows.shape, k))
        rows = torch.from_numpy(as_float64(z))
        if rows.shape[-1:] != (width,) or not rows.isfinite().all():
            raise ValueError(
                f"z must hold finite rows of {width} numbers, as transform gives them, but it has "
                f"shape {list(rows.shape)} and {int((~rows.isfinite()).sum())} that are not."
            )
        found = self.space.nearest(self.z, rows.reshape(-1, width), k)
        return self.graph.nodes(found.view(*rows.shape[:-1], k))

    def transform(self, x: MatrixLike | Data, edge_index: Tensor | None = None) -> Tensor:
        """Places new points in the frame and the units of ``z``.

        ``x`` is a tensor, an array, a DataFrame, a sparse matrix or a ``Data``. A point goes among
        its nearest nodes in features, or where the encoder puts it if there is one. A GNN needs the
        points' edges too. Where ``z`` was propagated, the embedded nodes that are nearest to a
        point stand in for its neighbours, and finding them takes time linear in N.
        """
        columns = column_names(x)
        if isinstance(x, Data):
            if x.x is None:
                raise ValueError("This Data has no features in x. To use its edges, call extend.")
            edge_index = with_edge_index(x)[0].edge_index if edge_index is None else edge_index
            x = x.x
        x = as_features(self._in_own_order(x, columns), "x")
        return self.placer.place(
            x, edge_index, self.z, self.component.bincount()[self.component] > 1
        )

    def _in_own_order(self, x: MatrixLike, columns: list[str] | None) -> MatrixLike:
        """``x``, whose ``columns`` have these names, with those that ``embed`` got."""
        if columns is None or self.columns is None or columns == self.columns:
            return x
        return getattr(x, "iloc", x)[:, positions_of(self.columns, columns, "The header of x")]

    def extend(
        self,
        data: GraphLike,
        *,
        x: MatrixLike | None = None,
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
        node_type = node_type or (next(iter(counts)) if len(counts) == 1 else None)
        edge_length = remembered(self.length_source, edge_length)
        edges = read_edges(data, edge_length, node_type, self.graph.edge_types)
        if edges.num_waypoints:
            raise ValueError(
                "These nodes have no edges of their own to be placed by. Embed all node types, by "
                "leaving node_type= out, and extend that."
            )
        names = getattr(data, "node_names", None)
        if self.names is not None:
            positions_of(self.names, names or (), "The enlarged graph")  # raises if one is missing
        rows = old_rows(self.graph, names, type_counts(data, None), edges.num_nodes)
        rows[rows < 0] = np.arange(len(self.z), len(rows))
        graph = clean(edges._replace(ends=rows[edges.ends])).require_edges()
        columns = column_names(data if x is None else x)
        x = of_nodes(data, "x", node_type) if x is None else x
        is_known = self.names is not None
        if x is not None and self.features is not None and not is_known:
            is_known = self.features.begins(as_matrix(x, "x"))
        # Walk lengths have no unit to get wrong, and new edges change them.
        require_same_nodes(self.graph, graph, is_known, same_unit=edges.source != WALK)
        if not self.space.form.has_rotations:
            require_two_way(is_directed(data, edges))
        output = None
        if x is not None and isinstance(placer, AngleEncoder):
            x = node_features(self._in_own_order(x, columns), names, len(rows))[rows.argsort()]
            ends = torch.from_numpy(graph.edges()[0])
            output = placer.directions(x, torch.cat([ends, ends.flip(0)], dim=1))
        z = filled_in(self.z, self.graph.has_edges, graph, self.space, output)[rows]
        if self.names is not None:
            return dict(zip(names or (), z, strict=True))
        return _by_type(z, type_counts(data, None)) if len(counts) > 1 else z

    def plot(
        self, color: Colors | None = None, *, edges: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the first two axes, coloured by one value per node: by default the distortion.

        Of the cosine form it draws the two widest directions.
        """
        z, label = self.space.picture(self.z)
        shown = self.distortion if color is None else by_node(color, self.names, "color")
        label = label if color is None else ""
        apart = not self.placer.joins_components
        return plot.embedding(
            z, self.edge_index, color=shown, label=label, edges=edges, apart=apart, ax=ax
        )

    def save(self, path: _archive.PathLike) -> None:
        """Writes the embedding and its encoder's weights, atomically and without pickle."""
        (header, tensors), (settings, weights) = self.graph.state(), self.placer.state()
        header |= settings | {"quality": self.quality, "columns": self.columns}
        header |= {"metric": self.metric, "preserve": self.space.form.preserve}
        own = {"z": self.z, "distortion": self.distortion}
        _archive.write(path, "embedding", header, {**own, **tensors, **weights})

    @classmethod
    def load(cls, path: _archive.PathLike, *, encoder: nn.Module | None = None) -> Self:
        """Reads a saved embedding. If you trained your own encoder, pass a new one to fill."""
        header, tensors = _archive.read(path, "embedding")
        graph = EmbeddedGraph.from_state(header, tensors, len(tensors["z"]))
        space = space_of(resolve(header["metric"], header["preserve"]))
        rest = placers.from_state(header, tensors, encoder), header["quality"], header["columns"]
        return cls(tensors["z"], tensors["distortion"], graph, space, *rest)

    def __repr__(self) -> str:
        (size, dim), form = self.z.shape, self.space.form
        stress = "" if form.is_by_angle else f", local_stress={self.distortion.mean():.2g}"
        title = f"Embedding(num_nodes={size}, dim={dim}{stress})"
        facts = [f"method: {self.method}"]
        facts += ["directions dropped"] * bool(self.quality.get("is_directed"))
        facts += [f"metric: {form.metric}"] * (form.metric != "l2")
        facts += ["neighbours first"] * (form is not resolve(form.metric))
        if self.length_source is not None:
            facts.append(f"lengths: {self.length_source}")
        if "components" in self.quality:
            facts.append(f"components: {self.quality['components']:,.0f}")
        verdict = self.space.describe(self.quality, dim) if self.quality else []
        return "\n  ".join([title, "; ".join(facts), *verdict])


def _by_type(z: Tensor, counts: dict[str, int]) -> dict[str, Tensor]:
    return dict(zip(counts, z.split(list(counts.values())), strict=True))
