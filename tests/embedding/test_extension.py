import pytest
import torch
from support import path, plane
from torch_geometric.data import Batch, Data

from pyg_ggae import Embedding, embed, metrics


def first(data, count):
    keep = (data.edge_index < count).all(0)
    length = data.get("edge_length", torch.ones(data.num_edges))
    return Data(edge_index=data.edge_index[:, keep], edge_length=length[keep], num_nodes=count)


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
