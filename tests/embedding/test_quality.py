import numpy as np
import pytest
import torch
from support import path, plane, star
from torch_geometric.data import Batch, Data
from torch_geometric.utils import barabasi_albert_graph, grid

from pyg_ggae import Embedding, embed, metrics
from pyg_ggae.embedding.quality import describe, sampled_scores
from pyg_ggae.graph.reading.clean import clean
from pyg_ggae.graph.reading.read import read_edges
from pyg_ggae.transforms import AddLandmarkPE, KNNGraph


def verdict(z, data):
    return " ".join(
        describe(sampled_scores(z, clean(read_edges(data)), "l2"), z.size(1), "l2", "distances")
    )


def test_figures_agree_with_the_metrics_and_survive_saving(tmp_path):
    data = plane(150)
    result = embed(data, steps=20)
    assert result.quality["recall"] == pytest.approx(metrics.recall(result.z, data))
    assert result.quality["spearman"] == pytest.approx(metrics.evaluate(result.z, data)["spearman"])
    result.save(tmp_path / "result")
    assert repr(Embedding.load(tmp_path / "result")) == repr(result)
    assert f"{result.quality['recall']:.0%}" in repr(result)


def test_says_what_it_did():
    data = Batch.from_data_list([path(30), path(20)])
    data.cost = torch.ones(data.num_edges)
    text = repr(embed(data, edge_length="cost"))
    assert "method: coordinates; lengths: cost; components: 2" in text
    assert "largest component has 60.0%" in text


def test_says_when_the_map_is_folded():
    data = plane(800)
    assert "folded" not in verdict(data.x, data)
    folded = verdict((data.x - torch.tensor([0.4, 0])).abs(), data)
    assert "folded" in folded
    assert "does not fit" not in folded


def test_says_when_the_dimension_is_too_small():
    data = KNNGraph(10)(Data(x=torch.rand(800, 3)))
    assert "does not fit dim=2" in verdict(data.x[:, :2], data)
    assert "does not fit" not in verdict(data.x, data)


@pytest.mark.parametrize(
    "data", [path(2), path(80, closed=True), Data(edge_index=grid(20, 20)[0], num_nodes=400)]
)
def test_is_quiet_about_good_layouts(data):
    result = embed(data)
    assert min(result.quality["recall"], result.quality["spearman"]) > 0.8 or data.num_nodes == 2
    assert result.quality["error"] < 0.15
    assert len(repr(result).splitlines()) == 5


def test_a_collapsed_layout_is_not_passed_as_good():
    data = plane(800)
    quality = sampled_scores(torch.zeros(800, 2), clean(read_edges(data)), "l2")
    assert (quality["spearman"], quality["error"]) == (0, 1)
    assert quality["recall"] < 0.05
    assert "folded" in verdict(torch.zeros(800, 2), data)


def test_a_small_world_beats_its_landmark_coordinates():
    np.random.seed(0)  # noqa: NPY002 (PyG's generator reads it)
    data = Data(edge_index=barabasi_albert_graph(600, 2), num_nodes=600)
    start = AddLandmarkPE(32)(data).landmark_pe
    for dim, least in ((2, 0.3), (32, 0.97)):
        z, other = embed(data, dim).z, start[:, :dim]
        assert metrics.recall(z, data) > max(least, metrics.recall(other, data))
        assert metrics.evaluate(z, data)["spearman"] > metrics.evaluate(other, data)["spearman"]


@pytest.mark.parametrize("dim", [1, 2, 8])
def test_layouts_of_odd_graphs_stay_at_their_size(dim):
    twins = path(60).update({"edge_length": (torch.arange(59) % 20 == 0).float()})
    for data in (star(300), twins, Batch.from_data_list([path(2)] * 40), path(3)):
        z = embed(data, dim).z
        assert 0.3 < (z[data.edge_index[0]] - z[data.edge_index[1]]).norm(dim=1).max() < 4
