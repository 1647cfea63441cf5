"""A quick verdict on an embedding, from a sample of its nodes."""

import numpy as np
from torch import Tensor

from pyg_ggae.graph.clean import Graph
from pyg_ggae.graph.landmarks import Scaling
from pyg_ggae.graph.sampled import Rows, few_sources, reached
from pyg_ggae.metrics import nearest_in_map, rank_correlation

_FOLDED, _FITS = 0.1, 0.8


def measure(z: Tensor, graph: Graph) -> dict[str, float]:
    rows = Rows(z, graph, few_sources(graph.num_nodes))
    hits, folds, pairs, between = [], [], [], []
    for i, true, latent in rows:
        between.append(true[rows.sources])
        found, limit = nearest_in_map(i, true, latent, 10)
        if len(found):
            some = reached(i, true, 1000)
            pairs.append(np.stack([true[some], latent[some]]))
            hits.append(np.mean(found <= limit))
            distant = max(4 * limit, true[some].mean() / 3)
            folds.append(((found > distant) & np.isfinite(found)).any())
    return {
        "recall": float(np.mean(hits)),
        "spearman": rank_correlation(np.hstack(pairs)),
        "folded": float(np.mean(folds)),
        "fit": _fit(np.array(between), graph.component[graph.place[rows.sources]], z.size(1)),
    }


def _fit(between: np.ndarray, component: np.ndarray, dim: int) -> float:
    held = whole = 0.0
    for part in np.unique(component):
        member = component == part
        spectrum = Scaling(between[member][:, member] ** 2, dim).spectrum
        # Axes below the most negative one are no more than the paths' failure to be straight.
        spectrum = spectrum * (spectrum > -spectrum[-1])
        held, whole = held + spectrum[:dim].sum(), whole + spectrum.sum()
    return float(held / whole) if whole else 1.0


def describe(quality: dict[str, float], dim: int) -> list[str]:
    if not quality:
        return []
    lines = [
        f"near: {quality['recall']:.0%} of a node's ten nearest are right (recall)",
        f"far:  distances follow the paths with Spearman {quality['spearman']:.3f}",
    ]
    if quality["fit"] < _FITS:
        lines.append(
            f"The graph does not fit dim={dim}, which holds {quality['fit']:.0%} of its spread. "
            "Raise dim for truer distances."
        )
    if quality["folded"] > _FOLDED:
        remedy = (
            ""
            if quality["fit"] < _FITS
            else " A closed shape needs a larger dim; else try more steps."
        )
        lines.append(
            f"The map is folded: {quality['folded']:.0%} of the nodes lie beside a distant part "
            f"of the graph.{remedy}"
        )
    return lines
