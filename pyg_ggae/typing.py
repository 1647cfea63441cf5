"""The types of what users pass in, and of the parts of PyG's graphs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import BaseStorage

if TYPE_CHECKING:
    import networkx
    import pandas
    import scipy

ArrayLike: TypeAlias = Tensor | np.ndarray
# Rows of numbers: points, features or distances.
MatrixLike: TypeAlias = Union[ArrayLike, "scipy.sparse.sparray", "pandas.DataFrame"]
PyGData: TypeAlias = Data | HeteroData
# A graph, a DataFrame of its edges, a matrix of distances, or points to be joined.
GraphLike: TypeAlias = Union[PyGData, "networkx.Graph", MatrixLike]
# A loader's batch, or the ids of its nodes.
BatchLike: TypeAlias = PyGData | ArrayLike
# z, or for HeteroData z by node type.
ZLike: TypeAlias = Tensor | Mapping[str, Tensor]
# One node or several, by id or by name.
Nodes: TypeAlias = Hashable | Sequence[Hashable] | ArrayLike
# A number or a name for each node.
Colors: TypeAlias = ArrayLike | Sequence[float] | Sequence[str]

# The attributes of one type of node or edge, or of a whole graph without types.
Store: TypeAlias = BaseStorage | Data
# A node type, or None in a graph without types.
Kind: TypeAlias = str | None
