"""Reads distances and nearest nodes off an embedding."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyg_ggae._checks import NORMS
from pyg_ggae.graph.reading.ids import as_ids, check_range
from pyg_ggae.graph.reading.knn import without_own
from pyg_ggae.graph.search.sampled import as_float64
from pyg_ggae.typing import ArrayLike, Nodes

_NUMBERS_AT_ONCE = 2**17  # so that the gathered rows stay in the cache
_COSINES_AT_ONCE = 2**24


class _RowByName(dict[Hashable, int]):
    def __missing__(self, name: Hashable) -> int:
        if isinstance(name, str) and name.strip() in self:  # an edge list's padding was dropped too
            return self[name.strip()]
        raise ValueError(
            f"No node is called {name!r}. This graph names its nodes, such as "
            f"{next(iter(self))!r}, so give those names and not row numbers."
        )


def nearest_by_angle(
    rows: Tensor, z: Tensor, k: int, without: Tensor | None = None, component: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The cosines and the ids of the ``k`` unit rows of ``z`` that are nearest to each unit row.

    ``without`` says which rows of ``z`` those are. Each then has the cosine −∞ to itself and to any
    outside its ``component``. All pairs are compared, since a tree is no help in many dimensions.
    """
    found, step = [], 1 + _COSINES_AT_ONCE // len(z)
    for start in range(0, max(len(rows), 1), step):
        cosine = rows[start : start + step] @ z.T
        if without is not None:
            own = without[start : start + step, None]
            cosine.scatter_(1, own, -torch.inf)
            if component is not None:
                cosine.masked_fill_(component[own] != component, -torch.inf)
        found.append(cosine.topk(k))
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


class Queries:
    """Answers for the rows ``z``, of which those in different components are infinitely far."""

    def __init__(
        self, z: Tensor, component: Tensor, names: list[Hashable] | None, metric: str
    ) -> None:
        self.z, self.names, self._component, self._order = z, names, component, NORMS[metric]
        self._is_by_angle = metric == "cosine"

    def distance(self, i: Nodes, j: Nodes) -> Tensor:
        first, second = self._rows(i), self._rows(j)
        try:
            first, second = torch.broadcast_tensors(first, second)
        except RuntimeError:
            raise ValueError(
                f"i has shape {list(first.shape)} and j {list(second.shape)}. Give one of each for "
                "every pair, or a single node for either."
            ) from None
        parts, step = [], 1 + _NUMBERS_AT_ONCE // self.z.size(1)
        for a, b in zip(first.flatten().split(step), second.flatten().split(step), strict=True):
            gap = self.z.index_select(0, a).sub_(self.z.index_select(0, b))
            parts.append(gap.abs_().amax(1) if self._order > 2 else gap.double().norm(dim=1))
        apart = self._component[first] != self._component[second]
        return torch.cat(parts).float().view(first.shape).masked_fill_(apart, torch.inf)

    def neighbors(self, nodes: Nodes, k: int) -> Tensor | list[Any]:
        own = self._rows(nodes)
        return self._nearest(self.z[own], k, own.flatten())

    def neighbors_of_rows(self, z: ArrayLike, k: int) -> Tensor | list[Any]:
        rows, width = torch.from_numpy(as_float64(z)), self.z.size(1)
        if rows.shape[-1:] != (width,) or not rows.isfinite().all():
            raise ValueError(
                f"z must hold finite rows of {width} numbers, as transform gives them, but it has "
                f"shape {list(rows.shape)} and {int((~rows.isfinite()).sum())} that are not."
            )
        return self._nearest(normalize(rows, dim=-1).to(self.z) if self._is_by_angle else rows, k)

    def _nearest(self, queries: Tensor, k: int, own: Tensor | None = None) -> Tensor | list[Any]:
        """Ids or names. Queries that are the rows ``own`` of ``z`` stay within their components."""
        rows, size = queries.reshape(-1, self.z.size(1)), len(self.z)  # size stands for no node
        options = {"p": self._order, "workers": torch.get_num_threads()}
        if self._is_by_angle:
            cosine, ids = nearest_by_angle(rows, self.z, min(k, size), own, self._component)
            ids = ids.masked_fill(cosine == -torch.inf, size)
            found = pad(ids, (0, k - ids.size(1)), value=size).numpy()
        elif own is None:
            found = self._plain_tree.query(rows.numpy(), k, **options)[1]
        else:
            tree, reach = self._tree
            near = tree.query(tree.data[own.numpy()], k + 1, distance_upper_bound=reach, **options)
            found = without_own(near[1], own.numpy())
        found = found.reshape(*queries.shape[:-1], k)
        if self.names is None:
            return torch.from_numpy(np.where(found < size, found, -1))
        return self._name_of[found].tolist()

    @cached_property
    def _plain_tree(self) -> "scipy.spatial.KDTree":
        return scipy.spatial.KDTree(self.z.double().numpy())

    @cached_property
    def _tree(self) -> tuple["scipy.spatial.KDTree", float]:
        """A k-d tree with one more axis, along which components lie out of each other's reach."""
        z = self.z.double().numpy()
        reach = 2 * float(np.linalg.norm(np.ptp(z, axis=0))) or 1.0
        return scipy.spatial.KDTree(np.c_[z, 2 * reach * self._component.numpy()]), reach

    @cached_property
    def _name_of(self) -> np.ndarray:
        return np.fromiter([*(self.names or ()), None], object)

    @cached_property
    def _row_of(self) -> _RowByName:
        return _RowByName((name, row) for row, name in enumerate(self.names or ()))

    def _rows(self, nodes: Any) -> Tensor:
        """The rows of one node or of an array of them, by name if the graph has names."""
        if self.names is None:
            if not isinstance(nodes, Tensor):
                nodes = torch.tensor(np.asarray(nodes, None if np.size(nodes) else int))
            ids = nodes.cpu()
            check_range(as_ids(ids.flatten()), len(self.z))
            return ids.long()
        is_tuple = isinstance(nodes, tuple)  # which may be one name, or several
        if hasattr(nodes, "shape"):
            array = nodes.numpy(force=True) if isinstance(nodes, Tensor) else np.asarray(nodes)
            names, shape = array.ravel().tolist(), array.shape
        elif isinstance(nodes, (list, range)) or (is_tuple and nodes not in self._row_of):
            names, shape = list(nodes), (len(nodes),)
        else:
            names, shape = [nodes], ()
        rows = np.fromiter(map(self._row_of.__getitem__, names), np.int64, len(names))
        return torch.from_numpy(rows).view(shape)
