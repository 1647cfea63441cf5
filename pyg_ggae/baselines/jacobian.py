"""Autoencoders that shape the decoder's Jacobian. They assume a decoder without batch norm."""

import torch
from torch import Tensor, nn
from torch.func import jvp, vjp, vmap

from pyg_ggae._devices import beside_mps
from pyg_ggae.baselines.plain import Regularized
from pyg_ggae.typing import BatchLike

_EXACT_WIDTH = 3  # of z; the exact metric takes a pass through the decoder for each axis


def pullback_metric(decoder: nn.Module, z: Tensor) -> Tensor:
    """``[b, n, n]`` G = JᵀJ of the decoder at each row of ``z``, differentiable throughout."""
    axes = torch.eye(z.size(1), dtype=z.dtype, device=z.device)
    z, tangents = z.contiguous(), axes[:, None].repeat(1, len(z), 1)
    columns = vmap(lambda t: jvp(decoder, (z,), (t,))[1], randomness="same")(tangents)
    transposed = columns.flatten(2).transpose(0, 1)
    return transposed @ transposed.mT


def metric_eigenvalues(decoder: nn.Module, z: Tensor) -> Tensor:
    return beside_mps(torch.linalg.eigvalsh, pullback_metric(decoder, z))


class IRAE(Regularized):
    """Lee, Yoon, Son and Park (2022): the decoder should be an isometry up to one scale.

    The penalty is E tr G² / (E tr G)² at points mixed between the rows of z: exact up to n = 3,
    and from one random probe per point beyond.
    """

    def __init__(self, encoder: nn.Module, decoder: nn.Module, *, weight: float = 0.1) -> None:
        super().__init__(encoder, decoder, weight)

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        share = z.new_empty(len(z), 1).uniform_(-0.2, 1.2)
        mixed = share * z + (1 - share) * z[torch.randperm(len(z))]
        if z.size(1) <= _EXACT_WIDTH:
            metric = pullback_metric(self.decoder, mixed)
            trace, square = metric.diagonal(dim1=1, dim2=2).sum(), metric.square().sum()
        else:
            pushed = jvp(self.decoder, (mixed,), (torch.randn_like(mixed),))[1]
            pulled = vjp(self.decoder, mixed)[1](pushed)[0]
            trace, square = pushed.square().sum(), pulled.square().sum()
        return len(z) * square / trace.square().clamp(min=1e-30)


class GeomAE(Regularized):
    """Nazari, Damrich and Hamprecht (2023): the variance of log det G, so volumes change evenly."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module, *, weight: float = 0.1) -> None:
        super().__init__(encoder, decoder, weight)

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        values = metric_eigenvalues(self.decoder, z).clamp(min=0)
        floor = 1e-6 * values.detach().mean() + 1e-30  # keeps a singular G finite
        return (values + floor).log().sum(1).var(correction=int(len(z) > 1))
