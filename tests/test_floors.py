"""One call through each use of scipy and numba, for the environment with their lowest versions."""

import pytest
import scipy.sparse
import torch
from support import plane

from pyg_ggae import Geodesics, embed, layout, metrics
from pyg_ggae.transforms import AddLandmarkPE, AffinityToLength, KNNGraph

pytestmark = pytest.mark.floors


@pytest.mark.parametrize("metric", ["l2", "linf", "cosine"])
@pytest.mark.parametrize("has_features", [False, True])
def test_embed_extend_and_transform(metric, has_features):
    data = plane(220)
    x, data.x, data.num_nodes = scipy.sparse.csr_array(data.x.numpy()), None, 220
    old = data.subgraph(torch.arange(200))
    result = embed(old, 8, metric=metric, steps=30, x=x[:200] if has_features else None)
    assert metrics.recall(result.extend(data), data, metric=metric) > 0.45  # chance is 0.05
    if has_features:
        assert (result.transform(x[:200]) - result.z).norm(dim=1).median() < 0.3


def test_transforms():
    data, kept = plane(), torch.arange(200) < 180
    positions = AddLandmarkPE(2, node_mask=kept)(data).landmark_pe
    assert metrics.recall(positions, data, sources=~kept) > 0.6
    assert metrics.recall(layout.planar(Geodesics(data), data.x), data) > 0.8
    sparse = KNNGraph(8, metric="cosine")(scipy.sparse.csr_array(data.x.numpy()))
    assert torch.equal(sparse.edge_index, KNNGraph(8, metric="cosine")(data.x).edge_index)
    chain = scipy.sparse.diags([[2.0, 4.0]], [1], (3, 3))
    assert Geodesics(AffinityToLength()(chain)).distance[0].tolist() == [0.5, 0.75]
    assert Geodesics(AffinityToLength("walk")(chain)).distance.isfinite().all()
