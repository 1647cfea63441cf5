"""The descriptions of pairs, against dense algebra."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from pyg_ggae.links import pairs as module
from pyg_ggae.links.pairs import Pairs


def plain(edges, size, affinity=None, directed=False, x=None):
    affinity = torch.ones(edges.size(1)) if affinity is None else affinity
    kinds = torch.tensor(directed), torch.zeros(size).long(), torch.ones(1, 1).bool()
    x = torch.empty(size, 0) if x is None else x
    return Pairs(
        edges, affinity, *kinds, x, torch.empty(size, 0).long(), normalize(torch.randn(size, 5))
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("directed", [False, True])
def test_descriptions_equal_their_dense_formulas(seed, directed):
    torch.manual_seed(seed)
    size = 40
    out = (torch.rand(size, size) < 0.07) * (0.2 + torch.rand(size, size))
    out = out.fill_diagonal_(0) if directed else out.triu(1)
    x, both = normalize(torch.randn(size, 3)), out + out.T
    pairs = plain(out.nonzero().T, size, out[out > 0], directed, x)
    i, j = torch.cartesian_prod(*[torch.arange(size)] * 2).T.numpy()
    found = pairs.visit(lambda rows: rows, i, j)[1].T.reshape(-1, size, size)

    def step(matrix):
        return normalize(matrix, p=1)

    def ends(degree):
        return degree[:, None].expand(size, size), degree.expand(size, size)

    degree = both.sum(1)
    symmetric = (both / degree.outer(degree).sqrt()).nan_to_num()
    first, second = ends(degree)
    counts = [10 * both @ step(both), first, second, 1000 * symmetric.matrix_power(3)]
    if directed:
        (i_out, j_out), (i_in, j_in) = ends(out.sum(1)), ends(out.sum(0))
        counts += [i_out, i_in, j_out, j_in]
        counts += [10 * a @ step(b) for a in (out, out.T) for b in (out, out.T)]
        counts.append(1000 * step(out) @ step(out.T) @ step(out))
    else:
        counts[1:3] = first.minimum(second), first.maximum(second)
    expected = [pairs.z @ pairs.z.T, *(part.log1p() for part in counts)]
    expected += [(10 * (out if directed else both)).asinh()] * 2  # the rank exceeds the size
    reaches = (both + torch.eye(size)).sign().double().matrix_power(size) > 0
    sizes = ends(reaches.sum(1).log())
    expected += [reaches, torch.minimum(*sizes), torch.maximum(*sizes)]
    expected += [out.T > 0] * directed
    around = normalize(step(both) @ x + step(both) @ step(both) @ x)
    expected += [x @ x.T, around @ around.T, x @ around.T + around @ x.T]
    assert_close(found, torch.stack([part.float() for part in expected]), atol=2e-4, rtol=1e-4)


def test_a_walk_skips_a_hub_that_is_beyond_its_budget(monkeypatch):
    monkeypatch.setattr(module, "_BUDGET", (50, 50))
    star = torch.stack([torch.zeros(200).long(), torch.arange(1, 201)])
    pairs = plain(torch.cat([star, torch.tensor([[1, 2], [2, 3]])], dim=1), 201)
    found = pairs.visit(lambda rows: rows[:, 1].expm1() / 10, np.array([1, 1]), np.array([3, 9]))[1]
    assert found.tolist() == pytest.approx([1 / 3, 0])  # through node 2, and not through the hub
