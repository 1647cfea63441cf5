"""Where a step's rows come from: the table of one graph, or tables attached to small graphs."""

from itertools import accumulate

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_ggae import layout
from pyg_ggae._devices import send
from pyg_ggae.forms import Form
from pyg_ggae.graph.landmarks.isomap import WIDTH
from pyg_ggae.graph.reading.ids import FOREIGN_IDS
from pyg_ggae.graph.reading.read import MATRICES, connectivity, stacked
from pyg_ggae.graph.table.attached import components, is_attached, is_displaced
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.spacing import NEIGHBORS
from pyg_ggae.loss import guard
from pyg_ggae.loss.block import Block, pick, table_block
from pyg_ggae.loss.numerics import extent
from pyg_ggae.loss.rows import Rows, Selection, readable_rows, require_rows
from pyg_ggae.loss.setup import report_cutoff
from pyg_ggae.loss.step import Target
from pyg_ggae.loss.terms.distortion import transitions
from pyg_ggae.typing import BatchLike, Kind, PyGData, ZLike

MOST_READ = 2**19  # training on a full graph with more nodes reads a sample of half this many rows


class TableSource:
    """The table of one graph. It follows ``z`` to its device, unless it stays ``on_host``."""

    def __init__(
        self,
        geodesics: Geodesics,
        form: Form,
        given_target: Tensor | None,
        bandwidth: float | None,
        has_global: bool,
        on_host: bool | None,
        check_graph: bool,
    ) -> None:
        form.check_directions(geodesics.is_directed)
        self.has_true_target = not form.has_rotations and given_target is None  # in true lengths
        self._layouts: dict[int, Tensor] = {}  # those targets, by width
        self._form, self._transition, target_size = form, None, None
        if has_global and form.has_rotations:  # searches now, and not in a step
            shape = geodesics.coordinates if given_target is None else given_target
            target_size = float(extent(shape))
        if form.is_sliced and bandwidth:
            whole = table_block(geodesics, geodesics.device)
            self._transition = transitions(whole, bandwidth, torch.float32)
        self._check_graph = check_graph
        self._has_edges = geodesics.has_edges.cpu()
        counts = geodesics.type_counts
        self._first_id = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        self._geodesics, self._table, self._given_target = geodesics, geodesics, given_target
        self._on_host, self._target_size = on_host, target_size
        self._whole: tuple[object, Block] | None = None
        self._device: torch.device | None = None
        sizes = geodesics.component_size[geodesics.component_size > 1]
        self._frame, self._num_frames = None, 1 if given_target is not None else len(sizes)
        if len(geodesics.component_size) > 1:  # a given target has one frame for all components
            frame = geodesics.component * (given_target is None)
            self._frame = torch.where(geodesics.has_edges, frame, -1)
        self._follow(geodesics.device)

    def rows(self, z: ZLike, batch: BatchLike | None) -> Selection | dict[Kind, Selection]:
        """Which rows of ``z`` count."""
        if batch is None:
            every = slice(None)
            return every if isinstance(z, Tensor) else dict.fromkeys(self._first_id, every)
        read = {kind: rows.read for kind, _, rows in self._by_type(z, batch)}
        return read[self._table.node_type] if isinstance(z, Tensor) else read

    def read(
        self, z: ZLike, batch: BatchLike | None, tally: Tensor, may_draw: bool
    ) -> tuple[Tensor, Block]:
        """Those rows, or of a large full graph some that it ``may_draw``, and their block."""
        for part in [z] if isinstance(z, Tensor) else list(z.values())[:1]:
            self._follow(part.device)
        if batch is None:
            whole = stacked(z, self._table.type_counts)
            require_rows(whole.size(0), self._table.num_nodes, "the graph")
            if not may_draw or whole.size(0) <= MOST_READ:
                return whole, self._whole_block(whole)
            n_id = _drawn_rows(self._table)
            drawn = whole.index_select(0, send(n_id, whole.device))
            return drawn, self._block(whole.device, n_id, sampled=True)

        is_bare = not isinstance(batch, (Data, HeteroData))
        parts, ids, sampled = [], [], False
        for kind, part, rows in self._by_type(z, batch):
            count = self._table.type_counts[kind] if kind else self._table.num_nodes
            n_id, sampled = rows.n_id, rows.sampled
            if not guard.is_replayed(batch):
                n_id = guard.checked_ids(n_id, count, is_bare, tally)
            is_all = isinstance(rows.read, slice) and rows.read.stop in (None, part.size(0))
            parts.append(part if is_all else part[rows.read])
            ids.append(n_id + self._first_id[kind] if kind else n_id)
        if not is_bare:
            self._require_own_batch(batch, tally)
        read, n_id = (each[0] if len(each) == 1 else torch.cat(each) for each in (parts, ids))
        block = self._block(read.device, n_id, sampled)
        if (is_padding := guard.padding_of(batch)) is not None:
            block.mark_padding(send(is_padding[: n_id.size(0)], read.device))
        return read, block

    def _block(
        self, device: torch.device, n_id: Tensor | None = None, sampled: bool = False
    ) -> Block:
        block = table_block(self._table, device, n_id, sampled)
        block.transition = self._transition
        return block

    def _whole_block(self, z: Tensor) -> Block:
        """Training on the full graph reuses one block, and so all that was worked out from it."""
        is_training = guard.has_values(z) and z.requires_grad and torch.is_grad_enabled()
        if not is_training or z.device != self._table.device:
            return self._block(z.device)
        kind = z.device, z.dtype, z.size(1)
        if self._whole is None or self._whole[0] != kind:
            self._whole = kind, self._block(z.device)
        return self._whole[1]

    def _by_type(self, z: ZLike, batch: BatchLike | None) -> list[tuple[Kind, Tensor, Rows]]:
        """Each node type with its part of ``z``, and the rows of that which count."""
        kinds = list(self._first_id)
        if isinstance(z, Tensor) and (len(kinds) < 2 or not isinstance(batch, HeteroData)):
            parts = {self._table.node_type: z}
        elif isinstance(z, Tensor) or not kinds or any(kind not in z for kind in kinds):
            raise ValueError(
                f"The loss was built for the node types {kinds}, so z must be a dict with all of "
                "those. To score one type alone, build the loss with node_type=."
            )
        elif len(kinds) > 1 and not isinstance(batch, HeteroData):
            raise ValueError("With z by node type, pass the HeteroData batch, and not its ids.")
        else:
            parts = {kind: z[kind] for kind in kinds}
        return [
            (kind, part, readable_rows(batch, part.size(0), kind)) for kind, part in parts.items()
        ]

    def _require_own_batch(self, batch: PyGData, tally: Tensor) -> None:
        """Raises if the batch was drawn from another graph, or from this one renumbered."""
        table = self._geodesics
        if "geodesic_graph" in batch.stores[0]:  # from a GeodesicLoader, which has checked its data
            num_nodes, *edges = batch.geodesic_graph
            same_edges = any(code in table.fingerprint[:2] for code in edges)
            if num_nodes != table.num_nodes or (self._check_graph and not same_edges):
                raise ValueError(
                    "This batch comes from the loader of another graph. Build the loader with "
                    "geometry.geodesics. If the nodes are the same and only the edges differ, give "
                    "the loss check_graph=False."
                )
            return
        if table.foreign_ids:
            raise ValueError(FOREIGN_IDS)
        if not self._check_graph or table.edge_filter is None:
            return
        for edges in batch.edge_stores:
            kinds = edges._key[::2] if edges._key else ()
            is_used = edges._key in (table.edge_types or ()) and set(kinds) <= set(self._first_id)
            if kinds and not is_used:
                continue
            if "edge_index" in edges and edges.edge_index.layout == torch.strided:
                index = edges.edge_index
            elif any(key in edges for key in MATRICES) and guard.is_early(tally):
                index = connectivity(edges)[0]
            else:
                continue
            n_ids = [batch[kind].n_id + self._first_id[kind] for kind in kinds] or [batch.n_id] * 2
            guard.check_edges(index, n_ids, table.edge_filter, self._has_edges, tally)

    def target(self, z: Tensor, block: Block, batch: BatchLike | None) -> Target:
        """What the global term compares the rows of a block with."""
        coordinates = self._given_target
        if self.has_true_target:
            self._lay_out(int(z.size(1)))
            coordinates = self._layouts[z.size(1)]
        elif coordinates is None:
            coordinates = self._table.coordinates
        elif not self._form.has_rotations and coordinates.size(1) != z.size(1):
            raise ValueError(
                f"z has {z.size(1)} columns and the target {coordinates.size(1)}. The maximum norm "
                "has no rotations, so give them the same axes."
            )
        frame = None if self._frame is None else pick(self._frame, block.n_id, z.device)
        coordinates = pick(coordinates, block.n_id, z.device).to(z)
        return Target(coordinates, frame, self._num_frames, self._target_size)

    @torch.compiler.assume_constant_result
    @torch.inference_mode(False)
    def _lay_out(self, width: int) -> None:
        if width not in self._layouts:
            found = layout.coordinates(self._geodesics, width, metric=self._form.metric)
            self._layouts[width] = found.to(self._table.device)

    @torch.compiler.assume_constant_result
    @torch.inference_mode(False)
    def _follow(self, device: torch.device) -> None:
        """Runs while ``torch.compile`` traces, so that no moved tensor is a graph's output."""
        if self._device == device:
            return
        on_host = not self._fits_on(device) if self._on_host is None else self._on_host
        home = torch.device("cpu") if on_host else device
        self._device, table = device, self._geodesics
        self._table = table if table.device == home else table.to(home)
        by_node = self._frame, self._given_target, self._transition
        self._frame, self._given_target, self._transition = (
            None if part is None else part.to(home) for part in by_node
        )
        self._layouts = {width: found.to(home) for width, found in self._layouts.items()}

    def _fits_on(self, device: torch.device) -> bool:
        """Whether the table, with its coordinates, leaves half of the device's free memory."""
        table = self._geodesics
        if device.type != "cuda" or table.device == device or not torch.cuda.is_initialized():
            return True
        size = table.num_nodes * (8 * table.index.size(1) + 4 * WIDTH + 8)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return size < (torch.cuda.mem_get_info(device)[0] + cached) / 2


def _drawn_rows(table: Geodesics) -> Tensor:
    """Random nodes, each with one of its nearest, as in a batch of ``GeodesicLoader``."""
    count, device = MOST_READ // 4, table.device
    anchors = torch.randint(table.num_nodes, (count,), device=device)
    columns = torch.randint(min(NEIGHBORS, table.index.size(1)), (count,), device=device)
    return torch.stack([anchors, table.index[anchors, columns].long()], dim=1).flatten()


class AttachedSource:
    """Batches of graphs that went through ``AddGeodesics``, with the methods of ``TableSource``.

    For the paper's estimators, it checks on the first batch that the rows hold all of the kernel.
    """

    has_true_target = False

    def __init__(self, form: Form, bandwidth: float | None, has_global: bool) -> None:
        if has_global and not form.has_rotations:
            raise ValueError(
                "AddGeodesics stores no target for metric='linf'. Pass global_weight=0, or build "
                "the loss from a Batch of all the graphs."
            )
        self._unchecked_bandwidth = bandwidth if form.is_papers else None

    def rows(self, z: ZLike, batch: BatchLike | None) -> slice:
        return slice(None)

    def read(
        self, z: ZLike, batch: BatchLike | None, tally: Tensor, may_draw: bool
    ) -> tuple[Tensor, Block]:
        if not isinstance(z, Tensor) or not isinstance(batch, Data) or not is_attached(batch):
            raise ValueError(
                "This loss was built without a graph, so it needs geometry(z, batch) on graphs "
                "that went through pyg_ggae.transforms.AddGeodesics. For one large graph, build "
                "it as GeometryPreservingLoss(data)."
            )
        require_rows(z.size(0), batch.geodesic_offset.size(0), "the batch")
        offset = guard.checked_offset(batch.geodesic_offset, is_displaced(batch), tally)
        if self._unchecked_bandwidth and guard.has_values(offset):
            bandwidth, self._unchecked_bandwidth = self._unchecked_bandwidth, None
            report_cutoff(batch.geodesic_distance, components(batch), bandwidth)
        parts = offset, batch.geodesic_distance, batch.geodesic_spacing
        offset, distance, spacing = (send(part, z.device) for part in parts)
        graph = None if batch.batch is None else send(batch.batch, z.device)
        own = torch.arange(offset.size(0), dtype=offset.dtype, device=z.device)
        return z, Block(offset + own[:, None], distance, spacing, graph)

    def target(self, z: Tensor, block: Block, batch: Data) -> Target:
        coordinates = send(batch.geodesic_coordinates, z.device).to(z)
        frame = send(components(batch), z.device)
        return Target(coordinates, frame, batch.geodesic_component_size.size(0))
