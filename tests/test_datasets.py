import gzip
import hashlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from support import all_distances
from torch.testing import assert_close

from pyg_ggae import metrics
from pyg_ggae.datasets import COIL20, DSprites, RobotArm, RotatingMNIST, StretchedMNIST, SwissRoll
from pyg_ggae.datasets.base import download
from pyg_ggae.datasets.dsprites import draw_squares
from pyg_ggae.datasets.rotations import _rotate

SPLITS = ("train", "val", "test")


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """No test may reach the network: a download is only noted."""
    asked = []
    for module in ("mnist", "rotations"):
        name = f"pyg_ggae.datasets.{module}.download"
        monkeypatch.setattr(name, lambda url, *_: asked.append(url.rsplit("/", 1)[1]))
    return asked


@pytest.fixture
def coil(real, tmp_path):
    (tmp_path / "raw").symlink_to(real("COIL20").resolve())
    return tmp_path


def test_swiss_roll_is_an_isometric_image_of_its_chart():
    data = SwissRoll(5000)[0]
    flat = (data.chart[data.edge_index[0]] - data.chart[data.edge_index[1]]).norm(dim=1)
    assert_close(data.edge_length, flat, rtol=0.03, atol=1e-4)
    unit = (data.chart - torch.tensor([12.478, 0])) / 68.342
    assert (data.num_nodes, unit.min().round(decimals=2), unit.max().round(decimals=2)) == (
        5000,
        0,
        1,
    )
    assert (unit - 0.5).abs().amax(1).min() == pytest.approx(0.17, abs=2e-3)
    assert (SwissRoll(5000, noise=0.2)[0].x - data.x).std() == pytest.approx(0.2, rel=0.03)


@pytest.mark.parametrize(
    "make", [DSprites, lambda **o: SwissRoll(300, **o), lambda **o: RobotArm(10, **o)]
)
def test_generated_splits_are_disjoint_and_their_graphs_true(make):
    datasets = [make(split=split) for split in SPLITS]
    images = torch.cat([dataset[0].x for dataset in datasets])
    assert len({image.numpy().tobytes() for image in images}) == len(images)
    data, true = datasets[1][0], datasets[1].distances()
    ratio = data.edge_length / true[tuple(data.edge_index)]
    assert ratio.median() == pytest.approx(1, abs=0.05)
    with pytest.raises(ValueError, match="split must be"):
        make(split="validation")


def test_dsprites_has_a_hole_and_the_papers_lengths():
    data = DSprites(norm=1)[0]
    assert data.x.shape == (1935, 1, 64, 64)
    assert not ((data.chart[:, 1:] - 0.5).abs() < 0.16).all(1).any()
    assert_close(data.edge_length, data.chart[data.edge_index].diff(dim=0)[0].abs().sum(1))


def test_squares_match_the_real_samples(real):
    with Image.open(real("dSprites-samples/dsprites.gif")) as gif:
        frames = [np.array(frame.convert("L")) > 127 for frame in ImageSequence.Iterator(gif)]
    chart = torch.tensor([[size / 10, 0, 0] for size in range(5, 11)], dtype=torch.float64)
    assert np.array_equal(draw_squares(chart)[:, 0].bool(), frames[256:262])


def test_robot_arm_moves_evenly_and_pixels_mislead():
    dataset = RobotArm(25)
    data = dataset[0]
    assert_close(data.chart.view(25, 20, 2).diff(dim=1).norm(dim=2), torch.full((25, 19), 0.03))
    lit = (data.x[:, 0] > 0.99).nonzero().float()
    centre = torch.stack([lit[lit[:, 0] == i, 1:].mean(0) for i in range(500)]).flip(1) + 0.5
    assert_close(centre, torch.tensor([24, 18]) + 28 * data.chart, atol=0.6, rtol=0)
    assert metrics.evaluate(data.x.flatten(1), dataset.distances())["spearman"] < 0.9


def test_rotation_is_anticlockwise():
    image = torch.rand(1, 1, 28, 28)
    assert torch.equal(_rotate(image, torch.tensor([0.25])), image.rot90(1, (2, 3)))


def test_rotating_mnist(real, downloads):
    dataset = RotatingMNIST(real("MNIST"), split="val", num_sequences=3)
    data = dataset[0]
    assert torch.equal(dataset.distances(), all_distances(data))
    assert (data.x[9:36] != data.x[:27].rot90(1, (2, 3))).float().mean() < 0.001
    assert RotatingMNIST(real("MNIST"), split="test")[0].num_nodes == 730 * 36
    assert not downloads


def test_coil20(coil, downloads):
    datasets = [COIL20(coil, split=split) for split in SPLITS]
    assert [dataset[0].num_nodes for dataset in datasets] == [14 * 72, 2 * 72, 4 * 72]
    data = datasets[1][0]
    assert torch.equal(datasets[1].distances(), all_distances(data))
    pixels = torch.cdist(*[data.x.flatten(1)] * 2)
    assert pixels[tuple(data.edge_index)].mean() < 0.3 * pixels.mean()
    assert not downloads


def test_stretching_parts_the_digits(real):
    crossings = []
    for stretch in (1, 1.2):
        dataset = StretchedMNIST(real("MNIST"), stretch=stretch, num_nodes=400)
        data, true = dataset[0], dataset.distances()
        assert_close(data.edge_length, true[tuple(data.edge_index)].float())
        crossings.append(data.y[data.edge_index].diff(dim=0).count_nonzero())
    assert crossings[0] > 2 * crossings[1] > 0


def test_missing_files_are_fetched_and_damaged_ones_named(tmp_path, downloads):
    with pytest.raises(FileNotFoundError):
        RotatingMNIST(tmp_path)
    assert len(set(downloads)) == 4
    for name in downloads:
        (tmp_path / "raw" / name).write_bytes(gzip.compress(bytes(800))[:-9])
    with pytest.raises(ValueError, match=r"train-images.*damaged"):
        RotatingMNIST(tmp_path)


@pytest.mark.parametrize("name", ["file", "file.gz"])
def test_a_broken_download_is_not_kept(name, tmp_path):
    pack = gzip.compress if name.endswith(".gz") else bytes
    source, target = tmp_path / "source", tmp_path / "raw" / name
    arguments = source.as_uri(), str(target), hashlib.sha256(b"content").hexdigest()
    for broken in (pack(b"content")[:-2], pack(b"a login page")):
        source.write_bytes(broken)
        with pytest.raises(OSError, match="damaged"):
            download(*arguments)
        assert not target.exists()
    source.write_bytes(pack(b"content"))
    download(*arguments)
    assert target.read_bytes() == source.read_bytes()
