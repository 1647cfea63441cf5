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
from pyg_ggae.graph.reading.knn import kd_tree
from pyg_ggae.layout.extension import place_new_nodes

_NUMBERS_AT_ONCE = 2**17  # so that the gathered rows stay in the cache
# The groups of some queries and of all rows of z. A query finds only rows of its own.
Groups = tuple[Tensor, Tensor] | None


class Lengths:
    """Distances in ``z`` are in the graph's unit of length."""

    def __init__(self, form: Form) -> None:
        self.form, self._order = form, NORMS[form.metric]
        self._trees: dict[object, tuple[Tensor, scipy.spatial.KDTree, float]] = {}

    def distance(self, z: Tensor, first: Tensor, second: Tensor) -> Tensor:
        parts, step = [], 1 + _NUMBERS_AT_ONCE // z.size(1)
        for a, b in zip(first.flatten().split(step), second.flatten().split(step), strict=True):
            gap = z.index_select(0, a).sub_(z.index_select(0, b))
            parts.append(gap.abs_().amax(1) if self._order > 2 else gap.double().norm(dim=1))
        return torch.cat(parts).float().view(first.shape)

    def nearest(self, z: Tensor, queries: Tensor, k: int, span: range, groups: Groups) -> Tensor:
        """The ``k`` rows of the ``span`` nearest to each query, counted within it, or −1."""
        key = span, groups is None
        if key not in self._trees or self._trees[key][0] is not z:
            self._trees[key] = z, *_tree(z, span, groups)
        _, tree, reach = self._trees[key]
        rows = queries.double().numpy()
        rows = rows if groups is None else np.c_[rows, 2 * reach * groups[0].numpy()]
        options = {"p": self._order, "workers": torch.get_num_threads()}
        found = tree.query(rows, k, distance_upper_bound=reach, **options)[1].reshape(-1, k)
        return torch.from_numpy(np.where(found < tree.n, found, -1))

    def place(
        self,
        z: Tensor,
        old: np.ndarray,
        new: np.ndarray,
        graph: Graph,
        output: Tensor | None,
        seed: int,
    ) -> None:
        """Writes the rows of ``z`` that the mask ``new`` marks, given those that ``old`` marks."""
        place_new_nodes(z.numpy(), old, new, graph, self.form.preserve, self.form.metric)

    def picture(self, z: Tensor) -> tuple[Tensor, str]:
        """What to draw, and what the distortion is called."""
        return z, "local stress"

    def summary(self, distortion: Tensor) -> str:
        return f", local_stress={distortion.mean():.2g}"

    def describe(self, scores: dict[str, float], dim: int) -> list[str]:
        return quality.describe(scores, dim, self.form.metric, self.form.preserve)


def _tree(z: Tensor, span: range, groups: Groups) -> tuple["scipy.spatial.KDTree", float]:
    """A k-d tree, and its reach. On one more axis, groups lie out of each other's."""
    rows = z.double().numpy()
    if groups is None:
        return kd_tree(rows[span.start : span.stop]), np.inf
    reach = 2 * float(np.linalg.norm(np.ptp(rows, axis=0))) or 1.0
    rows = np.c_[rows, 2 * reach * groups[1].numpy()]
    return kd_tree(rows[span.start : span.stop]), reach


class Angles:
    """The rows of ``z`` are unit vectors. The methods are those of ``Lengths``."""

    def __init__(self, form: Form) -> None:
        self.form = form

    def distance(self, z: Tensor, first: Tensor, second: Tensor) -> Tensor:
        raise ValueError(
            "This embedding has metric='cosine', and angles are not path lengths. For those, "
            "embed with metric='linf'. The cosine of two rows is (z[i] * z[j]).sum(-1)."
        )

    def nearest(self, z: Tensor, queries: Tensor, k: int, span: range, groups: Groups) -> Tensor:
        among = slice(span.start, span.stop)
        groups = groups and (groups[0], groups[1][among])
        return nearest_by_angle(normalize(queries).to(z), z[among], k, groups)[1]

    place = staticmethod(by_edges)

    def picture(self, z: Tensor) -> tuple[Tensor, str]:
        return torch.from_numpy(principal_axes(z.numpy())), "1 − cos to the nearest"

    def summary(self, distortion: Tensor) -> str:
        return ""

    def describe(self, scores: dict[str, float], dim: int) -> list[str]:
        return quality.describe_angles(scores)


Space = Lengths | Angles


def space_of(form: Form) -> Space:
    return Angles(form) if form.is_by_angle else Lengths(form)
