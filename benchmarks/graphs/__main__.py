"""Measures the library on real graphs, beside its peers. Stop and resume at will."""

from benchmarks.graphs import distances, layout, molecules, new_points, updates
from benchmarks.graphs.command import command


def main(arguments=None):
    command(__doc__, (distances, layout, molecules, new_points, updates), "graphs", 3, arguments)


if __name__ == "__main__":
    main()
