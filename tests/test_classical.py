import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist
from sklearn import decomposition, manifold
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import complete, path, plane
from torch_geometric.data import Batch, Data

from pyg_ggae import classical, metrics
from pyg_ggae.classical import CurvilinearDistanceAnalysis as CDA
from pyg_ggae.classical import GeodesicNLM, Isomap, KernelPCA, cda, new_points, sammon
from pyg_ggae.classical import SemidefiniteEmbedding as SDE
from pyg_ggae.datasets import SwissRoll

ALL = [Isomap, GeodesicNLM, CDA, KernelPCA, SDE]
ON_GRAPHS = [Isomap, GeodesicNLM, CDA, SDE]


def points(size, dim=2, seed=0):
    return np.random.default_rng(seed).random((size, dim))


def assert_same_axes(z, expected, atol):
    assert_allclose(z * np.sign((z * expected).sum(0)), expected, atol=atol)


@pytest.mark.parametrize("method", ON_GRAPHS)
def test_a_path_gives_centred_arc_length(method):
    lengths = 0.5 + torch.rand(11)
    arc = np.append(0, lengths.cumsum(0))[:, None]
    z = method(1).fit_transform(path(12).update({"edge_length": lengths}))
    assert_same_axes(z, arc - arc.mean(), 1e-4)


def test_the_spectrum_of_the_4_cycle():
    model = Isomap(5).fit(path(4, closed=True))
    assert_allclose(model.spectrum_, [2, 2, 0, -1], atol=1e-12)
    assert not model.embedding_[:, 2:].any()
    elbow, negative = model.plot_spectrum().lines
    assert_allclose(elbow.get_ydata(), model.spectrum_)
    assert_allclose(negative.get_ydata(), 1)


def test_three_landmarks_recover_the_plane():
    flat = points(50)
    z = Isomap(n_landmarks=3).fit_transform(complete(torch.tensor(flat)))
    assert_allclose(pdist(z), pdist(flat), atol=1e-4)


@pytest.mark.parametrize("rule", [{"n_neighbors": 7}, {"radius": 0.35}])
def test_isomap_equals_scikit_learn(rule):
    x, new = points(250, 3) * [2, 1, 0.5], points(20, 3, 1) * [2, 1, 0.5]
    ours, theirs = Isomap(**rule).fit(x), manifold.Isomap(**{"n_neighbors": None, **rule}).fit(x)
    z = np.vstack([ours.embedding_, ours.transform(new)])
    assert_same_axes(z, np.vstack([theirs.embedding_, theirs.transform(new)]), 1e-5)


def test_sammon_derivatives_equal_autograd():
    z, true = torch.randn(7, 2).double(), torch.rand(7, 4).double()

    def error(z):
        return ((torch.pdist(true) - (z[i] - z[j]).norm(dim=1)) ** 2 / torch.pdist(true)).sum()

    (i, j), total = torch.triu_indices(7, 7, 1), torch.pdist(true).sum()
    found = sammon.derivatives(z.numpy(), cdist(true, true))
    curvature = torch.autograd.functional.hessian(error, z).reshape(14, 14).diag().view(7, 2)
    for ours, expected in zip(found, (error(z), torch.func.grad(error)(z), curvature), strict=True):
        assert_allclose(ours, expected / total)


def test_sammon_never_rises_and_recovers_the_plane():
    flat = points(80)
    z, errors = sammon.descend(flat + 0.1 * points(80, seed=1), cdist(flat, flat), 200, 1e-4)
    assert (np.diff(errors) < 0).all()
    assert procrustes(flat, z)[2] < 1e-10


def test_sammon_reaches_the_minimum_that_scipy_finds():
    solid = points(40, 3) * [1, 1, 0.5]
    true, data = pdist(solid), complete(torch.tensor(solid))

    def error(z):
        return ((true - pdist(z.reshape(-1, 2))) ** 2 / true).sum() / true.sum()

    best = minimize(error, Isomap().fit_transform(data).ravel()).fun
    assert error(GeodesicNLM().fit_transform(data)) == pytest.approx(best, rel=0.05)


def test_one_whole_cda_update_restores_the_distances():
    z, true = points(30), cdist(*[points(30, 5)] * 2)
    cda.visit(z, true, np.array([4]), 1.0, np.inf, 0, new_points.STEP)
    assert_allclose(cdist(z, z)[4], true[4])


@pytest.mark.parametrize("options", [{}, {"weighting": "exp"}])
def test_cda_recovers_the_plane_from_a_random_start(options):
    flat = points(300)
    assert (
        procrustes(flat, CDA(**options)._refine(points(300, seed=1), cdist(flat, flat)))[2] < 1e-12
    )


@pytest.mark.parametrize("options", [{}, {"proportion": True}])
def test_cda_tears_a_loop_open(options):
    ring = path(60, closed=True)
    assert metrics.recall(CDA(1, **options).fit_transform(ring), ring, k=4) > 0.85
    assert metrics.recall(Isomap(1).fit_transform(ring), ring, k=4) < 0.7


def test_kernel_pca_tends_to_pca():
    x = points(60, 3) * [3, 2, 1]
    expected = decomposition.PCA(2).fit_transform(x)
    assert_same_axes(KernelPCA(kernel="polynomial", degree=1).fit_transform(x), expected, 1e-9)
    assert_same_axes(100 * KernelPCA(sigma=100).fit_transform(x), expected, 1e-3)


def test_the_sigmoid_kernel_and_its_negative_eigenvalues():
    x = 2 * points(20, 3) - 1
    model, centring = KernelPCA(19, kernel="sigmoid", offset=0.3).fit(x), np.eye(20) - 1 / 20
    values = np.linalg.eigvalsh(centring @ np.tanh(x @ x.T + 0.3) @ centring)[::-1]
    assert values[-1] < -0.01
    assert_allclose(model.spectrum_, values, atol=1e-9)
    assert_allclose((model.embedding_**2).sum(0), values[:19].clip(0), atol=1e-9)


@pytest.mark.parametrize(("size", "exact"), [(9, True), (9, False), (70, False)])
def test_sde_makes_a_cycle_a_regular_polygon(size, exact):
    model, radius = SDE(exact=exact).fit(path(size, closed=True)), 0.5 / math.sin(math.pi / size)
    assert model.spectrum_.sum() == pytest.approx(size * radius**2, rel=2e-3)
    assert_allclose(np.linalg.norm(model.embedding_, axis=1), radius, rtol=5e-3)


def test_sde_keeps_its_cliques_and_gains_variance():
    angle = np.linspace(0, 4, 25)
    x = np.stack([np.cos(angle), np.sin(angle), 0.1 * (np.arange(25) % 2)], 1)
    model = SDE(24, n_neighbors=2, exact=True).fit(x)
    for clique in cdist(x, x).argsort()[:, :3]:
        assert_allclose(pdist(model.embedding_[clique]), pdist(x[clique]), rtol=1e-3)
    assert model.spectrum_.sum() > 1.5 * ((x - x.mean(0)) ** 2).sum()


def test_sde_keeps_cliques_that_lock_together():
    x = points(25, 3)
    assert_allclose(pdist(SDE(3, n_neighbors=8, exact=True).fit_transform(x)), pdist(x), atol=0.01)


def test_sde_says_when_lengths_cannot_be_kept():
    data = path(3, closed=True).update({"edge_length": torch.tensor([1.0, 1, 5])})
    with pytest.raises(ValueError, match="exact=False"):
        SDE(exact=True).fit(data)


@pytest.mark.parametrize("method", ON_GRAPHS)
@pytest.mark.parametrize("given", ["points", "graph"])
def test_landmarks_unroll_the_roll_and_place_new_points(method, given):
    data, unseen = SwissRoll(3000, hole=False)[0], SwissRoll(300, hole=False, split="test")
    data.edge_length *= 50  # a graph's lengths need not be in the units of its points
    model = method(n_landmarks=20 if method is SDE else 200, landmarks="kmeans", n_neighbors=7)
    model.fit(data if given == "graph" else data.x)
    assert metrics.evaluate(model.transform(unseen.x), unseen.distances())["spearman"] > 0.97
    size = np.abs(model.embedding_).max()
    assert_allclose(model.transform(data.x[:200]), model.embedding_[:200], atol=0.01 * size)


@pytest.mark.parametrize("method", ALL)
def test_scikit_learns_conventions(method):
    x = np.vstack([points(40, 3)] * 2)[:42]  # with two duplicates
    model = method(3, n_landmarks=15)
    z = make_pipeline(StandardScaler(), model).fit_transform(x)
    assert z.shape == (42, 3)
    assert_allclose(z[40:], z[:2], atol=0.01)
    scaled = StandardScaler().fit_transform(x)
    assert_allclose(clone(model).fit_transform(Data(pos=torch.tensor(scaled))), z)
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(scaled), z, atol=0.01)
    with pytest.raises(ValueError, match="3 features"):
        model.transform(points(5, 2))
    with pytest.raises(ValueError, match="not fitted"):
        clone(model).transform(x)


@pytest.mark.parametrize("method", ON_GRAPHS)
def test_a_split_graph_is_refused(method):
    with pytest.raises(ValueError, match=r"2 components, of 30, 20 nodes.*Raise n_neighbors"):
        method().fit(np.vstack([points(20), 9 + points(30)]))
    with pytest.raises(ValueError, match=r"of 7, 5, 1 nodes.*Add edges"):
        method().fit(Batch.from_data_list([path(5), path(1), path(7)]))


@pytest.mark.parametrize("method", ALL)
def test_sizes_that_would_not_fit_are_refused(method):
    with pytest.raises(ValueError, match="Pass n_landmarks="):
        method(n_landmarks=9000).fit(np.zeros((200_000, 2)))


def test_new_points_need_points_and_neighbours():
    with pytest.raises(ValueError, match="no x or pos"):
        Isomap().fit(path(5)).transform(points(2))
    with pytest.raises(ValueError, match="no neighbour within"):
        Isomap(radius=0.3).fit(plane().x).transform([[5.0, 5.0]])


def test_a_missing_package_names_its_extra():
    script = """
import sys, pytest, numpy
sys.modules["sklearn"] = sys.modules["cvxpy"] = None
with pytest.raises(ImportError, match="sklearn.*'classical' extra"):
    import pyg_ggae.classical
del sys.modules["sklearn"]
from pyg_ggae.classical import SemidefiniteEmbedding
with pytest.raises(ImportError, match="cvxpy.*'classical' extra"):
    SemidefiniteEmbedding().fit(numpy.eye(4))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", classical.__all__)
def test_an_offset_changes_nothing(name):
    x = np.pad(np.random.default_rng(0).random((150, 2)), [(0, 0), (0, 18)])
    near, far = (getattr(classical, name)(n_landmarks=12).fit(x + at) for at in (0, 1.7e9))
    expected = pdist(near.transform(x[:30] + 0.01))
    np.testing.assert_allclose(pdist(far.transform(x[:30] + 0.01 + 1.7e9)), expected, atol=0.01)


@pytest.mark.parametrize(("name", "size"), [("SemidefiniteEmbedding", 250), ("Isomap", 10_500)])
def test_landmarks_are_chosen_when_the_size_calls_for_it(name, size):
    x = np.random.default_rng(0).random((size, 2))
    model = getattr(classical, name)(n_neighbors=8).fit(x)
    assert len(model.landmarks_) < size / 4
    assert np.corrcoef(pdist(model.embedding_[:200]), pdist(x[:200]))[0, 1] > 0.99
