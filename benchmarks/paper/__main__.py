"""Runs experiments of the paper, and writes their tables and figures. Stop and resume at will."""

import argparse
from dataclasses import replace

from benchmarks.paper.as_published import as_published
from benchmarks.paper.budgets import BUDGETS
from benchmarks.paper.comparisons import experiments, path_errors
from benchmarks.paper.estimators import estimator_errors
from benchmarks.paper.methods import LOSSES, MAIN_RIVALS, RIVALS
from benchmarks.paper.study import study
from benchmarks.paper.targets import targets
from benchmarks.paper.timing import step_times
from benchmarks.runner import Runner, add_options

OTHERS = {
    "estimators": estimator_errors,
    "paths": path_errors,
    "timing": step_times,
    "targets": targets,
    "as_published": as_published,
}


def train(runner, studies, budget):
    # First those that choose weights for others, and by case, so that data is seldom loaded anew.
    studies = sorted(set(studies), key=lambda key: (key[0] != key[0].usual, key))
    found = runner.map(study, [(*key, budget) for key in studies])
    return {key: found[*key, budget] for key in studies}


def main(arguments=None):
    names = [*experiments(), *OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(names)}; by default all but the last"
    )
    parser.add_argument("--budget", choices=BUDGETS, default="quick")
    parser.add_argument("--runs", type=int, help="at each chosen weight")
    parser.add_argument("--methods", nargs="+", choices=[*LOSSES, *RIVALS], help="only these")
    parser.add_argument("--all-rivals", action="store_true", help="twelve in place of four")
    parser.add_argument("--device", default="cpu")
    add_options(parser, "paper")
    args = parser.parse_args(arguments)
    if unknown := set(args.names) - set(names):
        parser.error(f"there is no experiment {unknown.pop()!r}; choose from {', '.join(names)}")
    runner, budget = Runner(args.out, args.device, args.workers), BUDGETS[args.budget]
    budget = replace(budget, runs=args.runs or budget.runs)

    known = experiments()
    chosen = args.names or names[:-1]
    usual = [*LOSSES, *(RIVALS if args.all_rivals else MAIN_RIVALS)]
    studies = {
        name: [key for key in known[name].studies if key[1] in (args.methods or usual)]
        for name in chosen
        if name in known
    }
    results = train(runner, [key for keys in studies.values() for key in keys], budget)
    for name in chosen:
        if name in OTHERS:
            OTHERS[name](runner, budget)
        elif studies[name]:
            known[name].report(runner, budget, {key: results[key] for key in studies[name]})


if __name__ == "__main__":
    main()
