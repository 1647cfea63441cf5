"""The nearest nodes of every node: sizes the table, and runs the searches that fill it."""

import threading

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._jit import in_threads
from pyg_ggae.graph.landmarks.stress import NeighborTable
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import Table, search, search_through
from pyg_ggae.graph.search.full import distances
from pyg_ggae.graph.search.processes import ALONE, Team
from pyg_ggae.graph.table.spacing import spacing

DEFAULT_K = 32  # on a surface, the kernel has fallen to 0.003 at so many neighbours
_MOST_BY_DEGREE = 512  # a search takes up to k² time
MAX_PAIRS = 400_000_000  # 3.2 GB
_PROBES = 16  # nodes whose rows are counted first, so that a table far too large is refused at once


def nearest(
    graph: Graph,
    k: int | None,
    radius: float | None,
    max_pairs: int = MAX_PAIRS,
    team: Team = ALONE,
) -> tuple[Tensor, Tensor]:
    """Returns ``[N, width]`` ids and distances by the user's ids, each row sorted by distance.

    The width is that of the longest row. Shorter rows end in the owner's id and infinity.
    """
    # The slack keeps a distance that equals the radius but for the rounding of its lengths.
    limit = np.inf if radius is None else float(np.nextafter(radius * (1 + 2.0**-23), np.inf))
    size = graph.num_rows
    sources = np.flatnonzero(graph.node < size).astype(np.int32)
    sizes = graph.sizes if size == graph.num_nodes else np.bincount(graph.component[sources])
    width = min(k or size, int(sizes.max(initial=1)) - 1)
    allowed = max_pairs // max(size, 1)
    if radius is not None and width:
        width = _longest_row(graph, sources, width, limit, allowed, team)
    if width > allowed:
        pairs = size * width
        raise ValueError(
            f"With k={k} and radius={radius} the table would hold about {pairs:,} pairs "
            f"({size:,} nodes × {width:,}; {pairs * 8 / 1e9:,.1f} GB of memory), over "
            f"the limit of {max_pairs:,}. Cap the rows with a smaller k, such as "
            f"k={max(1, min(32, allowed))}, lower the radius or bandwidth, or raise max_pairs."
        )
    table = [team.zeros((size, width), dtype) for dtype in (np.int32, np.float32)]
    if width:
        _search_from(
            graph, sources[team.share(size)], width, limit, Table(graph.node, graph.node, *table)
        )
    for array in table:
        team.merge(array)
    return torch.from_numpy(table[0]), torch.from_numpy(table[1])


def k_by_degree(graph: Graph, max_pairs: int) -> int:
    """The k that leaves room for 95% of the edges, at the end with the lower degree."""
    degree = np.diff(graph.ptr).astype(np.int32)
    lower = np.minimum(np.repeat(degree, degree), degree[graph.neighbor])
    wanted = min(int(np.quantile(lower, 0.95)), _MOST_BY_DEGREE, max_pairs // graph.num_rows)
    return max(DEFAULT_K, wanted)


def nearest_arrays(graph: Graph, k: int = DEFAULT_K) -> NeighborTable:
    """The table of a graph that the package has made for itself, by the graph's ids."""
    index, distance = (part.numpy() for part in nearest(graph, k, None))
    return NeighborTable(index, distance, spacing(distance, graph.length))


def nearest_of(graph: Graph, bfs_ids: np.ndarray, k: int = DEFAULT_K) -> NeighborTable:
    """The rows of a few nodes only, with BFS ids for their ids."""
    index = np.empty((len(bfs_ids), k), np.int32)
    distance, row = np.empty(index.shape, np.float32), np.zeros(graph.num_nodes, np.int32)
    row[bfs_ids] = np.arange(len(bfs_ids))
    out = Table(row, np.arange(graph.num_nodes, dtype=np.int32), index, distance)
    _search_from(graph, bfs_ids.astype(np.int32), k, np.inf, out)
    return NeighborTable(index, distance, spacing(distance, graph.length))


def _longest_row(
    graph: Graph, sources: np.ndarray, k: int, limit: float, allowed: int, team: Team
) -> int:
    """Exact if it is at most ``allowed``; otherwise the length of some row that is longer."""
    cap = min(k, allowed + 1)
    nowhere = Table(
        graph.node, graph.node, np.empty((0, 0), np.int32), np.empty((0, 0), np.float32)
    )
    if k > allowed:  # try the likely cases of refusal first
        spread = np.linspace(0, len(sources) - 1, _PROBES).astype(np.int64)
        for probe in sources[np.append(np.diff(graph.ptr)[sources].argmax(), spread), None]:
            if _search_from(graph, probe, cap, limit, nowhere) > allowed:
                return min(k, int((distances(graph, [probe])[0, sources] < limit).sum()) - 1)
    own = sources[team.share(len(sources))]
    return max(team.gather(_search_from(graph, own, cap, limit, nowhere)))


def _search_from(graph: Graph, sources: np.ndarray, k: int, limit: float, out: Table) -> int:
    """Searches on all threads, and returns the longest row. Counting stops at a full one."""
    scratch, longest = threading.local(), [0]

    def work(start: int, stop: int) -> None:
        if not out.ids.size and max(longest) == k:
            return
        if not hasattr(scratch, "best"):
            scratch.best = np.full(graph.num_nodes, np.inf)
        task = graph.csr, sources[start:stop], k, limit, scratch.best, out
        has_waypoints = graph.num_rows < graph.num_nodes
        longest.append(search_through(*task, graph.num_rows) if has_waypoints else search(*task))

    in_threads(work, len(sources), max(256, 2**18 // k), "Geodesics")
    return max(longest)
