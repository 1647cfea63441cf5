import pytest
import torch

from pyg_ggae.graph.reading import knn


@pytest.mark.parametrize("outlier", [0, 1e30])
@pytest.mark.parametrize("is_own", [True, False])
def test_the_search_by_cells_finds_nearly_all_of_the_nearest(outlier, is_own, monkeypatch):
    monkeypatch.setattr(knn, "_MOST_COMPARED", 0)
    monkeypatch.setattr(knn, "_PROBED_CELLS", 16)
    both = 1e6 + torch.randn(4300, 5).double() @ torch.randn(5, 40).double()
    points = both[:4000]
    points[-1] += outlier
    queries = points if is_own else both[4000:]
    found = torch.from_numpy(knn.find_knn(points, queries, 10))[:300]
    true = torch.cdist(queries[:300], points, compute_mode="donot_use_mm_for_euclid_dist")
    assert (true.gather(1, found) <= true.kthvalue(10, keepdim=True).values).float().mean() > 0.99
