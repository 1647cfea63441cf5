"""The experiments that train autoencoders. Each lists its studies, and reports their results."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.stats import rankdata

from benchmarks.common import race
from benchmarks.paper import figures
from benchmarks.paper.methods import OURS, RIVALS
from benchmarks.paper.tasks import TITLES, Case, load
from benchmarks.runner import spread
from pyg_ggae import Geodesics

SCORES = {
    "recon": ".2e",
    "knn": ".4f",
    "spearman": ".4f",
    "kl_0.01": ".1e",
    "kl_0.1": ".1e",
    "kl_1": ".1e",
}
HIGHER_IS_BETTER = ("knn", "spearman")
_SHARES = (0.5, 0.7, 0.8, 0.85, 0.9)


class Experiment(NamedTuple):
    studies: list  # of (case, method)
    report: object  # called with the runner, the budget, and the runs of each study


def experiments():
    found = {}
    for name in TITLES:
        studies = [(Case(name), method) for method in (*OURS, *RIVALS)]
        found[name] = Experiment(studies, partial(_comparison, name))
    found["ranks"] = Experiment([study for e in found.values() for study in e.studies], _ranks)

    def add(name, title, cases, methods, columns):
        studies = [(case, method) for method in methods for case in cases]
        found[name] = Experiment(studies, partial(_plain, name, title, columns))

    cases = [Case("dsprites", "norm", 1)]
    add("dsprites_l1", "dSprites with L1 lengths", cases, [*OURS, "SPAE-graph"], 6)
    cases = [Case("swiss_roll"), Case("dsprites")]
    add("slicing", "Estimators", cases, [*OURS, "slicing, paper", "slicing, centred"], 4)
    cases = [Case("swiss_roll", "limit", 10), Case("swiss_roll", "limit", 100)]
    add("search_limit", "Search limit", cases, OURS, 4)
    for name in ("swiss_roll", "robot_arm"):
        cases = [Case(name, "drop", share) for share in _SHARES]
        methods = [*OURS, "SPAE-graph", *["stress, scaffold"] * (name == "swiss_roll")]
        add(f"missing_edges_{name}", f"Missing edges, {TITLES[name]}", cases, methods, 5)
    # From about 1.5 on, no edge joins the classes, so more stretch changes nothing.
    cases = [Case("mnist_3_8", "stretch", stretch) for stretch in (1, 1.1, 1.2, 1.5)]
    studies = [*((case, method) for method in OURS for case in cases), (cases[2], "AE")]
    found["mnist_3_8"] = Experiment(studies, _digits)
    return found


def _caption(title, budget, results):
    runs = [run for study in results.values() for run in study]
    hardware = " and ".join(sorted({run["hardware"] for run in runs}))
    return f"{title}. Budget: {budget.name}. Test data; means over runs, on {hardware}."


def _score_table(runner, name, title, budget, results, first_rows=()):
    scores = SCORES | ({"dyn": ".2e"} if name == "robot_arm" else {})
    rows = [
        [label, "", "", "", *(f"{row[s]:{form}}" if s in row else "" for s, form in scores.items())]
        for label, row in first_rows
    ]
    for (case, method), runs in results.items():
        means = [f"{np.mean([run[s] for run in runs]):{form}}" for s, form in scores.items()]
        worst = f"{min(run['knn'] for run in runs):.4f}"
        rows.append(
            [_label(case, method, results), f"{runs[0]['weight']:g}", len(runs), worst, *means]
        )
    header = ["method", "weight", "runs", "worst knn", *scores]
    runner.write(f"{budget.name}/{name}", _caption(title, budget, results), header, rows)


def _label(case, method, results):
    cases = {case for case, _ in results}
    if len(cases) == 1:
        return method
    return f"{method}: {TITLES[case.data] if case.change == 'plain' else case.value}"


def _panels(results, budget):
    tests = {
        case.data: load(case, budget).test[0] for case in {c.data: c for c, _ in results}.values()
    }
    return [
        (_label(*key, results), runs[0]["z"], tests[key[0].data]) for key, runs in results.items()
    ]


def _plain(name, title, columns, runner, budget, results):
    _score_table(runner, name, title, budget, results)
    figures.latent_grid(
        runner.folder / budget.name / f"{name}.png", _panels(results, budget), columns
    )


def _comparison(name, runner, budget, results):
    task, folder = load(Case(name), budget), runner.folder / budget.name
    ideal, test = task.ideal(), task.test[0]
    title = f"{TITLES[name]}, {test.num_nodes:,} unseen points"
    first_rows = [("ideal map", task.geometry_scores(ideal, task.test))]
    _score_table(runner, name, title, budget, results, first_rows)
    figures.latent_grid(
        folder / f"{name}.png", [("ideal map", ideal, test), *_panels(results, budget)]
    )
    first = {method: runs[0] for (_, method), runs in results.items()}
    if name == "swiss_roll":
        decoded = [(method, run["decoded"][:, [0, 1]], test) for method, run in first.items()]
        figures.latent_grid(
            folder / "swiss_roll_decoded.png", [("data", test.x[:, :2], test), *decoded]
        )
    if name == "robot_arm":
        figures.predictions(folder / "robot_arm_predictions.png", first, test)


def mean_ranks(results):
    """``{method: {score: its rank on each data set}}``."""
    ranks = {method: {} for _, method in results}
    for case in dict.fromkeys(case for case, _ in results):
        for score in (*SCORES, *["dyn"] * (case.data == "robot_arm")):
            means = np.array([np.mean([run[score] for run in results[case, m]]) for m in ranks])
            places = rankdata(-means if score in HIGHER_IS_BETTER else means)
            for method, place in zip(ranks, places, strict=True):
                ranks[method].setdefault(score, []).append(place)
    return ranks


def _ranks(runner, budget, results):
    papers = {key: runs for key, runs in results.items() if key[0].data != "coil20"}
    rows = [
        [method, *(spread([{"": place} for place in places], "", ".1f") for places in row.values())]
        for method, row in mean_ranks(papers).items()
    ]
    title = _caption("Mean rank over the paper's four data sets", budget, papers)
    runner.write(f"{budget.name}/ranks", title, ["method", *SCORES, "dyn"], rows)


def _digits(runner, budget, results):
    from sklearn.metrics import silhouette_score
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    panels, rows = _panels(results, budget), []
    for (label, _, test), runs in zip(panels, results.values(), strict=True):
        y = test.y.numpy()
        scores = [
            {
                "accuracy": cross_val_score(KNeighborsClassifier(5), run["z"], y).mean(),
                "silhouette": silhouette_score(run["z"], y),
                "recon": run["recon"],
            }
            for run in runs
        ]
        rows.append([label, len(runs), *(spread(scores, name) for name in scores[0])])
    title = _caption("MNIST 3 against 8, by stretch", budget, results)
    header = ["method", "runs", "5-NN accuracy", "silhouette", "recon"]
    runner.write(f"{budget.name}/mnist_3_8", title, header, rows)
    figures.latent_grid(runner.folder / budget.name / "mnist_3_8.png", panels, 4)


def path_errors(runner, budget):
    """Tables 4 and 12: what dropping edges, or limiting the search, does to the paths."""
    rows = []
    for name in ("swiss_roll", "robot_arm"):
        for share in (0, *_SHARES):
            data = load(Case(name, "drop", share), budget).data
            size = (data.num_nodes, data.num_nodes)
            matrix = coo_array(
                (data.edge_length.numpy(), data.edge_index.int().numpy()), size
            ).tocsr()
            sources = np.arange(0, data.num_nodes, 1 + data.num_nodes // 100)
            true = torch.cdist(data.chart[sources].double(), data.chart.double()).numpy()
            paths = dijkstra(matrix, indices=sources)
            reached = np.isfinite(paths) & (paths > 0)
            timed = {
                "all": partial(dijkstra, matrix, indices=sources),
                "limited": partial(dijkstra, matrix, indices=sources, limit=10),
                "ours": partial(Geodesics, data),
            }
            times, factor = race(timed, 3), data.num_nodes / len(sources)
            largest = np.bincount(connected_components(matrix)[1]).max() / data.num_nodes
            error = np.abs(paths[reached] / true[reached] - 1).mean()
            limited = f"{factor * times['limited']:.2f}" if name == "swiss_roll" else ""
            timing = [f"{factor * times['all']:.2f}", limited, f"{times['ours']:.3f}"]
            rows.append([TITLES[name], share, f"{largest:.1%}", f"{error:.0%}", *timing])
    header = ["data", "dropped", "largest component", "MAPE"]
    header += ["all pairs, s", "limit 10, s", "Geodesics, s"]
    title = "Paths. MAPE and scipy's times are from about 100 sources, the times scaled up to all."
    runner.write(f"{budget.name}/paths", title, header, rows)
