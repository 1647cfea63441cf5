"""``embed``: from a graph to coordinates in one call."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, layout
from pyg_ggae._checkpoint import Checkpoint
from pyg_ggae._devices import with_cpu_as_default
from pyg_ggae.embedding.cosine.coordinates import FREE_STEPS
from pyg_ggae.embedding.cosine.embed import from_edges, from_features
from pyg_ggae.embedding.cosine.training import encoder_steps
from pyg_ggae.embedding.encoder import STEPS, Training, are_constant, with_encoder
from pyg_ggae.embedding.result import Embedding, of_layout, with_features
from pyg_ggae.embedding.update import encoded_again, require_same_goal, starting_rows
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.names import column_names, node_features
from pyg_ggae.graph.reading.read import EdgeType, of_nodes, walks_for_hops
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.plans import Goal
from pyg_ggae.loader.forms import with_edge_index
from pyg_ggae.training.encoding import takes_edges
from pyg_ggae.training.fit import own_state
from pyg_ggae.typing import GraphLike, MatrixLike, PyGData

_METHODS = ("auto", "coordinates", "encoder")


@with_cpu_as_default
def embed(
    data: GraphLike | Geodesics,
    dim: int | None = None,
    *,
    x: MatrixLike | None = None,
    method: str = "auto",
    preserve: str | None = None,
    metric: str = "l2",
    encoder: nn.Module | None = None,
    num_neighbors: Sequence[int] | None = None,
    edge_length: EdgeLength = None,
    k: int | None = None,
    node_mask: Tensor | None = None,
    edge_mask: Tensor | None = None,
    node_type: str | None = None,
    edge_types: Sequence[EdgeType] | None = None,
    init: Embedding | None = None,
    seed: int = 0,
    steps: int | None = None,
    device: torch.device | str | None = None,
    checkpoint: _archive.PathLike | None = None,
    progress: bool = True,
) -> Embedding:
    """Embeds a graph so that distances between nodes follow its shortest paths.

    It lays the graph out from its edges. If there are features, the result keeps them, so that
    ``transform`` can place new points among their nearest. Print it to see what was done, and how
    well.

    For accuracy, clusters and links take ``metric="cosine"``, which gives unit vectors. With
    features, they are a trained ``GGAE``'s output, propagated over the graph.

    Args:
        data: A ``Geodesics``, or any graph that it takes. It is not changed.
        dim: The number of coordinates: by default 2, or in the cosine form 128.
        x: The nodes' features, if not ``data.x``. A DataFrame's index may hold the nodes' names.
        method: What gives ``z``. ``"coordinates"`` is the layout, and trains nothing.
            ``"encoder"`` is the output of an encoder that is trained towards the layout. ``"auto"``
            is the first, unless you pass an ``encoder``. In the cosine form ``"coordinates"``
            ignores the features, and ``"auto"`` propagates an encoder's output if there are any.
        preserve: ``"distances"``, the default, or ``"neighbors"`` to keep who is near at their
            expense.
        metric: How ``z`` is measured: ``"l2"``, or ``"linf"`` for the largest difference along any
            axis. From about four dimensions on, that gives far truer distances on most graphs.
            ``"cosine"`` measures angles. It preserves neighbours, and takes walk lengths where the
            other metrics default to hops.
        encoder: A module with ``dim`` outputs, trained in place. It is called as ``encoder(x)``, or
            as ``encoder(x, edge_index)`` if it is a GNN. Without features, x holds the node ids if
            it has an ``nn.Embedding``, and otherwise the positions of ``AddLandmarkPE``.
        num_neighbors: For a GNN, the hops to sample. By default it encodes the full graph at once.
        edge_length: As for ``Geodesics``.
        k: As for ``Geodesics``; by default 32, or in the cosine form ``"degree"``.
        node_mask: As for ``Geodesics``. ``result.extend`` can place those nodes afterwards.
        edge_mask: As for ``Geodesics``.
        node_type: As for ``Geodesics``.
        edge_types: As for ``Geodesics``.
        init: An earlier result, to update for a graph whose edges or nodes have changed. The new
            one starts from it, takes a third of the steps, and stays in its frame. The cosine form
            keeps its encoder as it is. Nodes are matched by name; without names the old come first.
        seed: Fixes the result, and leaves your own random state alone.
        steps: With ``method="encoder"`` the most steps of training, by default 2,000; otherwise
            those of the layout. The cosine form takes 3·√N, or 24 without features.
        device: Where the encoder trains; by default where it is, or else where ``data.x`` is. The
            cosine form's free coordinates train there too.
        checkpoint: A file to keep the progress in. After an interruption, the same call resumes
            from it, and gives the result that it would have given.
        progress: Whether to show a progress bar.
    """
    is_by_angle, seed = metric == "cosine", _checks.count("seed", seed, 0)
    dim = init.z.size(1) if dim is None and init is not None else dim
    dim = (128 if is_by_angle else 2) if dim is None else _checks.count("dim", dim)
    goal = Goal(dim, _checks.preserve(preserve, metric), metric)
    if is_by_angle and dim < 2:
        raise ValueError("Angles take two dimensions or more. Raise dim, or leave it out.")
    steps = None if steps is None else _checks.count("steps", steps)
    data = data if isinstance(data, Geodesics) else as_data(data)
    options = {"edge_length": edge_length, "k": k, "node_mask": node_mask, "edge_mask": edge_mask}
    if is_by_angle and not isinstance(data, Geodesics):
        options["edge_length"] = walks_for_hops(data, edge_length, node_type, edge_types)
        options["k"] = "degree" if k is None else k

    with own_state(seed, device, progress):
        table = _table(data, **options, node_type=node_type, edge_types=edge_types)
        columns, x_metric = column_names(data if x is None else x), None
        if x is None and data is not table:
            x, x_metric = of_nodes(data, "x", table.node_type), getattr(data, "_x_metric", None)
        x = None if x is None else node_features(x, table.names, table.num_nodes)
        trains = _trains(method, is_by_angle, x, encoder, num_neighbors)
        start = edge_index = None
        if init is not None:
            require_same_goal(init, goal, trains)
            if encoder is not None:
                raise ValueError("init= brings its own encoder. Leave encoder= out.")
            start, encoder = None if trains else starting_rows(init, table, goal), init.encoder
        if encoder is not None and takes_edges(encoder):
            is_whole = isinstance(data, Data) and node_mask is None and edge_mask is None
            edge_index = with_edge_index(data)[0].edge_index if is_whole else _both_ways(table)

        def training(default_steps: int) -> Training:
            run = {"graph": table.fingerprint.lengths, "k": table.k, "seed": seed, "trains": trains}
            saved = Checkpoint(checkpoint, **run, **goal._asdict())
            return Training(steps or default_steps, num_neighbors, device, saved, progress)

        if init is not None and init.encoder is not None and x is not None:
            result = encoded_again(init, table, x, columns, edge_index)
            columns, num_neighbors = init.columns, init.num_neighbors
        elif is_by_angle and trains:
            plan, propagates = training(encoder_steps(table)), method != "encoder"
            result = from_features(table, encoder, x, edge_index, dim, plan, propagates=propagates)
        elif is_by_angle:
            result = from_edges(table, dim, seed, training(FREE_STEPS), start)
        elif trains:
            z = layout.coordinates(table, **goal._asdict(), seed=seed, progress=progress)
            result = with_encoder(
                of_layout(z, table, goal), table, encoder, x, edge_index, training(STEPS)
            )
        else:
            if device is not None:
                warnings.warn("device= has no effect, since no encoder is trained.", stacklevel=2)
            own: dict[str, Any] = {"init": start, "steps": steps, "checkpoint": checkpoint}
            z = layout.coordinates(table, **goal._asdict(), seed=seed, progress=progress, **own)
            result = of_layout(z, table, goal)
            if x is not None and not are_constant(x):
                result = with_features(result, table, x, x_metric)
    result.num_neighbors = None if num_neighbors is None else list(num_neighbors)
    result.columns = None if x is None else columns
    return result


def _both_ways(table: Geodesics) -> Tensor:
    """The edges that count, among the embedded nodes."""
    ends = torch.from_numpy(table.whole_graph.edges()[0])
    ends = ends[:, ends[1] < table.num_nodes]
    return torch.cat([ends, ends.flip(0)], dim=1)


def _table(data: PyGData | Geodesics, **options: Any) -> Geodesics:
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(data, Geodesics):
        return Geodesics(data, **options)
    if options:
        raise ValueError(f"The searches are already done. Pass {', '.join(options)} to Geodesics.")
    return data


def _trains(
    method: str,
    is_by_angle: bool,
    x: Features | None,
    encoder: nn.Module | None,
    hops: Sequence[int] | None,
) -> bool:
    """Whether an encoder is to be trained, if the arguments agree on that."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}.")
    if hops is not None and (encoder is None or not takes_edges(encoder)):
        raise ValueError("num_neighbors applies to a GNN only. Pass one as encoder=.")
    if encoder is not None and method == "coordinates":
        raise ValueError("method='coordinates' trains no encoder. Leave one of the two out.")
    can_train = encoder is not None or (x is not None and not are_constant(x))
    if method == "encoder" and not can_train:
        raise ValueError(
            "method='encoder' needs features that tell the nodes apart, but there are none, or all "
            "rows of data.x are equal. Pass x= or an encoder=, or leave method= out."
        )
    is_asked = encoder is not None or method == "encoder" or (is_by_angle and method == "auto")
    return can_train and is_asked
