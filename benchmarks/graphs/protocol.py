"""What all tasks share: how settings are chosen, and how geometry is scored."""

from dataclasses import dataclass

import torch

from pyg_ggae import metrics

TUNING_SEED = 9  # final runs count from 0


@dataclass(frozen=True)
class Effort:
    """The full benchmark, or a few steps of each part to see that it works."""

    runs: int = 5
    smoke: bool = False

    def steps(self, count):
        return 2 if self.smoke else count

    def settings(self, grid):
        return grid[:1] if self.smoke else grid

    def key(self, *parts):
        return ("smoke", *parts) if self.smoke else parts


def sources(data, seed):
    """Every other node: the odd ones for choosing settings, the even ones for final runs."""
    return torch.arange(data.num_nodes) % 2 == (seed == TUNING_SEED)


def geometry_scores(z, data, among, effort):
    options = {"sources": among, "num_sources": 10 if effort.smoke else 1000}
    recall = metrics.recall(z, data, **options)
    options["num_sources"] = min(options["num_sources"], max(50, 500_000 // data.num_nodes))
    return {"recall": recall, "spearman": metrics.evaluate(z, data, ks=[10], **options)["spearman"]}


def geometry_merit(result):
    return result["recall"] + result["spearman"]
