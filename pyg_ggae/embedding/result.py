"""What ``embed`` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, plot
from pyg_ggae.embedding.cosine.placing import by_edges, by_vote
from pyg_ggae.embedding.feature_index import FeatureIndex
from pyg_ggae.embedding.matching import old_rows, require_same_nodes
from pyg_ggae.embedding.quality import describe
from pyg_ggae.embedding.queries import Queries
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.directions import is_directed, require_two_way
from pyg_ggae.graph.reading.features import Features, as_features, as_matrix
from pyg_ggae.graph.reading.lengths import WALK, EdgeLength
from pyg_ggae.graph.reading.names import by_node, column_names, node_features, positions_of
from pyg_ggae.graph.reading.read import (
    Edges,
    EdgeType,
    of_nodes,
    read_edges,
    remembered,
    type_counts,
)
from pyg_ggae.graph.table.target import principal_axes
from pyg_ggae.layout.extension import place_new_nodes
from pyg_ggae.loader.forms import with_edge_index
from pyg_ggae.models.cosine_encoder import CosineEncoder
from pyg_ggae.models.feature_encoder import FeatureEncoder, from_version_1
from pyg_ggae.training.encoding import Inputs
from pyg_ggae.typing import ArrayLike, Colors, GraphLike, MatrixLike, Nodes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TENSORS = ("z", "distortion", "edge_index")
_OPTIONAL_TENSORS = ("edge_length", "component", "centre")
_STOCK_ENCODERS = FeatureEncoder, CosineEncoder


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
        component: ``[N]``, each node's connected component; by default that along ``edge_index``.
        features: The nodes' features, if ``transform`` places points among those.
        centre: In the cosine form, the point about which the encoder's output is measured.
    """

    z: Tensor
    distortion: Tensor
    edge_index: Tensor
    encoder: nn.Module | None
    scale: float
    quality: dict[str, float] = field(default_factory=dict)
    method: str = "coordinates"
    names: list[Hashable] | None = None
    metric: str = "l2"
    component: Tensor | None = None
    # How the graph and the features were read, so that later ones are read alike.
    preserve: str = "distances"
    edge_length: Tensor | None = None
    length_source: str | None = None
    type_counts: dict[str, int] = field(default_factory=dict)
    edge_types: list[EdgeType] | None = None
    columns: list[str] | None = None
    num_neighbors: list[int] | None = None
    centre: Tensor | None = None
    features: FeatureIndex | None = None

    def __post_init__(self) -> None:
        if self.component is None:
            ends = self.edge_index.numpy()
            graph = clean(Edges(ends, np.ones(ends.shape[1], np.float32), len(self.z)))
            self.component = torch.from_numpy(graph.component[graph.bfs_id])

    @property
    def z_dict(self) -> dict[str, Tensor]:
        """For a ``HeteroData``, the rows of ``z`` by node type."""
        if not self.type_counts:
            raise AttributeError("This graph has no node types. Use z.")
        return _by_type(self.z, self.type_counts)

    def distance(self, i: Nodes, j: Nodes) -> Tensor:
        """The estimated lengths of the shortest paths from the nodes ``i`` to the nodes ``j``.

        Each is one node or an array of them, by name if the graph has names, and the two broadcast.
        Nodes in different components are infinitely far apart.
        """
        if self.metric == "cosine":
            raise ValueError(
                "This embedding has metric='cosine', and angles are not path lengths. For those, "
                "embed with metric='linf'. The cosine of two rows is (z[i] * z[j]).sum(-1)."
            )
        return self._queries().distance(i, j)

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
        if z is not None:
            return self._queries().neighbors_of_rows(z, _checks.count("k", k))
        return self._queries().neighbors(nodes, _checks.count("k", k))

    @property
    def _compares_components(self) -> bool:
        """Whether the nodes of different components lie where they do for a reason."""
        return self.metric == "cosine" and self.encoder is not None

    def _queries(self) -> Queries:
        known = vars(self).get("_known")
        if known is None or known.z is not self.z or known.names is not self.names:
            assert self.component is not None
            component = self.component * (not self._compares_components)
            self._known = known = Queries(self.z, component, self.names, self.metric)
        return known

    def transform(self, x: MatrixLike | Data, edge_index: Tensor | None = None) -> Tensor:
        """Places new points in the frame and the units of ``z``.

        ``x`` is a tensor, an array, a DataFrame, a sparse matrix or a ``Data``. A point goes among
        its nearest nodes in features, or where the encoder puts it if there is one. A GNN needs the
        points' edges too. Where ``z`` was propagated, the embedded nodes that are nearest to a
        point stand in for its neighbours, and finding them takes time linear in N.
        """
        if self.encoder is None and self.features is None:
            raise ValueError(
                "This embedding was made without features, so it cannot place points by theirs. "
                "Embed the graph with x=, or place new nodes by their edges with extend."
            )
        columns = column_names(x)
        if isinstance(x, Data):
            if x.x is None:
                raise ValueError("This Data has no features in x. To use its edges, call extend.")
            edge_index = with_edge_index(x)[0].edge_index if edge_index is None else edge_index
            x = x.x
        x = as_features(self._in_own_order(x, columns), "x")
        if self.features is not None:
            return self.features.place(x, self.z)
        output = self._encode(x, edge_index)
        if self.method != "propagated encoder":
            return output
        assert self.component is not None
        return by_vote(output, self.z[self.component.bincount()[self.component] > 1])

    def _encode(self, x: Features, edge_index: Tensor | None) -> Tensor:
        assert self.encoder is not None
        output = Inputs(self.encoder, x, edge_index, self.num_neighbors).encode_all()
        return self.scale * output if self.centre is None else normalize(output - self.centre)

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
        if x is not None and not self._compares_components:
            raise ValueError("This embedding places new nodes by their edges alone. Leave x= out.")
        data, counts = as_data(data), self.type_counts
        node_type = node_type or (next(iter(counts)) if len(counts) == 1 else None)
        edge_length = remembered(self.length_source, edge_length)
        edges = read_edges(data, edge_length, node_type, self.edge_types)
        if edges.num_waypoints:
            raise ValueError(
                "These nodes have no edges of their own to be placed by. Embed all node types, by "
                "leaving node_type= out, and extend that."
            )
        names = getattr(data, "node_names", None)
        if self.names is not None:
            positions_of(self.names, names or (), "The enlarged graph")  # raises if one is missing
        rows = old_rows(self, names, type_counts(data, None), edges.num_nodes)
        rows[rows < 0] = np.arange(len(self.z), len(rows))
        graph = clean(edges._replace(ends=rows[edges.ends])).require_edges()
        columns = column_names(data if x is None else x)
        x = of_nodes(data, "x", node_type) if x is None else x
        is_known = self.names is not None
        if x is not None and self.features is not None and not is_known:
            is_known = self.features.begins(as_matrix(x, "x"))
        # Walk lengths have no unit to get wrong, and new edges change them.
        require_same_nodes(self, graph, is_known, same_unit=edges.source != WALK)
        if self.metric == "linf":
            require_two_way(is_directed(data, edges))
        output = None
        if x is not None and self._compares_components:
            x = node_features(self._in_own_order(x, columns), names, len(rows))[rows.argsort()]
            ends = torch.from_numpy(graph.edges()[0])
            output = self._encode(x, torch.cat([ends, ends.flip(0)], dim=1))
        z = self._filled_in(self.z, self._has_edges, graph, output)[rows]
        if self.names is not None:
            return dict(zip(names or (), z, strict=True))
        return _by_type(z, type_counts(data, None)) if len(counts) > 1 else z

    @property
    def _has_edges(self) -> np.ndarray:
        return np.bincount(self.edge_index.numpy().ravel(), minlength=len(self.z)) > 0

    def _filled_in(
        self, z: Tensor, is_old: np.ndarray, graph: Graph, output: Tensor | None = None
    ) -> Tensor:
        """Rows for all of ``graph``, given ``z`` for its first nodes, of which some are old."""
        added = graph.num_nodes - len(z)
        old, has_edges = np.pad(is_old, (0, added)), np.diff(graph.ptr)[graph.bfs_id] > 0
        new = ~old & (has_edges | (np.arange(graph.num_nodes) >= len(z)))
        z = pad(z, (0, 0, 0, added))
        if self.metric == "cosine":
            by_edges(z, old, new, graph, output)
        else:
            place_new_nodes(z.numpy(), old, new, graph, self.preserve, self.metric)
        return z

    def plot(
        self, color: Colors | None = None, *, edges: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the first two axes, coloured by one value per node: by default the distortion.

        Of the cosine form it draws the two widest directions.
        """
        z, label = self.z, "local stress"
        if self.metric == "cosine":
            z, label = torch.from_numpy(principal_axes(z.numpy())), "1 − cos to the nearest"
        shown = self.distortion if color is None else by_node(color, self.names, "color")
        label = label if color is None else ""
        apart = not self._compares_components
        return plot.embedding(
            z, self.edge_index, color=shown, label=label, edges=edges, apart=apart, ax=ax
        )

    def save(self, path: _archive.PathLike) -> None:
        """Writes the embedding and its encoder's weights, atomically and without pickle."""
        header = {part.name: getattr(self, part.name) for part in fields(self)}
        tensors = {name: header.pop(name) for name in (*_TENSORS, *_OPTIONAL_TENSORS)}
        if (features := header.pop("features")) is not None:
            tensors.update({f"features.{name}": part for name, part in features.state().items()})
        if self.encoder is not None:
            header["encoder"] = "stock" if type(self.encoder) in _STOCK_ENCODERS else "custom"
            tensors.update(self.encoder.state_dict(prefix="encoder."))
        _archive.write(path, "embedding", header, tensors)

    @classmethod
    def load(cls, path: _archive.PathLike, *, encoder: nn.Module | None = None) -> Self:
        """Reads a saved embedding. If you trained your own encoder, pass a new one to fill."""
        header, tensors = _archive.read(path, "embedding")
        weights = _archive.section(tensors, "encoder.")
        if header["encoder"] == "stock":
            weights = from_version_1(weights) if header["version"] == 1 else weights
            with torch.random.fork_rng([], device_type="cuda"):
                encoder = encoder or _stock_encoder(header.get("metric"), weights)
        if bool(header["encoder"]) != (encoder is not None):
            raise ValueError(
                f"{path} holds the weights of your own encoder, but no code. Pass a module of the "
                "same architecture: Embedding.load(path, encoder=...)."
                if encoder is None
                else f"{path} holds no encoder. Leave encoder= out."
            )
        if encoder is not None:
            encoder.load_state_dict(weights)
        values = {part.name: header[part.name] for part in fields(cls) if part.name in header}
        values |= {name: _archive.as_names(header.get(name)) for name in ("names", "edge_types")}
        if header["version"] == 1:
            values["method"] = "coordinates" if encoder is None else "encoder"
        values |= {name: tensors[name] for name in _TENSORS}
        values |= {name: tensors.get(name) for name in _OPTIONAL_TENSORS}
        if features := _archive.section(tensors, "features."):
            values["features"] = FeatureIndex.from_state(features)
        return cls(**{**values, "encoder": encoder})

    def __repr__(self) -> str:
        size, dim = self.z.shape
        stress = "" if self.metric == "cosine" else f", local_stress={self.distortion.mean():.2g}"
        title = f"Embedding(num_nodes={size}, dim={dim}{stress})"
        facts = [f"method: {self.method}"]
        facts += ["directions dropped"] * bool(self.quality.get("is_directed"))
        facts += [f"metric: {self.metric}"] * (self.metric != "l2")
        facts += ["neighbours first"] * (self.preserve == "neighbors" and self.metric == "l2")
        if self.length_source is not None:
            facts.append(f"lengths: {self.length_source}")
        if "components" in self.quality:
            facts.append(f"components: {self.quality['components']:,.0f}")
        verdict = describe(self.quality, dim, self.metric, self.preserve)
        return "\n  ".join([title, "; ".join(facts), *verdict])


def _stock_encoder(metric: str | None, weights: dict[str, Tensor]) -> nn.Module:
    """One of the size that takes these weights."""
    if metric == "cosine":
        return CosineEncoder(len(weights["components.axes"]), len(weights["centre"])).eval()
    return FeatureEncoder(len(weights["scaling.unit"]), len(weights["shift"]))


def _by_type(z: Tensor, counts: dict[str, int]) -> dict[str, Tensor]:
    return dict(zip(counts, z.split(list(counts.values())), strict=True))
