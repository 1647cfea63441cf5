"""The global term of ``preserve="neighbors"``: far distances should rise with the target's. Ours.

Unlike Procrustes, it reads all of the target's axes however few ``z`` has, and does not mind which
way round two clusters lie. So it costs fewer neighbours for the same order of far distances.
"""

import torch
from torch import Tensor

from pyg_ggae.graph.table.induced import is_pair
from pyg_ggae.loss.numerics import divide, extent
from pyg_ggae.loss.ops.differences import pair_distances
from pyg_ggae.loss.ops.negatives import random_others
from pyg_ggae.loss.step import Step

_PAIRS = 8  # drawn for each row


def decorrelation(step: Step) -> Tensor:
    """1 − Pearson's correlation of the two distances, over random pairs within components."""
    coordinates, frame, *_ = step.target
    others = random_others(step.block.index[:, :0], step.groups(frame), step.draw, _PAIRS)
    valid = is_pair(others)
    distances = [
        pair_distances(rows / extent(rows), others, "l2") for rows in (step.z, coordinates)
    ]
    latent, wanted = (valid * (d - divide(d.sum(), valid.sum().to(d))) for d in distances)
    norm = torch.linalg.vector_norm(wanted)
    correlation = divide((latent * wanted).sum(), torch.linalg.vector_norm(latent) * norm)
    # Pairs that are all equally far, but for rounding, have no order to keep.
    has_order = norm > 1e-4 * torch.linalg.vector_norm(distances[1])
    return (1 - correlation) * (has_order & step.has_pairs)
