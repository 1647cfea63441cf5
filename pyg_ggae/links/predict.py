"""``predict_links``: reads a graph, hides some of its edges, and learns to find them again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from pyg_ggae import _checks
from pyg_ggae._devices import with_cpu_as_default, without_autocast
from pyg_ggae.embedding.columns import Columns, feature_parts, with_rows_of
from pyg_ggae.embedding.embed import embed
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.graph.reading.convert import as_data, with_types
from pyg_ggae.graph.reading.directions import is_directed
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.reading.knn import find_knn
from pyg_ggae.graph.reading.lengths import WALK, EdgeLength, with_repeats_added
from pyg_ggae.graph.reading.read import (
    Edges,
    EdgeType,
    node_names,
    read_edges,
    type_counts,
    walks_for_hops,
)
from pyg_ggae.links.pairs import Pairs
from pyg_ggae.links.result import Links
from pyg_ggae.links.scorer import Examples, Scorer, examples
from pyg_ggae.models.cosine_encoder import PrincipalComponents
from pyg_ggae.training.fit import own_state
from pyg_ggae.typing import GraphLike, MatrixLike

_FEWEST_EDGES, _MOST_HIDDEN = 50, 30_000
_ROUNDS, _ENOUGH_HIDDEN = 10, 8000  # a small graph hides several tenths, one after another
_UNSEEN = 0.2  # the share of the examples that judge the scorer, and do not fit it
_ALIKE = 16
_STEPS = 12  # of embed, which runs twice or more


@with_cpu_as_default
def predict_links(
    graph: GraphLike,
    *,
    directed: bool = False,
    x: MatrixLike | Mapping[str, MatrixLike] | None = None,
    edge_length: EdgeLength = None,
    edge_types: Sequence[EdgeType] | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    progress: bool = True,
) -> Links:
    """Learns which new edges a graph is likeliest to get.

    It hides a tenth of the edges, describes pairs by the rest, and fits a small scorer to tell the
    hidden edges from non-edges. That takes two to three times as long as ``embed`` on a large
    graph. The arguments but ``directed`` are those of ``embed`` with ``metric="cosine"``.

    Args:
        graph: Any graph that ``Geodesics`` takes, with 50 edges or more.
        directed: Whether an edge leads from its source to its target only.
    """
    data = with_rows_of(x, with_types(as_data(graph)), None)
    if directed and getattr(data, "has_directions", None) is False:
        raise ValueError("This graph's type says that it has no directions. Leave directed= out.")
    edges = read_edges(data, walks_for_hops(data, edge_length, None, edge_types), None, edge_types)
    (ends, affinity), size = _simple_edges(edges, directed), edges.num_nodes
    if len(affinity) < _FEWEST_EDGES:
        raise ValueError(
            f"The graph has {len(affinity)} edges, too few to learn from: it takes "
            f"{_FEWEST_EDGES}. Rank its pairs by their common neighbours instead."
        )
    names, counts = node_names(data, None), type_counts(data, None)
    node_type = torch.repeat_interleave(torch.tensor([*counts.values()] or [size]))
    is_joined = torch.zeros([max(len(counts), 1)] * 2, dtype=torch.bool)
    is_joined[tuple(node_type[ends])] = True
    kinds = torch.tensor(directed), node_type, is_joined if directed else is_joined | is_joined.T
    options: dict[str, Any] = {"seed": seed, "device": device, "progress": progress}

    with own_state(_checks.count("seed", seed, 0), device, progress), without_autocast():
        parts = feature_parts(x, data, names, counts, size)
        features = _directions(Columns.of(parts).of_nodes(parts, counts), size)

        def pairs(kept: np.ndarray | slice) -> Pairs:
            own = Data(edge_index=ends[:, kept], edge_weight=affinity[kept], num_nodes=size)
            z = embed(own, metric="cosine", edge_length=WALK, steps=_STEPS, **options).z
            z[own.edge_index.flatten().bincount(minlength=size) == 0] = 0
            return Pairs(own.edge_index, own.edge_weight, *kinds, *features, z)

        random = np.random.default_rng(seed)
        count = min(len(affinity) // 10, _MOST_HIDDEN)
        order, rounds = random.permutation(len(affinity)), []
        for first in range(0, min(_ROUNDS * count, _ENOUGH_HIDDEN), count):
            hidden = slice(first, first + count)
            rest = pairs(np.sort(np.delete(order, hidden)))
            rounds.append(examples(rest, ends[:, order[hidden]].numpy(), random))
        found = [torch.cat(part) for part in zip(*rounds, strict=True)]
        is_unseen = torch.rand(len(found[0])) < _UNSEEN
        seen, unseen = (Examples(*(p[some] for p in found)) for some in (~is_unseen, is_unseen))
        if not (unseen.is_random.any() and unseen.is_edge.any()):
            raise ValueError(
                "Nearly all pairs that could be edges are, so too few are left to learn from. Drop "
                "the weak edges first, or keep each node's strongest."
            )
        scorer, whole = Scorer(found[0].size(1)).fit(seen, device), pairs(slice(None))
    quality = _judged(scorer, unseen) | {"is_directed": not directed and is_directed(data, edges)}
    return Links(
        EmbeddedGraph(ends, whole.component, None, names, None, counts), whole, scorer, quality
    )


def _simple_edges(edges: Edges, directed: bool) -> tuple[Tensor, Tensor]:
    """Each edge once, and its affinity. That of a length is 1 / (it + the median)."""
    length, size = edges.length, edges.num_nodes
    if edges.source == WALK:
        length = with_repeats_added(*edges[:3])
    else:
        length = length + np.median(length[(length > 0) & (length < np.inf)].tolist() or 1)
    ends = edges.ends if directed else np.sort(edges.ends, axis=0)
    order = np.flatnonzero((ends[0] != ends[1]) & (length < np.inf))
    order = order[np.argsort(length[order], kind="stable")]
    order = order[np.unique(ends[0, order] * size + ends[1, order], return_index=True)[1]]
    affinity = 1 / torch.from_numpy(length[order]).double()
    return torch.from_numpy(ends[:, order]), (affinity / affinity.mean()).float().clamp(min=1e-9)


def _directions(x: Features | None, size: int) -> tuple[Tensor, Tensor]:
    """The ``x`` and ``alike`` of ``Pairs``."""
    if x is None:
        return torch.empty(size, 0, dtype=torch.float32), torch.empty(size, 0, dtype=torch.int64)
    rows = normalize(PrincipalComponents.sized_for(x, None).adapt_to(x, None).of_all(x))
    return rows, torch.from_numpy(find_knn(rows, rows, min(_ALIKE, size)))


def _judged(scorer: Scorer, given: Examples) -> dict[str, float]:
    """How well it and two heuristics tell the hidden edges from random pairs."""
    rows, quality = given.description, {"hidden": float(given.is_edge.sum())}
    ours = {"": scorer(rows), "popularity_": rows[:, 2] + rows[:, 3], "allocation_": rows[:, 1]}
    for name, scores in ours.items():
        others = scores[given.is_random].sort().values
        below = sum(
            torch.searchsorted(others, scores[given.is_edge], right=r) for r in (False, True)
        )
        share = torch.as_tensor(below) / (2 * len(others))
        quality |= {
            f"{name}auc": float(share.mean()),
            f"{name}hits": float((share > 0.99).float().mean()),
        }
    return quality
