"""Measures the library on real graphs, beside its peers. Stop and resume at will."""

import argparse

from benchmarks.graphs import classification, layout, molecules, unsupervised
from benchmarks.graphs.protocol import Effort
from benchmarks.runner import Runner, add_options

TASKS = {
    task.__name__.split(".")[-1]: task for task in (classification, unsupervised, layout, molecules)
}


def _study(runner, name, job, effort):
    return TASKS[name].study(runner, *job, effort)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; by default all")
    parser.add_argument("--data", nargs="+", help="only these data sets")
    parser.add_argument("--methods", nargs="+", help="only these methods or objectives")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--smoke", action="store_true", help="a few steps of each, as a check")
    add_options(parser, "graphs")
    args = parser.parse_args(arguments)
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()!r}; choose from {', '.join(TASKS)}")
    runner, effort = Runner(args.out, args.device, args.workers), Effort(args.runs, args.smoke)

    jobs = [
        (name, job, effort)
        for name in args.tasks or TASKS
        for job in TASKS[name].JOBS
        if job[0] in (args.data or job) and job[1] in (args.methods or job)
    ]
    if not jobs:
        parser.error("these tasks have no such data set and method")
    # Method by method, since a later one may reuse the trials of an earlier one.
    methods = list(dict.fromkeys(job[1] for _, job, _ in jobs))
    found = runner.map(_study, sorted(jobs, key=lambda key: methods.index(key[1][1])))
    results = {key: found[key] for key in jobs}
    for name in dict.fromkeys(name for name, _, _ in jobs):
        TASKS[name].report(
            runner, {key[1]: runs for key, runs in results.items() if key[0] == name}
        )


if __name__ == "__main__":
    main()
