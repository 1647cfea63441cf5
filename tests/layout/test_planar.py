from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay
from support import path, plane
from torch_geometric.data import Batch, Data

from pyg_ggae import Geodesics, GeometryPreservingLoss, embed, layout
from pyg_ggae.transforms import KNNGraph

CURVES = {
    "C": lambda t: np.exp(1.7j * np.pi * t),
    "S": lambda t: np.sin(3 * np.pi * t) + 1j * np.sign(t) * (np.cos(3 * np.pi * t) - 1),
    "spiral": lambda t: (1.4 + 1.6 * t) * np.exp(4j * np.pi * t),
}


def strip(shape, seed=0, size=3000, width=0.3):
    """Uniform points within ``width / 2`` of a curve."""
    random, curve = np.random.default_rng(seed), CURVES[shape](np.linspace(-0.5, 0.5, 20_001))
    step = np.diff(curve)
    at = random.choice(len(step), size, p=abs(step) / abs(step).sum())
    points = curve[at] + 1j * step[at] / abs(step[at]) * width * random.uniform(-0.5, 0.5, size)
    return torch.view_as_real(torch.from_numpy(points)).float()


def without_features(data):
    return Data(edge_index=data.edge_index, edge_length=data.edge_length, num_nodes=data.num_nodes)


def planar(data, *points):
    return layout.planar(Geodesics(data), *points)


def error(z, points):
    true = torch.pdist(points[:1000])
    return (torch.pdist(z[:1000]) - true).norm() / true.norm()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", CURVES)
def test_strips_from_edge_lengths_alone(shape, seed):
    points = strip(shape, seed)
    assert error(planar(without_features(KNNGraph(12)(Data(x=points)))), points) < 0.01


@pytest.mark.parametrize("shape", CURVES)
def test_a_tilted_strip_from_its_points(shape):
    x = strip(shape) @ torch.linalg.qr(torch.randn(5, 2)).Q.T
    assert error(planar(KNNGraph(8)(Data(x=x)), x), strip(shape)) < 0.01


def test_a_flat_mesh_keeps_its_shape():
    points = torch.randn(1500, 2, dtype=torch.float64)
    points *= (1 + 0.4 * torch.rand(1500, 1)) / points.norm(dim=1, keepdim=True)
    face = torch.from_numpy(Delaunay(points).simplices).long()
    face = face[(points[face] - points[face.roll(1, 1)]).norm(dim=2).amax(1) < 0.3]
    assert error(planar(Data(pos=points, face=face.T), points).double(), points) < 0.01


def test_flat_components_lie_apart():
    parts = [plane(300, 10, seed) for seed in (0, 1)]
    z = planar(Batch.from_data_list([without_features(part) for part in parts])).split(300)
    assert max(error(own, part.x) for own, part in zip(z, parts, strict=True)) < 0.01
    assert torch.cdist(*z).min() > 0.1


def test_figures_that_share_a_place_are_moved_apart():
    data = Batch.from_data_list([KNNGraph(10)(Data(pos=torch.rand(300, 2))) for _ in range(2)])
    assert torch.cdist(*planar(data, data.pos).split(300)).min() > 0.05


def test_a_ramp_that_would_overlap_itself_has_no_figure():
    angle, radius = 4 * torch.pi * torch.rand(3000), 1 + 0.4 * torch.rand(3000)
    points = torch.stack([radius * angle.cos(), radius * angle.sin(), 0.08 * angle], 1)
    data = without_features(KNNGraph(12)(Data(x=points)))
    assert planar(data) is None


@pytest.mark.parametrize("name", ["cube", "sphere", "random lengths", "path"])
def test_other_graphs_have_no_figure(name):
    data = {
        "cube": KNNGraph(10)(Data(x=torch.rand(500, 3))),
        "sphere": KNNGraph(10)(Data(x=torch.nn.functional.normalize(torch.randn(500, 3)))),
        "random lengths": (flat := plane()).update({"edge_length": torch.rand(flat.num_edges)}),
        "path": path(30).update({"edge_length": torch.rand(29)}),
    }[name]
    assert layout.planar(Geodesics(data), data.x) is None


def test_distortion_is_against_the_paths_with_an_encoder_too():
    data = plane(300, 10)
    result = embed(data, steps=50, method="encoder")
    expected = GeometryPreservingLoss(data, estimator="stress").per_node(result.z)
    torch.testing.assert_close(result.distortion, expected)


def test_new_nodes_follow_the_bends():
    points = strip("spiral")
    data = without_features(KNNGraph(14)(Data(x=points)))
    old = data.subgraph(torch.arange(2900))
    z = replace(embed(old, steps=1), z=planar(old)).extend(data)
    wrong = torch.cdist(z[2900:], z) - torch.cdist(points[2900:], points)
    assert wrong.abs().mean() < 0.15 * data.edge_length.mean()
