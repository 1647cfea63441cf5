"""What all five estimators share: their input, their landmarks, and a connected graph."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch_geometric.data import Batch, Data

from pyg_ggae import _checks, plot
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.edge_list import is_edge_list
from pyg_ggae.graph.reading.features import is_instance
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.points import close_pairs, nearest_pairs, pair_lengths
from pyg_ggae.graph.reading.read import Edges, connectivity, read_edges
from pyg_ggae.typing import GraphLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LANDMARK_PAIRS = 1_000_000_000  # 4 GB


# scikit-learn's conventions ask that __init__ only stores its arguments, as a dataclass's does.
@dataclass(eq=False, repr=False)
class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Reads points or a ``Data``, and leaves the method to ``_fit`` and ``_transform``."""

    n_components: int = 2
    _: KW_ONLY
    n_landmarks: int | None = None
    landmarks: str = "random"
    random_state: int | None = 0

    _MOST_NODES, _MOST_LANDMARKS, _USUAL_LANDMARKS = 10_000, 10_000, 500

    def fit(self, X: GraphLike, y: object = None) -> Self:
        """Embeds ``[N, D]`` points, or a graph, whose points are ``pos`` or else ``x``."""
        _checks.count("n_components", self.n_components)
        if self.landmarks not in ("random", "kmeans"):
            raise ValueError(f"landmarks must be 'random' or 'kmeans', not {self.landmarks!r}.")
        X = as_data(X) if is_instance(X, "networkx", "Graph") or is_edge_list(X) else X
        data = X if isinstance(X, Data) and connectivity(X)[0].numel() else None
        if data is None and isinstance(X, Batch) and X.num_graphs > 1:
            raise ValueError("The batch holds several sets of points. Embed one at a time.")
        has_points = data is None or data.x is not None or data.pos is not None
        self._points = self._read_points(X, reset=True) if has_points else None
        size = len(self._known_points()) if data is None else data.num_nodes
        self._num_landmarks = self._count_landmarks(size)
        self.embedding_ = self._padded(self._fit(data, size))
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: GraphLike, y: object = None) -> np.ndarray:
        """The ``[N, n_components]`` embedding of ``X``, which stays in ``embedding_``."""
        return self.fit(X).embedding_

    def transform(self, X: GraphLike) -> np.ndarray:
        """Places new points in the fitted embedding."""
        check_is_fitted(self, "embedding_")
        self._known_points()
        return self._padded(self._transform_in_blocks(self._read_points(X, reset=False)))

    def plot_spectrum(self, count: int = 10, ax: "Axes | None" = None) -> "Axes":
        """Draws the top of ``spectrum_``, whose elbow suggests ``n_components``."""
        check_is_fitted(self, "embedding_")
        return plot.spectrum(self.spectrum_.copy(), count=count, ax=ax)

    def _fit(self, data: Data | None, size: int) -> np.ndarray:
        raise NotImplementedError

    def _transform(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _transform_in_blocks(self, points: np.ndarray) -> np.ndarray:
        blocks = np.array_split(points, -(-len(points) // 1024))
        return np.concatenate([self._transform(block) for block in blocks])

    def _padded(self, z: np.ndarray) -> np.ndarray:
        return np.pad(z, ((0, 0), (0, self.n_components - z.shape[1])))

    def _read_points(self, X: GraphLike, reset: bool) -> np.ndarray:
        if isinstance(X, Data):
            X = X.x if X.pos is None else X.pos
            if X is None:
                raise ValueError("The Data has no points in x or pos, and fitting finds no edges.")
        if scipy.sparse.issparse(X):
            raise TypeError(
                "A sparse matrix may hold points or distances. Pass points as X.toarray(), and "
                "distances as Data(edge_index=..., edge_length=...)."
            )
        if isinstance(X, Tensor):
            X = X.detach().cpu().to_dense().reshape(len(X), -1).double().numpy()
        options = {"dtype": np.float64, "order": "C", "ensure_min_samples": 1 + reset}
        points = validate_data(self, X, reset=reset, **options)
        if reset:  # scikit-learn finds distances from products, which cancel far from the origin
            self._origin = np.median(points, axis=0) * self._ignores_shifts()
        return points - self._origin

    def _ignores_shifts(self) -> bool:
        return True

    def _known_points(self) -> np.ndarray:
        if self._points is None:
            raise ValueError("This needs the nodes' points, but the fitted Data has no x or pos.")
        return self._points

    def _count_landmarks(self, size: int) -> int:
        """``n_landmarks``; by default all nodes, unless they would not fit in time or memory."""
        most = min(self._MOST_LANDMARKS, _MOST_LANDMARK_PAIRS // size)
        usual = min(max(self._USUAL_LANDMARKS, self.n_components + 1), most)
        if self.n_landmarks is None:
            return size if size <= self._MOST_NODES else usual
        count = min(_checks.count("n_landmarks", self.n_landmarks, self.n_components + 1), size)
        if count > most:
            raise ValueError(
                f"{type(self).__name__} takes up to {most:,} landmarks on {size:,} nodes. Pass "
                f"n_landmarks={usual}, or leave it out."
            )
        return count

    def _choose_landmarks(self, size: int) -> np.ndarray:
        """Sorted node ids: all, a uniform draw, or the points nearest to k-means centres."""
        count = self._num_landmarks
        if count == size:
            return np.arange(size)
        if self.landmarks == "random":
            random = np.random.default_rng(self.random_state)
            return np.sort(random.choice(size, count, replace=False))
        points = self._known_points()
        means = MiniBatchKMeans(count, batch_size=4096, random_state=self.random_state)
        return np.unique(pairwise_distances_argmin(means.fit(points).cluster_centers_, points))


@dataclass(eq=False, repr=False, kw_only=True)
class GraphEstimator(Estimator):
    """One that works on a connected graph."""

    n_neighbors: int = 10
    radius: float | None = None
    edge_length: EdgeLength = None

    def _connected_graph(self, data: Data | None) -> Graph:
        """The graph of ``data``, or else of the points by the k-rule or the ε-rule."""
        if data is not None:
            edges, remedy = read_edges(data, self.edge_length), "Add edges"
        elif self.edge_length is not None:
            raise ValueError("edge_length= describes a graph, but these are points. Leave it out.")
        elif self.radius is None:
            points = torch.from_numpy(self._points)
            index = nearest_pairs(points, _checks.count("n_neighbors", self.n_neighbors))
            edges, remedy = point_edges(points, index), "Raise n_neighbors"
        else:
            points = torch.from_numpy(self._points)
            index = close_pairs(points, _checks.positive("radius", self.radius))
            edges, remedy = point_edges(points, index), "Raise radius"
        graph = clean(edges)
        if len(graph.sizes) > 1:
            sizes = np.sort(graph.sizes)[::-1]
            listed = ", ".join(map(str, sizes[:8])) + (", ..." if len(sizes) > 8 else "")
            raise ValueError(
                f"The graph is split into {len(sizes)} components, of {listed} nodes, with no "
                f"distance between them. {remedy}, or embed one at a time (see "
                "torch_geometric.transforms.LargestConnectedComponents)."
            )
        if not graph.length.any():
            raise ValueError("All edge lengths are 0, so there is nothing to embed.")
        return graph


def point_edges(points: Tensor, index: Tensor) -> Edges:
    return Edges(index.numpy(), pair_lengths(points, index).numpy(), len(points))
