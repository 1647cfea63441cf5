"""The autoencoders that GGAE is compared with, written from their papers' equations.

All are used as ``GGAE`` is: ``model.loss(model.encode(x), x, batch)``, where ``batch`` is a vector
of node ids or a loader's batch. ``pyg_ggae.fit`` trains any of them, and ``GGAE`` too.
"""

from pyg_ggae.baselines.distance import SPAE, BiLipschitzAE, TopoAE
from pyg_ggae.baselines.grae import GRAE, phate
from pyg_ggae.baselines.jacobian import IRAE, GeomAE
from pyg_ggae.baselines.nrae import NRAE
from pyg_ggae.baselines.plain import AE, VAE

__all__ = [
    "AE",
    "GRAE",
    "IRAE",
    "NRAE",
    "SPAE",
    "VAE",
    "BiLipschitzAE",
    "GeomAE",
    "TopoAE",
    "phate",
]
