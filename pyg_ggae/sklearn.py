"""``embed`` as a scikit-learn transformer. It needs the ``classical`` extra."""

from typing import Any, Self

import numpy as np

from pyg_ggae._checks import needs
from pyg_ggae.embedding.embed import embed
from pyg_ggae.transforms import KNNGraph
from pyg_ggae.typing import MatrixLike

with needs("classical"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

__all__ = ["GeodesicEmbedding"]


class GeodesicEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Joins each point to its nearest, and embeds that graph.

    Args:
        n_components: The ``dim`` of ``embed``.
        n_neighbors: The ``k`` of ``KNNGraph``.
        preserve: As for ``embed``.
        metric: How the input is measured, as for ``KNNGraph``: ``"euclidean"`` or ``"cosine"``.
        output_metric: How the embedding is measured, as the ``metric`` of ``embed``.
        random_state: A number, a ``RandomState``, or ``None`` for another result each time.

    Attributes:
        embedding_: The ``[N, n_components]`` embedding of the fitted points.
        result_: The ``Embedding``, with its printout, its plot and its queries.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        preserve: str | None = None,
        metric: str = "euclidean",
        output_metric: str = "l2",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components, self.n_neighbors = n_components, n_neighbors
        self.metric, self.output_metric = metric, output_metric
        self.preserve, self.random_state = preserve, random_state

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Embeds the ``[N, D]`` points ``X``, which may be sparse."""
        points = validate_data(self, X, accept_sparse="csr", ensure_min_samples=2)
        if self.metric in ("l2", "linf"):
            raise ValueError(f"metric= is the input's. Pass output_metric={self.metric!r} instead.")
        self.result_ = embed(
            KNNGraph(self.n_neighbors, metric=self.metric, drop_short_cuts=True)(points),
            self.n_components,
            preserve=self.preserve,
            metric=self.output_metric,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            progress=False,
        )
        self.embedding_, self._n_features_out = self.result_.z.numpy(), self.n_components
        return self

    def fit_transform(self, X: MatrixLike, y: object = None) -> np.ndarray:
        return self.fit(X).embedding_.copy()

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Places new points among the fitted ones."""
        check_is_fitted(self, "result_")
        points = validate_data(self, X, accept_sparse="csr", reset=False)
        return self.result_.transform(points).numpy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags
