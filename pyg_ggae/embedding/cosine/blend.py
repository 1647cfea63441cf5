"""Unit vectors that hold all of a graph's inputs, so that a classifier can weigh them.

Blocks of columns are joined, and their widest axes kept. A classifier with few labels follows the
widest directions, so no column of features may be much wider than those from the edges: a few
useless features would outweigh them. Many useful ones still add up.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyg_ggae._linalg import leading_span, widest_axes
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import Averages, propagate, unit_rows_
from pyg_ggae.graph.table.spacing import NEIGHBORS

FREE_WIDTH = 128  # the most axes of the free vectors
# The agreement at which the encoder is half trusted. Noise, ids and one-hot degrees reach up to
# 0.15, and the words of papers over 0.3.
_HALF_TRUST = 0.2
# The weights of the free vectors and of the own features, with no trust and with full trust.
_EDGES, _OWN = (0.8, 0.25), (1.2, 0.7)
_AROUND, _HOPS = 0.2, 3  # the weight of the features' mean at each hop
# The spread that a column nears but never reaches.
_OWN_CAP, _AROUND_CAP, _DEGREE_CAP = 0.08, 0.04, 0.08
_CLOSURE = 3.0  # the weight, beside the log degree, of how alike a node and its neighbours lie
_OWN_WIDTH, _AROUND_WIDTH = 256, 64  # principal components
_FEW_NODES = 700  # fewer fill fewer directions, so that each is wider, and own features may be too
_SAMPLED_ROWS, _SPARE_AXES, _POWER_ITERATIONS = 6000, 48, 3


def blend(
    table: Geodesics, averages: Averages, output: Tensor, free: Tensor, components: Tensor
) -> tuple[Tensor, dict[str, float]]:
    """The unit vectors, and the figures that say what went into them.

    ``output`` holds an encoder's unit rows, and sets the width. ``free`` are the vectors from the
    edges alone, and ``components`` those of the features. Only nodes with edges set any scale.
    """
    joined, dim = table.has_edges.cpu(), output.size(1)
    nodes = joined.nonzero().flatten()
    some = nodes[np.random.default_rng(0).permutation(len(nodes))[:_SAMPLED_ROWS]]

    def block(rows: Tensor, weight: float, cap: float = np.inf) -> Tensor:
        rows = rows - rows[some].mean(0)
        spread = rows[some].square().mean(0).sqrt()
        factor = weight / (spread.norm() + 1e-4)  # constant rows must not grow to their rounding
        return rows.mul_(factor / (1 + (factor * spread / cap).square()).sqrt())

    def hops(rows: Tensor, count: int) -> list[Tensor]:
        found = [pad(rows, (0, 0, 0, averages.num_nodes - len(rows)))]
        for _ in range(count):
            found.append(averages.of_neighbors(found[-1]))
        return [part[: len(rows)] for part in found]

    agreement = _agreement(block(output, 1), table.index[some, :NEIGHBORS].cpu(), some)
    trust = 1 / (1 + (_HALF_TRUST / max(agreement, 0.02)) ** 4)
    around = hops(components[:, :_AROUND_WIDTH], _HOPS)[1:]
    degree = torch.from_numpy(np.log1p(averages.degree, dtype=np.float32))[:, None]
    closure = _CLOSURE * (free * hops(free, 1)[1]).sum(1, keepdim=True)
    degrees = torch.cat(hops(torch.cat([degree[: len(free)], closure], dim=1), 2), dim=1)
    own_cap = _OWN_CAP * (1 + _FEW_NODES / len(nodes))
    blocks = {
        "learned": block(propagate(averages.matrix, output), trust),
        "edges": block(free, float(np.interp(trust, (0, 1), _EDGES))),
        "own": block(components[:, :_OWN_WIDTH], float(np.interp(trust, (0, 1), _OWN)), own_cap),
        "around": torch.cat([block(rows, _AROUND, _AROUND_CAP) for rows in around], dim=1),
        "degree": block(degrees, 1, _DEGREE_CAP),
    }
    for name in ("edges", "around", "degree"):
        blocks[name][~joined] = 0

    sample = torch.cat([rows[some] for rows in blocks.values()], dim=1)
    gram = sample.T @ sample
    axes = leading_span(gram.matmul, len(gram), dim + _SPARE_AXES, _POWER_ITERATIONS)
    axes = axes @ widest_axes(sample @ axes)[:, :dim]
    parts = axes.split([rows.size(1) for rows in blocks.values()])
    z, figures = torch.zeros_like(output), {"agreement": agreement, "trust": trust}
    kept = sample @ axes
    for (name, rows), part in zip(blocks.items(), parts, strict=True):
        z.addmm_(rows, part)
        figures[f"share_{name}"] = float((rows[some] @ part * kept).sum() / kept.square().sum())
    return unit_rows_(z), figures


def _agreement(output: Tensor, nearest: Tensor, nodes: Tensor) -> float:
    """The mean product of the rows of ``nodes`` with those of their ``nearest``."""
    is_pair = nearest != nodes[:, None]
    products = torch.stack([(output[ids] * output[nodes]).sum(1) for ids in nearest.T], dim=1)
    return float(products[is_pair].mean())
