import re
import runpy
import sys
from pathlib import Path

import pandas
import pytest
import torch
from arxiv_lookalike import write_arxiv_lookalike
from support import all_distances, plane

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    """Runs an example in a scratch folder, and returns the figures that it prints."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        figures = re.findall(r"(\S+?):? (\d[\d.e-]*)\s", capsys.readouterr().out)
        return {key: float(value) for key, value in figures}

    return run


def test_swiss_roll(example, tmp_path):
    assert example("swiss_roll.py", "--steps", 800)["spearman"] > 0.999
    assert (tmp_path / "swiss_roll.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    "command", [("gcn_cora.py", "--steps", 80), ("sage_minibatch.py", "--epochs", 40)]
)
def test_cora(example, real, command):
    root = real("Planetoid/Cora/raw").parents[1]
    figures, plain = (example(*command, "--root", root, *extra) for extra in ([], ["--alpha", 0]))
    assert figures["accuracy"] > 0.7
    assert figures["recall"] > plain["recall"] + 0.1


def test_tutorial(example, real, tmp_path):
    figures = example("tutorial.py", "--steps", 40, "--root", real("Planetoid/Cora/raw").parents[1])
    assert figures["recall"] > 0.55  # at the largest weight; without the loss it is under 0.45
    assert (tmp_path / "tutorial.png").stat().st_size > 10_000


def test_road_network(example, real):
    assert example("road_network.py", real("roads/ChicagoRegional_net.tntp"))["Spearman"] > 0.99


def test_travel_distances(example, tmp_path):
    data = plane(300)
    edges = {"source": data.edge_index[0], "target": data.edge_index[1], "length": data.edge_length}
    pandas.DataFrame(edges).to_csv(tmp_path / "roads.csv", index=False)
    (tmp_path / "trips.csv").write_text("Source, Target\n0,299\n,\n17,4\n")
    example("travel_distances.py", "roads.csv", "trips.csv")
    found = pandas.read_csv(tmp_path / "distances.csv")["distance"].tolist()
    assert found == pytest.approx(all_distances(data)[[0, 17], [299, 4]].tolist(), rel=0.03)


@pytest.mark.filterwarnings("ignore")
def test_ogb_on_a_generated_data_set(example, tmp_path):
    write_arxiv_lookalike(tmp_path, 1500, 6000)
    options = ["--runs", 2, "--epochs", 3, "--batch-size", 128, "--num-neighbors", 4, 4]
    figures = example("ogb_sage.py", "ogbn-arxiv", "--root", tmp_path, *options)
    assert min(figures["plain_test"], figures["regularized_test"]) > 0.2  # of 40 classes
    assert figures["regularized_recall"] > figures["plain_recall"]


def liked(size=120):
    """Each user has eight of the twenty items of one of three tastes."""
    return [
        (user, 20 * (user % 3) + int(item))
        for user in range(size)
        for item in torch.randperm(20)[:8]
    ]


def test_recommend(example, tmp_path):
    known = pandas.DataFrame(liked(), columns=["User", "Item"]).assign(
        Rating=lambda t: 1 + t.Item % 5
    )
    known.to_csv(tmp_path / "ratings.csv", index=False)
    example("recommend.py", "ratings.csv")
    found = pandas.read_csv(tmp_path / "recommendations.csv")
    assert found.groupby("user").size().tolist() == [10] * 120
    assert found.merge(known, left_on=["user", "item"], right_on=["User", "Item"]).empty
    assert (found["item"] // 20 == found["user"] % 3).mean() > 0.95


def test_lightgcn(example, tmp_path):
    items = torch.tensor(liked())[:, 1].view(120, 8).tolist()
    for name, part in (("train", slice(6)), ("test", slice(6, 8))):
        lines = (" ".join(map(str, [user, *own[part]])) for user, own in enumerate(items))
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    assert example("lightgcn.py", tmp_path, "--steps", 60)["recall@20"] > 0.8  # chance is 0.37
