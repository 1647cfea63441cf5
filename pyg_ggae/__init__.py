"""Geometry-preserving embeddings for PyTorch Geometric."""

from pyg_ggae import datasets, layout, metrics, models, plot, transforms
from pyg_ggae.embedding.embed import embed
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.reading.edge_list import from_edge_list
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.links.predict import predict_links
from pyg_ggae.links.result import Links
from pyg_ggae.loader.loader import GeodesicLoader
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.models.ggae import GGAE
from pyg_ggae.training.fit import fit

__version__ = "0.3.0"
__all__ = [
    "GGAE",
    "Embedding",
    "GeodesicLoader",
    "Geodesics",
    "GeometryPreservingLoss",
    "Links",
    "datasets",
    "embed",
    "fit",
    "from_edge_list",
    "layout",
    "metrics",
    "models",
    "plot",
    "predict_links",
    "transforms",
]
