"""The graph geometry-preserving autoencoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, mse_loss
from torch_geometric.nn.inits import reset

from pyg_ggae import _checks
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.rows import require_batch_features
from pyg_ggae.typing import BatchLike

# The spread at which a decoder with default initial weights works in its nonlinear range, and a
# weight that is enough to hold it, since no other term minds the scale.
_SIZE, _SIZE_WEIGHT = 2.0, 0.05


class GGAE(Reporting):
    """An autoencoder trained on reconstruction + α·geometry: Eq. 11 of Lim et al. (2024).

    With the paper's estimators, reconstruction is the mean squared error, as in its experiments.
    With ours the loss is free of units: that error is divided by the variance of the features, and
    0.05·ln²(std z / 2) is added, since nothing else would keep ``z`` at a size fit for a decoder.
    With ``metric="cosine"`` it is 1 − the cosine between the decoded rows and the given ones.

    Args:
        encoder: Any module, a GNN included, that gives one row per node.
        decoder: A module that maps those rows back to features.
        geometry: The loss for the graph. By default it reads batches made with ``AddGeodesics``.
        alpha: α. Raise it for a truer geometry, lower it for a better reconstruction.

    Example:
        ```python
        model = GGAE(encoder, decoder, GeometryPreservingLoss(data))
        loss = model.loss(model.encode(batch.x), batch.x, batch)
        ```
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        geometry: GeometryPreservingLoss | None = None,
        *,
        alpha: float = 1.0,
    ) -> None:
        super().__init__()
        if not isinstance(geometry, GeometryPreservingLoss | None):
            raise TypeError(
                f"geometry must be a GeometryPreservingLoss, not {type(geometry).__name__}. "
                "Pass GeometryPreservingLoss(data)."
            )
        self.encoder, self.decoder = encoder, decoder
        self.geometry = GeometryPreservingLoss() if geometry is None else geometry
        self.alpha = _checks.positive("alpha", alpha, or_zero=True)

    def reset_parameters(self) -> None:
        reset(self.encoder)
        reset(self.decoder)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """The same as ``encode``."""
        return self.encode(*args, **kwargs)

    def encode(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.encoder(*args, **kwargs)

    def decode(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.decoder(*args, **kwargs)

    def recon_loss(
        self, z: Tensor, x: Tensor, batch: BatchLike | None = None, **decoder_args: Any
    ) -> Tensor:
        """The error with which the codes ``z`` rebuild the features ``x``.

        It is the mean squared error, or in the cosine form the mean of 1 − cos. ``batch`` is as for
        the geometry loss, and only the rows that it reads are scored.
        """
        _, decoded, x = self._scored_rows(z, x, batch, decoder_args)
        return self._error(decoded, x)

    def loss(
        self, z: Tensor, x: Tensor, batch: BatchLike | None = None, **decoder_args: Any
    ) -> Tensor:
        """The training loss. The arguments are those of ``recon_loss``."""
        geometry = self.geometry(z, batch)
        z, decoded, x = self._scored_rows(z, x, batch, decoder_args)
        error = self._report("recon", self._error(decoded, x))
        if not self.geometry.scale_free or self.geometry.metric == "cosine":
            return error + self.alpha * geometry
        shifted = x.detach() - x[:1].detach()  # exactly 0 for constant features
        variance = mse_loss(shifted, shifted.mean(0).expand_as(x))  # var(0) is far slower
        size = 0.5 * ((z - z.mean(0)).square().mean() / _SIZE**2 + 1e-12).log()
        error = error / torch.where(variance > 0, variance, 1.0)
        return error + self.alpha * geometry + _SIZE_WEIGHT * size.square()

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"

    def _error(self, decoded: Tensor, x: Tensor) -> Tensor:
        if self.geometry.metric != "cosine":
            return mse_loss(decoded, x)
        return 1 - cosine_similarity(decoded.flatten(1), x.flatten(1)).mean()

    def _scored_rows(
        self, z: Tensor, x: Tensor, batch: BatchLike | None, decoder_args: dict[str, Any]
    ) -> list[Tensor]:
        """Those of the codes, of what they decode to and of the features, in full precision."""
        table = self.geometry.geodesics
        require_batch_features(x, len(z), batch, None if table is None else table.node_type)
        decoded, x = self.decode(z, **decoder_args)[: len(z)], x[: len(z)]
        require_same_shape(decoded, x)
        rows = self.geometry.rows(z, batch)
        assert not isinstance(rows, dict)
        dtype = torch.promote_types(torch.promote_types(z.dtype, torch.float32), x.dtype)
        return [part[rows].to(dtype) for part in (z, decoded, x)]


def require_same_shape(decoded: Tensor, x: Tensor) -> None:
    if decoded.shape != x.shape:
        raise ValueError(
            f"The decoder returned shape {list(decoded.shape)} for features of shape "
            f"{list(x.shape)}. Give it the shape of x."
        )
