"""A few steps of every experiment."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import erdos_renyi_graph

from benchmarks.accuracy import __main__ as accuracy
from benchmarks.accuracy import methods, probes
from benchmarks.data import load, masks
from benchmarks.gnn import GCNLayer, SAGELayer, adjacency
from benchmarks.graphs import __main__ as graphs
from benchmarks.paper import __main__ as paper
from benchmarks.paper.comparisons import SCORES, experiments, mean_ranks
from benchmarks.paper.tasks import Case
from benchmarks.runner import Runner
from benchmarks.tasks import Effort

pytestmark = pytest.mark.filterwarnings("ignore")


def cells(path):
    return [line[2:-2].split(" | ") for line in path.read_text("utf-8").splitlines()[4:]]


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
    options = ["--all-rivals"] * (name == "swiss_roll")
    paper.main([name, "--budget", "smoke", "--workers", "1", "--out", str(folder), *options])
    rows = cells(folder / "smoke" / f"{name}.md")
    assert len(rows) > 1
    assert not {"nan", "inf"} & {word for row in rows for cell in row for word in cell.split()}
    if name not in ("ranks", "paths"):
        assert (folder / "smoke" / f"{name}.png").stat().st_size > 3000


@pytest.mark.parametrize(
    ("command", "task", "data", "methods", "count", "column", "highest"),
    [
        (graphs, "geometry", "Cora", ["free", "GCN", "target"], 7, "recall", (0.6, 1)),
        (graphs, "geometry", "Actor", ["inputs", "GraphSAGE"], 2, "recall", (0.7, 1)),
        (graphs, "swiss_roll", "roll", ["embed", "graphs a batch: 4"], 2, "knn", (0.99, 1)),
        (graphs, "layout", "spot", ["embed", "landmark Isomap"], 2, "recall", (0.35, 0.7)),
        (graphs, "distances", "spot", ["linf", "l2"], 4, "error", (10, 20)),
        (graphs, "new_points", "osmFISH", ["neighbors"], 1, "10-NN accuracy", (0.15, 0.6)),
        (graphs, "updates", "Cora", ["cosine"], 1, "updated", (65, 90)),
        (graphs, "molecules", "ENZYMES", ["plain", "loss"], 2, "test", (0.3, 0.8)),
        (accuracy, "edges", "arxiv", ["ours, test nodes by extend"], 1, "score", (40, 73)),
        (accuracy, "edges", "BlogCatalog", ["untrained", "ProNE"], 2, "score", (40, 45)),
        (
            accuracy,
            "features",
            "Cora",
            ["ours", "ours, x is an id", "SGC"],
            3,
            "accuracy",
            (80, 87),
        ),
        (
            accuracy,
            "new_nodes",
            "Cora",
            ["ours", "ridge", "distilled MLP"],
            3,
            "accuracy",
            (65, 87),
        ),
        (accuracy, "new_nodes", "DEAL", ["features"], 1, "AUC", (0.87, 0.9)),
        (accuracy, "labels", "Cora", ["cosine", "head", "after norm"], 5, "accuracy", (35, 87)),
        (
            accuracy,
            "batches",
            "PubMed",
            ["cosine", "link loss", "DGI", "SGC"],
            6,
            "accuracy",
            (65, 85),
        ),
        (accuracy, "prediction", "USAir", ["ours", "popularity"], 2, "score", (93, 99)),
        (accuracy, "prediction", "Photo", ["Adamic-Adar"], 1, "score", (45, 51)),
        (accuracy, "links", "Cora", ["GAE", "cosine"], 2, "AUC", (0.8, 0.96)),
    ],
)
def test_task(command, task, data, methods, count, column, highest, real, folder):
    real("Planetoid/Cora/raw"), real("Actor/raw"), real("TU/ENZYMES")
    options = ["--smoke", "--runs", "1", "--workers", "1", "--out", str(folder)]
    command.main([task, "--data", data, "--methods", *methods, *options])
    module, rows = getattr(command, task), cells(folder / f"{task}.md")
    assert len(rows) == count
    scores = [float(row[[*module.HEADER, *module.COLUMNS].index(column)]) for row in rows]
    assert min(scores) > 0
    assert highest[0] < max(scores) <= highest[1]  # far from chance, and from a leak of the labels


def gradients(out, inputs):
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
    return [out, *torch.autograd.grad(out, inputs, weights)]


@pytest.mark.parametrize(("kind", "layer"), [("GCN", GCNLayer), ("GraphSAGE", SAGELayer)])
def test_the_fast_layers_equal_those_of_pyg(kind, layer):
    torch.manual_seed(0)
    data = Data(x=3 * torch.randn(40, 8), edge_index=erdos_renyi_graph(39, 0.2))  # one is isolated
    layer, x = layer(8, 12), data.x.clone().requires_grad_()
    ours = layer(x, adjacency(data, kind))
    theirs = type(layer).__base__.forward(layer, x, data.edge_index)
    found, expected = (gradients(out, [x, *layer.parameters()]) for out in (ours, theirs))
    torch.testing.assert_close(found, expected, atol=9e-5, rtol=1e-4)


@pytest.mark.parametrize(("method", "least"), [("ours", 80), ("SGC", 77), ("DGI", 77)])
def test_every_method_gets_a_fair_try(method, least, real):
    real("Planetoid/Cora")
    data = load("Cora")
    z = (methods.OURS | methods.PEERS)[method](data, 256, 0, Effort())
    assert probes.linear(z, data.y, *masks(data, 0)) > least  # the features alone give under 60
