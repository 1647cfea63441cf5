"""The encoder that ``embed`` uses when it is given none."""

from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from pyg_ggae import _archive
from pyg_ggae.graph.reading.features import Features

_WIDTH = 128  # of a hidden layer; it is part of the format of saved embeddings
_SAMPLED_ROWS, _COLUMNS_AT_ONCE = 2048, 2048
# The correlation of a feature with its own ranks below which its tails are heavy. It is 0.98 for
# a normal distribution, 0.87 for an exponential one, and 1 for any with two values.
_EVEN = 0.8
# Quantiles of the distance from the origin, which are tried as the end of the linear part.
_KNEES = 0.02, 0.2, 0.6


class FeatureEncoder(nn.Module):
    """Brings features to one scale, for three hidden layers of 128 GELU units."""

    shift: Tensor

    def __init__(self, scaling: "FeatureScaling", dim: int) -> None:
        super().__init__()
        self.scaling, width = scaling, max(_WIDTH, 2 * dim)
        layers: list[nn.Module] = []
        for inputs in (len(scaling.used), width, width):
            layers += [nn.Linear(inputs, width, dtype=torch.float32), nn.GELU()]
        # The loss ignores shifts, so a last bias would only wander with rounding errors.
        self.layers = nn.Sequential(*layers, nn.Linear(width, dim, bias=False, dtype=torch.float32))
        self.register_buffer("shift", torch.zeros(dim, dtype=torch.float32))

    @classmethod
    def sized_for(cls, weights: dict[str, Tensor]) -> "FeatureEncoder":
        return cls(FeatureScaling.from_state(weights), len(weights["shift"]))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.scaling(x)) + self.shift

    @torch.no_grad()
    def move(self, rotation: Tensor, shift: Tensor) -> None:
        """Makes the output what it was, times ``rotation``, plus ``shift``."""
        weight = self.get_parameter(f"layers.{len(self.layers) - 1}.weight")
        weight.copy_(rotation.T.float() @ weight)
        self.shift.copy_(self.shift @ rotation.float() + shift)


class FeatureScaling(nn.Module):
    """Gives every feature a spread near 1, whatever its offset, unit and tails.

    A feature becomes u = (x − origin) / unit, or with heavy tails gain·asinh(u), which is linear
    near the origin and logarithmic beyond. The origin is a typical value, so zeros stay zeros in a
    sparse feature. Only the ``used`` columns are kept, so that empty ones cost nothing.
    """

    used: Tensor
    offset: Tensor  # taken off whole numbers first, which float64 would round
    origin: Tensor
    unit: Tensor
    gain: Tensor  # 0 for a feature that stays linear

    def __init__(self, num_features: int, used: Tensor) -> None:
        super().__init__()
        self._num_features = num_features
        self.register_buffer("num_features", torch.tensor(num_features))
        self.register_buffer("used", used)
        self.register_buffer("offset", torch.zeros_like(used))
        for name, value in (("origin", 0.0), ("unit", 1.0), ("gain", 0.0)):
            self.register_buffer(name, torch.full(used.shape, value, dtype=torch.float64))

    @classmethod
    def sized_for(cls, x: Features) -> Self:
        """One for all columns of ``x``, or if it is sparse for those that have an entry."""
        width = int(np.prod(x.shape[1:]))
        used = np.arange(width) if isinstance(x, Tensor) else np.union1d(x.indices, 0)
        return cls(width, torch.from_numpy(used).long())

    @classmethod
    def from_state(cls, state: dict[str, Tensor], prefix: str = "scaling.") -> Self:
        state = _archive.section(state, prefix)
        scaling = cls(int(state["num_features"]), state["used"])
        scaling.load_state_dict(state)
        return scaling

    def select(self, x: Features) -> Features:
        """The used columns of ``x``."""
        if isinstance(x, Tensor):
            x = x.flatten(1) if x.dim() > 1 else x[:, None]
        if x.shape[1] != self._num_features:
            raise ValueError(f"Expected {self._num_features} features per point, not {x.shape[1]}.")
        if len(self.used) == self._num_features:
            return x
        return x[
            :, self.used.to(x.device) if isinstance(x, Tensor) else self.used.numpy(force=True)
        ]

    def require_variation(self) -> None:
        if self.unit.isinf().all():
            raise ValueError(
                "This needs features that tell the nodes apart, but all rows of data.x are equal. "
                "Pass others as x=, or go by the edges: leave method= out, and call extend."
            )

    def forward(self, x: Tensor) -> Tensor:
        """``x`` has all columns, or only the used ones."""
        x = x if x.shape[1:] == self.used.shape else self.select(x)
        x = x - self.offset if x.dtype == torch.int64 else x.double() - self.offset
        return _squashed(x - self.origin, self.unit, self.gain)

    def of_all(self, x: Features) -> Features:
        """The same for a whole data set, which stays sparse if it is."""
        x = self.select(x)
        if isinstance(x, Tensor):
            return torch.cat([self(part.cpu()) for part in x.split(1 + 2**20 // len(self.unit))])
        moved = sparse_minus(x, self.origin + self.offset)
        column = torch.from_numpy(moved.indices).long()
        scaled = _squashed(torch.from_numpy(moved.data), self.unit[column], self.gain[column])
        moved.data = scaled.numpy()
        return moved

    def adapt_origin_to(self, x: Features) -> None:
        """Keeps the distances between the rows of ``x``, and lets float32 hold dense ones."""
        if isinstance(x, Tensor):
            typical = x[:: 1 + len(x) // _SAMPLED_ROWS].cpu()
            buffer = self.offset if x.dtype == torch.int64 else self.origin
            buffer.copy_(typical.to(buffer.dtype).median(0).values.flatten())

    def adapt_to(self, x: Features) -> None:
        """Chooses each feature's scaling from a sample of the rows of ``x``, and its extremes."""
        x = self.select(x)
        x = x.cpu() if isinstance(x, Tensor) else x.tocsc()
        if isinstance(x, Tensor) and x.dtype == torch.int64:
            self.offset.copy_(x[0])
            x = x - x[0]
        rows = np.random.default_rng(0).permutation(x.shape[0])[:_SAMPLED_ROWS]
        parts = []
        for start in range(0, x.shape[1], _COLUMNS_AT_ONCE):
            columns = x[:, start : start + _COLUMNS_AT_ONCE]
            if isinstance(columns, Tensor):
                some = torch.vstack([columns[rows], *columns.aminmax(dim=0)]).double().numpy()
            else:
                ends = (end.toarray().reshape(1, -1) for end in (columns.min(0), columns.max(0)))
                some = np.vstack([columns[rows].toarray(), *ends]).astype(np.float64)
            parts.append(_choose(np.ascontiguousarray(some.T)))
        origin, unit, gain, is_rare = (np.concatenate(part) for part in zip(*parts, strict=True))
        # A feature that seldom varies, such as a corner pixel, must not outweigh other rare ones.
        alike = is_rare & (gain == 0) & np.isfinite(unit)
        if alike.any():
            unit[alike] = np.maximum(unit[alike], np.quantile(unit[alike], 0.5, method="lower") / 2)
        for buffer, values in ((self.origin, origin), (self.unit, unit), (self.gain, gain)):
            buffer.copy_(torch.from_numpy(values))


def sparse_minus(x: "scipy.sparse.csr_array", row: Tensor) -> "scipy.sparse.csr_array":
    """``x`` with ``row`` taken off each of its rows. It stays sparse where ``row`` is 0."""
    ones = scipy.sparse.csr_array(np.ones((x.shape[0], 1)))
    return (x - ones @ scipy.sparse.csr_array(row[None].numpy())).tocsr()


def _squashed(moved: Tensor, unit: Tensor, gain: Tensor) -> Tensor:
    """In float32, since ONNX Runtime has no asinh for float64."""
    scaled, gain = (moved / unit).float().clamp(-1e30, 1e30), gain.float()
    return torch.where(gain > 0, gain * scaled.asinh(), scaled)


def _choose(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The origin, unit and gain of each row of ``values``, and whether it seldom varies."""
    values = np.sort(values)
    origin = values[:, values.shape[1] // 2].copy()
    moved = values - origin[:, None]
    is_rare = (moved == 0).mean(1) > 0.5
    unit, gain = moved.std(1), np.zeros(len(values))
    varies = np.flatnonzero(unit > 0)
    ranks = scipy.stats.rankdata(values[varies], axis=1)
    evenness = _correlation(moved[varies] / unit[varies, None], ranks)
    for at in np.flatnonzero(evenness < _EVEN):
        row, best = varies[at], evenness[at]
        for centre in (origin[row],) if is_rare[row] else (origin[row], *values[row, [0, -1]]):
            away = values[row] - centre
            knees = np.quantile(np.abs(away[away != 0]), _KNEES)
            squashed = np.arcsinh(away / knees[:, None])
            found = _correlation(squashed, ranks[at][None])
            if found.max() > best:
                best, chosen = found.max(), found.argmax()
                # The root mean square of a rare feature's other values keeps those near 1.
                size = np.sqrt(np.mean(squashed[chosen, away != 0] ** 2))
                origin[row], unit[row], gain[row] = centre, knees[chosen], 2 / size
    return origin, np.where(unit > 0, unit, np.inf), gain, is_rare


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (rows - rows.mean(1, keepdims=True) for rows in (first, second))
    return (first * second).sum(1) / np.sqrt((first**2).sum(1) * (second**2).sum(1))
