"""The sampler behind ``GeodesicLoader``: anchors, their companions, then hops for a GNN."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.sampler import (
    BaseSampler,
    HeteroSamplerOutput,
    NodeSamplerInput,
    SamplerOutput,
)

from pyg_ggae import _checks
from pyg_ggae.graph.reading.read import EdgeType, checked_ends, connectivity, count_nodes
from pyg_ggae.loader.companions import Companions
from pyg_ggae.loader.hops import add_new, by_target, sample_edges
from pyg_ggae.loader.links import Links
from pyg_ggae.typing import PyGData

NumNeighbors = Sequence[int] | Mapping[EdgeType, Sequence[int]]
_PLAIN = (None, None, None)  # the one edge type of a homogeneous graph
_NO_NODES, _NO_EDGES = np.empty(0, np.int64), np.empty((3, 0), np.int64)


class GeodesicSampler(BaseSampler):
    """Samples hops as ``NeighborSampler`` does: edges into each node, once, per edge type."""

    def __init__(
        self,
        data: PyGData,
        companions: Companions | None,
        links: Links | None,
        num_neighbors: NumNeighbors,
        generator: torch.Generator | None,
    ) -> None:
        self.companions, self.links, self.generator = companions, links, generator
        self.hetero, self.num_nodes = isinstance(data, HeteroData), data.num_nodes
        stores: dict[Any, Any] = dict(data.edge_items()) if self.hetero else {_PLAIN: data}
        self.node_types = data.node_types if self.hetero else [None]
        self.fanouts = _fanouts(num_neighbors, list(stores))
        self.num_hops = max(map(len, self.fanouts.values()), default=0)
        self.columns = {}
        for key, store in stores.items() if self.num_hops else ():
            sizes = [count_nodes(data, kind) for kind in key[::2]]
            index = checked_ends(connectivity(store)[0], *sizes)
            self.columns[key] = by_target(index[0], index[1], sizes[1])

    def bounds(self, batch_size: int) -> tuple[list[int], list[int]]:
        """The most nodes and the most edges that each hop of a batch can add."""
        if self.hetero or -1 in self.fanouts[_PLAIN]:
            raise ValueError(
                "fixed_shape needs a graph without types, and a count for each of num_neighbors. "
                "Use data.to_homogeneous(), and no -1."
            )
        anchors = batch_size if self.links is None else self.links.most_ends(batch_size)
        companions = 0 if self.companions is None else self.companions.most(anchors)
        nodes, edges = (
            [min(anchors + companions, self.num_nodes + batch_size)],
            [],
        )  # ids may repeat
        for fanout in self.fanouts[_PLAIN]:
            edges.append(
                min(nodes[-1] * fanout, len(self.columns[_PLAIN][1]) + batch_size * fanout)
            )
            nodes.append(min(edges[-1], self.num_nodes))
        return nodes, edges

    def sample_from_nodes(
        self, index: NodeSamplerInput, **_: Any
    ) -> SamplerOutput | HeteroSamplerOutput:
        # Workers seed torch's global generator from the loader's, each differently.
        generator = None if torch.utils.data.get_worker_info() else self.generator
        seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
        # Ranks with equal seeds have other anchors, and so draw other companions.
        random = np.random.default_rng([seed, *index.node[:1].tolist()])
        nodes, link_ends = dict.fromkeys(self.node_types, _NO_NODES), []
        if self.links is None:
            nodes[index.input_type] = index.node.numpy()
        else:
            drawn = self.links.draw(index.input_id, random)
            for kind, ends in zip(self.links.node_types, drawn, strict=True):
                nodes[kind], positions = add_new(nodes[kind], ends)
                link_ends.append(torch.from_numpy(positions))
        for kind, companions in self.companions(nodes, random).items() if self.companions else ():
            nodes[kind] = add_new(nodes[kind], companions)[0]
        bounds = {kind: [0, len(found)] for kind, found in nodes.items()}
        hops: dict[Any, list[np.ndarray]] = {key: [] for key in self.fanouts}

        for hop in range(self.num_hops):
            for key, columns in self.columns.items():
                start, stop = bounds[key[2]][-2:]
                targets, fanout = nodes[key[2]][start:stop], self.fanouts[key][hop]
                edges = sample_edges(*columns, targets, fanout, random.integers(2**62))
                nodes[key[0]], edges[0] = add_new(nodes[key[0]], edges[0])
                edges[1] += start
                hops[key].append(edges)
            for kind, found in nodes.items():
                bounds[kind].append(len(found))

        joined = {key: torch.from_numpy(np.hstack([_NO_EDGES, *hops[key]])) for key in hops}
        fields: dict[str, dict[Any, Any]] = {
            "node": {kind: torch.from_numpy(found) for kind, found in nodes.items()},
            "num_sampled_nodes": {kind: np.diff(ends).tolist() for kind, ends in bounds.items()},
            "num_sampled_edges": {key: [part.shape[1] for part in hops[key]] for key in hops},
        }
        for i, name in enumerate(("row", "col", "edge")):
            fields[name] = {key: edges[i] for key, edges in joined.items()}
        metadata = (index.input_id, index.time, *link_ends)
        if self.hetero:
            return HeteroSamplerOutput(**fields, metadata=metadata)
        only = {name: next(iter(field.values())) for name, field in fields.items()}
        return SamplerOutput(**only, metadata=metadata)

    def sample_from_edges(self, *_: Any, **__: Any) -> SamplerOutput:
        raise TypeError("For links, give GeodesicLoader an edge_label_index.")


def _fanouts(num_neighbors: NumNeighbors, edge_types: list[Any]) -> dict[Any, list[int]]:
    is_by_type = isinstance(num_neighbors, Mapping)
    lists: Any = num_neighbors if is_by_type else dict.fromkeys(edge_types, num_neighbors)
    if (
        set(lists) != set(edge_types)
        or any(np.ndim(counts) != 1 for counts in lists.values())
        or len({len(counts) for counts in lists.values()}) > 1
    ):
        raise ValueError(
            "num_neighbors must be a list with one count per hop, such as [10, 10], or for "
            f"HeteroData a dict of equally long lists for all edge types; got {num_neighbors!r}."
        )
    return {
        key: [_checks.count("Each of num_neighbors", count, -1) for count in lists[key]]
        for key in edge_types
    }
