"""Each data set with its splits, its protocol and its scores."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from benchmarks.common import data_folder
from pyg_ggae import datasets, metrics
from pyg_ggae.graph.reading.points import nearest_pairs, pair_lengths

TITLES = {
    "swiss_roll": "Swiss roll",
    "dsprites": "dSprites",
    "rotating_mnist": "Rotating MNIST",
    "robot_arm": "Robot arm",
    "coil20": "COIL-20",
}
SPLITS = ("train", "val", "test")


class Case(NamedTuple):
    """A data set, and one way in which its graph differs from the usual."""

    data: str
    change: str = "plain"  # or "norm", "drop", "limit", "stretch"
    value: float = 0

    @property
    def usual(self):
        """The case on which this one's weights are chosen."""
        return self._replace(value=1.2) if self.change == "stretch" else Case(self.data)


class _COIL20(datasets.COIL20):
    raw_dir = property(lambda self: self.root)  # the data folder holds the file itself


@dataclass
class Task:
    data: Data
    val: datasets.base.GeometryDataset
    test: datasets.base.GeometryDataset
    dim: int
    batch_size: int
    bandwidth: float | None = None  # for the paper's estimators; its own, where it gives one

    @property
    def cyclic(self):
        return hasattr(self.test, "period")

    @property
    def variance(self):
        return float(self.data.x[:20_000].var(0).mean())

    def geometry_scores(self, z, dataset, summary=np.mean):
        """The paper's scores. Cycles are scored one by one, and then given a ``summary``."""
        if not self.cyclic:
            return metrics.evaluate(z, dataset.distances())
        true = dataset.distances(torch.arange(dataset.period))
        each = [metrics.evaluate(part, true, ks=range(2, 11, 2)) for part in z.split(len(true))]
        return {name: float(summary([scores[name] for scores in each])) for name in each[0]}

    def ideal(self):
        """The true map of the test data, jittered so that ties fall as they would for a model."""
        data = self.test[0]
        if self.cyclic:
            angle = 2 * torch.pi * data.frame / self.test.period
            z = torch.stack([angle.cos(), angle.sin(), 0 * angle], 1)[:, : self.dim]
        else:
            z = data.chart
        return z + 1e-5 * z.std() * torch.randn(z.shape, generator=torch.Generator().manual_seed(0))


@lru_cache(2)
def load(case, budget):
    def splits(make):
        train, val, test = (make(split=split) for split in SPLITS)
        return train[0], val, test

    def sized(make, sizes, argument):
        return splits(lambda split: make(split=split, **{argument: sizes[split != "train"]}))

    match case.data:
        case "swiss_roll":
            task = Task(*sized(datasets.SwissRoll, budget.roll_points, "num_nodes"), 2, 1000, 0.2)
        case "dsprites":
            norm = case.value if case.change == "norm" else 2
            task = Task(*splits(partial(datasets.DSprites, norm=norm)), 3, budget.image_batch, 0.02)
        case "rotating_mnist":
            make = partial(datasets.RotatingMNIST, data_folder() / "MNIST")
            task = Task(*sized(make, budget.digits, "num_sequences"), 2, 360, 200)
        case "coil20":  # cycles twice as long as MNIST's take four times its bandwidth
            task = Task(*splits(partial(_COIL20, data_folder() / "COIL20")), 3, 360, 800)
        case "robot_arm":
            task = Task(
                *sized(datasets.RobotArm, budget.arcs, "num_sequences"), 2, budget.image_batch
            )
        case "mnist_3_8":
            make = partial(datasets.StretchedMNIST, data_folder() / "MNIST", stretch=case.value)
            task = Task(
                *sized(make, [20 * count for count in budget.arcs], "num_nodes"),
                2,
                budget.image_batch,
            )
    if case.change == "drop":
        drop_edges(
            task.data, task.data.x if case.data == "swiss_roll" else task.data.chart, case.value
        )
    return task


def drop_edges(data, points, share):
    """Drops each of a node's ten choices by itself. An edge stays if either end chooses it."""
    chosen = nearest_pairs(points.double(), 10)
    draw = torch.rand(chosen.size(1), generator=torch.Generator().manual_seed(0))
    data.edge_index = to_undirected(chosen[:, draw >= share])
    data.edge_length = pair_lengths(points, data.edge_index)
