"""The loss on batches of PyG's own loaders, which need its compiled extensions."""

import pytest
import torch
import torch_geometric
import torch_geometric.transforms as T
from support import plane
from support import value_and_gradient as both
from torch.testing import assert_close
from torch_geometric import loader as L
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NegativeSampling

from pyg_ggae import GeometryPreservingLoss

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore:Using 'NeighborSampler'")]


@pytest.fixture(params=["pyg-lib", "torch-sparse"])
def _backend(request, monkeypatch):
    monkeypatch.setattr(torch_geometric.typing, "WITH_PYG_LIB", request.param == "pyg-lib")


def assert_reads(geometry, batch, n_id, expected):
    """The loss must read just the nodes ``expected``, and equal the loss on those alone."""
    z = torch.randn(geometry.geodesics.num_nodes, 3).double()
    rows = geometry.rows(z[n_id], batch)
    assert set(n_id[rows].tolist()) == set(expected.tolist())
    actual = both(lambda z: geometry.eval()(z[n_id], batch), z)  # nothing drawn
    assert_close(actual, both(lambda z: geometry(z[n_id[rows]], n_id[rows]), z))
    assert actual[0] > 0
    if geometry.metric != "cosine":
        by_angle = GeometryPreservingLoss(geometry.geodesics, metric="cosine")
        assert_reads(by_angle, batch, n_id, expected)


def with_first_hop(data, nodes):
    return torch.cat([nodes, data.edge_index[0, torch.isin(data.edge_index[1], nodes)]])


@pytest.mark.usefixtures("_backend")
@pytest.mark.parametrize("kind", ["directional", "bidirectional", "induced", "disjoint", "adj_t"])
def test_neighbor_loader(kind):
    if kind == "disjoint" and not torch_geometric.typing.WITH_PYG_LIB:
        pytest.skip("only pyg-lib samples disjoint subgraphs")
    data = plane(500)
    source = T.ToSparseTensor()(data) if kind == "adj_t" else data
    options = {"adj_t": {}, "disjoint": {"disjoint": True}}.get(kind, {"subgraph_type": kind})
    batch = next(iter(L.NeighborLoader(source, [-1, 3], batch_size=20, shuffle=True, **options)))
    expected = with_first_hop(data, batch.n_id[:20])
    assert_reads(GeometryPreservingLoss(source), batch, batch.n_id, expected)


@pytest.mark.usefixtures("_backend")
@pytest.mark.parametrize("negatives", [None, "binary", "triplet"])
def test_link_neighbor_loader(negatives):
    data, sampling = plane(500), negatives and NegativeSampling(negatives)
    batch = next(iter(L.LinkNeighborLoader(data, [-1, 3], batch_size=8, neg_sampling=sampling)))
    names = ["edge_label_index", "src_index", "dst_pos_index", "dst_neg_index"]
    inputs = batch.n_id[torch.cat([batch[name].flatten() for name in names if name in batch])]
    assert_reads(GeometryPreservingLoss(data), batch, batch.n_id, with_first_hop(data, inputs))


@pytest.mark.usefixtures("_backend")
@pytest.mark.parametrize("start", ["paper", "author"])
def test_hetero_neighbor_loader(start):
    papers, data = plane(500), HeteroData()
    data["paper"].x, data["author"].x = papers.x, torch.rand(100, 2)
    data["paper", "cites", "paper"].edge_index = papers.edge_index
    data["paper", "by", "author"].edge_index = torch.stack(
        [torch.arange(500), torch.arange(500) // 5]
    )
    batch = next(iter(L.NeighborLoader(data, [-1, 3], input_nodes=start, batch_size=20)))
    expected = with_first_hop(papers, torch.arange(20)) if start == "paper" else torch.arange(100)
    geometry = GeometryPreservingLoss(data, node_type="paper")
    assert_reads(geometry, batch, batch["paper"].n_id, expected)


SUBGRAPH_LOADERS = {
    "cluster": lambda d: L.ClusterLoader(
        L.ClusterData(d, 8, log=False), batch_size=2, shuffle=True
    ),
    "saint-node": lambda d: L.GraphSAINTNodeSampler(d, 100, log=False),
    "saint-edge": lambda d: L.GraphSAINTEdgeSampler(d, 60, log=False),
    "saint-walk": lambda d: L.GraphSAINTRandomWalkSampler(d, 30, 3, log=False),
    "random": lambda d: L.RandomNodeLoader(d, 3, shuffle=True),
    "shadow": lambda d: L.ShaDowKHopSampler(d, 2, 4, batch_size=12),
}


@pytest.mark.parametrize("name", SUBGRAPH_LOADERS)
def test_subgraph_loaders(name):
    data = plane(500)
    geometry = GeometryPreservingLoss(data, estimator="stress")
    batch = next(iter(SUBGRAPH_LOADERS[name](data)))
    with pytest.raises(ValueError, match=r"data.n_id = torch.arange"):
        geometry(batch.x, batch)
    data.n_id = torch.arange(500)
    batch = next(iter(SUBGRAPH_LOADERS[name](data)))
    terms = geometry.terms(batch.x, batch)  # x is the true embedding, so wrong ids would show
    assert sum(geometry.weights[name] * terms[name] for name in ("local", "rank", "global")) < 0.02
    assert_reads(geometry, batch, batch.n_id, batch.n_id)


def test_trimmed_z_is_refused():
    data = plane(500)
    batch = next(iter(L.NeighborLoader(data, [5, 5], batch_size=20)))
    z = GraphSAGE(2, 4, 2)(
        batch.x,
        batch.edge_index,
        num_sampled_nodes_per_hop=batch.num_sampled_nodes,
        num_sampled_edges_per_hop=batch.num_sampled_edges,
    )
    for trimmed in (z, z[:20]):
        with pytest.raises(ValueError, match="trimmed"):
            GeometryPreservingLoss(data)(trimmed, batch)
