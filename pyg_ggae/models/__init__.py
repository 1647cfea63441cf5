"""The geometry-preserving autoencoder, and a model of how its embeddings move."""

from pyg_ggae.models.dynamics import LatentDynamics
from pyg_ggae.models.ggae import GGAE

__all__ = ["GGAE", "LatentDynamics"]
