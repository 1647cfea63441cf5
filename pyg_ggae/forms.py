"""The forms of the loss. Here ``metric``, ``preserve`` and ``estimator`` are resolved, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from pyg_ggae import _checks
from pyg_ggae.graph.reading.read import walks_for_hops
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loss.step import Step
from pyg_ggae.loss.terms import alignment, correlation, cosine, distortion, rank, stress
from pyg_ggae.typing import PyGData

Term = Callable[[Step], Tensor]


@dataclass(frozen=True)
class Form:
    """What a loss keeps of a graph, and what follows from that for the other parts."""

    metric: str
    preserve: str
    estimator: str
    terms: Mapping[str, Term]
    weights: Mapping[str, float]  # by default; a term without one has the weight 0
    by_node: Term  # for ``per_node``
    settings: Mapping[str, Any]  # the loss's arguments that only this form takes, with defaults
    num_companions: int | None  # for each anchor of ``fit``; None if batches must be uniform
    remark: str = ""  # by which the printout of embed names it
    dims: tuple[int, int] = (1, 2)  # the least width of embed's z, and the default
    is_by_angle: bool = False  # z has no unit of length, and the table has walk lengths
    is_papers: bool = False  # one bandwidth and all pairs that it sees; the scale of z counts
    is_sliced: bool = False  # it reads the whole graph's Laplacian
    has_rotations: bool = True  # else z is compared, axis by axis, with the layout in its metric
    draws_rows: bool = True  # whether a sample of a large full graph estimates it

    def __reduce__(self) -> tuple[Any, ...]:
        """Each form exists once, also after a loss is copied or pickled."""
        return resolve, (self.metric, self.preserve, self.estimator)

    def table_options(
        self, graph: PyGData | Geodesics | None, k: int | str | None, **given: Any
    ) -> dict[str, Any]:
        """The arguments for ``Geodesics``: those that were ``given``, and this form's defaults."""
        options = {name: value for name, value in given.items() if value is not None}
        options |= {} if k == "auto" else {"k": k}
        if graph is None or isinstance(graph, Geodesics):
            if options:
                owner = "AddGeodesics" if graph is None else "Geodesics"
                raise ValueError(
                    f"The searches are already set up. Pass {', '.join(options)} to {owner}."
                )
        elif self.is_by_angle:
            types = given["node_type"], given["edge_types"]
            options["edge_length"] = walks_for_hops(graph, given["edge_length"], *types)
            options.setdefault("k", "degree")
        return options

    def check_directions(self, is_directed: bool) -> None:
        """A form that promises true distances refuses a graph whose edges have directions."""
        if is_directed and not self.has_rotations:
            raise ValueError(
                "Some edges are one-way, or differ in length by direction. Distances in z are the "
                "same both ways, so with metric='linf' they would be wrong. To let every edge "
                "count both ways, at its lesser length, pass "
                "pyg_ggae.transforms.DropDirections()(graph)."
            )

    def own_settings(self, **given: Any) -> dict[str, Any]:
        """The ``given`` settings with this form's defaults. ``None`` is one that was left out."""
        for name in (name for name in given if given[name] is not None):
            if name not in self.settings:
                raise ValueError(_MISPLACED[name])
        return {name: self.settings.get(name) if v is None else v for name, v in given.items()}


_DISTANCES = Form(
    metric="l2",
    preserve="distances",
    estimator="stress",
    terms={
        "local": stress.stress,
        "precision": stress.precision,
        "rank": rank.distance_rank,
        "global": alignment.misalignment,
    },
    # rank / global trades near pairs for far ones. On small worlds, this ratio keeps both scores
    # about as well as a layout that is free to choose every coordinate.
    weights={"local": 1.0, "precision": 2.0, "rank": 0.7, "global": 10.0},
    by_node=stress.stress_by_node,
    settings={"target": None},
    num_companions=3,
)


def _estimating(estimator: str, by_node: Term, **changes: Any) -> Form:
    """A form whose local term estimates the paper's distortion."""
    terms = {**_DISTANCES.terms, "local": lambda step: by_node(step).mean()}
    changes |= {"estimator": estimator, "terms": terms, "by_node": by_node, "draws_rows": False}
    return replace(_DISTANCES, **changes)


_PAPERS: dict[str, Any] = {"weights": {"local": 1.0}, "num_companions": None, "is_papers": True}
FORMS = (
    _DISTANCES,
    # Its target has nearly true distances, which the other terms would spoil.
    replace(
        _DISTANCES,
        metric="linf",
        weights={"local": 1.0, "global": 100.0},
        has_rotations=False,
        remark="metric: linf",
    ),
    replace(
        _DISTANCES,
        preserve="neighbors",
        terms={**_DISTANCES.terms, "rank": rank.neighbor_rank, "global": correlation.decorrelation},
        weights={"rank": 1.0, "global": 0.6},
        remark="neighbours first",
    ),
    Form(
        metric="cosine",
        preserve="neighbors",
        estimator="stress",
        terms={"rank": cosine.cosine_rank},
        weights={"rank": 1.0},
        by_node=cosine.cosine_rank_by_node,
        settings={"temperature": cosine.TEMPERATURE},
        num_companions=1,
        remark="metric: cosine",
        dims=(2, 128),
        is_by_angle=True,
    ),
    # A metric takes more pairs to see than a length.
    _estimating(
        "normalized",
        distortion.normalized,
        weights={"local": 1.0, "global": 4.0},
        num_companions=16,
    ),
    _estimating("batch_kernel", distortion.batch_kernel, **_PAPERS),
    _estimating(
        "laplacian_slicing",
        distortion.laplacian_slicing,
        settings={"target": None, "centered": True},
        is_sliced=True,
        **_PAPERS,
    ),
)
_MISPLACED = {
    "temperature": "temperature= applies to metric='cosine' only.",
    "target": "metric='cosine' has no global term. Leave target= out.",
    "centered": "centered=False applies to estimator='laplacian_slicing' only.",
}
# Why a metric refuses the one goal that it lacks.
_OTHER_GOAL = {
    "linf": "metric='linf' is for true distances, which preserve='neighbors' gives up. Leave one "
    "of the two out.",
    "cosine": "metric='cosine' keeps who is near, and angles are not path lengths. Leave preserve= "
    "out, or for distances take metric='l2' or 'linf'.",
}


def resolve(metric: str = "l2", preserve: str | None = None, estimator: str = "stress") -> Form:
    """The form that has these names. Without ``preserve``, it is the metric's first."""
    if estimator not in (known := tuple(dict.fromkeys(form.estimator for form in FORMS))):
        raise ValueError(f"estimator must be one of {known}, not {estimator!r}.")
    if preserve not in (None, "distances", "neighbors"):
        raise ValueError(f"preserve must be 'distances' or 'neighbors', not {preserve!r}.")
    fitting = [form for form in FORMS if form.metric == _checks.metric(metric)]
    preserve = preserve or fitting[0].preserve
    if not (fitting := [form for form in fitting if form.preserve == preserve]):
        raise ValueError(_OTHER_GOAL[metric])
    for form in fitting:
        if form.estimator == estimator:
            return form
    raise ValueError(
        "preserve='neighbors' and metric='cosine' have no local term. Leave estimator= out."
        if preserve == "neighbors"
        else f"estimator={estimator!r} measures a Riemannian metric, which the maximum norm is "
        "not. Leave estimator= or metric= out."
    )
