"""Where a step's rows come from: the table of one graph, or tables attached to small graphs."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from pyg_ggae.graph.attached import components, is_attached, is_displaced
from pyg_ggae.graph.geodesics import Geodesics, out_of_range
from pyg_ggae.graph.landmarks import WIDTH
from pyg_ggae.graph.read import has_foreign_ids
from pyg_ggae.loss import guard
from pyg_ggae.loss.block import Block, pick, table_block
from pyg_ggae.loss.rows import readable_rows, require_rows
from pyg_ggae.loss.setup import has_edges, report_cutoff
from pyg_ggae.loss.terms.alignment import Target


class Source(Protocol):
    """All that the terms need to know about a batch."""

    unit: float  # the length that a distance of 1 in z should have, if batches cannot agree on one
    is_collection: bool  # whether the components are separate graphs, which may overlap in z

    def rows(self, z: Tensor, batch: Any) -> slice | Tensor:
        """Which rows of ``z`` count."""

    def read(self, z: Tensor, batch: Any, tally: Tensor) -> tuple[Tensor, Block]:
        """Those rows, and their block of the table."""

    def target(self, z: Tensor, block: Block, batch: Any) -> Target:
        """What the global term compares those rows with."""

    def is_one_region(self, block: Block, batch: Any) -> Tensor | bool:
        """Whether the batch is a cluster or a single graph, with no other to compare scales to."""


class TableSource:
    """The table of one graph. It follows ``z`` to its device, unless it stays ``on_host``.

    The graph is a collection if it is a ``Batch``, or if no component holds most of its nodes.
    """

    def __init__(
        self,
        graph: Any,
        geodesics: Geodesics,
        given_target: Tensor | None,
        unit: float,
        on_host: bool | None,
    ) -> None:
        self.unit, self._foreign_ids = unit, has_foreign_ids(graph, geodesics.node_type)
        self._geodesics, self._given_target = geodesics, given_target
        self._on_host = on_host
        sizes = geodesics.component_size[geodesics.component_size > 1]
        self._frame, self._num_frames = None, 1 if given_target is not None else len(sizes)
        if len(geodesics.component_size) > 1:  # a given target has one frame for all components
            frame = geodesics.component * (given_target is None)
            self._frame = torch.where(has_edges(geodesics), frame, -1)
        self._follow(geodesics.device)
        self.is_collection = isinstance(graph, Batch) or bool(2 * sizes.max() <= sizes.sum())

    def rows(self, z: Tensor, batch: Any) -> slice | Tensor:
        if batch is None:
            return slice(None)
        return readable_rows(batch, z.size(0), self._table.node_type, self._foreign_ids).read

    def read(self, z: Tensor, batch: Any, tally: Tensor) -> tuple[Tensor, Block]:
        if self._device != z.device:
            self._follow(z.device)
        table = self._table
        if batch is None:
            require_rows(z.size(0), table.num_nodes, "the graph")
            return z, table_block(table, z.device)

        rows = readable_rows(batch, z.size(0), table.node_type, self._foreign_ids)
        outside = (rows.n_id < 0) | (rows.n_id >= table.num_nodes)
        n_id = guard.refuse(rows.n_id, outside, tally, out_of_range(table.num_nodes))
        return z[rows.read], table_block(table, z.device, n_id, rows.sampled)

    def target(self, z: Tensor, block: Block, batch: Any) -> Target:
        coordinates = self._table.coordinates if self._given_target is None else self._given_target
        frame = None if self._frame is None else pick(self._frame, block.n_id, z.device)
        return Target(pick(coordinates, block.n_id, z.device).to(z), frame, self._num_frames)

    def is_one_region(self, block: Block, batch: Any) -> Tensor | bool:
        if block.n_id is None or block.sampled:
            return False
        # A uniform draw keeps the same share of its rows' pairs as of the graph's nodes.
        share = block.n_id.size(0) / self._table.num_nodes
        dense = block.present.sum() > (share + 0.1) * block.distance.isfinite().sum()
        if block.component is None:
            return dense
        component = block.component.sort().values
        return dense & (2 * (component == component[len(component) // 2]).sum() > len(component))

    def _follow(self, device: torch.device) -> None:
        on_host = not self._fits_on(device) if self._on_host is None else self._on_host
        home = torch.device("cpu") if on_host else device
        self._device = device
        self._table = self._geodesics
        if self._table.device != home:
            self._table = self._table.to(home)
        self._frame, self._given_target = (
            None if part is None else part.to(home) for part in (self._frame, self._given_target)
        )

    def _fits_on(self, device: torch.device) -> bool:
        """Whether the table, with its coordinates, leaves half of the device's free memory."""
        table = self._geodesics
        if device.type != "cuda" or table.device == device or torch.compiler.is_compiling():
            return True
        size = table.num_nodes * (8 * table.index.size(1) + 4 * WIDTH + 8)
        return not torch.cuda.is_initialized() or size < torch.cuda.mem_get_info(device)[0] / 2


class AttachedSource:
    """Batches of graphs that went through ``AddGeodesics``.

    Given the ``exact_bandwidth`` of one of the paper's estimators, it checks on the first batch
    that the rows are long enough for that kernel.
    """

    unit = 1.0  # the graphs share no length but that of their edges' unit
    is_collection = True

    def __init__(self, exact_bandwidth: float | None) -> None:
        self._unchecked_bandwidth = exact_bandwidth

    def rows(self, z: Tensor, batch: Any) -> slice:
        return slice(None)

    def read(self, z: Tensor, batch: Any, tally: Tensor) -> tuple[Tensor, Block]:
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
        offset = guard.refuse(batch.geodesic_offset, is_displaced(batch), tally, message)
        component = components(batch)
        if self._unchecked_bandwidth and guard.has_values(offset):
            bandwidth, self._unchecked_bandwidth = self._unchecked_bandwidth, None
            report_cutoff(batch.geodesic_distance, component, bandwidth)
        parts = offset, batch.geodesic_distance, batch.geodesic_spacing, component
        offset, distance, spacing, component = (part.to(z.device) for part in parts)
        own = torch.arange(offset.size(0), dtype=offset.dtype, device=z.device)
        return z, Block(offset + own[:, None], offset != 0, distance, spacing, component)

    def target(self, z: Tensor, block: Block, batch: Any) -> Target:
        coordinates = batch.geodesic_coordinates.to(z)
        return Target(coordinates, block.component, batch.geodesic_component_size.size(0))

    def is_one_region(self, block: Block, batch: Any) -> bool:
        return "ptr" not in batch or batch.ptr.size(0) == 2
