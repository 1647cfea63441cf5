"""Reads distances and nearest nodes off an embedding."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae._checks import NORMS
from pyg_ggae.graph.ids import as_ids, check_range
from pyg_ggae.graph.points import without_own
from pyg_ggae.typing import Nodes

_NUMBERS_AT_ONCE = 2**17  # so that the gathered rows stay in the cache


class _RowByName(dict[Hashable, int]):
    def __missing__(self, name: Hashable) -> int:
        if isinstance(name, str) and name.strip() in self:  # an edge list's padding was dropped too
            return self[name.strip()]
        raise ValueError(
            f"No node is called {name!r}. This graph names its nodes, such as "
            f"{next(iter(self))!r}, so give those names and not row numbers."
        )


class Queries:
    """Answers for the rows ``z``, of which those in different components are infinitely far."""

    def __init__(
        self, z: Tensor, component: Tensor, names: list[Hashable] | None, metric: str
    ) -> None:
        self.z, self.names, self._component, self._order = z, names, component, NORMS[metric]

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
            parts.append(
                gap.abs_().amax(1) if self._order > 2 else gap.double().norm(dim=1).float()
            )
        apart = self._component[first] != self._component[second]
        return torch.cat(parts).view(first.shape).masked_fill_(apart, torch.inf)

    def neighbors(self, nodes: Nodes, k: int) -> Tensor | list[Any]:
        rows, (tree, reach) = self._rows(nodes), self._tree
        own, size = rows.flatten().numpy(), len(self.z)
        options = {"distance_upper_bound": reach, "workers": torch.get_num_threads()}
        found = tree.query(tree.data[own], k + 1, p=self._order, **options)[1]
        found = without_own(found, own).reshape(*rows.shape, k)
        if self.names is None:
            return torch.from_numpy(np.where(found < size, found, -1))
        return self._name_of[found].tolist()

    @cached_property
    def _tree(self) -> tuple["scipy.spatial.KDTree", float]:
        """A k-d tree with one more axis, along which components lie out of each other's reach."""
        z = self.z.double().numpy()
        reach = 2 * float(np.linalg.norm(np.ptp(z, axis=0))) or 1.0
        return scipy.spatial.KDTree(np.c_[z, 2 * reach * self._component.numpy()]), reach

    @cached_property
    def _name_of(self) -> np.ndarray:
        """By row, and ``None`` for the row after the last, which the tree gives for no node."""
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
        shape: tuple[int, ...]
        if isinstance(nodes, (list, range)) or (
            isinstance(nodes, tuple) and nodes not in self._row_of
        ):
            names, shape = list(nodes), (len(nodes),)
        elif hasattr(nodes, "shape"):
            array = nodes.numpy(force=True) if isinstance(nodes, Tensor) else np.asarray(nodes)
            names, shape = array.ravel().tolist(), array.shape
        else:
            names, shape = [nodes], ()
        rows = np.fromiter(map(self._row_of.__getitem__, names), np.int64, len(names))
        return torch.from_numpy(rows).view(shape)
