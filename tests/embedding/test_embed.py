import pytest
import torch
from support import path, plane, small_world
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GraphSAGE
from tqdm import tqdm

from pyg_ggae import Geodesics, _checkpoint, embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.transforms import AddLandmarkPE, KNNGraph


def lattice(side=20):
    """A grid in hops, with its coordinates as features."""
    nodes = torch.arange(side * side).view(side, side)
    ends = [nodes[:-1], nodes[:, :-1]], [nodes[1:], nodes[:, 1:]]
    index = torch.stack([torch.cat([part.flatten() for part in end]) for end in ends])
    return Data(torch.cartesian_prod(*[torch.arange(side)] * 2).float(), index)


@pytest.mark.parametrize(("noise", "least"), [(0, 0.995), (0.3, 0.92)])
def test_unrolls_the_swiss_roll_in_its_own_units(noise, least):
    result = embed(SwissRoll(4000, noise=noise)[0])
    assert (result.method, result.encoder) == ("coordinates", None)
    unseen = SwissRoll(500, seed=1, noise=noise)[0]
    z = result.transform(unseen.x.numpy())
    assert metrics.evaluate(z, torch.cdist(unseen.chart, unseen.chart))["knn"] > least
    assert torch.pdist(z).sum() / torch.pdist(unseen.chart).sum() == pytest.approx(1, abs=0.15)


@pytest.mark.real_device
def test_an_encoder_follows_the_layout(device):
    result = embed(SwissRoll(4000)[0], method="encoder", steps=500, device=device)
    unseen = SwissRoll(500, seed=1)[0]
    z = result.transform(unseen.x)
    assert metrics.evaluate(z, torch.cdist(unseen.chart, unseen.chart))["knn"] > 0.98


def test_poor_features_do_not_spoil_the_map_and_are_named():
    data = lattice()
    data.x = torch.randn(400, 30)
    result, layout = embed(data), embed(Data(edge_index=data.edge_index, num_nodes=400))
    assert torch.equal(result.z, layout.z)
    assert result.quality["held_out_recall"] < 0.3
    assert "features say little" in repr(result)
    for own in (result, embed(data, steps=20, method="encoder")):
        assert_close(own.transform(data.x), own.z, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="without features"):
        layout.transform(data.x)


def test_a_new_point_between_two_clusters_goes_to_one_of_them():
    x = torch.cat([torch.rand(200, 2), torch.rand(200, 2) + torch.tensor([1.0, 0])])
    halves = Batch.from_data_list([KNNGraph()(part) for part in x.split(200)])
    result = embed(halves)
    border = torch.stack([torch.ones(50), torch.linspace(0.1, 0.9, 50)], 1)
    assert torch.cdist(result.transform(border), result.z).amin(1).max() < 0.25  # of about 1


@pytest.mark.parametrize("method", ["coordinates", "encoder"])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.long() + torch.tensor([1_700_000_000_000_000_000, 0]),
        lambda x: x.double() * torch.tensor([1e-9, 1e9]) + 5,
        lambda x: x.exp(),
        lambda x: (x - 9.3).sinh(),
        lambda x: torch.cat([x, 1e6 * torch.eye(400, 1), torch.ones(400, 1)], 1),
    ],
)
def test_features_in_any_unit_and_with_any_tails(change, method):
    data = lattice()
    data.x = change(data.x)
    result = embed(data, steps=300, method=method)
    assert result.quality["held_out_recall"] > 0.9


@pytest.mark.parametrize("method", ["auto", "encoder"])
@pytest.mark.parametrize("apart", [0, 10])
def test_clusters_never_overlap(method, apart):
    parts = [plane(150, 10, seed) for seed in range(3)]
    data = Batch.from_data_list(parts)
    data.x = torch.cat([data.x, apart * data.batch[:, None]], 1)
    result = embed(data, 3, method=method, steps=200, overlay=method == "encoder" or None)
    assert torch.cdist(result.z, result.z)[data.batch[:, None] != data.batch].min() > 0.05
    assert ("overlays" in repr(result)) == (method == "encoder")
    if method == "auto":
        found = torch.cdist(result.transform(data.x + 1e-4), result.z).argmin(1)
        assert torch.equal(data.batch[found], data.batch)


def test_pieces_are_joined_by_a_scaffold_and_by_nothing_else(tmp_path):
    data = SwissRoll(3000, hole=False)[0]
    once = data.edge_index[0] < data.edge_index[1]
    thinned = data.edge_subgraph(once & (torch.rand(len(once)) > 0.9))
    assert torch.equal(embed(thinned).component, Geodesics(thinned).component)
    Geodesics(thinned, scaffold=KNNGraph()(data.x)).save(tmp_path / "table")
    result = embed(Geodesics.load(tmp_path / "table", thinned))
    assert result.quality["components"] == 1
    true = torch.cdist(data.chart, data.chart)
    assert metrics.evaluate(result.z, true, num_sources=99)["knn"] > 0.99


def test_an_encoder_may_overlay_the_graphs_of_a_batch():
    angle = 2 * torch.pi * (torch.arange(12) + torch.rand(30, 1) + 0.2 * torch.randn(30, 12)) / 12
    data = Batch.from_data_list([path(12, closed=True)] * 30)
    x = torch.stack([angle.cos(), angle.sin()], 2).flatten(0, 1)
    with pytest.raises(ValueError, match="overlay=True"):
        embed(data, x=x, method="encoder")
    result = embed(data, x=x, method="encoder", steps=200, overlay=True)
    assert result.quality["components"] == 30
    assert metrics.recall(result.transform(x), data, k=4) > 0.9


@pytest.mark.parametrize("method", ["coordinates", "encoder"])
def test_the_features_of_held_out_nodes_change_nothing(method):
    data, kept = lattice(), torch.arange(400) < 320
    other = data.clone().update({"x": data.x + 500 * ~kept[:, None]})
    with torch.inference_mode():
        results = [embed(d, node_mask=kept, method=method, steps=20) for d in (data, other)]
    assert_close(*(result.transform(data.x + 0.3) for result in results))


def test_no_bar_is_shown_unless_it_is_wanted(monkeypatch):
    bars = []
    monkeypatch.setattr(
        "pyg_ggae._jit.tqdm",
        lambda *a, **o: bars.append(o["disable"]) or tqdm(*a[:1], disable=True),
    )
    for progress in (False, True):
        embed(path(9000), steps=1, progress=progress)
        assert (None in bars) == progress  # with which tqdm draws on terminals only
    assert False not in bars


@pytest.mark.parametrize("dim", [1, 2, 40])
def test_free_components_lie_apart(dim):
    data = Batch.from_data_list([path(size) for size in (50, 1, 8, 8, 2, 30)])
    distance = torch.cdist(*[embed(data, dim).z.double()] * 2)
    assert distance[data.batch[:, None] != data.batch].min() > 1
    assert_close(distance[tuple(data.edge_index)].float(), torch.ones(93), atol=0.02, rtol=0)


@pytest.mark.parametrize("num_neighbors", [None, [-1]])
def test_own_gnn(num_neighbors):
    data, gnn = plane(300), GraphSAGE(2, 2, 1)
    result = embed(data, encoder=gnn, steps=300, num_neighbors=num_neighbors)
    assert result.method == "encoder"
    assert metrics.evaluate(result.z, data)["spearman"] > 0.97
    embed(data, encoder=gnn, steps=20, seed=1)  # which must not change the first result
    assert_close(result.transform(data.x, data.edge_index), result.z)
    assert_close(result.transform(data), result.z)
    with pytest.raises(ValueError, match="edge_index"):
        result.transform(data.x)


def test_a_sampling_gnn_on_positions_never_sees_the_whole_graph():
    data, gnn, sizes = lattice(90), GraphSAGE(4, 2, 1), []
    gnn.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    data = Data(edge_index=data.edge_index, num_nodes=8100)
    with pytest.raises(ValueError, match="AddLandmarkPE"):
        embed(data, encoder=gnn)
    x = AddLandmarkPE(4)(data).landmark_pe
    result = embed(data, x=x, encoder=gnn, steps=150, num_neighbors=[2])
    assert result.quality["spearman"] > 0.9
    assert max(sizes) < 4000


def test_own_encoder_on_node_ids():
    encoder = torch.nn.Embedding.from_pretrained(0.01 * torch.randn(30, 2), freeze=False)
    assert (
        metrics.evaluate(embed(path(30), encoder=encoder, steps=200).z, path(30))["spearman"] > 0.98
    )


def test_an_encoder_with_a_bare_row_for_each_node_gets_the_ids_that_it_is_given():
    class Rows(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = torch.nn.Parameter(0.01 * torch.randn(30, 2))

        def forward(self, ids):
            return self.rows[ids]

    with pytest.raises(ValueError, match=r"x=torch\.arange"):
        embed(path(30), encoder=Rows())
    assert embed(path(30), x=torch.arange(30), encoder=Rows(), steps=200).quality["spearman"] > 0.98


def test_an_encoder_copies_a_layout_of_neighbours():
    data = plane(300)
    layout = embed(data, preserve="neighbors")
    result = embed(data, preserve="neighbors", method="encoder", steps=300)
    assert_close(result.transform(data.x), result.z, atol=1e-4, rtol=0)
    assert (result.z - layout.z).norm() < 0.1 * (layout.z - layout.z.mean(0)).norm()


def test_seed_and_untouched_input():
    data = lattice()
    before, state = data.clone(), torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (embed(data, steps=5, seed=s, method="encoder").z for s in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    assert_close(data.to_dict(), before.to_dict(), atol=0, rtol=0)


def test_node_types():
    data, users = HeteroData(user={"num_nodes": 30}, item={"num_nodes": 31}), torch.arange(30)
    data["user", "item"].edge_index = torch.stack([users.repeat(2), torch.cat([users, users + 1])])
    for result in (embed(data, 1), embed(data, 1, node_type="user")):
        assert_close(
            result.z_dict["user"].diff(dim=0).abs(), torch.full((29, 1), 2.0), atol=0.1, rtol=0
        )


def test_a_ready_table_masks_and_k():
    data, kept = small_world(200), torch.arange(200) < 180
    expected = embed(data, node_mask=kept, k=12)
    assert torch.equal(embed(Geodesics(data, node_mask=kept, k=12)).z, expected.z)
    assert not torch.equal(embed(data, node_mask=kept).z, expected.z)
    assert expected.edge_index.max() < 180
    with pytest.raises(ValueError, match="Pass k to Geodesics"):
        embed(Geodesics(data), k=12)
    with pytest.warns(UserWarning, match="device= has no effect"):
        embed(data, device="cpu")


@pytest.mark.parametrize("method", ["encoder", "coordinates"])
@pytest.mark.parametrize("at", [1, 4])
def test_resumes_after_an_interruption(method, at, tmp_path, monkeypatch):
    data, options = lattice(), {"method": method, "steps": 100, "checkpoint": tmp_path / "run"}
    expected, save, saved = embed(data, method=method, steps=100).z, _checkpoint.Checkpoint.save, []

    def interrupted(self, done, *state, **notes):
        save(self, done, *state, **notes)
        saved.append(done)
        if len(saved) == at:
            raise KeyboardInterrupt

    monkeypatch.setattr(_checkpoint.Checkpoint, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        embed(data, **options)
    assert torch.equal(embed(data, **options).z, expected)
    assert saved == sorted(set(saved))
    with pytest.raises(ValueError, match="another seed"):
        embed(data, seed=1, **options)


def test_plot_shows_every_node_and_edge():
    result = embed(path(20))
    ax = result.plot(torch.arange(20) % 3)
    lines, points = ax.collections
    assert_close(torch.tensor(points.get_offsets().data).float(), result.z)
    assert len(lines.get_paths()[0].vertices) == 3 * 19
    with pytest.raises(ValueError, match="20 numbers"):
        result.plot(torch.arange(3))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (torch.ones(5, 2), {"method": "encoder"}, "rows of data.x are equal"),
        (torch.eye(5).log(), {}, "Row 0 .* NaN or infinite"),
        (torch.eye(4), {}, "4 rows for 5 nodes"),
        (torch.eye(5), {"encoder": torch.nn.Linear(5, 3)}, "dim=2"),
        (torch.eye(5), {"num_neighbors": [5]}, "GNN only"),
        (None, {"method": "coordinates", "encoder": torch.nn.Linear(5, 2)}, "trains no"),
        (None, {"preserve": "angles"}, "preserve must be"),
        (None, {"dim": 0}, "dim must be"),
        (None, {"edge_length": torch.zeros(4)}, "lengths are 0"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        embed(path(5).update({"x": x}), **options)
