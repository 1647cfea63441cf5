"""What the tasks on real graphs share: repeated runs, the choice of settings, and the command line.

A task is a module. ``JOBS`` lists the rows of its table, each a tuple that starts with a data set
and a method, and ``HEADER`` names their parts. ``run(*job, seed, effort)`` gives a dict of figures,
of which ``COLUMNS`` has the formats. A task that chooses settings also has ``study(trials, *job)``.
"""

import argparse
import importlib
from dataclasses import dataclass

import torch

from benchmarks.runner import Runner, add_options, spread
from pyg_ggae import metrics

TUNING_SEED = 9  # final runs count from 0


@dataclass(frozen=True)
class Effort:
    """The full benchmark, or a few steps of each part to see that it works."""

    runs: int = 3
    smoke: bool = False

    def steps(self, count):
        """``None`` stands for a call's own default."""
        return 2 if self.smoke else count

    def settings(self, grid):
        return grid[:1] if self.smoke else grid


@dataclass(frozen=True)
class Trials:
    """Calls a task's ``run``, once for each set of arguments."""

    runner: Runner
    task: str
    effort: Effort

    def once(self, *arguments, seed=TUNING_SEED):
        def run():
            torch.manual_seed(seed)
            return importlib.import_module(self.task).run(*arguments, seed, self.effort)

        name = self.task.split(".")[-1] + "-smoke" * self.effort.smoke
        return self.runner.once((name, *arguments, seed), run)

    def repeat(self, *arguments, is_single=False, **shown):
        """The final runs, with the ``shown`` settings among their figures."""
        seeds = range(1 if is_single else self.effort.runs)
        return [self.once(*arguments, seed=seed) | shown for seed in seeds]

    def best(self, job, grid, merit=lambda figures: figures["val"]):
        """The setting of the grid with the greatest merit on one validation run."""
        grid = self.effort.settings(grid)
        return max(grid, key=lambda s: merit(self.once(*job, s))) if grid[1:] else grid[0]


def scored_nodes(data, seed, effort):
    """For ``metrics``: the odd nodes when settings are chosen, and the even ones in final runs."""
    sources = torch.arange(data.num_nodes) % 2 == (seed == TUNING_SEED)
    return {"sources": sources, "num_sources": 10 if effort.smoke else 1000}


def geometry_scores(z, data, seed, effort):
    options = scored_nodes(data, seed, effort)
    recall = metrics.recall(z, data, **options)
    options["num_sources"] = min(options["num_sources"], max(50, 500_000 // data.num_nodes))
    return {"recall": recall, "spearman": metrics.evaluate(z, data, ks=[10], **options)["spearman"]}


def _study(runner, task, job, effort):
    study = getattr(importlib.import_module(task), "study", Trials.repeat)
    return study(Trials(runner, task, effort), *job)


def _cell(runs, column, form):
    """A figure's mean and deviation. A column without a format holds a setting."""
    if column not in runs[0]:
        return ""
    return spread(runs, column, form) if form else runs[0][column]


def command(description, modules, folder, arguments):
    tasks = {module.__name__.split(".")[-1]: module for module in modules}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(tasks)}; by default all")
    parser.add_argument("--data", nargs="+", help="only these data sets")
    parser.add_argument("--methods", nargs="+", help="only these methods or objectives")
    parser.add_argument("--runs", type=int, default=Effort.runs)
    parser.add_argument("--smoke", action="store_true", help="a few steps of each, as a check")
    add_options(parser, folder)
    args = parser.parse_args(arguments)
    if unknown := set(args.tasks) - set(tasks):
        parser.error(f"there is no task {unknown.pop()!r}; choose from {', '.join(tasks)}")
    runner, effort = Runner(args.out, workers=args.workers), Effort(args.runs, args.smoke)

    for name in args.tasks or tasks:
        task = tasks[name]
        jobs = [
            (task.__name__, job, effort)
            for job in task.JOBS
            if job[0] in (args.data or job) and job[1] in (args.methods or job)
        ]
        rows = [
            [*job, *(_cell(runs, *column) for column in task.COLUMNS.items())]
            for (_, job, _), runs in runner.map(_study, jobs).items()
        ]
        if rows:
            runner.write(name, task.__doc__.splitlines()[0], [*task.HEADER, *task.COLUMNS], rows)
        else:
            print(f"{name} has no such data set and method.")
