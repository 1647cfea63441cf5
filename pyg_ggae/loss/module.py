"""``GeometryPreservingLoss``: reads a step's rows, and adds up the terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae._checkpoint import checksum
from pyg_ggae.forms import resolve
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.read import EdgeType
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loss import guard
from pyg_ggae.loss.kernel import REACH
from pyg_ggae.loss.numerics import FirstOrder, full_precision
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.rows import Selection
from pyg_ggae.loss.setup import build_table, checked_target, rank_share
from pyg_ggae.loss.sources import AttachedSource, TableSource
from pyg_ggae.loss.step import Settings, Step
from pyg_ggae.loss.terms.alignment import scale_to_target
from pyg_ggae.loss.terms.cosine import LEAST_TEMPERATURE
from pyg_ggae.loss.terms.stress import near_scale
from pyg_ggae.typing import ArrayLike, BatchLike, GraphLike, Kind, ZLike

_WEIGHTED = ("rank", "global", "precision")  # the terms whose weights are attributes


class GeometryPreservingLoss(Reporting):
    """Measures how much an embedding distorts a graph's shortest-path geometry.

    After Lim et al., "Graph Geometry-Preserving Autoencoders" (ICML 2024). The value is
    ``(local + p * precision + r * rank + w * global) / (1 + w)``. The local term looks after near
    distances, the precision term after exact lengths, the rank term after who is near, and the
    global term after the shape at large. With ``metric="cosine"`` the value is a rank term alone.
    That is the form to take for accuracy, clusters and links.

    All searching happens on construction. A step on b nodes runs on the device of ``z``, in time
    and memory linear in b. The table follows ``z`` there on first use, and is no part of the
    ``state_dict``. No call depends on an earlier one. The rank term samples from torch's random
    state in training mode; after ``eval()`` the same arguments give the same value.

    ``edge_length``, and the arguments from ``k`` on, are passed on to ``Geodesics``.

    Args:
        graph: A ``Geodesics``, or any graph that it takes. Leave it out to read the geodesics
            from batches of graphs that went through ``transforms.AddGeodesics``.
        preserve: ``"distances"``, the default, or ``"neighbors"`` to keep who is adjacent at their
            expense, as t-SNE does. That form has no local term, and its weights default to 1 and
            0.6.
        metric: How ``z`` is measured: ``"l2"``, or ``"linf"`` for the largest difference along any
            axis, which can hold far truer distances. The default target is then the layout of
            ``embed`` in that metric, found on the first call, and the weights are 0 and 100.
            ``"cosine"`` measures the angles between centred rows. It preserves neighbours, and
            takes walk lengths where the other metrics default to hops.
        temperature: The cosine form's τ, by default 0.5. A lower one tells near nodes apart more
            sharply, and a higher one gives broader clusters.
        estimator: The local term. ``"stress"`` compares near distances, and ``"normalized"`` is
            the paper's distortion made independent of units: both are in [0, 1] and ignore the
            scale of ``z``. ``"batch_kernel"`` (Eqs. 6 to 10) and ``"laplacian_slicing"`` (Eq. 18)
            are the paper's own, with values from −n up.
        bandwidth: The kernel's h, a squared length; raising it lets farther pairs count. By default
            each node's own mean δ² to its ten nearest, or for the paper's estimators the median of
            those.
        rank_weight: r. With ``"stress"`` it is by default 0.7 on a small world, and less on a graph
            that is many neighbourhoods wide; with the other estimators 0. It becomes an
            attribute, a plain number that a loop may change.
        global_weight: w, likewise. By default 10, but 4 with ``"normalized"``, and 0 with the
            paper's estimators.
        precision_weight: p, likewise. By default 2 in the default form, and 0 in the others.
        target: ``[N, m]`` coordinates for the global term, in any unit, such as known positions.
            They place the components relative to each other too. By default
            ``Geodesics.coordinates``, which leaves each component free to move.
        centered: ``False`` gives ``"laplacian_slicing"`` the paper's form, whose noise grows with
            the distance of ``z`` from the origin.
        table_on_host: ``True`` keeps the table in host memory and sends only each batch's rows to
            the GPU. By default that happens if it would take over half of the GPU's free memory.
        check_graph: ``False`` accepts batches whose edges are not the graph's, on the same nodes.
        k: ``"auto"`` is 32, but ``"degree"`` for the cosine form, and the paper's estimators keep
            every pair that their kernel can see.
    """

    @torch.inference_mode(False)  # or no later step could save its tensors for the gradient
    def __init__(
        self,
        graph: GraphLike | Geodesics | None = None,
        *,
        edge_length: EdgeLength = None,
        preserve: str | None = None,
        metric: str = "l2",
        temperature: float | None = None,
        estimator: str = "stress",
        bandwidth: float | None = None,
        rank_weight: float | None = None,
        global_weight: float | None = None,
        precision_weight: float | None = None,
        target: ArrayLike | None = None,
        centered: bool = True,
        table_on_host: bool | None = None,
        check_graph: bool = True,
        k: int | Literal["auto", "degree"] | None = "auto",
        radius: float | None = None,
        node_mask: Tensor | None = None,
        edge_mask: Tensor | None = None,
        node_type: str | None = None,
        edge_types: Sequence[EdgeType] | None = None,
        scaffold: GraphLike | None = None,
        max_pairs: int | None = None,
        distributed: bool = False,
    ) -> None:
        super().__init__()
        self.form = form = resolve(metric, preserve, estimator)
        self.metric, self.preserve, self.estimator = form.metric, form.preserve, form.estimator
        own = form.own_settings(temperature=temperature, centered=centered and None, target=target)
        self.temperature, self.centered = own["temperature"], centered
        self.check_graph = check_graph
        self.rank_weight, self.global_weight, self.precision_weight = (
            form.weights.get(name, 0.0) if given is None else given
            for name, given in zip(
                _WEIGHTED, (rank_weight, global_weight, precision_weight), strict=True
            )
        )
        self._check_settings()
        if target is not None and global_weight is None and not self.global_weight:
            raise ValueError(
                f"estimator={estimator!r} has no global term by default, so target= would do "
                "nothing. Give a global_weight too."
            )
        if bandwidth is not None:
            bandwidth = _checks.positive("bandwidth", bandwidth)
        graph = graph if graph is None or isinstance(graph, Geodesics) else as_data(graph)
        options = form.table_options(
            graph,
            k,
            edge_length=edge_length,
            radius=radius,
            node_mask=node_mask,
            edge_mask=edge_mask,
            node_type=node_type,
            edge_types=edge_types,
            scaffold=scaffold,
            max_pairs=max_pairs,
            distributed=distributed or None,
        )
        has_global = self.global_weight != 0
        table, self.bandwidth = build_table(graph, bandwidth, form.is_papers, has_global, options)
        if table is not None and table_on_host and table.device.type != "cpu":
            table = table.to("cpu")
        given = None if target is None else checked_target(target, table, form.has_rotations)
        self._target_checksum = checksum(given)
        self._geodesics, self._tally = table, torch.zeros(3, dtype=torch.int64, device="cpu")
        self._source: TableSource | AttachedSource
        if table is None:
            self._source = AttachedSource(form, self.bandwidth, has_global)
            return
        self._source = TableSource(
            table, form, given, self.bandwidth, has_global, table_on_host, check_graph
        )
        if rank_weight is None and self.rank_weight and "precision" in form.weights:
            self.rank_weight *= rank_share(table.coordinates if given is None else given, table)

    @property
    def geodesics(self) -> Geodesics | None:
        """The table, for a ``GeodesicLoader``; ``None`` if the loss was built without a graph."""
        return self._geodesics

    @property
    def scale_free(self) -> bool:
        """Whether the loss ignores the scale of ``z``."""
        return not self.form.is_papers

    @property
    def weights(self) -> dict[str, float]:
        """The factor on each of the ``terms``, such that the loss is their weighted sum."""
        named = {**self.form.weights, **self._own_weights}
        return {name: named.get(name, 0.0) / (1 + self.global_weight) for name in self.form.terms}

    @property
    def _own_weights(self) -> dict[str, float]:
        return {name: getattr(self, f"{name}_weight") for name in _WEIGHTED}

    def forward(self, z: ZLike, batch: BatchLike | None = None) -> Tensor:
        """The loss of ``z``, a scalar in float32 or float64.

        Args:
            z: ``[nodes, n]`` embeddings, or for ``HeteroData`` a dict of them by node type.
            batch: Nothing if ``z`` covers the full graph; otherwise a loader's batch, or a vector
                of node ids. A batch without pairs gives a differentiable 0, but five such at the
                start raise an error.
        """
        self._check_settings()
        step = self._read(z, batch, may_draw=self.training and self.form.draws_rows)
        if step.z.size(0) == 0:
            return step.z.sum()
        self._count_pairs(step, batch)
        parts = [
            weight * self._report(name, self._term(name, step))
            for name, weight in self.weights.items()
            if weight
        ]
        return sum(parts[1:], parts[0])

    def terms(self, z: ZLike, batch: BatchLike | None = None) -> dict[str, Tensor]:
        """The ``"local"``, ``"precision"``, ``"rank"`` and ``"global"`` terms, unweighted.

        All are computed, whatever their weights, but the cosine form has only ``"rank"``. The
        arguments are those of ``forward``.
        """
        step = self._read(z, batch)
        if step.z.size(0) == 0:
            return {name: step.z.sum() for name in self.weights}
        self._count_pairs(step, batch)
        return {name: self._term(name, step) for name in self.weights}

    def per_node(self, z: ZLike, batch: BatchLike | None = None) -> Tensor:
        """The local term of each row that the loss reads. Their mean is the local term.

        The cosine form gives its rank term instead, which is 0 for a row without a positive.
        """
        step = self._read(z, batch)
        if step.z.size(0) == 0:
            return step.z.sum(1)
        with full_precision(step.z):
            return self.form.by_node(step)

    def scale(self, z: ZLike, batch: BatchLike | None = None) -> float:
        """The s for which s·‖z_i − z_j‖ best matches the distances of near pairs.

        With ``metric="linf"`` and its default target, it matches those of all pairs instead.
        """
        if self.form.is_by_angle:
            raise ValueError("Angles are not path lengths, so metric='cosine' gives z no scale.")
        step = self._read(z, batch)
        # A copy of the block, without the kernel that it keeps for the loss's own bandwidth.
        step.block, step.settings = replace(step.block), step.settings._replace(bandwidth=None)
        is_by_target = self._source.has_true_target and self.global_weight != 0
        with full_precision(step.z), torch.no_grad():
            scale = float((scale_to_target if is_by_target else near_scale)(step))
        if not 0 < scale < math.inf:
            raise ValueError("z has no scale: it is constant or not finite, or holds no near pair.")
        return scale

    def rows(self, z: ZLike, batch: BatchLike | None = None) -> Selection | dict[Kind, Selection]:
        """Which rows the loss reads: ``z[geometry.rows(z, batch)]``.

        Of a ``GeodesicLoader`` batch, the anchors and companions; of a neighbour loader's, the
        input nodes and their first hop; otherwise all. For a dict ``z``, it is a dict too.
        """
        return self._source.rows(z, batch)

    def _identity(self) -> list[object]:
        """What tells this loss from another on the same graph, beside its plain attributes."""
        table = self._geodesics
        if table is None:
            return []
        parts = table.node_mask, table.batch, table.scaffold_index, table.scaffold_length
        return [table.k, table.radius, self._target_checksum, *map(checksum, parts)]

    def extra_repr(self) -> str:
        names = ("preserve", "metric", "estimator", "weights")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _count_pairs(self, step: Step, batch: BatchLike | None) -> None:
        if guard.is_replayed(batch):
            return
        block, reach = step.block, math.sqrt(REACH * self.bandwidth) if self.bandwidth else math.inf
        guard.count_pairs(block.index, block.distance, reach, block.sampled, self._tally)

    def _check_settings(self) -> None:
        for name, weight in self._own_weights.items():
            _checks.positive(f"{name}_weight", weight, or_zero=True)
            if len(self.form.terms) == 1 and weight != self.form.weights.get(name, 0):
                raise ValueError(
                    f"metric={self.metric!r} has one term, and so no weights. Leave them out, and "
                    "multiply the loss instead."
                )
        if self.temperature is not None and not LEAST_TEMPERATURE <= self.temperature < math.inf:
            raise ValueError(
                f"temperature must be {LEAST_TEMPERATURE} or more, not {self.temperature!r}."
            )
        if not any(self.weights.values()):
            raise ValueError("This form has no local term, so it needs a weight above 0.")

    def _read(self, z: ZLike, batch: BatchLike | None, may_draw: bool = False) -> Step:
        """The rows of ``z`` that count, in full precision, and their block of the table."""
        for part in z.values() if isinstance(z, Mapping) else [z]:
            if not isinstance(part, Tensor):
                raise ValueError(f"z must be a floating-point tensor, not {type(part)}.")
            if part.dim() != 2 or not part.is_floating_point() or not part.size(1):
                raise ValueError(
                    "z must be a floating-point tensor of shape [nodes, n], not "
                    f"{part.dtype} of shape {list(part.shape)}."
                )
        rows, block = self._source.read(z, batch, self._tally, may_draw)
        rows = rows.float() if rows.dtype.itemsize < 4 else rows
        rows = rows if self.form.is_by_angle else FirstOrder.apply(rows)
        settings = Settings(
            self.metric, self.bandwidth, self.temperature, self.centered, self.training
        )
        return Step(rows, block, settings, lambda: self._source.target(rows, block, batch))

    def _term(self, name: str, step: Step) -> Tensor:
        with full_precision(step.z):
            return self.form.terms[name](step)
