"""How well an embedding keeps a graph's geometry, in float64."""

from pyg_ggae.metrics.scores import distortion, evaluate, recall, strict_recall

__all__ = ["distortion", "evaluate", "recall", "strict_recall"]
