"""The CPU kernels and the torch code that other devices run, against plain autograd."""

import pytest
import torch
from torch.testing import assert_close

from pyg_ggae.loss.ops import differences, rotation
from pyg_ggae.loss.ops.cpu import pairs


@pytest.mark.parametrize("backend", [pairs, differences])
@pytest.mark.parametrize("shape", [(30, 5, 2), (30, 3, 7), (90, 9, 7), (40, 32, 16), (900, 20, 90)])
def test_backends_equal_autograd(backend, shape, monkeypatch):
    monkeypatch.setattr(differences, "CHUNK", 5000)
    monkeypatch.setattr(pairs, "_THREAD_WORK", 5000)
    size, k, width = shape
    z, index = torch.randn(size, width).double(), torch.randint(size, (size, k), dtype=torch.int32)
    weight = torch.randn(size, k).double() * (torch.rand(size, k) < 0.8)
    outer, leaf = torch.randn(size, 2).double(), z.clone().requires_grad_()
    step = leaf[index] - leaf[:, None]

    metrics = torch.einsum("ija,ijb->iab", weight[:, :, None] * step, step)
    traces = torch.stack([torch.einsum("iaa->i", metrics), metrics.square().sum((1, 2))], 1)
    assert_close(backend.traces(z, index, weight), traces)
    expected = torch.autograd.grad(traces, leaf, outer, retain_graph=True)[0]
    assert_close(backend.traces_backward(z, index, weight, outer), expected)

    outer = outer[:, :1] * weight
    for metric, order in (("l2", 2), ("linf", torch.inf)):
        leaf = z.round(decimals=1).requires_grad_()  # so that axes tie
        true = torch.linalg.vector_norm(leaf[index] - leaf[:, None], order, 2)
        found = backend.distances(leaf.detach(), index, metric)
        assert_close(found, true)
        gradient = backend.distances_backward(leaf.detach(), index, found, outer, metric)
        assert_close(gradient, torch.autograd.grad(true, leaf, outer)[0])


@pytest.mark.parametrize("form", [rotation.rotation_by_products, rotation.rotation_by_eigenvectors])
@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (20, 20), (32, 70)])
def test_the_nearest_rotation_equals_the_svds(form, shape):
    matrices = torch.randn(6, *shape).double() + 9 * torch.eye(*shape)
    for matrix, rank in zip(matrices, (0, 1, 2, 9, 17, 32), strict=True):
        matrix[rank:] = 0
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    assert_close(form(matrices), left * (values[:, None] > 1e-9) @ right, atol=1e-5, rtol=0)
