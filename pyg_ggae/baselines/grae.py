"""The geometry-regularised autoencoder, and the PHATE embedding that it is drawn towards."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from pyg_ggae import _checks
from pyg_ggae._checks import needs
from pyg_ggae.baselines.plain import Regularized, node_ids
from pyg_ggae.typing import ArrayLike, BatchLike

_MOST_POINTS = 2000  # the diffusion operator is dense, so more are replaced by k-means centres


class GRAE(Regularized):
    """Duque, Morin, Wolf and Moon (2022): the squared error between ``z`` and a fixed embedding.

    ``target`` has a row for each training node, usually ``phate(x, n)``. Each axis is standardised.
    """

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, target: ArrayLike, *, weight: float = 100.0
    ) -> None:
        super().__init__(encoder, decoder, weight)
        target = torch.as_tensor(target).detach().cpu().double()
        self.target = (target - target.mean(0)) / target.std(0, correction=0).clamp(min=1e-30)

    def penalty(self, z: Tensor, x: Tensor, batch: BatchLike | None = None) -> Tensor:
        if z.shape[1:] != self.target.shape[1:]:
            raise ValueError(f"z has width {z.size(1)}, but the target has {self.target.size(1)}.")
        return (z - self.target[node_ids(batch, len(z), len(self.target))].to(z)).square().mean()


def phate(x: Tensor, dim: int = 2, *, knn: int = 5, t: int | None = None, seed: int = 0) -> Tensor:
    """The PHATE embedding of the rows of ``x`` (Moon et al., 2019), with the log potential.

    ``knn`` sets each point's bandwidth, and ``t`` the steps of diffusion: by default the knee of
    the entropy curve. Beyond 2,000 points it embeds that many k-means centres and interpolates.
    """
    with needs("baselines"):
        from sklearn.cluster import MiniBatchKMeans
        from sklearn.decomposition import PCA
        from sklearn.manifold import smacof
        from sklearn.metrics import euclidean_distances
        from sklearn.neighbors import KNeighborsRegressor

    points = x.detach().flatten(1).cpu().double().numpy()
    if len(points) <= max(_checks.count("knn", knn), _checks.count("dim", dim)):
        raise ValueError(f"{len(points)} points are too few for knn={knn} and dim={dim}.")
    if min(points.shape) > 100:
        points = PCA(100, random_state=seed).fit_transform(points)
    centres = points
    if len(points) > _MOST_POINTS:
        centres = MiniBatchKMeans(_MOST_POINTS, random_state=seed).fit(points).cluster_centers_

    distance = cdist(centres, centres)
    width = np.maximum(np.partition(distance, knn)[:, knn, None], 1e-12 * distance.max())
    kernel = np.exp(-(np.minimum(distance / width, 2) ** 40))
    kernel[kernel < 1e-4] = 0
    kernel = kernel + kernel.T
    diffusion = kernel / kernel.sum(1, keepdims=True)
    steps = _entropy_knee(diffusion) if t is None else _checks.count("t", t)
    potential = -np.log(np.linalg.matrix_power(diffusion, steps) + 1e-7)

    start = PCA(dim, random_state=seed).fit_transform(potential)  # classical MDS of its rows
    z = smacof(euclidean_distances(potential), n_components=dim, init=start, n_init=1)[0]
    if centres is not points:
        z = KNeighborsRegressor(weights="distance").fit(centres, z).predict(points)
    return torch.from_numpy(z).float()


def _entropy_knee(diffusion: np.ndarray) -> int:
    """The power at which two lines, fitted before and after, match the entropy curve best."""
    powers = np.arange(1, 101)
    spectra = np.linalg.svd(diffusion, compute_uv=False) ** powers[:, None]
    spectra = spectra / spectra.sum(1, keepdims=True)
    entropy = -(spectra * np.log(spectra + 1e-300)).sum(1)

    def misfit(part: slice) -> float:
        line = np.polyfit(powers[part], entropy[part], 1)
        return float(np.abs(np.polyval(line, powers[part]) - entropy[part]).sum())

    return min(range(2, 100), key=lambda t: misfit(slice(t)) + misfit(slice(t - 1, None)))
