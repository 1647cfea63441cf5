"""Finds the planar realisation that has a graph's edge lengths, if there is one.

Shortest paths follow a bent strip around its bends, so any fit to them straightens it. The edges
alone, if there are enough of them, fix its true shape.
"""

from collections.abc import Iterator

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.features import as_matrix
from pyg_ggae.graph.reading.knn import kd_tree
from pyg_ggae.graph.search.bounded import NeighborTable
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.free import distinct_nodes
from pyg_ggae.layout.packing import GAP, apart, side_by_side
from pyg_ggae.layout.trilateration import Measurements, grow
from pyg_ggae.typing import MatrixLike

_BRACED = 2.5  # edges a node; with fewer than 2 a drawing could flex
_TOLERANCE, _EXACT = 0.03, 0.003  # relative errors of the edges
_ATTEMPTS = 8  # at trilateration, from starts that are spread over the graph
_MOST_POLISHED = 50_000  # nodes


def planar(geodesics: Geodesics, *points: MatrixLike | None) -> Tensor | None:
    """The ``[N, 2]`` drawing that has the graph's edge lengths, or ``None`` if there is none.

    Unlike a fit to shortest paths, it keeps bends and holes, so it makes an exact ``target=`` for
    the loss. ``points`` are features or positions that may lie in that plane already.
    """
    graph, table, merged = distinct_nodes(geodesics)
    first = np.unique(merged, return_index=True)[1]
    matrices = [as_matrix(part, "the points") for part in points if part is not None]
    hints = [x[first] for x in matrices if isinstance(x, Tensor) and len(x) == len(merged)]
    is_braced = len(graph.length) >= 2 * _BRACED * graph.num_joined
    if len(merged) > geodesics.num_nodes or not is_braced or not np.ptp(graph.length):
        return None
    edges, best, least = _Edges(graph), None, _TOLERANCE
    for z in _candidates(graph, table, hints, edges):
        if (error := edges.error(z)) < least and not _overlaps(z, graph, table):
            best, least = z, error
        if least < _EXACT:
            break
    if best is None:
        return None
    z = edges.unit * edges.polish(best)[graph.bfs_id]
    z = apart(z, graph.component[graph.bfs_id], GAP * float(np.median(table.spacing)))
    return torch.from_numpy(z[merged] - np.median(z, axis=0)).float()


def _candidates(
    graph: Graph, table: NeighborTable, hints: list[Tensor], edges: "_Edges"
) -> Iterator[np.ndarray]:
    for x in hints:  # points in a plane also resolve flip ambiguities, as edges cannot
        if x[0].numel() < 2:
            continue
        x = x.detach().reshape(len(x), -1).cpu().nan_to_num(0, 0, 0)
        some = x[:: -(-len(x) // 256)].double()
        axes = torch.linalg.svd(some - some.mean(0), full_matrices=False).Vh[:2]
        z = torch.cat([(part.double() - some[0]) @ axes.T for part in x.split(4096)]).numpy()
        yield edges.rescaled(z[graph.node])
    index, near = graph.by_bfs_id(table.node, table.distance)
    length, near = (np.divide(part, edges.unit, dtype=np.float64) for part in (graph.length, near))
    known = Measurements(graph.csr._replace(length=length), index, near)
    for attempt in range(_ATTEMPTS):  # a wrong guess at a weak joint depends on the way there
        z, finished = grow(known, attempt * graph.num_nodes // _ATTEMPTS, _TOLERANCE)
        if finished:
            yield side_by_side(z.view(np.float64).reshape(-1, 2), graph.bounds, gap=4)


def _overlaps(z: np.ndarray, graph: Graph, table: NeighborTable) -> bool:
    """Whether many a node's nearest in the drawing is not among its nearest in the graph."""
    some = np.arange(0, len(z), -(-len(z) // 5000))
    nearest = kd_tree(z).query(z[some], 2)[1][:, 1]
    listed = (table.node[graph.node[some]] == graph.node[nearest, None]).any(1)
    is_apart = graph.component[some] != graph.component[nearest]
    return np.mean(listed | is_apart | (nearest == some)) < 0.99


class _Edges:
    """A graph's edges by BFS id, in units of their root mean square length."""

    def __init__(self, graph: Graph) -> None:
        index, length = graph.edges()
        self.unit = np.sqrt(np.mean(np.square(length, dtype=np.float64)))
        self._length, self._rows = length / self.unit, np.arange(len(length)).repeat(2)
        entries = np.tile([1.0, -1.0], len(length)), (self._rows, graph.bfs_id[index].T.ravel())
        self._incidence = scipy.sparse.csr_array(entries, (len(length), graph.num_nodes))

    def _sizes(self, z: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._incidence @ z, axis=1)

    def error(self, z: np.ndarray) -> float:
        return float(np.sqrt(np.mean((self._sizes(z) - self._length) ** 2)))

    def rescaled(self, z: np.ndarray) -> np.ndarray:
        return z * self._length.sum() / (self._sizes(z).sum() or 1)

    def polish(self, z: np.ndarray) -> np.ndarray:
        """Damped Gauss–Newton steps, which unlike gradient steps also mend a slight long bend."""
        if len(z) > _MOST_POLISHED or self.error(z) < 1e-5:
            return z
        both = scipy.sparse.kron(self._incidence, scipy.sparse.identity(2), "csr")
        ridge = 1e-10 * scipy.sparse.identity(z.size)
        for damping in (1e-2, 1e-3, 1e-4, 1e-4):
            sizes = self._sizes(z)
            along = (self._incidence @ z) / np.maximum(sizes, 1e-12)[:, None]
            slope = scipy.sparse.csr_array((along.ravel(), (self._rows, np.arange(along.size))))
            slope = slope @ both
            system = (slope.T @ slope + damping * both.T @ both + ridge).tocsc()
            lu = scipy.sparse.linalg.splu(
                system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
            )
            moved = z - lu.solve(slope.T @ (sizes - self._length)).reshape(-1, 2)
            z = min(z, moved, key=self.error)
        return z
