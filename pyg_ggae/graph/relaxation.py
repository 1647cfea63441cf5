"""The bounded search in torch, for many sources at once, for graphs that are on a GPU."""

import torch
from torch import Tensor

from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.search import tie_offset

COMPARISONS = 2**28  # sources × candidates × edges in one round


def relax(graph: Graph, k: int, limit: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """The same table as ``search`` gives, ties included, in k rounds of batched relaxation.

    Every source keeps a sorted list of k + 1 candidates. Round r offers it the shortest edges of
    its r-th, which is final by then.
    """
    arrays = graph.ptr, graph.neighbor, graph.length, graph.node
    ptr, neighbor, length, node = (torch.from_numpy(array).to(device) for array in arrays)
    # The run of equally long edges that each edge belongs to.
    begins = torch.ones(len(length) + 1, dtype=torch.bool, device=device)
    begins[1:-1] = length[1:] != length[:-1]
    begins[ptr] = True
    run, run_start = begins.cumsum(0) - 1, begins.nonzero().flatten()
    steps = torch.arange(min(k + 1, int(ptr.diff().max())), device=device)

    index = torch.empty(graph.num_nodes, k, dtype=torch.int32, device=device)
    distance = torch.empty(graph.num_nodes, k, dtype=torch.float32, device=device)
    everyone = torch.arange(graph.num_nodes, device=device)[:, None]
    for source in everyone.split(max(1, COMPARISONS // ((k + 1) * max(len(steps), 16)))):
        found = source.repeat(1, k + 1)
        key = torch.full_like(found, torch.inf, dtype=torch.float64)
        key[:, 0] = 0
        for r in range(k):
            u = found[:, r, None]
            edge = ptr[u] + steps
            missing = edge >= ptr[u + 1]
            edge = edge.masked_fill(missing, 0)
            start = run_start[run[edge]]
            size = run_start[run[edge] + 1] - start
            edge = start + (edge - start + tie_offset(source, u, size)) % size
            offered, offer = neighbor[edge].long(), key[:, r, None] + length[edge]
            offer = offer.masked_fill(missing | (offer >= limit), torch.inf)

            same = (found[:, :, None] == offered[:, None]) & key.isfinite()[:, :, None]
            better = offer[:, None] < key[:, :, None]
            key = key.masked_fill((same & better).any(2), torch.inf)
            offer = offer.masked_fill((same & ~better).any(1), torch.inf)
            key, order = torch.cat([key, offer], dim=1).sort(stable=True)
            key = key[:, : k + 1]
            found = torch.cat([found, offered], 1).gather(1, order[:, : k + 1])
        owner = node[source[:, 0]].long()
        index[owner] = node[torch.where(key.isfinite(), found, source)[:, 1:]]
        distance[owner] = key[:, 1:].float()
    return index, distance
