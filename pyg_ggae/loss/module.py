"""``GeometryPreservingLoss``: picks a step's block of the table and adds up the terms."""

import math
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae.graph.attached import components, is_attached, is_displaced
from pyg_ggae.graph.geodesics import out_of_range
from pyg_ggae.graph.read import EdgeLength, has_foreign_ids
from pyg_ggae.loss import guard
from pyg_ggae.loss.alignment import misalignment
from pyg_ggae.loss.batch_kernel import batch_kernel, transitions
from pyg_ggae.loss.block import Block, attached_block, fits_on, pick, table_block
from pyg_ggae.loss.drift import ScaleHolder
from pyg_ggae.loss.kernel import REACH, local_kernel
from pyg_ggae.loss.laplacian_slicing import laplacian_slicing
from pyg_ggae.loss.normalized import normalized
from pyg_ggae.loss.numerics import full_precision
from pyg_ggae.loss.rows import readable_rows, require_rows
from pyg_ggae.loss.setup import build_table, report_cutoff
from pyg_ggae.loss.stress import stress

_SCALE_FREE = {"normalized": normalized, "stress": stress}
_ESTIMATORS = (*_SCALE_FREE, "batch_kernel", "laplacian_slicing")
_GLOBAL_WEIGHT = 4.0


class GeometryPreservingLoss(torch.nn.Module):
    """Measures how much an embedding distorts a graph's shortest-path geometry.

    After Lim et al., "Graph Geometry-Preserving Autoencoders" (ICML 2024). The value is
    ``(local + w * global) / (1 + w)``: a local term over each node's near neighbours, and a global
    one that keeps the map from folding. All searching happens on construction. A step on b nodes
    runs on the device of ``z``, in O(b·k·n·min(n, k)) time and O(b·(k + n)) memory. The table
    follows ``z`` there on first use, and is no part of the ``state_dict``.

    Args:
        graph: A ``Geodesics``, or any graph that it takes. Leave it out to read the geodesics
            from batches of graphs that went through ``transforms.AddGeodesics``.
        edge_length: As for ``Geodesics``.
        estimator: The local term. ``"normalized"`` is the paper's distortion made independent of
            units, and ``"stress"`` compares near distances directly: both lie in [0, 1] and ignore
            the scale of ``z``. ``"batch_kernel"`` (Eqs. 6 to 10) and ``"laplacian_slicing"``
            (Eq. 18) are the paper's own, with values from −n up.
        bandwidth: The kernel's h, a squared length; raising it lets farther pairs count. By default
            each node's own mean δ² to its ten nearest, or for the paper's estimators the median of
            those.
        global_weight: w, by default 4, or 0 for the paper's estimators. It stays a plain
            attribute, which a loop may change.
        centered: ``False`` gives ``"laplacian_slicing"`` the paper's form, whose noise grows with
            the distance of ``z`` from the origin.
        table_on_host: ``True`` keeps the table in host memory and sends only each batch's rows to
            the GPU. By default that happens if it would take over half of the GPU's free memory.
        **table_options: Passed to ``Geodesics``: ``k``, masks, ``node_type`` and so on. The
            paper's estimators keep every pair that the kernel can see, unless you give ``k``.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        edge_length: EdgeLength = None,
        estimator: str = "normalized",
        bandwidth: float | None = None,
        global_weight: float | None = None,
        centered: bool = True,
        table_on_host: bool | None = None,
        **table_options: Any,
    ) -> None:
        super().__init__()
        if estimator not in _ESTIMATORS:
            raise ValueError(f"estimator must be one of {_ESTIMATORS}, not {estimator!r}.")
        if not centered and estimator != "laplacian_slicing":
            raise ValueError("centered=False applies to estimator='laplacian_slicing' only.")
        self.estimator, self.centered = estimator, centered
        if global_weight is None:
            global_weight = _GLOBAL_WEIGHT if self.scale_free else 0.0
        self.global_weight = _checks.positive("global_weight", global_weight, or_zero=True)
        if bandwidth is not None:
            bandwidth = _checks.positive("bandwidth", bandwidth)
        if edge_length is not None:
            table_options["edge_length"] = edge_length

        table, self.bandwidth = build_table(graph, bandwidth, not self.scale_free, table_options)
        self.geodesics = self._table = table
        self._table_on_host, self._device = table_on_host, None if table is None else table.device
        if table is not None and table_on_host:
            self._table = table.to("cpu")
        self._tally = guard.new_tally()
        self._holder = ScaleHolder()
        self._foreign_ids = table is not None and has_foreign_ids(graph, table.node_type)
        self._cutoff_reported = table is not None or self.scale_free
        self._transition: Tensor | None = None
        if table is None:
            return
        self._num_joined = int((table.component_size > 1).sum())
        if self.global_weight:
            table.coordinates  # noqa: B018 (their searches run now, not in the first step)
        if estimator == "laplacian_slicing" and self.bandwidth:
            self._transition = transitions(
                table_block(table, table.device), self.bandwidth, torch.float32
            )

    @property
    def scale_free(self) -> bool:
        """Whether the loss ignores the scale of ``z``."""
        return self.estimator in _SCALE_FREE

    def forward(self, z: Tensor, batch: Any = None) -> Tensor:
        """The loss of ``z``, a scalar in float32 or float64.

        Args:
            z: ``[nodes, n]`` embeddings.
            batch: Nothing if ``z`` covers the full graph; otherwise a loader's batch, or a vector
                of node ids. A batch without pairs gives a differentiable 0, but five such at the
                start raise an error.
        """
        z, block = self._read(z, batch)
        if z.size(0) == 0:
            return z.sum()
        reach = math.sqrt(REACH * self.bandwidth) if self.bandwidth else math.inf
        guard.count_pairs(block.present, block.distance, reach, self._tally)
        with full_precision(z):
            terms, scale = self._local(z, block)
            loss = terms.mean()
            if self.global_weight < 0:
                raise ValueError(f"global_weight must be 0 or more, not {self.global_weight}.")
            if self.global_weight > 0:
                share = self.global_weight / (1 + self.global_weight)
                has_pairs = block.present.any()
                loss = (1 - share) * loss + share * has_pairs * self._global(z, block, batch)
            if scale is not None and self.training:
                loss = self._holder.hold(loss, scale, self._is_one_region(block, batch))
        return loss

    def per_node(self, z: Tensor, batch: Any = None) -> Tensor:
        """The local term of each row that the loss reads. Their mean is the local term."""
        z, block = self._read(z, batch)
        with full_precision(z):
            return self._local(z, block)[0] if z.size(0) else z.sum(1)

    def scale(self, z: Tensor, batch: Any = None) -> float:
        """The s for which s·‖z_i − z_j‖ best matches the distances of near pairs."""
        z, block = self._read(z.detach(), batch)
        with full_precision(z):
            kernel = local_kernel(block, None, z.dtype)
            scale = float(stress(z, block.index, kernel)[1])
        if not 0 < scale < math.inf:
            raise ValueError("z has no scale: it is constant or not finite, or holds no near pair.")
        return scale

    def rows(self, z: Tensor, batch: Any = None) -> slice | Tensor:
        """Which rows the loss reads: ``z[geometry.rows(z, batch)]``.

        Of a ``GeodesicLoader`` batch, the anchors and companions; of a neighbour loader's, the
        input nodes and their first hop; otherwise all.
        """
        if batch is None or self.geodesics is None:
            return slice(None)
        return readable_rows(batch, z.size(0), self.geodesics.node_type, self._foreign_ids).read

    def extra_repr(self) -> str:
        return f"estimator={self.estimator!r}, global_weight={self.global_weight}"

    def _read(self, z: Tensor, batch: Any) -> tuple[Tensor, Block]:
        """The rows of ``z`` that count, in full precision, and their block of the table."""
        if not isinstance(z, Tensor) or z.dim() != 2 or not z.is_floating_point() or not z.size(1):
            got = f"{z.dtype} of shape {list(z.shape)}" if isinstance(z, Tensor) else type(z)
            raise ValueError(f"z must be a floating-point tensor of shape [nodes, n], not {got}.")
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        if self.geodesics is None or self._table is None:
            return z, self._read_attached(z, batch)
        if self._device != z.device:
            on_host = self._table_on_host
            if on_host is None:
                on_host = not fits_on(self.geodesics, z.device)
            self._table, self._device = self.geodesics.to("cpu" if on_host else z.device), z.device
        table = self._table
        if batch is None:
            require_rows(z.size(0), table.num_nodes, "the graph")
            return z, table_block(table, z.device)

        rows = readable_rows(batch, z.size(0), table.node_type, self._foreign_ids)
        outside = (rows.n_id < 0) | (rows.n_id >= table.num_nodes)
        n_id = guard.refuse(rows.n_id, outside, self._tally, out_of_range(table.num_nodes))
        return z[rows.read], table_block(table, z.device, n_id, rows.sampled)

    def _read_attached(self, z: Tensor, batch: Any) -> Block:
        if not isinstance(batch, Data) or not is_attached(batch):
            raise ValueError(
                "This loss was built without a graph, so it needs geometry(z, batch) on graphs "
                "that went through pyg_ggae.transforms.AddGeodesics. For one large graph, build "
                "it as GeometryPreservingLoss(data)."
            )
        require_rows(z.size(0), batch.geodesic_offset.size(0), "the batch")
        message = (
            "Nodes were dropped, sampled or reordered after AddGeodesics. Apply it last, or for "
            "batches of one large graph use GeometryPreservingLoss(data)."
        )
        offset = guard.refuse(batch.geodesic_offset, is_displaced(batch), self._tally, message)
        if not self._cutoff_reported and self.bandwidth and guard.has_values(offset):
            self._cutoff_reported = True
            report_cutoff(batch.geodesic_distance, components(batch), self.bandwidth)
        return attached_block(batch, offset.to(z.device))

    def _local(self, z: Tensor, block: Block) -> tuple[Tensor, Tensor | None]:
        """The per-node terms, and the scale of ``z`` if they ignore it."""
        if self.scale_free:
            kernel = local_kernel(block, self.bandwidth, z.dtype)
            return _SCALE_FREE[self.estimator](z, block.index, kernel)
        assert self.bandwidth is not None
        if self._transition is None or self._table is None:  # whole graphs leave nothing to slice
            return batch_kernel(z, block, self.bandwidth), None
        self._transition = self._transition.to(self._table.device)
        transition = pick(self._transition, block.n_id, z.device).to(z.dtype)
        size = self._table.num_nodes
        return laplacian_slicing(z, block, transition, size, self.bandwidth, self.centered), None

    def _global(self, z: Tensor, block: Block, batch: Any) -> Tensor:
        component: Tensor | None = None
        if self._table is None:
            target = batch.geodesic_coordinates[:, : z.size(1)].to(z)
            component = components(batch).to(z.device)
            return misalignment(z, target, component, batch.geodesic_component_size.size(0))
        target = pick(self._table.coordinates[:, : z.size(1)], block.n_id, z.device).to(z.dtype)
        if self._table.component_size.size(0) > 1:
            component = pick(self._table.component, block.n_id, z.device)
        return misalignment(z, target, component, self._num_joined)

    def _is_one_region(self, block: Block, batch: Any) -> Tensor | bool:
        """Whether the batch is a cluster or a single graph, with no other to compare scales to."""
        if self._table is None:
            return "ptr" not in batch or batch.ptr.size(0) == 2
        if block.n_id is None or block.sampled:
            return False
        # A uniform draw keeps the same share of its rows' pairs as of the graph's nodes.
        share = block.n_id.size(0) / self._table.num_nodes
        dense = block.present.sum() > (share + 0.1) * block.distance.isfinite().sum()
        if self._table.component_size.size(0) == 1:
            return dense
        component = pick(self._table.component, block.n_id, dense.device).sort().values
        return dense & (2 * (component == component[len(component) // 2]).sum() > len(component))
