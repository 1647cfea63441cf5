"""What ``predict_links`` returns."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from pyg_ggae import _archive, _checks
from pyg_ggae._devices import with_cpu_as_default, without_autocast
from pyg_ggae.embedding.nodes import EmbeddedGraph
from pyg_ggae.links.pairs import Pairs
from pyg_ggae.links.scorer import CANDIDATES, Scorer
from pyg_ggae.typing import Nodes

if TYPE_CHECKING:
    import pandas

_CANDIDATES_AT_ONCE = 2**22
_METHODS = {"": "these scores", "allocation_": "resource allocation", "popularity_": "popularity"}


@dataclass(repr=False, eq=False)
class Links:
    """Scores for the pairs of a graph's nodes.

    Nodes go by name or number, as for ``Embedding.neighbors``: with several node types as pairs
    such as ``("item", 3)``, or within the ``node_type`` and the ``target_type`` that you name.

    Attributes:
        quality: What printing reports, from ``hidden`` edges that the scorer was not fitted on:
            ``auc`` against random pairs, and ``hits``, the share that score above 99% of those.
            With ``allocation_`` or ``popularity_`` before them, the same for those heuristics.
    """

    graph: EmbeddedGraph
    pairs: Pairs
    scorer: Scorer
    quality: dict[str, float]

    @with_cpu_as_default
    @without_autocast()
    def score(
        self, i: Nodes, j: Nodes, *, node_type: str | None = None, target_type: str | None = None
    ) -> Tensor:
        """For the sources ``i`` and the targets ``j``, which broadcast, log odds plus a constant.

        Higher is likelier. It means little for a known edge, and is −∞ for a pair that cannot be
        one: a node with itself, or types that no edge joins.
        """
        first, second = self.graph.pairs(i, j, (node_type, target_type))
        sources, order = first.flatten().sort(stable=True)
        scores = self.pairs.visit(self.scorer, sources.numpy(), second.flatten()[order].numpy())[1]
        kinds = self.pairs.node_type
        is_barred = (first == second) | ~self.pairs.is_joined[kinds[first], kinds[second]]
        return scores[order.argsort()].view(first.shape).masked_fill_(is_barred, -torch.inf)

    def top(
        self,
        nodes: Nodes,
        k: int = 10,
        *,
        node_type: str | None = None,
        target_type: str | None = None,
    ) -> tuple[Tensor | list[Any], Tensor]:
        """The ``k`` likeliest new links of each of ``nodes``, best first, and their scores.

        They are the best of its 200 most promising targets, or of 4·k if that is more. Known edges
        and the node itself are never among them. Where too few are left, −1 or ``None`` fills up.
        """
        rows = self.graph.rows(nodes, node_type)
        if node_type is not None and target_type is None:
            kinds = list(self.graph.type_counts)
            joined = self.pairs.is_joined[kinds.index(node_type)].nonzero()
            target_type = kinds[int(joined)] if len(joined) == 1 else None
        targets, scores = self._top(rows.flatten(), _checks.count("k", k), target_type)
        as_pairs = node_type is not None or self.graph.is_typed(nodes)
        found = self.graph.nodes(targets.view(*rows.shape, k), target_type, as_pairs)
        return found, scores.view(*rows.shape, k)

    def to_frame(self, k: int = 10) -> "pandas.DataFrame":
        """``top`` for all nodes: ``source``, ``target`` and ``score``, and any node types."""
        import pandas

        sources = torch.arange(self.graph.num_nodes)
        targets, scores = self._top(sources, _checks.count("k", k), None)
        ends = {
            "source": sources[:, None].expand(-1, k)[targets >= 0],
            "target": targets[targets >= 0],
        }
        columns = {end: self.graph.own_names[rows.numpy()] for end, rows in ends.items()}
        columns["score"] = scores[targets >= 0].numpy()
        for end, rows in ends.items() if len(self.graph.type_counts) > 1 else ():
            columns[f"{end}_type"] = np.array([*self.graph.type_counts])[self.pairs.node_type[rows]]
        return pandas.DataFrame(columns).infer_objects()

    @with_cpu_as_default
    @without_autocast()
    def _top(self, rows: Tensor, k: int, target_type: str | None) -> tuple[Tensor, Tensor]:
        self.graph.span(target_type)  # which refuses one that is unknown
        is_wanted = [target_type in (None, kind) for kind in self.graph.type_counts or [None]]
        is_joined, count = self.pairs.is_joined & torch.tensor(is_wanted), max(CANDIDATES, 4 * k)
        (distinct, position), targets, best = rows.unique(return_inverse=True), [], []
        for some in distinct.split(1 + _CANDIDATES_AT_ONCE // count):
            none = np.full(len(some), -1)
            pairs, scores = self.pairs.visit(self.scorer, some.numpy(), none, count, is_joined)
            scores, at = scores.masked_fill_(pairs[:, 1] < 0, -torch.inf).view(-1, count).topk(k)
            targets.append(pairs[:, 1].view(-1, count).gather(1, at))
            best.append(scores)
        return torch.cat(targets)[position], torch.cat(best)[position]

    def save(self, path: _archive.PathLike) -> None:
        """Writes all that the scores need, atomically and without pickle."""
        header, tensors = self.graph.state()
        tensors |= {f"pairs.{f.name}": getattr(self.pairs, f.name) for f in fields(Pairs)[1:]}
        tensors |= self.scorer.state_dict(prefix="scorer.")
        _archive.write(path, "links", header | {"quality": self.quality}, tensors)

    @classmethod
    def load(cls, path: _archive.PathLike) -> Self:
        header, tensors = _archive.read(path, "links")
        pairs = Pairs(
            tensors["edge_index"], *(tensors[f"pairs.{f.name}"] for f in fields(Pairs)[1:])
        )
        with torch.random.fork_rng([], device_type="cuda"):
            scorer = Scorer(len(tensors["scorer.mean"])).requires_grad_(False)
        scorer.load_state_dict(_archive.section(tensors, "scorer."))
        graph = EmbeddedGraph.from_state(header, tensors, len(pairs.z))
        return cls(graph, pairs, scorer, header["quality"])

    def __repr__(self) -> str:
        quality, edges = self.quality, len(self.pairs.affinity)
        lines = [f"Links(num_nodes={self.graph.num_nodes}, num_edges={edges})"]
        lines += ["directions dropped; directed=True keeps them"] * bool(quality["is_directed"])
        lines.append(f"on {quality['hidden']:,.0f} hidden edges that it was not fitted on:")
        for key, name in _METHODS.items():
            auc, hits = quality[f"{key}auc"], quality[f"{key}hits"]
            lines.append(f"{name:20} AUC {auc:.3f}; {hits:4.0%} beat 99% of random pairs")
        return "\n  ".join(lines)
