"""What all five estimators share: their input, their landmarks, and a connected graph."""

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
from pyg_ggae.graph.reading.convert import as_data, is_edge_list
from pyg_ggae.graph.reading.features import is_instance
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.points import close_pairs, nearest_pairs, pair_lengths
from pyg_ggae.graph.reading.read import Edges, connectivity, read_edges
from pyg_ggae.typing import GraphLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LANDMARK_PAIRS = 1_000_000_000  # 4 GB


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Reads points or a ``Data``, and leaves the method to ``_fit`` and ``_transform``."""

    spectrum_: np.ndarray
    n_components: int
    n_landmarks: int | None
    landmarks: str
    random_state: int | None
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
        self._points = self._read_points(X, reset=True, optional=data is not None)
        size = len(self._known_points()) if data is None else data.num_nodes
        self._num_landmarks = self._count_landmarks(size)
        z = self._fit(data, size)
        self.embedding_ = self._padded(z)
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: GraphLike, y: object = None) -> np.ndarray:
        """The ``[N, n_components]`` coordinates of ``X``, which stay in ``embedding_``."""
        return self.fit(X).embedding_

    def transform(self, X: GraphLike) -> np.ndarray:
        """Places new points in the fitted map."""
        check_is_fitted(self, "embedding_")
        self._known_points()
        points = self._read_points(X, reset=False)
        assert points is not None
        blocks = np.array_split(points, -(-len(points) // 1024))
        return self._padded(np.concatenate([self._transform(block) for block in blocks]))

    def plot_spectrum(self, count: int = 10, ax: "Axes | None" = None) -> "Axes":
        """Draws the top of ``spectrum_``, whose elbow suggests ``n_components``."""
        check_is_fitted(self, "embedding_")
        return plot.spectrum(self.spectrum_.copy(), count=count, ax=ax)

    def _fit(self, data: Data | None, size: int) -> np.ndarray:
        raise NotImplementedError

    def _transform(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _padded(self, z: np.ndarray) -> np.ndarray:
        return np.pad(z, ((0, 0), (0, self.n_components - z.shape[1])))

    def _read_points(self, X: GraphLike, reset: bool, optional: bool = False) -> np.ndarray | None:
        if isinstance(X, Data):
            X = X.x if X.pos is None else X.pos
            if X is None and optional:
                return None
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
            return np.sort(
                np.random.default_rng(self.random_state).choice(size, count, replace=False)
            )
        points = self._known_points()
        means = MiniBatchKMeans(count, batch_size=4096, random_state=self.random_state)
        return np.unique(pairwise_distances_argmin(means.fit(points).cluster_centers_, points))


def point_edges(points: np.ndarray, index: Tensor) -> Edges:
    return Edges(index.numpy(), pair_lengths(torch.from_numpy(points), index).numpy(), len(points))


def connected_graph(
    data: Data | None,
    points: np.ndarray | None,
    k: int,
    radius: float | None,
    edge_length: EdgeLength,
) -> Graph:
    """The graph of ``data``, or else of ``points`` by the ε-rule or the k-rule."""
    if data is not None:
        edges, remedy = read_edges(data, edge_length), "Add edges"
    elif edge_length is not None:
        raise ValueError("edge_length= describes a graph, but these are points. Leave it out.")
    else:
        assert points is not None
        if radius is None:
            index = nearest_pairs(torch.from_numpy(points), _checks.count("n_neighbors", k))
        else:
            index = close_pairs(torch.from_numpy(points), _checks.positive("radius", radius))
        edges = point_edges(points, index)
        remedy = "Raise n_neighbors" if radius is None else "Raise radius"
    graph = clean(edges)
    if len(graph.sizes) > 1:
        sizes = np.sort(graph.sizes)[::-1]
        raise ValueError(
            f"The graph is split into {len(sizes)} components, of {', '.join(map(str, sizes[:8]))}"
            f"{', ...' if len(sizes) > 8 else ''} nodes, with no distance between them. {remedy}, "
            "or embed one at a time (see torch_geometric.transforms.LargestConnectedComponents)."
        )
    if not graph.length.any():
        raise ValueError("All edge lengths are 0, so there is nothing to embed.")
    return graph
