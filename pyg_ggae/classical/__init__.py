"""Five classical embeddings, with scikit-learn's conventions. They need the ``classical`` extra."""

from pyg_ggae._checks import needs

with needs("classical"):
    from pyg_ggae.classical.cda import CurvilinearDistanceAnalysis
    from pyg_ggae.classical.isomap import Isomap
    from pyg_ggae.classical.kernel_pca import KernelPCA
    from pyg_ggae.classical.sammon import GeodesicNLM
    from pyg_ggae.classical.sde import SemidefiniteEmbedding

__all__ = [
    "CurvilinearDistanceAnalysis",
    "GeodesicNLM",
    "Isomap",
    "KernelPCA",
    "SemidefiniteEmbedding",
]
