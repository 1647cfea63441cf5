"""Embeddings without an encoder: what ``embed`` lays out, and targets for the loss."""

from pyg_ggae.layout.free import coordinates
from pyg_ggae.layout.realization import planar

__all__ = ["coordinates", "planar"]
