"""The graph geometry-preserving autoencoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, mse_loss
from torch_geometric.nn.inits import reset

from pyg_ggae import _checks, _migrations
from pyg_ggae.loss.guard import padding_of
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.reporting import Reporting
from pyg_ggae.loss.rows import Selection, require_batch_features
from pyg_ggae.typing import BatchLike

_SIZE = 2.0  # the spread at which a decoder with default initial weights is in its nonlinear range
# An untrained decoder is wrong by about 1, so its relative error pulls on z with a force of its
# size / the features' variance. Below this variance the decoder's input shrinks too, to bound that.
_SMALL_VARIANCE = 0.04
_RECENCY = 20  # the t-th batch has a share of about this / t in the running moments of z
_WIDEST = 2**13  # of z. The running mean has one shape from the start, as averaging models needs.


class GGAE(Reporting):
    """An autoencoder trained on reconstruction + α·geometry: Eq. 11 of Lim et al. (2024).

    With the paper's estimators, reconstruction is the mean squared error, as in its experiments.
    With ours that error is divided by the variance of the features, so the loss is free of units.
    Nothing then holds ``z`` at any size, so ``decode`` standardises it for the decoder, by a mean
    and a spread that ``loss`` follows in training and the ``state_dict`` keeps.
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

    code_mean: Tensor
    code_variance: Tensor
    num_batches: Tensor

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
        self._start_moments()

    def reset_parameters(self) -> None:
        reset(self.encoder)
        reset(self.decoder)
        self._start_moments()

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """The same as ``encode``."""
        return self.encode(*args, **kwargs)

    def encode(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.encoder(*args, **kwargs)

    def decode(self, z: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return self.decoder(_standardised(z, *self._moments(z)), *args, **kwargs)

    def recon_loss(
        self, z: Tensor, x: Tensor, batch: BatchLike | None = None, **decoder_args: Any
    ) -> Tensor:
        """The error with which ``z`` rebuilds the features ``x``.

        It is the mean squared error, or in the cosine form the mean of 1 − cos. ``batch`` is as for
        the geometry loss, and only the rows that it reads are scored.
        """
        rows, wanted, share = self._scored(z, x, batch)
        return self._error(self.decode(z, **decoder_args), x[: len(z)], rows, wanted, share)

    def loss(
        self, z: Tensor, x: Tensor, batch: BatchLike | None = None, **decoder_args: Any
    ) -> Tensor:
        """The training loss. The arguments are those of ``recon_loss``."""
        geometry = self.geometry(z, batch)
        rows, wanted, share = self._scored(z, x, batch)
        moments, variance = self._moments(z), None
        if self.geometry.scale_free and not self.geometry.form.is_by_angle:
            shifted = wanted.detach() - wanted[:1].detach()  # exactly 0 for constant features
            variance = _mean((shifted - _mean(shifted, share)).square_(), share).mean()
            variance = torch.where(variance > 0, variance, 1.0)
            if self.training and torch.is_grad_enabled() and len(wanted):
                moments = self._updated_moments(z[rows], share, variance)
        decoded = self.decoder(_standardised(z, *moments), **decoder_args)
        error = self._report("recon", self._error(decoded, x[: len(z)], rows, wanted, share))
        return (error if variance is None else error / variance) + self.alpha * geometry

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"

    def _scored(
        self, z: Tensor, x: Tensor, batch: BatchLike | None
    ) -> tuple[Selection, Tensor, Tensor | None]:
        """The rows that the geometry loss reads, and their features in full precision.

        If some are padding, the third result is each row's share in a mean.
        """
        table = self.geometry.geodesics
        require_batch_features(x, len(z), batch, None if table is None else table.node_type)
        rows = self.geometry.rows(z, batch)
        assert not isinstance(rows, dict)
        dtype = torch.promote_types(torch.promote_types(z.dtype, torch.float32), x.dtype)
        wanted, share = x[: len(z)][rows].to(dtype), None
        if (is_padding := padding_of(batch)) is not None:
            counts = (~is_padding[: len(wanted)]).to(wanted)
            share = counts / counts.sum()
        return rows, wanted, share

    def _error(
        self, decoded: Tensor, x: Tensor, rows: Selection, wanted: Tensor, share: Tensor | None
    ) -> Tensor:
        require_same_shape(decoded[: len(x)], x)
        decoded = decoded[: len(x)][rows].to(wanted.dtype)
        if self.geometry.form.is_by_angle:
            return 1 - _mean(cosine_similarity(decoded.flatten(1), wanted.flatten(1)), share)
        if share is None:
            return mse_loss(decoded, wanted)
        return _mean((decoded - wanted).square(), share).mean()

    def _moments(self, z: Tensor) -> tuple[Tensor, Tensor]:
        if z.size(-1) > _WIDEST:
            raise ValueError(f"A GGAE's z may have {_WIDEST} columns, not {z.size(-1)}. Narrow it.")
        return self.code_mean[: z.size(-1)], self.code_variance

    def _updated_moments(
        self, z: Tensor, share: Tensor | None, feature_variance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The running mean and variance with this batch counted in, as a function of ``z``.

        Each batch counts less than the one before, so the frame settles, and it spans the whole
        graph even if a batch is one region of it.
        """
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        old_mean, old_variance = self._moments(z)
        rate = _RECENCY / (_RECENCY + self.num_batches.to(z))
        mean = old_mean.to(z, copy=True).lerp(_mean(z, share), rate)
        shrink = (_SMALL_VARIANCE / feature_variance).clamp(1, 1e6).to(z)
        spread = _mean((z - mean).square(), share).mean() * shrink**2
        variance = old_variance.to(z, copy=True).lerp(spread, rate)
        is_finite = variance.to(old_variance).isfinite()  # half precision overflows now and then
        for old, new in ((old_mean, mean), (old_variance, variance)):
            old.copy_(new.detach().to(old).where(is_finite, old))
        self.num_batches.add_(1)
        return mean, variance

    def _start_moments(self) -> None:
        """Until the first batch, the decoder gets ``z`` as it is."""
        self.register_buffer("code_mean", torch.zeros(_WIDEST))
        self.register_buffer("code_variance", torch.tensor(_SIZE**2))
        self.register_buffer("num_batches", torch.tensor(0))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        _migrations.add_code_moments(state, prefix, _WIDEST)
        super()._load_from_state_dict(state, prefix, *args)


def _mean(rows: Tensor, share: Tensor | None) -> Tensor:
    return rows.mean(0) if share is None else (rows.movedim(0, -1) * share.to(rows)).sum(-1)


def _standardised(z: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    factor = _SIZE * torch.where(variance > 0, variance, 1.0).rsqrt()
    return ((z - mean.to(z.device)) * factor.to(z.device)).to(z.dtype)


def require_same_shape(decoded: Tensor, x: Tensor) -> None:
    if decoded.shape != x.shape:
        raise ValueError(
            f"The decoder returned shape {list(decoded.shape)} for features of shape "
            f"{list(x.shape)}. Give it the shape of x."
        )
