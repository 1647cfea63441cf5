import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from support import all_distances, path, plane
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GCN, GraphSAGE, to_hetero

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss


def load(data, **options):
    return GeodesicLoader(
        data, Geodesics(data, edge_length="hops"), **{"batch_size": 16, **options}
    )


def directed(size=600):
    data = plane(size, k=4)
    return data.edge_subgraph(torch.rand(data.num_edges) < 0.8)


def test_anchors_then_companions_then_hops():
    data, train = plane(400), torch.rand(400) < 0.3
    table, nearest = Geodesics(data), all_distances(data).argsort()[:, :33]
    options = {
        "num_neighbors": [3, 2],
        "input_nodes": train,
        "num_companions": 6,
        "companion_share": 1,
    }
    anchors = []
    for batch in GeodesicLoader(data, table, batch_size=16, **options):
        anchors.append(batch.n_id[: batch.batch_size])
        assert torch.equal(batch.input_id, anchors[-1])
        rows = batch.n_id[: batch.num_geometry_nodes]
        # Sixteen nodes come with six of their nearest.
        assert (torch.isin(nearest[rows], rows).sum(1) >= 7).sum() >= min(16, batch.batch_size)
        assert len(rows) <= batch.batch_size + 16 * 7
        assert len(batch.n_id.unique()) == batch.num_nodes == sum(batch.num_sampled_nodes)
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.edge_length, data.edge_length[batch.e_id])
        assert len(batch.e_id.unique()) == batch.num_edges
        fanout = torch.tensor([3, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        assert torch.equal(batch.edge_index[1].bincount(minlength=batch.num_nodes), fanout)
    assert torch.equal(torch.cat(anchors).sort()[0], train.nonzero().flatten())


@pytest.mark.parametrize("start", ["nodes", "links", "types"])
def test_pairs_come_from_the_whole_table_but_never_from_held_out_nodes(start):
    data, kept = plane(2000), torch.arange(2000) % 10 > 0
    table, options = Geodesics(data, node_mask=kept), {"input_nodes": torch.arange(1, 9)}
    if start == "links":
        options = {"edge_label_index": torch.tensor([[1, 2], [3, 4]])}
    if start == "types":
        data = HeteroData(a={"num_nodes": 1000}, b={"num_nodes": 1000})
        for kinds in ("aa", "ab", "bb"):  # the types are alike, so companions favour neither
            data[tuple(kinds)].edge_index = plane(1000).edge_index
        table, options = Geodesics(data, node_mask=kept), {"input_nodes": ("a", torch.arange(1, 9))}
    loader, counts = GeodesicLoader(data, table, batch_size=100, **options), torch.zeros(2000)
    for _ in range(200):
        (batch,) = loader
        n_id = (
            torch.cat([batch["a"].n_id, batch["b"].n_id + 1000]) if start == "types" else batch.n_id
        )
        assert 150 < len(n_id) <= 208
        assert table.induced(n_id)[0][0].unique().numel() >= 0.9 * len(n_id)
        counts[n_id] += 1
    assert not counts[~kept].any()
    assert counts[kept].min() > 0
    assert counts[10:1000].sum().item() == pytest.approx(counts[1010:].sum().item(), rel=0.1)


def test_where_all_nodes_are_anchors_each_brings_one_companion_at_most():
    loader = load(plane(1000), batch_size=96)
    assert all(batch.num_nodes <= 2 * batch.batch_size for batch in loader)


def test_ranks_with_one_seed_draw_other_pairs():
    data, batches = plane(2000), []
    for rank in range(2):
        torch.manual_seed(0)
        sampler = torch.utils.data.DistributedSampler(range(20), 2, rank)
        batches += load(data, batch_size=64, input_nodes=range(20), sampler=sampler)
    assert torch.isin(batches[0].n_id, batches[1].n_id).float().mean() < 0.2


def test_companions_are_drawn_by_the_kernel():
    data = plane(200)
    loader = GeodesicLoader(data, Geodesics(data), batch_size=1)
    anchors = {None: np.full(20_000, 7)}
    companions = loader.node_sampler.companions(anchors, np.random.default_rng(0))[None]
    distance, index = (part[1:33] for part in all_distances(data)[7].sort())
    kernel = torch.exp(-distance.square() / distance[:10].square().mean())
    shares = torch.from_numpy(companions).bincount(minlength=200)[index] / 20_000
    assert_close(shares.double(), kernel / kernel.sum(), atol=0.01, rtol=0)


def test_neighbours_are_drawn_uniformly():
    data = plane(60)
    loader = load(data, num_neighbors=[3], batch_size=60)
    counts = torch.cat([next(iter(loader)).e_id for _ in range(600)]).bincount()
    expected = 3 / data.edge_index[1].bincount()[data.edge_index[1]]
    assert (counts / 600 - expected).abs().max() < 0.08  # four standard deviations


@pytest.mark.parametrize("model", ["GraphSAGE", "GCN, one hop more", "GCN, normalised first"])
def test_rows_equal_their_full_graph_embedding(model, device):
    data, hops, gnn = directed(), [-1, -1], GraphSAGE(2, 8, 2)
    table = Geodesics(data)
    if model == "GCN, one hop more":
        hops, gnn = [-1, -1, -1], GCN(2, 8, 2)
    elif model == "GCN, normalised first":
        del data.edge_length
        data, gnn = T.GCNNorm()(data), GCN(2, 8, 2, normalize=False)
    data, gnn = data.to(device), gnn.to(device)
    full = gnn(data.x, data.edge_index, data.edge_weight)
    for batch in GeodesicLoader(
        data, table, batch_size=3, num_neighbors=hops, input_nodes=range(30)
    ):
        z, read = gnn(batch.x, batch.edge_index, batch.edge_weight), batch.num_geometry_nodes
        assert_close(z[:read], full[batch.n_id[:read]])
        assert batch.num_nodes < 600


def test_the_loss_reads_the_geometry_rows_only_and_allows_trimming():
    data, gnn = directed(), GraphSAGE(2, 8, 2)
    geometry = GeometryPreservingLoss(data)
    batch = next(iter(GeodesicLoader(data, geometry.geodesics, batch_size=4, num_neighbors=[3, 3])))
    z = gnn(batch.x, batch.edge_index)
    counts = batch.num_sampled_nodes, batch.num_sampled_edges
    trimmed = gnn(batch.x, batch.edge_index, None, None, None, None, *counts)
    assert len(trimmed) < len(z)
    assert_close(geometry(trimmed, batch), geometry(z, batch))
    z.data[batch.num_geometry_nodes :] = torch.nan
    assert_close(geometry(trimmed, batch), geometry(z, batch))
    with pytest.raises(ValueError, match="4 rows"):
        geometry(z[:4], batch)


def test_held_out_labels_change_nothing():
    data, train, labels = plane(), torch.rand(200) < 0.3, torch.randint(3, (200,))

    def weights(y):
        torch.manual_seed(1)
        data.y, gnn, geometry = y, GraphSAGE(2, 8, 2, 3), GeometryPreservingLoss(data)
        optimizer = torch.optim.Adam(gnn.parameters(), 0.01)
        for batch in load(data, num_neighbors=[4, 4], input_nodes=train):
            z, size = gnn(batch.x, batch.edge_index), batch.batch_size
            optimizer.zero_grad()
            task = torch.nn.functional.cross_entropy(z[:size], batch.y[:size])
            (task + geometry(z, batch)).backward()
            optimizer.step()
        return torch.nn.utils.parameters_to_vector(gnn.parameters())

    expected = weights(labels)
    assert_close(weights(torch.where(train, labels, (labels + 1) % 3)), expected)
    assert not torch.allclose(weights((labels + 1) % 3), expected)


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_batches_follow_the_seed(context):
    workers = {"num_workers": 2, "multiprocessing_context": context} if context else {}
    loader = load(plane(), num_neighbors=[2], batch_size=50, shuffle=False, **workers)

    def epoch(seed):
        torch.manual_seed(seed)
        return [batch.e_id.tolist() for batch in loader]

    first = epoch(1)
    assert first == epoch(1)
    if context != "spawn":  # which is slow to start
        assert first != epoch(2)


def test_many_components_bring_companions_from_afar():
    data = Batch.from_data_list([path(100)] * 20)
    loader = load(data, batch_size=1)
    seen = torch.cat([loader([150]).n_id for _ in range(30)])
    assert (seen // 100 == 1).all()
    assert ((seen - 150).abs() > 16).sum() > 10  # beyond the table


@pytest.mark.parametrize(
    ("options", "companions"),
    [
        ({}, 40),
        ({"num_neighbors": [2]}, 20),
        ({"companion_share": 0.1, "num_companions": 16}, 64),
        ({"companion_share": 1 / 64}, 8),
    ],
)
def test_companion_share(options, companions):
    data = path(100_000)
    geometry = GeometryPreservingLoss(data, global_weight=0)
    loader = GeodesicLoader(data, geometry.geodesics, batch_size=40, **options)
    for _, batch in zip(range(6), loader, strict=False):  # few pairs are no reason to stop
        assert geometry(torch.randn(batch.num_nodes, 2), batch) > 0
    assert (batch.batch_size, batch.num_geometry_nodes) == (40, 40 + companions)


@pytest.mark.parametrize(
    "layout", [torch.sparse_csr, torch.sparse_coo, pytest.param(None, marks=pytest.mark.compiled)]
)
def test_sparse_matrices_come_back_as_such(layout):
    data, gnn = directed(), GraphSAGE(2, 8, 2)
    sparse = T.ToSparseTensor(layout=layout)(data)
    batch = next(iter(load(sparse, batch_size=3, num_neighbors=[-1, -1])))
    assert type(batch.adj_t) is type(sparse.adj_t)
    assert_close(gnn(batch.x, batch.adj_t)[:3], gnn(data.x, data.edge_index)[batch.n_id[:3]])
    assert "edge_index" not in sparse


def test_int32_edges_and_meshes():
    mesh = Data(pos=torch.rand(4, 3), face=torch.tensor([[0, 1, 2], [1, 3, 2]]).t())
    twin = T.FaceToEdge()(mesh)
    twin.edge_index = twin.edge_index.int()
    a, b = (next(iter(load(data, num_neighbors=[-1], shuffle=False))) for data in (mesh, twin))
    assert torch.equal(a.edge_index, b.edge_index)
    assert (a.num_edges, "face" in a) == (10, False)


@pytest.mark.filterwarnings("ignore")
def test_hetero_rows_equal_their_full_graph_embedding():
    papers, data = directed(), HeteroData()
    data["author"].x, data["paper"].x = torch.rand(300, 2), papers.x
    data["paper", "cites", "paper"].update({key: papers[key] for key in papers.edge_attrs()})
    writes = torch.stack([torch.randint(300, (500,)), torch.randint(600, (500,))])
    data["author", "writes", "paper"].edge_index = writes
    data["paper", "by", "author"].edge_index = writes.flip(0)
    gnn = to_hetero(GraphSAGE(2, 8, 2), data.metadata())
    geometry = GeometryPreservingLoss(data, node_type="paper")
    full = gnn(data.x_dict, data.edge_index_dict)
    options = {
        "batch_size": 3,
        "num_neighbors": [-1, -1],
        "input_nodes": ("paper", torch.arange(9)),
    }
    geometry, twin = geometry.eval(), GeometryPreservingLoss(papers).eval()
    assert_close(geometry(full["paper"]), twin(full["paper"]))
    for batch in GeodesicLoader(data, geometry.geodesics, **options):
        z = gnn(batch.x_dict, batch.edge_index_dict)["paper"]
        n_id = batch["paper"].n_id[: batch["paper"].num_geometry_nodes]
        assert_close(z[: len(n_id)], full["paper"][n_id])
        assert_close(geometry(z, batch), twin(full["paper"][n_id], n_id))


def test_a_table_of_another_graph_is_refused():
    data = plane()
    for other in (plane(seed=1), plane(201)):
        with pytest.raises(ValueError, match="another graph"):
            GeodesicLoader(other, Geodesics(data), batch_size=4)
    assert (
        len(GeodesicLoader(plane(seed=1), Geodesics(data), batch_size=4, check_graph=False)) == 50
    )
    train = torch.rand(200) < 0.8
    for same in (data, data.edge_subgraph(train[data.edge_index].all(0)), Data(x=data.x)):
        assert len(GeodesicLoader(same, Geodesics(data, node_mask=train), batch_size=4)) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_neighbors": 10}, "one count per hop"),
        ({"num_neighbors": [-2]}, "-1 or more"),
        ({"input_nodes": [10]}, "out of range"),
        ({"input_nodes": torch.ones(10, 3, dtype=torch.bool)}, "one column"),
        ({"input_nodes": torch.zeros(10, dtype=torch.bool)}, "no node"),
        ({"companion_share": 2}, "companion_share"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        load(path(10), **options)
