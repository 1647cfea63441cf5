"""Models built on the geometry-preserving loss."""

from pyg_ggae.models.ggae import GGAE

__all__ = ["GGAE"]
