import pytest
import torch
from support import path, plane
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GraphSAGE

from pyg_ggae import embed, metrics
from pyg_ggae.datasets import SwissRoll
from pyg_ggae.embedding.layout import Layout
from pyg_ggae.embedding.training import Training
from pyg_ggae.transforms import RadiusGraph


def test_unrolls_the_swiss_roll_in_its_own_units(device):
    result = embed(SwissRoll(4000)[0], steps=700, device=device)
    unseen = SwissRoll(500, seed=1)[0]
    z = result.transform(unseen.x.numpy())
    assert metrics.evaluate(z, torch.cdist(unseen.chart, unseen.chart))["knn"] > 0.98
    assert torch.pdist(z).sum() / torch.pdist(unseen.chart).sum() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_free_coordinates_recover_a_flat_graph(unit):
    data = RadiusGraph(0.3)(Data(x=torch.rand(400, 2)))
    result = embed(
        Data(edge_index=data.edge_index, edge_length=unit * data.edge_length, num_nodes=400)
    )
    assert_close(torch.pdist(result.z) / unit, torch.pdist(data.x), atol=0.01, rtol=0)
    with pytest.raises(ValueError, match="no encoder"):
        result.transform(data.x)


@pytest.mark.parametrize("dim", [1, 2, 40])
def test_free_components_lie_apart(dim):
    data = Batch.from_data_list([path(size) for size in (50, 1, 8, 8, 2, 30)])
    distance = torch.cdist(*[embed(data, dim).z.double()] * 2)
    assert distance[data.batch[:, None] != data.batch].min() > 1
    assert_close(distance[tuple(data.edge_index)].float(), torch.ones(93), atol=0.02, rtol=0)


@pytest.mark.parametrize("num_neighbors", [None, [-1]])
def test_own_gnn(num_neighbors):
    data = plane(300)
    result = embed(data, encoder=GraphSAGE(2, 2, 1), steps=300, num_neighbors=num_neighbors)
    assert metrics.evaluate(result.z, data)["spearman"] > 0.97
    assert_close(result.transform(data.x, data.edge_index), result.z)
    with pytest.raises(ValueError, match="edge_index"):
        result.transform(data.x)


def test_own_encoder_on_node_ids():
    encoder = torch.nn.Embedding.from_pretrained(0.01 * torch.randn(30, 2), freeze=False)
    assert (
        metrics.evaluate(embed(path(30), encoder=encoder, steps=200).z, path(30))["spearman"] > 0.98
    )


def test_seed_and_untouched_input():
    data = plane()
    before = data.clone()
    with torch.no_grad():
        first, again, other = (embed(data, steps=5, seed=seed).z for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    assert_close(data.to_dict(), before.to_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "form", [torch.Tensor.double, torch.Tensor.to_sparse, lambda x: x[:, None]]
)
def test_forms_of_features(form):
    data = plane()
    expected = embed(data, steps=5).z
    assert_close(embed(data.update({"x": form(data.x)}), steps=5).z, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("job", [Training, Layout])
def test_resumes_after_an_interruption(job, tmp_path, monkeypatch):
    data = plane() if job is Training else path(60, closed=True)
    monkeypatch.setattr(job, "SEGMENT", 10)
    expected, run, starts = embed(data, steps=30).z, job.run, []

    def interrupted(self, start, stop, total):
        starts.append(start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return run(self, start, stop, total)

    monkeypatch.setattr(job, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        embed(data, steps=30, checkpoint=tmp_path / "run")
    assert torch.equal(embed(data, steps=30, checkpoint=tmp_path / "run").z, expected)
    assert starts == [0, 10, 20, 20]
    with pytest.raises(ValueError, match="another seed"):
        embed(data, steps=30, seed=1, checkpoint=tmp_path / "run")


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
        (torch.ones(5, 2), {}, "rows of data.x are equal"),
        (torch.eye(5).log(), {}, "Row 0 .* NaN or infinite"),
        (torch.eye(4), {}, "4 rows for 5 nodes"),
        (torch.eye(5), {"encoder": torch.nn.Linear(5, 3)}, "dim=2"),
        (torch.eye(5), {"num_neighbors": [5]}, "GNN only"),
        (None, {"dim": 0}, "dim must be"),
        (None, {"edge_length": torch.zeros(4)}, "lengths are 0"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        embed(path(5).update({"x": x}), **options)
