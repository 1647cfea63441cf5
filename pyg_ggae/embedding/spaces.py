"""What the rows of ``z`` mean, lengths or angles, and all that follows from that."""

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyg_ggae._checks import NORMS
from pyg_ggae._linalg import principal_axes
from pyg_ggae.embedding import quality
from pyg_ggae.embedding.cosine.extension import by_edges, nearest_by_angle
from pyg_ggae.forms import Form
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.knn import without_own
from pyg_ggae.layout.extension import place_new_nodes

_NUMBERS_AT_ONCE = 2**17  # so that the gathered rows stay in the cache


class Lengths:
    """Distances in ``z`` are in the graph's unit of length."""

    def __init__(self, form: Form) -> None:
        self.form, self._order = form, NORMS[form.metric]
        self._trees: dict[bool, tuple[Tensor, scipy.spatial.KDTree, float]] = {}

    def distance(self, z: Tensor, first: Tensor, second: Tensor) -> Tensor:
        parts, step = [], 1 + _NUMBERS_AT_ONCE // z.size(1)
        for a, b in zip(first.flatten().split(step), second.flatten().split(step), strict=True):
            gap = z.index_select(0, a).sub_(z.index_select(0, b))
            parts.append(gap.abs_().amax(1) if self._order > 2 else gap.double().norm(dim=1))
        return torch.cat(parts).float().view(first.shape)

    def nearest(self, z: Tensor, queries: Tensor, k: int) -> Tensor:
        """The ``k`` rows of ``z`` that are nearest to each query, or −1 where there are too few."""
        return self._query(self._tree(z, None)[0], queries.numpy(), k, np.inf)

    def nearest_others(self, z: Tensor, rows: Tensor, k: int, component: Tensor) -> Tensor:
        """The same for some of its own ``rows``, each within its ``component``."""
        tree, reach = self._tree(z, component)
        found = self._query(tree, tree.data[rows.numpy()], k + 1, reach)
        return torch.from_numpy(without_own(found.numpy(), rows.numpy()))

    def place(
        self, z: Tensor, old: np.ndarray, new: np.ndarray, graph: Graph, output: Tensor | None
    ) -> None:
        """Writes the rows of ``z`` that the mask ``new`` marks, given those that ``old`` marks."""
        place_new_nodes(z.numpy(), old, new, graph, self.form.preserve, self.form.metric)

    def picture(self, z: Tensor) -> tuple[Tensor, str]:
        """What to draw, and what the distortion is called."""
        return z, "local stress"

    def describe(self, scores: dict[str, float], dim: int) -> list[str]:
        return quality.describe(scores, dim, self.form.metric, self.form.preserve)

    def _query(
        self, tree: "scipy.spatial.KDTree", rows: np.ndarray, k: int, reach: float
    ) -> Tensor:
        options = {"p": self._order, "workers": torch.get_num_threads()}
        found = tree.query(rows, k, distance_upper_bound=reach, **options)[1].reshape(-1, k)
        return torch.from_numpy(np.where(found < tree.n, found, -1))

    def _tree(self, z: Tensor, component: Tensor | None) -> tuple["scipy.spatial.KDTree", float]:
        """A k-d tree. On one more axis, components lie out of each other's reach."""
        key = component is None
        if key not in self._trees or self._trees[key][0] is not z:
            rows = z.double().numpy()
            reach = 2 * float(np.linalg.norm(np.ptp(rows, axis=0))) or 1.0
            rows = rows if component is None else np.c_[rows, 2 * reach * component.numpy()]
            self._trees[key] = z, scipy.spatial.KDTree(rows), reach
        return self._trees[key][1:]


class Angles:
    """The rows of ``z`` are unit vectors. The methods are those of ``Lengths``."""

    def __init__(self, form: Form) -> None:
        self.form = form

    def distance(self, z: Tensor, first: Tensor, second: Tensor) -> Tensor:
        raise ValueError(
            "This embedding has metric='cosine', and angles are not path lengths. For those, "
            "embed with metric='linf'. The cosine of two rows is (z[i] * z[j]).sum(-1)."
        )

    def nearest(self, z: Tensor, queries: Tensor, k: int) -> Tensor:
        return nearest_by_angle(normalize(queries).to(z), z, k)[1]

    def nearest_others(self, z: Tensor, rows: Tensor, k: int, component: Tensor) -> Tensor:
        return nearest_by_angle(z[rows], z, k, rows, component)[1]

    place = staticmethod(by_edges)

    def picture(self, z: Tensor) -> tuple[Tensor, str]:
        return torch.from_numpy(principal_axes(z.numpy())), "1 − cos to the nearest"

    def describe(self, scores: dict[str, float], dim: int) -> list[str]:
        return quality.describe_angles(scores)


Space = Lengths | Angles


def space_of(form: Form) -> Space:
    return Angles(form) if form.is_by_angle else Lengths(form)
