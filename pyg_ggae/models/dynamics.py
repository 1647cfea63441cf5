"""A recurrent model of how embeddings move, for a frozen autoencoder."""

import torch
from torch import Tensor, nn

from pyg_ggae import _checks


class LatentDynamics(nn.Module):
    """Predicts a sequence's next rows of ``z`` with a GRU, as in Section 5.3 of Lim et al. (2024).

    Args:
        codes: ``[sequences, frames, n]`` training codes. They set the width, and one common scale,
            so that autoencoders with codes of different sizes compete on equal terms.
        hidden: The number of units in each layer.

    Example:
        ```python
        dynamics = LatentDynamics(codes)
        loss = dynamics.loss(codes)
        future = autoencoder.decode(dynamics.predict(codes[:, :2]).flatten(0, 1))
        ```
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, codes: Tensor, hidden: int = 200) -> None:
        super().__init__()
        flat = _sequences(codes, 2).detach().flatten(0, 1)
        spread = flat.var(0).mean().sqrt()
        self.register_buffer("mean", flat.mean(0))
        self.register_buffer("spread", torch.where(spread > 0, spread, 1.0))
        width = flat.size(1)
        self.read = nn.Sequential(nn.Linear(width, hidden), nn.ReLU())
        self.memory = nn.GRU(hidden, hidden, batch_first=True)
        self.write = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, codes: Tensor) -> Tensor:
        """For each frame of ``[sequences, frames, n]`` codes, the prediction of the next."""
        standard = (_sequences(codes, 1) - self.mean) / self.spread
        # The first state is one update from a zero code.
        states, _ = self.memory(self.read(nn.functional.pad(standard, (0, 0, 1, 0))))
        return self.mean + self.spread * self.write(states[:, 1:])

    def loss(self, codes: Tensor) -> Tensor:
        """The one-step squared error, in units of the codes' variance. No gradient reaches them."""
        codes = _sequences(codes, 2).detach()
        return ((self(codes[:, :-1]) - codes[:, 1:]) / self.spread).square().mean()

    def predict(self, context: Tensor, frames: int = 10) -> Tensor:
        """The ``frames`` codes that follow ``context``. Two frames of it show a velocity."""
        for _ in range(_checks.count("frames", frames)):
            context = torch.cat([context, self(context)[:, -1:]], dim=1)
        return context[:, -frames:]


def _sequences(codes: Tensor, frames: int) -> Tensor:
    if codes.dim() != 3 or codes.size(1) < frames:
        raise ValueError(
            f"Expected codes of shape [sequences, frames, n] with {frames} or more frames, not "
            f"{list(codes.shape)}. Reshape them with z.view(sequences, frames, -1)."
        )
    return codes
