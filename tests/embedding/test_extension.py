import networkx as nx
import pytest
import torch
from support import path, plane, small_world
from torch_geometric.data import Batch, Data, HeteroData

from pyg_ggae import Embedding, embed, metrics


def first(data, count):
    keep = (data.edge_index < count).all(0)
    length = data.edge_length[keep] if "edge_length" in data else None
    return Data(edge_index=data.edge_index[:, keep], edge_length=length, num_nodes=count)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_new_points_of_a_plane_land_where_they_belong(unit, tmp_path):
    data = plane(1100, 14)
    data.edge_length = data.edge_length * unit
    embed(first(data, 1000)).save(tmp_path / "map")
    result = Embedding.load(tmp_path / "map")
    z = result.extend(data)
    assert torch.equal(z[:1000], result.z)
    error = (torch.cdist(z[1000:] / unit, z / unit) - torch.cdist(data.x[1000:], data.x)).abs()
    assert error.mean() < 0.15 * data.edge_length.mean() / unit


def test_a_path_grows_outwards():
    z = embed(path(40)).extend(path(43))
    assert (z[40:] - z[30]).norm(dim=1).tolist() == pytest.approx([10, 11, 12], abs=0.2)


def test_in_a_small_world_it_beats_the_mean_of_the_neighbours():
    node = torch.arange(1, 600).repeat(2)
    other = (node.clamp(max=540) * torch.rand(len(node))).long()
    data = Data(edge_index=torch.stack([node, other]), num_nodes=600)
    result, new = embed(first(data, 540), 16), torch.arange(540, 600)
    mean = torch.cat([result.z, result.z[other.view(2, -1)[:, -60:]].mean(0)])
    ours, plain = (metrics.recall(z, data, sources=new) for z in (result.extend(data), mean))
    assert ours > plain + 0.05


def test_a_node_without_edges_stays_until_it_has_one():
    before, after = path(10), path(11)
    before.num_nodes = after.num_nodes = 12
    result = embed(before)
    assert torch.equal(result.extend(before), result.z)
    z = result.extend(after)
    assert (z[10] - z[9]).norm() == pytest.approx(1, abs=0.1)
    assert torch.equal(z[11], result.z[11])


@pytest.mark.parametrize("sizes", [(1,), (1, 1, 1), (50, 1, 3)])
def test_new_components_lie_apart(sizes):
    data = Batch.from_data_list([path(size) for size in (40, *sizes)])
    distance = torch.cdist(*[embed(path(40)).extend(data).double()] * 2)
    assert distance[data.batch[:, None] != data.batch].min() > 1
    assert (distance[tuple(data.edge_index)] - 1).abs().max() < 0.02


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (path(30), "lacks some"),
        (Data(edge_index=7 * path(41).edge_index % 41, num_nodes=41), "old order"),
        (path(200), "no embedded node among its 32"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(ValueError, match=message):
        embed(path(40)).extend(data)


@pytest.mark.parametrize("dim", [1, 3])
def test_a_duplicate_lands_on_its_twin(dim):
    index = torch.cat([path(40).edge_index, torch.tensor([[40], [20]])], 1)
    data = Data(edge_index=index, edge_length=(index[0] < 40).float(), num_nodes=41)
    z = embed(path(40), dim).extend(data)
    assert (z[40] - z[20]).norm() < 0.1


def test_lengths_are_read_as_before_also_after_saving(tmp_path):
    data = path(43).update({"weight": torch.full((42,), 3.0), "cost": torch.ones(42)})
    embed(data.subgraph(torch.arange(40)), edge_length="weight").save(tmp_path / "map")
    z = Embedding.load(tmp_path / "map").extend(data)
    assert (z[42] - z[39]).norm() == pytest.approx(9, abs=0.6)
    with pytest.raises(ValueError, match="other lengths"):
        Embedding.load(tmp_path / "map").extend(data, edge_length="cost")
    with pytest.raises(ValueError, match="edge_length= again"):
        embed(path(40), edge_length=torch.ones(39)).extend(path(43))


@pytest.mark.parametrize("swapped", [(3, 150), (7, 205)])
def test_old_ids_that_moved(swapped):
    data, order = plane(210), torch.arange(210)
    result, order[list(swapped)] = embed(first(data, 200)), torch.tensor(swapped[::-1])
    with pytest.raises(ValueError, match="other neighbours"):
        result.extend(first(data.subgraph(order), 210))


def test_named_nodes_may_come_in_any_order():
    result = embed(nx.path_graph(range(10, 50)))
    z = result.extend(nx.path_graph(range(51, 7, -1)))
    assert torch.equal(torch.stack([z[name] for name in result.names]), result.z)
    assert (z[8] - z[51]).norm() == pytest.approx(43, abs=0.5)


def test_each_node_type_may_grow():
    def chain(size):
        data = HeteroData(user={"num_nodes": size}, item={"num_nodes": size + 1})
        users = torch.arange(size)
        data["user", "item"].edge_index = torch.stack(
            [users.repeat(2), torch.cat([users, users + 1])]
        )
        return data

    result = embed(chain(30))
    z = result.extend(chain(32))
    assert torch.equal(z["item"][:31], result.z_dict["item"])
    assert (z["user"][31] - z["item"][20]).norm() == pytest.approx(23, abs=0.5)


def test_many_new_nodes_fare_as_well_as_few(monkeypatch):
    data, new = small_world(700), torch.arange(640, 700)
    result = embed(first(data, 640), 8)
    few = metrics.recall(result.extend(data), data, sources=new)
    monkeypatch.setattr("pyg_ggae.layout.euclidean._MOST_COMPARED", 0)
    assert metrics.recall(result.extend(data), data, sources=new) == pytest.approx(few, abs=0.03)


def test_nodes_that_are_known_by_name_or_by_features_may_change_their_edges():
    graph = nx.path_graph(list("abcdefgh"))
    result = embed(graph)
    graph.remove_edge("a", "b")
    graph.add_edges_from([("a", "c"), ("h", "new")])
    z = result.extend(graph)
    assert (z["new"] - z["h"]).norm() == pytest.approx(1, abs=0.1)
    points = torch.rand(800, 2)
    assert metrics.recall(embed(points[:400]).extend(points), torch.cdist(points, points)) > 0.85
