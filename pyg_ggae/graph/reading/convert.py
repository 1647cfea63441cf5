"""Turns graphs as people hold them into a ``Data``. Nothing else knows those forms.

Beside PyG's attributes, the result may have:

- ``node_names``. Its only other attributes by node are then ``x`` and ``pos``.
- ``column_names`` of ``x``, and the ``_x_metric`` in which its rows were joined as points.
  PyG does not collate a private name, so such a graph can share a batch with any other.
- ``is_matrix``, if ``edge_length`` holds a matrix's entries, whose meaning the user has yet to say.
- ``_is_of_points``, if its edges only join near points, and so are not worth drawing.
- ``_end_types``, the node types of a bipartite edge list's sources and targets.
- ``has_directions``, if the graph's type says whether its edges have any.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import scipy
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected

from pyg_ggae.graph.reading import edge_list
from pyg_ggae.graph.reading.features import Features, as_matrix, is_frame, is_instance, is_sparse
from pyg_ggae.graph.reading.names import column_names, index_names, positions_of
from pyg_ggae.graph.reading.points import as_points, nearest_pairs, pair_lengths
from pyg_ggae.typing import GraphLike, MatrixLike, PyGData

if TYPE_CHECKING:
    import networkx

_MOST_DENSE = 5000  # nodes of a dense matrix, in which every pair may be an edge


def as_data(graph: GraphLike) -> PyGData:
    """Any graph that we accept. Points become ``x``, and their 10-NN graph less short cuts."""
    if isinstance(graph, (Data, HeteroData)):
        return graph
    if is_instance(graph, "networkx", "Graph"):
        return _from_networkx(graph)
    if not (is_frame(graph) or is_sparse(graph) or isinstance(graph, (Tensor, np.ndarray))):
        raise TypeError(
            "Expected a Data, a HeteroData, a networkx graph, a DataFrame of edges, a square "
            f"matrix or points, not {type(graph).__name__}. Wrap edges as Data(edge_index=..., "
            "num_nodes=...), and take a graph out of a data set with dataset[0]."
        )
    if edge_list.is_edge_list(graph):
        return edge_list.from_edge_list(graph)
    if is_square(graph):
        return _from_matrix(graph)
    return _from_points(graph)


def with_types(data: PyGData) -> PyGData:
    """A bipartite edge list's graph as a ``HeteroData``, in the same order. Any other as it is."""
    if isinstance(data, HeteroData) or "_end_types" not in vars(data._store):
        return data
    typed, kinds = HeteroData(), data._end_types
    for kind in kinds:
        names = [name for own, name in data.node_names if str(own) == kind]
        typed[kind].update({"num_nodes": len(names), "node_names": names})
    edges = {key: value for key, value in data.items() if key not in ("num_nodes", "node_names")}
    typed.has_directions = False
    if "x" in edges:
        for kind, rows in zip(
            kinds, np.split(np.arange(data.num_nodes), [typed[kinds[0]].num_nodes]), strict=True
        ):
            typed[kind].x = as_matrix(data.x, "x")[rows]
        del edges["x"]
    edges["edge_index"] = data.edge_index - torch.tensor([[0], [typed[kinds[0]].num_nodes]])
    typed[kinds[0], "to", kinds[1]].update(edges | {"is_table": True})
    return typed


def is_square(matrix: MatrixLike) -> bool:
    """Whether the rows and the columns are the same things. A DataFrame's labels must say so."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        return False
    return not is_frame(matrix) or set(_text(matrix.index)) == set(_text(matrix.columns))


def _text(labels: Iterable[object]) -> list[str]:
    return [str(label).strip() for label in labels]  # read_csv reads a header of numbers as text


def _square_entries(matrix: MatrixLike) -> Features:
    """The values of a square matrix, with its columns in the order of its rows."""
    if is_frame(matrix):
        order = positions_of(_text(matrix.index), _text(matrix.columns), "The table")
        matrix = matrix.iloc[:, order]
    entries = as_matrix(matrix, "the matrix")
    if isinstance(entries, Tensor):
        return entries.cpu().double()
    entries = entries.copy()
    entries.sum_duplicates()
    if getattr(matrix, "format", None) == "bsr" or "_bs" in str(getattr(matrix, "layout", "")):
        entries.eliminate_zeros()  # they pad its blocks
    return entries


def _from_entries(entries: Features, attr: str) -> Data:
    """A square matrix's stored entries as edges, with their values in ``attr``."""
    stored = scipy.sparse.coo_array(entries.numpy() if isinstance(entries, Tensor) else entries)
    index = torch.from_numpy(np.stack([stored.row, stored.col])).long()
    return Data(edge_index=index, num_nodes=stored.shape[0], **{attr: stored.data})


def _from_matrix(matrix: MatrixLike) -> Data:
    size = matrix.shape[0]
    if size > _MOST_DENSE and not is_sparse(matrix):
        raise ValueError(
            f"A dense square matrix may have {_MOST_DENSE:,} rows, not {size:,}. Of distances, "
            "keep the near pairs: sklearn.neighbors.kneighbors_graph(D, 10, mode='distance', "
            "metric='precomputed'). Pass an adjacency matrix as scipy.sparse.csr_array(matrix), "
            "and points as pyg_ggae.transforms.KNNGraph()(points)."
        )
    entries = _square_entries(matrix)
    if isinstance(entries, Tensor):  # its zeros are entries too
        index = torch.triu_indices(size, size, 1)
        if not (is_symmetric := entries.equal(entries.T)):
            index = torch.cat([index, index.flip(0)], dim=1)
        data = Data(edge_index=index, edge_length=entries[index[0], index[1]], num_nodes=size)
        data.has_directions = False if is_symmetric else None
    else:
        data = _from_entries(entries, "edge_length")
    return data.update(Data(is_matrix=True, node_names=index_names(matrix)))


def from_affinities(graph: GraphLike, attr: str) -> PyGData:
    """As ``as_data``, but any matrix is one of affinities, which are kept in ``attr``."""
    if not hasattr(graph, "shape") or edge_list.is_edge_list(graph):
        return as_data(graph)
    if not is_square(graph):
        raise ValueError(
            f"Affinities must be square, with the same labels on both sides, not of shape "
            f"{list(graph.shape)}. For a table of edges, call pyg_ggae.from_edge_list first."
        )
    return _from_entries(_square_entries(graph), attr).update(Data(node_names=index_names(graph)))


def points_as_data(points: MatrixLike) -> Data:
    """A graph without edges that has the ``points`` as ``x``, and their names."""
    x = as_matrix(points, "the points")
    names = {"node_names": index_names(points), "column_names": column_names(points)}
    return Data(x=x, num_nodes=x.shape[0], **names)


def _from_points(rows: MatrixLike) -> Data:
    if is_frame(rows) and (rows.index.nlevels > 1 or any(t.kind != "f" for t in rows.dtypes)):
        raise edge_list.unclear_table(rows)
    data = points_as_data(rows)
    if isinstance(data.x, Tensor) and _may_be_edges(data.x):
        if is_frame(rows):
            raise edge_list.unclear_table(rows)
        raise ValueError(
            f"These numbers, of shape {list(rows.shape)}, may be edges or points. Pass edges "
            "as Data(edge_index=...), and points as transforms.KNNGraph()(points)."
        )
    points = as_points(data.x, "the points")
    data.edge_index = to_undirected(nearest_pairs(points, 10, True), num_nodes=data.num_nodes)
    data._is_of_points = True
    data.edge_length, data._x_metric = pair_lengths(points, data.edge_index), "euclidean"
    return data


def _may_be_edges(rows: Tensor) -> bool:
    """Whether two rows, or the first two of few columns, hold whole numbers that recur like ids."""
    if rows.dim() != 2 or not (len(rows) == 2 or 2 <= rows.size(1) <= 8):
        return False
    ends = (rows if len(rows) == 2 else rows[:, :2].T).double()
    ends = ends[:, ~ends.isnan().any(0)]
    if not ((ends >= 0) & (ends == ends.round())).all():
        return False
    # Counts, categories and grids make far more rows of few values than a sparse graph does.
    count = len(ends.unique())
    has_few_rows = ends.size(1) <= max(count**2 / 4, count)
    return len(rows) == 2 or (has_few_rows and bool(torch.isin(ends[0], ends[1]).any()))


def _from_networkx(graph: "networkx.Graph") -> Data:
    """The nodes keep the order of ``graph.nodes``, as in PyG's ``from_networkx``."""
    row = {name: i for i, name in enumerate(graph)}
    edges = list(graph.edges(data=True))
    index = np.array([(row[u], row[v]) for u, v, _ in edges], np.int64).reshape(-1, 2).T
    data = Data(edge_index=torch.from_numpy(index), num_nodes=len(row), node_names=list(row))
    data.has_directions = graph.is_directed()
    for key in dict.fromkeys(key for *_, values in edges for key in values):
        edge_list.add_edge_values(data, key, [values.get(key) for *_, values in edges])
    for key in ("x", "pos"):
        vectors = [values.get(key) for values in graph.nodes.values()]
        if all(np.ndim(vector) == 1 for vector in vectors):
            data[key] = as_matrix(vectors, f"the nodes' {key}")
    return data
