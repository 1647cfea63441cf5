"""Landmark Isomap as inputs for an encoder, in a frame that held-out nodes join but do not move."""

from itertools import pairwise

import numpy as np
import scipy
from torch import Tensor

from pyg_ggae.graph.landmarks.isomap import Landmarks
from pyg_ggae.graph.reading.clean import Graph, clean
from pyg_ggae.graph.reading.read import Edges

_LANDMARKS_AN_AXIS = 4  # with fewer, the last axes magnify the landmarks' errors
_APART = 2.0  # from the largest component's centre to the others', in its radii


def positions_by_graph(
    edges: Edges,
    width: int,
    node_mask: Tensor | None = None,
    edge_mask: Tensor | None = None,
    normalize: bool = True,
    graph_of: np.ndarray | None = None,
) -> np.ndarray:
    """Float32 ``[N, width]`` positions. ``graph_of`` gives the nodes of a batch their graph."""
    if graph_of is None:
        found, size = _positions(edges, width, node_mask, edge_mask)
        return found / size if normalize else found
    nodes = np.searchsorted(graph_of, np.arange(graph_of[-1] + 2))
    order = np.argsort(graph_of[edges.ends[0]], kind="stable")
    cuts, parts = np.searchsorted(graph_of[edges.ends[0, order]], np.arange(len(nodes))), []
    for (first, last), (start, stop) in zip(pairwise(nodes), pairwise(cuts), strict=True):
        own = order[start:stop]
        ends, size = edges.ends[:, own] - first, int(last - first)
        part = Edges(ends, edges.length[own], size, source=edges.source)
        is_whole = node_mask is None or not node_mask[first:last].any()  # or held out as a whole
        kept_nodes = None if node_mask is None or is_whole else node_mask[first:last]
        kept_edges = None if edge_mask is None else edge_mask[own]
        parts.append(positions_by_graph(part, width, kept_nodes, kept_edges, normalize))
    return np.concatenate(parts)


def _positions(
    edges: Edges, width: int, node_mask: Tensor | None, edge_mask: Tensor | None
) -> tuple[np.ndarray, float]:
    """Float32 ``[N, width]`` positions in units of length, and the size of a typical entry.

    The kept nodes' positions, and that size, depend on the kept nodes and edges alone.
    """
    kept = clean(edges, node_mask, edge_mask)
    if node_mask is not None and not node_mask.any():
        raise ValueError("node_mask holds out every node. Mark the nodes to keep as True.")
    landmarks = Landmarks(kept, least=_LANDMARKS_AN_AXIS * width)
    out = landmarks.coordinates(width)
    component = kept.component[kept.bfs_id]
    largest = out[component == kept.sizes.argmax()].astype(np.float64)
    size = float(np.sqrt(np.mean(largest**2))) or 1.0
    root = kept.roots

    if node_mask is not None and len(new := np.flatnonzero(~node_mask.numpy())):
        host, distance = _reach(new, clean(edges, None, edge_mask), kept, landmarks)
        for label in np.unique(host[host >= 0]):
            nodes = new[host == label]
            out[nodes] = landmarks.project(label, distance[:, host == label], width)
            root[nodes] = kept.node[kept.bounds[label]]
        if len(alone := new[host < 0]):
            rest = clean(edges, np.isin(np.arange(len(out)), alone), edge_mask)
            out[alone] = Landmarks(rest, least=_LANDMARKS_AN_AXIS * width).coordinates(width)[alone]
            root[alone] = rest.roots[alone]

    # All components lie around the origin, so the smaller ones are moved off in random directions.
    # A direction follows from the id of the component's first node, so later nodes change none.
    away = root != kept.node[kept.bounds[kept.sizes.argmax()]]
    if away.any():
        random = np.random.default_rng(0)
        direction = random.standard_normal((root.max() + 1, width), np.float32)[root[away]]
        direction /= np.sqrt(np.mean(direction**2, axis=1, keepdims=True))
        out[away] += _APART * size * direction
    return out, size


def _reach(
    new: np.ndarray, whole: Graph, kept: Graph, landmarks: Landmarks
) -> tuple[np.ndarray, np.ndarray]:
    """The component of ``kept`` that each new node joins, or −1, and its landmark distances.

    A connected group of new nodes joins the largest component that it touches. Once a path enters
    that component it uses old edges only, since the old positions know of no short cuts.
    """
    index, length = whole.edges()
    index, length = np.hstack([index, index[::-1]]), np.tile(length, 2)
    number = np.full(whole.num_nodes, -1)
    number[new] = np.arange(len(new))
    source, target = number[index]
    inner = (source >= 0) & (target >= 0)
    count, total = len(landmarks.distance), len(new) + len(landmarks.distance)
    among = clean(Edges(np.stack([source, target])[:, inner], length[inner], len(new)))
    group = among.component[among.bfs_id]

    bfs_id = kept.bfs_id[index[0]]
    touched = kept.component[bfs_id]
    entry = (source < 0) & (target >= 0) & (kept.sizes[touched] > 1)
    by_size = np.argsort(kept.sizes, kind="stable")
    best = np.full(len(among.sizes), -1)
    np.maximum.at(best, group[target[entry]], by_size.argsort()[touched[entry]])
    host = np.where(best >= 0, by_size[best], -1)[group]
    entry[entry] = touched[entry] == host[target[entry]]

    # One extra node for each row of landmarks, with an edge to every new node at the border.
    first = np.full((len(new), count), np.inf)
    offered = landmarks.distance.T[bfs_id[entry]] + length[entry, None].astype(np.float64)
    np.minimum.at(first, target[entry], offered)
    border, row = np.nonzero(np.isfinite(first))
    ends = np.hstack([source[inner], len(new) + row]), np.hstack([target[inner], border])
    matrix = scipy.sparse.csr_array(
        (np.hstack([length[inner], first[border, row]]), np.array(ends, np.int32)), (total, total)
    )
    distance = scipy.sparse.csgraph.dijkstra(matrix, indices=np.arange(len(new), total))
    return host, distance[:, : len(new)]
