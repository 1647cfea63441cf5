from pyg_ggae.graph.geodesics import Geodesics
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loader.loader import GeodesicLoader
