"""Measures what the loss does for encoders, on graphs and images. Stop and resume at will."""

from benchmarks.graphs.command import command
from benchmarks.objective import geometry, images, recommender


def main(arguments=None):
    command(__doc__, (geometry, images, recommender), "objective", 3, arguments)


if __name__ == "__main__":
    main()
