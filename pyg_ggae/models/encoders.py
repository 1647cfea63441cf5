"""The encoders that ``embed`` uses when it is given none."""

import torch
from torch import Tensor, nn

_WIDTH = 128


class FeatureEncoder(nn.Module):
    """Standardises features and passes them through three hidden layers of 128 GELU units."""

    mean: Tensor
    spread: Tensor

    def __init__(self, num_features: int, dim: int) -> None:
        super().__init__()
        width = max(_WIDTH, 2 * dim)
        self.register_buffer("mean", torch.zeros(num_features, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(num_features, dtype=torch.float64))
        layers: list[nn.Module] = []
        for inputs in (num_features, width, width):
            layers += [nn.Linear(inputs, width, dtype=torch.float32), nn.GELU()]
        # The loss ignores shifts, so a last bias would only wander with rounding errors.
        self.layers = nn.Sequential(*layers, nn.Linear(width, dim, False, dtype=torch.float32))

    def standardize_to(self, x: Tensor) -> None:
        """Takes the mean and the spread of each feature from ``x``."""
        x = x.detach().reshape(len(x), -1)
        spread, mean = torch.std_mean(x if x.dtype == torch.float64 else x.float(), 0, correction=0)
        # A feature that barely varies, such as a corner pixel, must not be blown up.
        floor = spread[spread > 0].median().nan_to_num(1.0) / 2
        self.mean.copy_(mean)
        self.spread.copy_(spread.maximum(floor))

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(len(x), x.shape[1:].numel())
        if x.size(1) != len(self.mean):
            raise ValueError(f"Expected {len(self.mean)} features per point, not {x.size(1)}.")
        x = x if x.dtype == torch.float64 else x.float()
        return self.layers(((x - self.mean.to(x.dtype)) / self.spread.to(x.dtype)).float())
