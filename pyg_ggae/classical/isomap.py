"""Isomap, which is also where the other two methods on graph distances start."""

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch_geometric.data import Data

from pyg_ggae.classical.base import GraphEstimator
from pyg_ggae.graph.landmarks.isomap import Scaling
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.reading.points import pair_lengths
from pyg_ggae.graph.search.full import distances


class Isomap(GraphEstimator):
    """Classical scaling of shortest-path distances (Tenenbaum, de Silva and Langford, 2000).

    With M landmarks it takes M searches and 4·M·N bytes; without, N³ time.

    Args:
        n_components: The number of axes.
        n_neighbors: For points, the k-rule: two join if either is among the other's k nearest.
            A ``Data`` brings its own edges and lengths, and this only attaches new points.
        radius: If given, the ε-rule instead: points at most this far apart are joined.
        edge_length: For a graph, as for ``Geodesics``.
        n_landmarks: Runs the method on this many nodes, and places the rest by their distances to
            those. By default all, but 500 beyond 10,000 nodes.
        landmarks: ``"random"``, or ``"kmeans"`` for vector quantisation, which covers more evenly.
        random_state: The seed of all random choices.

    Attributes:
        embedding_: ``[N, n_components]``, in the graph's units.
        spectrum_: All eigenvalues of the landmarks' Gram matrix, negative ones too, largest first.
        landmarks_: The landmarks' node ids.
    """

    def _fit(self, data: Data | None, size: int) -> np.ndarray:
        graph = self._connected_graph(data)
        self.landmarks_, self._bfs_id = self._choose_landmarks(size), graph.bfs_id
        self._paths = distances(graph, list(graph.bfs_id[self.landmarks_, None]), "Shortest paths")
        self._unit = 1.0 if data is None or self._points is None else _unit(graph, self._points)
        if self._points is not None:
            self._finder = NearestNeighbors(n_neighbors=min(self.n_neighbors, size))
            self._finder.fit(self._points)

        among = self._to_landmarks(self.landmarks_)
        self._scaling = Scaling(among**2, self.n_components)
        self.spectrum_ = self._scaling.spectrum
        fitted = self._refine(self._scaling.project(among**2), among)
        blocks = np.array_split(np.arange(size), -(-size * len(among) // 2**22))
        z = np.concatenate([self._place(self._to_landmarks(nodes)) for nodes in blocks])
        z[self.landmarks_] = fitted
        return z

    def _refine(self, z: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """The landmarks' final embedding, from that of classical scaling."""
        return z

    def _place(self, distance: np.ndarray) -> np.ndarray:
        """The embedding of nodes, from their ``[nodes, landmarks]`` distances."""
        return self._scaling.project(distance**2)

    def _to_landmarks(self, nodes: np.ndarray) -> np.ndarray:
        return self._paths.take(self._bfs_id[nodes], axis=1).T.astype(np.float64, order="C")

    def _transform(self, points: np.ndarray) -> np.ndarray:
        """A new point is joined to its nearest, and its paths to the landmarks run through them."""
        if self.radius is None:
            found = self._finder.kneighbors(points)
        else:
            found = self._finder.radius_neighbors(points, self.radius)
        paths = []
        for gap, ids in zip(*found, strict=True):
            if not len(ids):
                raise ValueError(
                    f"A new point has no neighbour within radius={self.radius}. Drop it, or raise "
                    "the radius."
                )
            paths.append((self._to_landmarks(ids) + self._unit * gap[:, None]).min(0))
        return self._place(np.array(paths))


def _unit(graph: Graph, points: np.ndarray) -> float:
    """The graph's length per unit of distance between its points."""
    edges = np.arange(0, len(graph.length), 1 + len(graph.length) // 100_000)
    ends = graph.node[np.stack([graph.ptr.searchsorted(edges, "right") - 1, graph.neighbor[edges]])]
    straight = pair_lengths(torch.from_numpy(points), torch.from_numpy(ends)).double().sum()
    return float(graph.length[edges].sum(dtype=np.float64) / straight) if straight else 1.0
