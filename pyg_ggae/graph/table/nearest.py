"""The nearest nodes of every node: sizes the table, and runs the searches that fill it."""

import threading

import numpy as np

from pyg_ggae._jit import in_threads
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.search.bounded import NeighborTable, Output, search, search_through
from pyg_ggae.graph.search.full import distances
from pyg_ggae.graph.search.processes import SINGLE_PROCESS, ProcessGroup
from pyg_ggae.graph.table.spacing import spacing

DEFAULT_K = 32  # on a surface, the kernel has fallen to 0.003 at so many neighbours
_MOST_BY_DEGREE = 512  # a search takes up to k² time
MAX_PAIRS = 400_000_000  # 3.2 GB
_ONLY_COUNT = np.empty((0, 0), np.int32), np.empty((0, 0), np.float32)  # a table with no room


def nearest_arrays(
    graph: Graph,
    k: int | None = DEFAULT_K,
    radius: float | None = None,
    max_pairs: int = MAX_PAIRS,
    group: ProcessGroup = SINGLE_PROCESS,
) -> NeighborTable:
    """The table of a graph, by the user's ids. It is as wide as its longest row."""
    # The slack keeps a distance that equals the radius but for the rounding of its lengths.
    limit = np.inf if radius is None else float(np.nextafter(radius * (1 + 2.0**-23), np.inf))
    size = graph.num_rows
    sources = np.flatnonzero(graph.node < size).astype(np.int32)
    sizes = graph.sizes if size == graph.num_nodes else np.bincount(graph.component[sources])
    width = min(k or size, int(sizes.max(initial=1)) - 1)
    allowed = max_pairs // max(size, 1)
    if radius is not None and width:
        width = _longest_row(graph, sources, width, limit, allowed, group)
    if width > allowed:
        pairs = size * width
        raise ValueError(
            f"With k={k} and radius={radius} the table would hold about {pairs:,} pairs "
            f"({size:,} nodes × {width:,}; {pairs * 8 / 1e9:,.1f} GB of memory), over "
            f"the limit of {max_pairs:,}. Cap the rows with a smaller k, such as "
            f"k={max(1, min(32, allowed))}, lower the radius or bandwidth, or raise max_pairs."
        )
    index, distance = (group.zeros((size, width), dtype) for dtype in (np.int32, np.float32))
    if width:
        _search_from(graph, sources[group.share(size)], width, limit, graph.node, (index, distance))
    group.merge(index)
    group.merge(distance)
    return NeighborTable(index, distance, spacing(distance, graph.length))


def k_by_degree(graph: Graph, max_pairs: int) -> int:
    """The k that leaves room for 95% of the edges, at the end with the lower degree."""
    degree = np.diff(graph.ptr).astype(np.int32)
    lower = np.minimum(np.repeat(degree, degree), degree[graph.neighbor])
    wanted = min(int(np.quantile(lower, 0.95)), _MOST_BY_DEGREE, max_pairs // graph.num_rows)
    return max(DEFAULT_K, wanted)


def nearest_of(graph: Graph, bfs_ids: np.ndarray) -> NeighborTable:
    """The rows of a few nodes only, with BFS ids for their ids."""
    index = np.empty((len(bfs_ids), DEFAULT_K), np.int32)
    distance, row = np.empty(index.shape, np.float32), np.zeros(graph.num_nodes, np.int32)
    row[bfs_ids] = np.arange(len(bfs_ids))
    _search_from(graph, bfs_ids.astype(np.int32), DEFAULT_K, np.inf, row, (index, distance))
    return NeighborTable(graph.bfs_id[index], distance, spacing(distance, graph.length))


def _longest_row(
    graph: Graph, sources: np.ndarray, k: int, limit: float, allowed: int, group: ProcessGroup
) -> int:
    """Exact if it is at most ``allowed``; otherwise the length of some row that is longer."""
    cap = min(k, allowed + 1)
    if k > allowed:  # a few rows are counted first, so that a table far too large fails at once
        spread = np.linspace(0, len(sources) - 1, 16).astype(np.int64)
        for probe in sources[np.append(np.diff(graph.ptr)[sources].argmax(), spread), None]:
            if _search_from(graph, probe, cap, limit, graph.node, _ONLY_COUNT) > allowed:
                return min(k, int((distances(graph, [probe])[0, sources] < limit).sum()) - 1)
    own = sources[group.share(len(sources))]
    return max(group.gather(_search_from(graph, own, cap, limit, graph.node, _ONLY_COUNT)))


def _search_from(
    graph: Graph, sources: np.ndarray, k: int, limit: float, row: np.ndarray, table: tuple
) -> int:
    """Fills the ``table``'s ids and distances on all threads. Returns its longest row's length."""
    scratch, longest = threading.local(), [0]
    out = Output(row, graph.node, graph.num_rows, *table)
    find = search_through if graph.num_rows < graph.num_nodes else search

    def work(start: int, stop: int) -> None:
        if table is _ONLY_COUNT and max(longest) == k:  # no row can be longer
            return
        if not hasattr(scratch, "best"):
            scratch.best = np.full(graph.num_nodes, np.inf)
        longest.append(find(graph.csr, sources[start:stop], k, limit, scratch.best, out))

    in_threads(work, len(sources), max(256, 2**18 // k), "Geodesics")
    return max(longest)
