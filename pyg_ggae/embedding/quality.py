"""A quick verdict on an embedding, from a sample of its nodes."""

import numpy as np
import torch
from torch import Tensor

from pyg_ggae._linalg import relative_errors
from pyg_ggae.graph.landmarks.isomap import Scaling
from pyg_ggae.graph.reading.clean import Graph
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.spacing import NEIGHBORS
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.metrics.scores import nearest_in_z, rank_correlation
from pyg_ggae.metrics.sources import SourceDistances, few_sources, reached

# The shares at which the printout names a shortcoming.
_FOLDED = 0.1  # of the nodes, which lie beside a distant part
_FITS = 0.8  # of the graph's spread, which the dimensions hold
_WEAK = 0.7  # of the layout's scores, which new points reach
_INEXACT = 0.02  # the relative error from which the other metric is worth a try
# The maximum norm wins from this many axes on, and with fewer where Euclidean space errs this much.
_ENOUGH_AXES, _TREE_LIKE = 4, 0.15
_FLAT = 0.95  # of the spread; where the plane holds as much, the maximum norm loses in it
_WHOLE = 0.95  # of the nodes, which the largest component holds
_INPUTS = {"learned": "what features and edges share", "edges": "the edges alone"}
_INPUTS |= {"own": "own features", "around": "the neighbours' features", "degree": "degrees"}


def judge(z: Tensor, table: Geodesics, metric: str) -> tuple[Tensor, dict[str, float]]:
    """Each node's distortion, and the scores."""
    distortion = torch.zeros(len(z))
    if (table.distance.isfinite() & (table.distance > 0)).any():  # else copies fill all rows
        local = GeometryPreservingLoss(table, metric=metric, rank_weight=0, global_weight=0)
        distortion = local.per_node(z)
    return distortion, sampled_scores(z, table.joined_graph, metric)


def sampled_scores(
    z: Tensor, graph: Graph, metric: str, sources: Tensor | None = None
) -> dict[str, float]:
    """The scores from some of the nodes, or from some of ``sources``."""
    rows = SourceDistances(z, graph, few_sources(graph.num_nodes), sources, metric=metric)
    hits, folds, pairs, between = [], [], [], []
    for i, true, latent in rows:
        between.append(true[rows.sources])
        found, limit = nearest_in_z(i, true, latent, NEIGHBORS)
        if len(found):
            some = reached(i, true, 1000)
            pairs.append(np.stack([true[some], latent[some]]))
            hits.append(np.mean(found <= limit))
            distant = max(4 * limit, true[some].mean() / 3)
            folds.append(((found > distant) & np.isfinite(found)).any())
    return {
        "recall": float(np.mean(hits)),
        "spearman": rank_correlation(np.hstack(pairs)),
        "error": float(np.mean(relative_errors(*np.hstack(pairs)))),
        "folded": float(np.mean(folds)),
        "fit": _fit(np.array(between), graph.component[graph.bfs_id[rows.sources]], z.size(1)),
    }


def held_out_scores(z: Tensor, graph: Graph, metric: str, nodes: Tensor) -> dict[str, float]:
    """Those of ``nodes`` whose rows of ``z`` came from their features."""
    scores = sampled_scores(z, graph, metric, nodes)
    return {f"held_out_{name}": scores[name] for name in ("recall", "spearman")}


def _fit(between: np.ndarray, component: np.ndarray, dim: int) -> float:
    held = whole = 0.0
    for part in np.unique(component):
        member = component == part
        spectrum = Scaling(between[member][:, member] ** 2, dim).spectrum
        # Axes below the most negative one are no more than the paths' failure to be straight.
        spectrum = spectrum * (spectrum > -spectrum[-1])
        held, whole = held + spectrum[:dim].sum(), whole + spectrum.sum()
    return float(held / whole) if whole else 1.0


def _better_metric(quality: dict[str, float], dim: int, metric: str) -> list[str]:
    if quality["error"] < _INEXACT or quality.get("is_directed"):
        return []
    if metric == "l2" and (dim >= _ENOUGH_AXES or quality["error"] > _TREE_LIKE):
        return ["metric='linf' would probably give truer distances."]
    if metric == "linf" and dim <= 2 and quality["fit"] >= _FLAT:
        return ["The graph is nearly flat, so metric='l2' would probably give truer distances."]
    return []


def _near(quality: dict[str, float]) -> str:
    return f"near: {quality['recall']:.0%} of a node's ten nearest are right (recall)"


def describe_angles(quality: dict[str, float]) -> list[str]:
    isolated = [f"nodes without edges: {quality['isolated']:,.0f}"] * bool(quality["isolated"])
    if "trust" not in quality:
        return [_near(quality), *isolated]
    shares = ", ".join(f"{words} {quality[f'share_{name}']:.0%}" for name, words in _INPUTS.items())
    return [
        f"z holds: {shares}",
        f"agreement: by features alone, near nodes have a cosine of {quality['agreement']:.2f}"
        " (below about 0.2, features say little about who is near, and transform is a guess)",
        *isolated,
    ]


def describe(quality: dict[str, float], dim: int, metric: str, preserve: str) -> list[str]:
    """A layout's scores in words, and then the cause of each shortcoming."""
    lines = [_near(quality)]
    lines.append(f"far:  distances follow the paths with Spearman {quality['spearman']:.3f}")
    if "error" in quality and preserve == "distances":
        lines.append(f"error: a distance is off by {quality['error']:.1%} of its path, on average")
        lines += _better_metric(quality, dim, metric)
    if "held_out_recall" in quality:
        recall, spearman = quality["held_out_recall"], quality["held_out_spearman"]
        lines.append(
            f"new points: placed by their features, nodes have recall {recall:.0%} and Spearman "
            f"{spearman:.3f}"
        )
        if (
            recall < _WEAK * quality["layout_recall"]
            or spearman < _WEAK * quality["layout_spearman"]
        ):
            lines.append(
                "The features say little about where a node lies in z: from the edges, "
                f"recall is {quality['layout_recall']:.0%}. If new nodes have edges, extend places "
                "them better. If not, metric='cosine' learns which features matter."
            )
    if quality.get("largest", 1) < _WHOLE:
        lines.append(
            f"The graph is split, and its largest component has {quality['largest']:.1%} of the "
            "nodes. Distances between components mean nothing."
        )
    if quality.get("overlaid"):
        lines.append(
            "The encoder overlays components, so transform does not keep them apart as z does."
        )
    fits = quality["fit"] >= _FITS or metric == "linf"
    if not fits:
        lines.append(
            f"The graph does not fit dim={dim}, which holds {quality['fit']:.0%} of its spread. "
            "Raise dim for truer distances."
        )
    if quality["folded"] > _FOLDED:
        remedy = " A closed shape needs a larger dim; else try more steps." if fits else ""
        if quality["recall"] < _WEAK * quality.get("layout_recall", 0):
            remedy = " That comes from the encoder: try method='coordinates'."
        lines.append(
            f"The embedding is folded: {quality['folded']:.0%} of the nodes lie beside a distant "
            f"part of the graph.{remedy}"
        )
    return lines
