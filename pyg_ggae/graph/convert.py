"""Turns graphs as people hold them into a ``Data``. Nothing else knows those forms.

A graph with named nodes lists them in ``node_names``, and has no other values by node than ``x``
and ``pos``.
"""

import re
from collections.abc import Hashable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected

from pyg_ggae.graph.features import Features, as_matrix, is_frame, is_instance
from pyg_ggae.graph.lengths import ENTRIES
from pyg_ggae.graph.points import as_points, nearest_pairs, pair_lengths
from pyg_ggae.typing import GraphLike, MatrixLike, PyGData

if TYPE_CHECKING:
    import networkx
    import pandas

POINT_NEIGHBORS = 10  # that each of a set of points is joined to
_MOST_DENSE = 5000  # nodes of a dense distance matrix, in which every pair is an edge
_SOURCES = ("source", "src", "from", "u", "origin", "start", "head", "node1", "user")
_TARGETS = ("target", "dst", "to", "v", "destination", "dest", "end", "tail", "node2", "item")
# What PyG would not take for values by edge.
_RESERVED = ("x", "y", "pos", "face", "adj", "adj_t", "batch", "ptr", "num_nodes", "edge_index")
_NUMBER = re.compile(r"[^\w]*\d[\d.,'\s]*\D*")  # also with a decimal comma or a unit


def as_data(graph: GraphLike) -> PyGData:
    """Any graph that we accept. Points become their 10-NN graph, with themselves as ``x``."""
    if isinstance(graph, (Data, HeteroData)):
        return graph
    if is_instance(graph, "networkx", "Graph"):
        return _from_networkx(graph)
    if is_frame(graph) and (ends := _end_columns(graph)):
        return _from_edge_list(graph, *ends)
    if not (
        is_frame(graph) or scipy.sparse.issparse(graph) or isinstance(graph, (Tensor, np.ndarray))
    ):
        raise TypeError(
            "Expected a Data, a HeteroData, a networkx graph, a DataFrame of edges, a distance "
            f"matrix or points, not {type(graph).__name__}. Wrap edges as Data(edge_index=..., "
            "num_nodes=...), and take a graph out of a data set with dataset[0]."
        )
    if is_square_sparse(graph):
        return _of_matrix(from_sparse(graph, "edge_length"))
    rows = as_matrix(graph, "the input")
    data = _of_matrix(_from_distances(rows)) if _is_distance_matrix(rows) else _from_points(rows)
    data.node_names = frame_names(graph)
    return data


def _of_matrix(data: Data) -> Data:
    """A matrix's entries are lengths, but ``edge_length="walk"`` reads them as affinities."""
    data[ENTRIES] = data.edge_length
    return data


def frame_names(rows: MatrixLike) -> list[Hashable] | None:
    """The index of a DataFrame, unless that only counts its rows."""
    names = rows.index.tolist() if is_frame(rows) else []
    return None if names == list(range(len(names))) else names


def is_edge_list(value: object) -> bool:
    return is_frame(value) and _end_columns(value) is not None


def is_square_sparse(matrix: MatrixLike) -> bool:
    is_sparse = (
        scipy.sparse.issparse(matrix) or getattr(matrix, "layout", torch.strided) != torch.strided
    )
    return is_sparse and len(matrix.shape) == 2 and matrix.shape[0] == matrix.shape[1]


def from_sparse(matrix: MatrixLike, attr: str) -> Data:
    """A square matrix's stored entries as edges, with their values in ``attr``."""
    entries = scipy.sparse.coo_array(as_matrix(matrix, attr) if torch.is_tensor(matrix) else matrix)
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    return Data(edge_index=index, num_nodes=entries.shape[0], **{attr: entries.data})


def _is_distance_matrix(rows: Features) -> bool:
    """Points are seldom square, and then hardly have a zero diagonal, or symmetry."""
    if not isinstance(rows, Tensor) or rows.dim() != 2 or rows.size(0) != rows.size(1):
        return False
    matrix = rows.double()
    size = matrix.nan_to_num(0, 0, 0).abs().max()
    if matrix.diagonal().abs().max() <= 1e-3 * size:  # as rounding leaves it in torch.cdist
        return True
    if matrix.allclose(matrix.T, equal_nan=True):
        raise ValueError(
            "This square matrix is symmetric, but its diagonal is not 0, so it holds no distances. "
            "Convert affinities with transforms.AffinityToLength, or points with KNNGraph."
        )
    return False


def _from_distances(matrix: Tensor) -> Data:
    size = len(matrix)
    if size > _MOST_DENSE:
        raise ValueError(
            f"A dense distance matrix may have {_MOST_DENSE:,} rows, not {size:,}. Keep the near "
            "pairs: sklearn.neighbors.kneighbors_graph(D, 10, mode='distance', "
            "metric='precomputed')."
        )
    index = torch.triu_indices(size, size, 1)
    matrix = matrix.cpu().double()
    length = torch.minimum(matrix, matrix.T)[index[0], index[1]]
    if 2 * (length == 0).sum() > len(length):
        raise ValueError(
            "Most entries of this dense matrix are 0, as in an adjacency matrix, but as distances "
            "they would put most nodes in one place. Pass scipy.sparse.csr_array(matrix), in which "
            "0 is no edge, or use inf for that."
        )
    return Data(edge_index=index, edge_length=length, num_nodes=size)


def _from_points(rows: Features) -> Data:
    if isinstance(rows, Tensor) and _may_be_edges(rows):
        raise ValueError(
            f"These numbers, of shape {list(rows.shape)}, may be edges or points. Pass edges as "
            "Data(edge_index=..., num_nodes=...), or as a DataFrame whose header names the columns "
            "'source' and 'target'. Pass points as transforms.KNNGraph()(points)."
        )
    points = as_points(rows, "the points")
    index = to_undirected(nearest_pairs(points, POINT_NEIGHBORS), num_nodes=points.shape[0])
    length = pair_lengths(points, index)
    return Data(x=rows, edge_index=index, edge_length=length, num_nodes=rows.shape[0])


def _may_be_edges(rows: Tensor) -> bool:
    """Whether two rows, or the first two of few columns, hold whole numbers that recur like ids."""
    if rows.dim() != 2 or not (len(rows) == 2 or 2 <= rows.size(1) <= 4):
        return False
    ends = (rows if len(rows) == 2 else rows[:, :2].T).double()
    if not ((ends >= 0) & (ends == ends.round())).all():
        return False
    # Counts, categories and grids make far more rows of few values than a sparse graph does.
    count = len(ends.unique())
    is_sparse = len(rows) == 2 or 4 * ends.size(1) <= count**2 or ends.size(1) <= count
    return is_sparse and bool(torch.isin(ends[0], ends[1]).any() or len(rows) == 2)


def _from_networkx(graph: "networkx.Graph") -> Data:
    """The nodes keep the order of ``graph.nodes``, as in PyG's ``from_networkx``."""
    row = {name: i for i, name in enumerate(graph)}
    edges = list(graph.edges(data=True))
    index = np.array([(row[u], row[v]) for u, v, _ in edges], np.int64).reshape(-1, 2).T
    data = Data(edge_index=torch.from_numpy(index), num_nodes=len(row), node_names=list(row))
    for key in dict.fromkeys(key for *_, values in edges for key in values):
        _add_column(data, key, [values.get(key) for *_, values in edges])
    for key in ("x", "pos"):
        vectors = [values.get(key) for values in graph.nodes.values()]
        if all(np.ndim(vector) == 1 for vector in vectors):
            data[key] = as_matrix(vectors, f"the nodes' {key}")
    return data


def _end_columns(frame: "pandas.DataFrame") -> tuple[Hashable, Hashable] | None:
    """The columns of an edge list's two ends, or ``None`` if the rows are not edges."""
    plain = {re.sub(r"[\W_]|(id|node)$", "", str(label).strip().lower()): label for label in frame}
    source, target = ([plain[n] for n in names if n in plain] for names in (_SOURCES, _TARGETS))
    # Among many columns of numbers, 'u' and 'v' or 'start' and 'end' are more likely measurements.
    if source and target and not any(_has_fractions(frame[c]) for c in (source[0], target[0])):
        return source[0], target[0]
    is_text = [column.dtype.kind == "O" for _, column in frame.iloc[:, :2].items()]
    if not any(is_text) and not any(re.search(r"[;\t]", str(label)) for label in frame):
        return None
    if is_text == [True, True]:
        labels, (first, second) = set(map(str, frame.columns)), frame.columns[:2]
        nodes = [set(frame[first].dropna()), set(frame[second].dropna())]
        has_header = not labels & (nodes[0] | nodes[1]) and not any(map(_NUMBER.fullmatch, labels))
        if has_header and nodes[0] & nodes[1] and not str(second).startswith("Unnamed"):
            return first, second
    raise ValueError(
        f"Cannot tell what the columns {list(frame.columns)[:6]} hold. An edge list needs columns "
        "called 'source' and 'target': rename them, or check read_csv's sep=, names= and "
        "skiprows=. Points need numbers in every column: make names the index."
    )


def _has_fractions(column: "pandas.Series") -> bool:
    return column.dtype.kind == "f" and bool((column.dropna() % 1).any())


def _from_edge_list(frame: "pandas.DataFrame", source: Hashable, target: Hashable) -> Data:
    """The nodes are sorted by name, so that ids from 0 to N − 1 are their own rows."""
    frame = frame.dropna(how="all")
    if (missing := frame[[source, target]].isna().any(axis=1)).any():
        raise ValueError(
            f"Row {missing.idxmax()} of the edge list lacks its {source} or its {target}. Fill it "
            "in or drop it. If a node is called 'NA' or the like, give read_csv "
            "keep_default_na=False."
        )
    ends = [_names(frame[source]), _names(frame[target])]
    if (frame[source].dtype.kind == "O") != (frame[target].dtype.kind == "O"):
        ends = [list(map(str, names)) for names in ends]  # read_csv took only one for numbers
    distinct: list[Any] = list(dict.fromkeys(ends[0] + ends[1]))
    sortable = any(all(isinstance(name, kind) for name in distinct) for kind in (str, Real))
    row = {name: i for i, name in enumerate(sorted(distinct) if sortable else distinct)}
    index = torch.from_numpy(np.array([[row[name] for name in names] for names in ends], np.int64))
    data = Data(edge_index=index, num_nodes=len(row), node_names=list(row))
    for label, column in frame.drop(columns=[source, target]).items():
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if not str(label).startswith("Unnamed"):  # an index that to_csv wrote
            _add_column(data, label, column.to_numpy(object, na_value=None).tolist())
    return data


def _names(column: "pandas.Series") -> list[Hashable]:
    """Blank rows make read_csv turn whole numbers into floats, and padding is no part of a name."""
    names = (column.astype(np.int64) if column.dtype.kind == "f" else column).tolist()
    return [name.strip() if isinstance(name, str) else name for name in names]


def _add_column(data: Data, label: Hashable, values: list[object]) -> None:
    """Keeps values by edge that are numbers, or mostly look like them, with NaN for gaps."""
    name = str(label).strip()
    name = f"edge_{name}" if name in _RESERVED else name
    given = [value for value in values if value is not None]
    if not given or all(isinstance(value, (bool, np.bool_)) for value in given):
        return
    try:
        data[name] = np.array(values, np.float64)
    except (TypeError, ValueError):
        numbers = sum(bool(_NUMBER.fullmatch(str(value))) for value in given[:1000])
        if 2 * numbers > len(given[:1000]):
            data[name] = np.fromiter(values, object)  # to be refused, should it be the lengths
