"""Measures the cosine form on users' own scores, beside its peers. Stop and resume at will."""

from benchmarks.accuracy import batches, edges, features, labels, links, new_nodes, prediction
from benchmarks.tasks import command


def main(arguments=None):
    command(
        __doc__,
        (edges, features, new_nodes, labels, batches, links, prediction),
        "accuracy",
        arguments,
    )


if __name__ == "__main__":
    main()
