"""The encoder that ``embed(metric="cosine")`` uses when it is given none."""

from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from pyg_ggae._linalg import widest_axes
from pyg_ggae.graph.reading.features import Features, dense_rows
from pyg_ggae.models.feature_encoder import FeatureScaling, sparse_minus

_WIDTH = 512  # the most principal components, and the hidden units; it is part of the file format
_SAMPLED_ROWS, _ROWS_FOR_MEDIAN = 8192, 255
_POWER_ITERATIONS = 3
# With all 512 components. Fewer are less redundant, and get less noise in proportion.
_DROPOUT, _NOISE_VARIANCE = 0.4, 0.5
_DETAIL = 0.08  # the spread of a principal component beside the layers' output, which has length 1


class CosineEncoder(nn.Module):
    """An MLP on the features' principal components, whose output keeps a little of each of those.

    The MLP learns what neighbours have in common, which predicts classes. The components add what
    tells a node from others of its class, which predicts links.
    """

    centre: Tensor  # the mean of the layers' output
    whitening: Tensor  # the factor on each principal component
    axes: Tensor  # from the two together to the output

    def __init__(self, components: "PrincipalComponents", dim: int) -> None:
        super().__init__()
        self.components = components
        width = self.components.width
        self.layers = nn.Sequential(
            _Noise(width / _WIDTH), nn.Linear(width, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, dim)
        ).float()
        shapes = {"centre": [dim], "whitening": [width], "axes": [dim + width, dim]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float32))

    @classmethod
    def sized_for(cls, weights: dict[str, Tensor]) -> "CosineEncoder":
        scaling = FeatureScaling.from_state(weights, "components.scaling.")
        return cls(PrincipalComponents(scaling), len(weights["centre"])).eval()

    @property
    def scaling(self) -> FeatureScaling:
        return self.components.scaling

    def forward(self, x: Tensor) -> Tensor:
        return self.from_components(self.components(x))

    def from_components(self, components: Tensor) -> Tensor:
        return self._joined(components) @ self.axes

    @torch.no_grad()
    def adapt_output_to(self, components: Tensor) -> None:
        """After training, makes the output the widest axes of the layers' output and the detail."""
        components = components[_sample(components, None)]
        self.centre.copy_(self.layers(components).mean(0))
        spread = components.std(0)
        # A component that hardly varies holds rounding errors alone.
        self.whitening.copy_(_DETAIL / spread.clamp(min=0.01 * float(spread.max()) + 1e-12))
        self.axes.copy_(widest_axes(self._joined(components))[:, : len(self.centre)])

    def _joined(self, components: Tensor) -> Tensor:
        learned = normalize(self.layers(components) - self.centre)
        return torch.cat([learned, components * self.whitening], dim=1)


class PrincipalComponents(nn.Module):
    """Up to 512 principal components of any kind of features, with a mean square of 1.

    A feature becomes asinh((x − its median) / its typical distance from the median), and counts
    more the rarer it is, as in TF-IDF. Each row is then brought to about unit length.
    """

    axes: Tensor
    mean: Tensor

    def __init__(self, scaling: FeatureScaling) -> None:
        super().__init__()
        num_features = len(scaling.used)
        self.scaling, self.width = scaling, min(num_features, _WIDTH)
        self.register_buffer("axes", torch.zeros(num_features, self.width, dtype=torch.float32))
        self.register_buffer("mean", torch.zeros(self.width, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return _bounded(self.scaling(x)) @ self.axes - self.mean

    def of_all(self, x: Features) -> Tensor:
        """The same for a whole data set, which is not made dense if it is sparse."""
        starts = range(0, x.shape[0], _SAMPLED_ROWS)
        parts = [self._rows(x[start : start + _SAMPLED_ROWS]) @ self.axes for start in starts]
        return torch.cat(parts).sub_(self.mean)

    @classmethod
    def sized_for(cls, x: Features, mask: Tensor | None) -> Self:
        return cls(FeatureScaling.sized_for(x[_sample(x, mask)]))

    def adapt_to(self, x: Features, mask: Tensor | None) -> Self:
        """Finds the scaling and the axes from a sample of the rows that ``mask`` marks."""
        x = x[_sample(x, mask)]
        self._adapt_scaling_to(self.scaling.select(x))
        rows, axes = self._rows(x), torch.randn_like(self.axes)
        for _ in range(_POWER_ITERATIONS):
            found = rows @ axes
            axes = torch.linalg.qr(rows.t() @ (found - found.mean(0))).Q
        found = rows @ axes
        centred = found - found.mean(0)
        turn = widest_axes(centred) / centred.square().mean().sqrt().clamp(min=1e-12)
        self.axes.copy_(axes @ turn)
        self.mean.copy_(found.mean(0) @ turn)
        return self

    def _adapt_scaling_to(self, x: Features) -> None:
        size, width = x.shape[0], len(self.axes)
        some = dense_rows(x, slice(_ROWS_FOR_MEDIAN)).cpu().double().reshape(-1, width)
        origin = some.median(0).values
        if isinstance(x, Tensor):
            moved = scipy.sparse.coo_array((x.cpu().double().reshape(size, width) - origin).numpy())
        else:
            moved = sparse_minus(x, origin).tocoo()
        count = np.bincount(moved.col, minlength=width)
        # A geometric mean, which a few huge values hardly move.
        unit = np.exp(np.bincount(moved.col, np.log(abs(moved.data)), width) / count.clip(min=1))
        rarity = 1 + np.log((1 + size) / (1 + count))
        self.scaling.origin.copy_(origin)
        self.scaling.unit.copy_(torch.from_numpy(np.where(count > 0, unit, np.inf)))
        self.scaling.gain.copy_(torch.from_numpy(np.sqrt(rarity)))

    def _rows(self, x: Features) -> Tensor:
        """The scaled rows, as a sparse tensor if they are sparse."""
        scaled = self.scaling.of_all(x)
        if isinstance(scaled, Tensor):
            return _bounded(scaled)
        entries = scaled.tocoo()
        index = torch.from_numpy(np.stack([entries.row, entries.col]))
        return _bounded(
            torch.sparse_coo_tensor(index, entries.data, scaled.shape, check_invariants=False)
        )


def _sample(x: Features, mask: Tensor | None) -> np.ndarray:
    rows = np.arange(x.shape[0]) if mask is None else np.flatnonzero(mask)
    return np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS]


def _bounded(rows: Tensor) -> Tensor:
    """Long rows at unit length. Short ones stay shorter, or two features would be one angle."""
    return rows * (1 + (rows * rows).sum(1).to_dense()).rsqrt()[:, None]


class _Noise(nn.Module):
    """Dropout and Gaussian noise in training, at a ``share`` of their full strength."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.rate, self.deviation = share * _DROPOUT, (share * _NOISE_VARIANCE) ** 0.5

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        kept = torch.rand_like(x).gt_(self.rate)  # on the CPU, a third of the time of dropout
        return torch.randn_like(x).mul_(self.deviation).addcmul_(x, kept, value=1 / (1 - self.rate))
