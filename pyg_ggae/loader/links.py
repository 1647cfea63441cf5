"""The links that a batch starts from, with negative samples as in PyG's ``LinkNeighborLoader``."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.sampler import NegativeSampling
from torch_geometric.typing import InputEdges

from pyg_ggae._devices import as_numpy
from pyg_ggae.graph.reading.ids import as_ids, check_range
from pyg_ggae.graph.reading.read import EdgeType, count_nodes
from pyg_ggae.typing import PyGData


class Links:
    """Pairs of nodes to score, and their labels. The arguments are those of ``GeodesicLoader``.

    Attributes:
        edge_type: The links' type, or ``None`` in a graph without types.
        node_types: The types of their sources and of their targets.
        ends: int64 ``[2, links]``.
    """

    def __init__(
        self,
        data: PyGData,
        edge_label_index: InputEdges,
        edge_label: Tensor | None,
        neg_sampling: NegativeSampling | str | dict[str, Any] | None,
    ) -> None:
        self.edge_type, index = _type_and_index(data, edge_label_index)
        self.node_types = (None, None) if self.edge_type is None else self.edge_type[::2]
        self._sizes = [count_nodes(data, kind) for kind in self.node_types]
        index = torch.as_tensor(index)
        if index.dim() != 2 or index.size(0) != 2 or not index.size(1):
            raise ValueError(
                f"edge_label_index must have shape [2, links], not {list(index.shape)}."
            )
        for ids, size in zip(index, self._sizes, strict=True):
            check_range(as_ids(ids), size)
        self.ends = index.long().numpy(force=True).copy()

        self._negatives = NegativeSampling.cast(neg_sampling)
        if edge_label is not None:
            if len(edge_label) != index.size(1):
                raise ValueError(
                    f"edge_label has {len(edge_label)} rows for {index.size(1)} links. Give one "
                    "each."
                )
            if self._negatives is not None and self._negatives.is_triplet():
                raise ValueError("Triplets have no labels. Leave edge_label out.")
            if self._negatives is not None and edge_label.min() == 0:
                edge_label = edge_label + 1  # 0 now marks the negatives
        self._label = edge_label

    def most_ends(self, num_links: int) -> int:
        """A bound on the nodes that ``draw`` gives for so many links."""
        amount = 0 if self._negatives is None else self._negatives.amount
        return 2 * (num_links + math.ceil(amount * num_links))

    def draw(self, chosen: Tensor, random: np.random.Generator) -> list[np.ndarray]:
        """The sources and the targets of the ``chosen`` links, each followed by its negatives."""
        ends, negatives = list(self.ends[:, chosen.numpy()]), self._negatives
        if negatives is None:
            return ends
        count = math.ceil(negatives.amount * len(chosen))
        weights = negatives.src_weight, negatives.dst_weight
        for side in (1,) if negatives.is_triplet() else (0, 1):
            weight = None if weights[side] is None else as_numpy(weights[side]).astype(np.float64)
            share = None if weight is None else weight / weight.sum()
            ends[side] = np.append(ends[side], random.choice(self._sizes[side], count, p=share))
        return ends

    def describe(self, batch: PyGData, chosen: Tensor, source: Tensor, target: Tensor) -> None:
        """Gives ``batch`` PyG's attributes for links, from the positions of what ``draw`` gave."""
        links = batch if self.edge_type is None else batch[self.edge_type]
        sources, targets = (batch[kind] if kind else batch for kind in self.node_types)
        del sources.batch_size, sources.input_id, links.edge_label_index, links.edge_label
        links.input_id = chosen
        if self._negatives is not None and self._negatives.is_triplet():
            sources.src_index, targets.dst_pos_index = source, target[: len(chosen)]
            targets.dst_neg_index = target[len(chosen) :].view(len(chosen), -1).squeeze(1)
            return
        label = None if self._label is None else self._label[chosen]
        if self._negatives is not None:
            label = torch.ones(len(chosen)) if label is None else label
            label = torch.cat([label, label.new_zeros(len(source) - len(chosen), *label.shape[1:])])
        links.edge_label_index, links.edge_label = torch.stack([source, target]), label


def _type_and_index(data: PyGData, links: InputEdges) -> tuple[EdgeType | None, Tensor]:
    if not isinstance(data, HeteroData):
        return None, data.edge_index if links is None else links
    if isinstance(links, (tuple, list)) and links and isinstance(links[0], str):
        links = links, None
    if not isinstance(links, (tuple, list)) or tuple(links[0]) not in data.edge_types:
        raise ValueError(
            "For HeteroData, give edge_label_index=(edge_type, index), with one of the types "
            f"{data.edge_types}."
        )
    edge_type, index = tuple(links[0]), links[1]
    return edge_type, data[edge_type].edge_index if index is None else index
