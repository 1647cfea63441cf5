"""The command line of a set of resumable tasks."""

import argparse
import importlib

from benchmarks.graphs.protocol import Effort
from benchmarks.runner import Runner, add_options


def _study(runner, module, job, effort):
    return importlib.import_module(module).study(runner, *job, effort)


def command(description, modules, folder, runs, arguments):
    """Each module is a task, with ``JOBS`` that start (data, method), ``study`` and ``report``."""
    tasks = {module.__name__.split(".")[-1]: module for module in modules}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(tasks)}; by default all")
    parser.add_argument("--data", nargs="+", help="only these data sets")
    parser.add_argument("--methods", nargs="+", help="only these methods or objectives")
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--smoke", action="store_true", help="a few steps of each, as a check")
    add_options(parser, folder)
    args = parser.parse_args(arguments)
    if unknown := set(args.tasks) - set(tasks):
        parser.error(f"there is no task {unknown.pop()!r}; choose from {', '.join(tasks)}")
    runner, effort = Runner(args.out, args.device, args.workers), Effort(args.runs, args.smoke)

    jobs = [
        (tasks[name].__name__, job, effort)
        for name in args.tasks or tasks
        for job in tasks[name].JOBS
        if job[0] in (args.data or job) and job[1] in (args.methods or job)
    ]
    if not jobs:
        parser.error("these tasks have no such data set and method")
    # Method by method, since a later one may reuse the trials of an earlier one.
    methods = list(dict.fromkeys(job[1] for _, job, _ in jobs))
    found = runner.map(_study, sorted(jobs, key=lambda key: methods.index(key[1][1])))
    results = {key: found[key] for key in jobs}
    for name in dict.fromkeys(name for name, _, _ in jobs):
        importlib.import_module(name).report(
            runner, {key[1]: runs for key, runs in results.items() if key[0] == name}
        )
