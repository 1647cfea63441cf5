"""Measures how well geometry is kept on real graphs, beside the peers. Stop and resume at will."""

from benchmarks.graphs import (
    distances,
    geometry,
    layout,
    molecules,
    new_points,
    swiss_roll,
    updates,
)
from benchmarks.tasks import command


def main(arguments=None):
    tasks = geometry, swiss_roll, layout, distances, new_points, updates, molecules
    command(__doc__, tasks, "graphs", arguments)


if __name__ == "__main__":
    main()
