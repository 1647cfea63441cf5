"""Kernel PCA with the three classical kernels, computed by scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import decomposition
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import KernelCenterer
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae.classical.base import Estimator


@dataclass(eq=False, repr=False, kw_only=True)
class KernelPCA(Estimator):
    """PCA in a kernel's feature space (Schölkopf, Smola and Müller, 1998).

    It uses no graph: of a ``Data`` it reads only the points. ``n_components``, ``n_landmarks``,
    ``landmarks``, ``random_state`` and the attributes are as for ``Isomap``.

    Args:
        kernel: ``"gaussian"``, exp(−‖u − v‖² / 2σ²); ``"polynomial"``, (u·v + 1)^degree; or
            ``"sigmoid"``, tanh(u·v + offset), whose spectrum may have negative values.
        sigma: σ, a length. The default is the median distance between points.
        degree: The polynomial's degree.
        offset: The sigmoid's offset.
    """

    kernel: str = "gaussian"
    sigma: float | None = None
    degree: int = 2
    offset: float = 0.0

    def _ignores_shifts(self) -> bool:
        return self.kernel == "gaussian"

    def _fit(self, data: Data | None, size: int) -> np.ndarray:
        points = self._known_points()
        self.landmarks_ = self._choose_landmarks(size)
        self._basis = points[self.landmarks_]
        self._arguments = self._kernel_arguments()
        gram = pairwise_kernels(self._basis, **self._arguments)
        self.spectrum_ = np.linalg.eigvalsh(KernelCenterer().fit_transform(gram))[::-1]
        positive = int((self.spectrum_ > 1e-13 * len(gram) * np.abs(gram).max()).sum())
        if not positive:
            raise ValueError(
                "The kernel has no positive eigenvalue on these points, so it cannot tell them "
                "apart. Standardise them, or change the kernel's setting."
            )
        self._pca = decomposition.KernelPCA(
            min(self.n_components, positive), kernel="precomputed", eigen_solver="dense"
        ).fit(gram)
        return self._transform_in_blocks(points)

    def _transform(self, points: np.ndarray) -> np.ndarray:
        kernel = pairwise_kernels(points, self._basis, **self._arguments)
        return np.asarray(self._pca.transform(kernel))

    def _kernel_arguments(self) -> dict[str, Any]:
        if self.kernel == "polynomial":
            degree = _checks.count("degree", self.degree)
            return {"metric": "poly", "gamma": 1, "coef0": 1, "degree": degree}
        if self.kernel == "sigmoid":
            return {"metric": "sigmoid", "gamma": 1, "coef0": self.offset}
        if self.kernel != "gaussian":
            raise ValueError(
                f"kernel must be 'gaussian', 'polynomial' or 'sigmoid', not {self.kernel!r}."
            )
        if self.sigma is not None:
            return {"metric": "rbf", "gamma": 0.5 / _checks.positive("sigma", self.sigma) ** 2}
        apart = pdist(self._basis[:: 1 + len(self._basis) // 1000])
        sigma = np.median(apart[apart > 0]) if apart.any() else 1.0
        return {"metric": "rbf", "gamma": 0.5 / sigma**2}
