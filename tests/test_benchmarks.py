"""A few steps of every experiment."""

import math

import numpy as np
import pytest

from benchmarks.graphs import __main__ as graphs
from benchmarks.paper import __main__ as paper
from benchmarks.paper.comparisons import SCORES, experiments, mean_ranks
from benchmarks.paper.tasks import Case
from benchmarks.runner import Runner

pytestmark = pytest.mark.filterwarnings("ignore")


def cells(path):
    return [line.strip("| ").split(" | ") for line in path.read_text("utf-8").splitlines()[4:]]


def test_a_finished_run_is_not_repeated(tmp_path):
    first = Runner(tmp_path).once(("a", 1), lambda: {"value": 0.5, "z": np.arange(3)})
    again = Runner(tmp_path).once(("a", 1), lambda: pytest.fail("computed twice"))
    assert (again["value"], again["z"].tolist()) == (0.5, [0, 1, 2])
    assert again["seconds"] == first["seconds"]


def test_ranks_know_which_way_is_better():
    case = Case("swiss_roll")
    runs = {"low": dict.fromkeys(SCORES, 0.1), "high": dict.fromkeys(SCORES, 0.9)}
    ranks = mean_ranks({(case, name): [run] for name, run in runs.items()})
    assert (ranks["low"]["recon"], ranks["low"]["knn"], ranks["high"]["spearman"]) == (
        [1],
        [2],
        [1],
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.mark.parametrize("name", [*experiments(), *paper.OTHERS])
def test_paper(name, folder, request):
    if name in ("rotating_mnist", "coil20", "ranks", "mnist_3_8", "targets"):
        request.getfixturevalue("real")("MNIST/raw")
        request.getfixturevalue("real")("COIL20/COIL20.mat")
    paper.main([name, "--budget", "smoke", "--workers", "1", "--out", str(folder)])
    rows = cells(folder / "smoke" / f"{name}.md")
    assert len(rows) > 1
    assert not {"nan", "inf"} & {word for row in rows for cell in row for word in cell.split()}
    if name not in ("ranks", "paths"):
        assert (folder / "smoke" / f"{name}.png").stat().st_size > 3000


@pytest.mark.parametrize(
    ("task", "data", "table", "count"),
    [
        ("classification", "Planetoid/Cora", "classification_all", 15),
        ("unsupervised", "Planetoid/Cora", "unsupervised", 8),
        ("layout", "meshes/spot.obj", "layout", 2),
        ("molecules", "TU/ENZYMES", "molecules", 2),
    ],
)
def test_graphs(task, data, table, count, real, folder):
    methods = {job[1] for job in graphs.TASKS[task].JOBS} - {"PyMDE", "s_gd2"}  # not installed
    options = ["--smoke", "--runs", "1", "--workers", "1", "--out", str(folder)]
    graphs.main([task, "--data", real(data).stem, "--methods", *methods, *options])
    rows = cells(folder / f"{table}.md")
    assert len(rows) == count
    assert all(math.isfinite(float(row[3 + (task == "classification")])) for row in rows)
