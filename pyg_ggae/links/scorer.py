"""Learns how much each part of a pair's description counts, from edges that were hidden."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pyg_ggae.links.pairs import Pairs
from pyg_ggae.training.fit import rate_factor

CANDIDATES = 200  # a node's most promising targets, which are all that ``top`` scores
_SOURCES = 8000  # the most nodes whose non-edges are drawn
_PROMISING, _RANDOM = 8, 4  # non-edges of each kind, for each hidden edge
_HIDDEN_UNITS, _STEPS, _BATCH_SIZE, _RATE, _DECAY = 32, 600, 4096, 0.02, 0.01


class Examples(NamedTuple):
    description: Tensor
    is_edge: Tensor
    log_rate: Tensor  # of the chance that such a pair would be drawn as a non-edge
    is_random: Tensor  # whether it is a non-edge that was drawn from all pairs


def examples(pairs: Pairs, hidden: np.ndarray, random: np.random.Generator) -> Examples:
    """The ``[2, E]`` edges that are ``hidden`` from ``pairs``, and some of its non-edges.

    Those are drawn at one rate from the promising pairs, and at another from all.
    """
    size, count = len(pairs.z), hidden.shape[1]
    known = np.hstack([pairs.edges.numpy(), hidden])
    if not pairs.is_directed:
        known = np.hstack([known, known[::-1]])
        hidden = np.where(random.random(count) < 0.5, hidden, hidden[::-1])
    chosen = random.permutation(size)[:_SOURCES]
    drawn = np.stack(
        [random.choice(chosen, _RANDOM * count), random.integers(size, size=_RANDOM * count)]
    )
    given = np.hstack([hidden, drawn, [chosen, np.full_like(chosen, -1)]])
    order = np.argsort(given[0], kind="stable")
    ends, description = pairs.visit(lambda rows: rows, given[0, order], given[1, order], CANDIDATES)

    i, j = ends.numpy().T
    key, is_offered = i * size + j, np.arange(len(i)) - np.searchsorted(i, i) < CANDIDATES
    is_edge = np.zeros(len(i), bool)
    is_edge[~is_offered] = order[given[1, order] >= 0] < count
    rates = (
        min(1, _PROMISING * count / (len(chosen) * min(CANDIDATES, size))),
        _RANDOM * count / (len(chosen) * size),
    )
    is_drawn = ~is_edge & (~is_offered | (random.random(len(i)) < rates[0])) & np.isin(i, chosen)
    is_drawn &= (
        (j >= 0) & (i != j) & pairs.is_joined[pairs.node_type[i], pairs.node_type[j]].numpy()
    )
    is_drawn[is_drawn] = ~_is_among(key[is_drawn], known[0] * size + known[1])
    kept = is_edge | is_drawn
    rate = rates[1] + rates[0] * _is_among(key[kept], key[is_offered & (j >= 0)])
    parts = is_edge[kept], np.log(rate, dtype=np.float32), (is_drawn & ~is_offered)[kept]
    return Examples(description[torch.from_numpy(kept)], *map(torch.from_numpy, parts))


def _is_among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(np.append(others, -1))
    return others.take(np.searchsorted(others, keys), mode="clip") == keys


class Scorer(nn.Module):
    """The log odds that a pair is a missing edge: a linear score, plus a small network's."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.linear = nn.Linear(width, 1)
        self.layers = nn.Sequential(
            nn.Linear(width, _HIDDEN_UNITS), nn.SiLU(), nn.Linear(_HIDDEN_UNITS, 1)
        )
        self.float()

    def forward(self, description: Tensor) -> Tensor:
        rows = (description - self.mean) / self.spread
        return (self.linear(rows) + self.layers(rows))[:, 0]

    def fit(self, given: Examples, device: torch.device | str | None) -> Self:
        """Logistic regression in which each pair's rate is an offset, so that it biases nothing."""
        self.mean.copy_(given.description.mean(0))
        self.spread.copy_(given.description.std(0).clamp(min=0.05))
        shift = given.log_rate.mean()  # the odds are only known up to a factor
        rows, is_edge, offset = (
            part.to(device)
            for part in (given.description, given.is_edge.float(), shift - given.log_rate)
        )
        optimizer = torch.optim.AdamW(self.to(device).parameters(), weight_decay=_DECAY)
        for step in range(_STEPS):
            some = torch.randint(len(rows), (min(_BATCH_SIZE, len(rows)),), device=rows.device)
            optimizer.param_groups[0]["lr"] = _RATE * rate_factor((step + 0.5) / _STEPS)
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(
                self(rows[some]) + offset[some], is_edge[some]
            ).backward()
            optimizer.step()
        return self.cpu().requires_grad_(False)
