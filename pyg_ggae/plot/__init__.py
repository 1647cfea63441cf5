"""Pictures of embeddings. Each returns matplotlib axes, and needs the ``plot`` extra."""

from pyg_ggae.plot.charts import distances, spectrum
from pyg_ggae.plot.distortion import local_metric, worst_pairs
from pyg_ggae.plot.scatter import embedding

__all__ = ["distances", "embedding", "local_metric", "spectrum", "worst_pairs"]
