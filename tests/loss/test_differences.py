"""The fused CPU kernels and the torch code that other devices run, against plain autograd."""

import pytest
import torch
from torch.testing import assert_close

from pyg_ggae.loss.ops import chunked, fused


@pytest.mark.parametrize("backend", [fused, chunked])
@pytest.mark.parametrize("shape", [(30, 5, 2), (30, 3, 7), (90, 9, 7), (40, 32, 16), (900, 20, 90)])
def test_backends_equal_autograd(backend, shape, monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK", 5000)
    monkeypatch.setattr(fused, "_THREAD_WORK", 5000)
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

    assert_close(backend.distances(z, index), step.norm(dim=2))
    expected = torch.autograd.grad(step.square().sum(2) / 2, leaf, weight)[0]
    assert_close(backend.distances_backward(z, index, weight), expected)
