import io

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from support import complete, path, plane
from torch_geometric.data import Batch

from pyg_ggae import embed, plot


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def drawn(ax, layer=-1):
    return torch.tensor(ax.collections[layer].get_offsets().data).float()


def test_components_are_moved_apart_only_if_they_overlap():
    data = Batch.from_data_list([plane(100, seed=0), plane(100, seed=1)])
    first, second = drawn(ax := plot.embedding(data.x, data.edge_index)).split(100)
    assert "drawn apart" in ax.texts[0].get_text()
    torch.testing.assert_close(torch.pdist(second), torch.pdist(data.x[100:]))
    assert torch.cdist(first, second).min() > 0.1
    apart = data.x + 3 * data.batch[:, None]
    assert torch.equal(drawn(ax := plot.embedding(apart, data.edge_index)), apart)
    assert not ax.texts


def test_class_names_stay_text():
    names = ["$\\nonsense$", "_hidden", "plain"]
    ax = plot.embedding(torch.randn(9, 2), color=names * 3, label="$\\x$")
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.get_legend().texts] == names
    with pytest.raises(ValueError, match="30 names"):
        plot.embedding(torch.randn(30, 2), color=[f"n{i}" for i in range(30)])


def test_ellipses_show_a_known_stretch():
    points = torch.rand(60, 2)
    turn = torch.tensor([[3**0.5, 1], [-1, 3**0.5]]) / 2
    shapes = plot.local_metric(
        points * torch.tensor([2.5, 1]) @ turn, complete(points)
    ).collections[1]
    assert len(shapes.get_offsets()) > 10
    np.testing.assert_allclose(shapes.get_widths() / shapes.get_heights(), 2.5, rtol=1e-3)
    np.testing.assert_allclose(shapes.get_angles() % 180, 30, atol=0.1)


def test_distances_of_a_scaled_path_lie_on_the_line():
    ax = plot.distances(3 * torch.arange(20.0)[:, None], path(20))
    counts = ax.collections[0].get_array()
    assert counts.sum(0).tolist() == [2 * (20 - hops) for hops in range(1, 20)]
    assert ax.lines[0].get_slope() == pytest.approx(3)


def test_worst_pairs_find_a_tear_and_a_fold():
    line = torch.stack([torch.arange(40.0), torch.zeros(40)], 1)
    _, torn, _, _ = plot.worst_pairs(line, path(40, closed=True), count=1).collections
    assert torn.get_segments()[0][:, 0].tolist() == [0, 39]
    angle = 2 * torch.pi * torch.arange(40) / 40
    ring = torch.stack([angle.cos(), angle.sin()], 1)
    rings = drawn(plot.worst_pairs(ring, path(40), count=1))
    assert sorted(torch.cdist(rings, ring).argmin(1).tolist()) == [0, 39]


@pytest.mark.parametrize("draw", [plot.local_metric, plot.distances, plot.worst_pairs])
def test_odd_and_bad_input(draw):
    data = Batch.from_data_list([path(5), path(1), path(2)])
    for dim in (1, 5):
        draw(torch.randn(8, dim, requires_grad=True), data).figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="one row per node"):
        draw(torch.randn(7, 2), data)
    with pytest.raises(ValueError, match="NaN"):
        draw(torch.full((8, 2), torch.nan), data)


def test_points_get_no_edges_and_classes_and_nodes_get_names():
    x = torch.cat([torch.rand(60, 2), 5 + torch.rand(60, 2)])
    result = embed(x)
    ax = result.plot(["$a$"] * 60 + ["b"] * 60, name_classes=True, name_nodes=[7])
    assert len(ax.collections) == 1
    assert len(result.plot(edges=True).collections) == 2
    places = {text.get_text(): torch.tensor(text.xy).float() for text in ax.texts}
    assert not any(text.get_parse_math() for text in ax.texts)
    rows = {name: int((result.z - at).norm(dim=1).argmin()) for name, at in places.items()}
    assert rows["7"] == 7
    assert rows["$a$"] < 60 <= rows["b"]


def test_isolated_nodes_take_a_narrow_margin_in_no_order():
    z = embed(plane(200).update({"num_nodes": 500, "x": None})).z
    size = (z[:200].amax(0) - z[:200].amin(0)).max()
    assert z[200:, 1].max() < z[:200, 1].min() < z[200:, 1].min() + 0.2 * size
    assert len(z[200:].unique(dim=0)) == 300
    assert (z[200:].diff(dim=0).norm(dim=1) > 0.1 * size).float().mean() > 0.5
