"""``embed``: from a graph to an embedding in one call."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, layout
from pyg_ggae._checkpoint import Checkpoint, checksum
from pyg_ggae._devices import with_cpu_as_default
from pyg_ggae.embedding.cosine.coordinates import FREE_STEPS, unit_vectors
from pyg_ggae.embedding.cosine.result import of_output, of_unit_vectors
from pyg_ggae.embedding.cosine.training import trained_encoder
from pyg_ggae.embedding.encoder import with_encoder
from pyg_ggae.embedding.feature_index import FeatureIndex
from pyg_ggae.embedding.matching import require_same_goal, starting_rows
from pyg_ggae.embedding.quality import held_out_scores, judge
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.names import column_names, node_features
from pyg_ggae.graph.reading.read import EdgeType, of_nodes, walks_for_hops
from pyg_ggae.graph.search.sampled import few_sources
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.layout.free import steps_taken
from pyg_ggae.loader.forms import with_edge_index
from pyg_ggae.loss.setup import has_edges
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
    features, they are a trained ``GGAE``'s output, propagated over the graph. The arguments from
    ``edge_length`` to ``edge_types`` are those of ``Geodesics``.

    Args:
        data: A ``Geodesics``, or any graph that it takes. It is not changed.
        dim: The width of ``z``: by default 2, or in the cosine form 128.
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
        k: By default 32, or in the cosine form ``"degree"``.
        node_mask: Holds nodes out. ``result.extend`` can place them afterwards.
        init: An earlier result, to update for a graph whose edges or nodes have changed. The new
            one starts from it, takes a third of the steps, and stays in its frame. The cosine form
            keeps its encoder as it is. Nodes are matched by name; without names the old come first.
        seed: Fixes the result, and leaves your own random state alone.
        steps: With ``method="encoder"`` the most steps of training, by default 2,000; otherwise
            those of the layout. The cosine form takes 3·√N, or 24 without features.
        device: Where the encoder trains; by default where it is, or else where ``data.x`` is. The
            cosine form's free vectors train there too.
        checkpoint: A file to keep the progress in. After an interruption, the same call resumes
            from it, and gives the result that it would have given.
        progress: Whether to show a progress bar.
    """
    is_by_angle, seed = metric == "cosine", _checks.count("seed", seed, 0)
    dim = init.z.size(1) if dim is None and init is not None else dim
    dim = (128 if is_by_angle else 2) if dim is None else _checks.count("dim", dim)
    preserve = _checks.preserve(preserve, metric)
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
        if init is not None:
            require_same_goal(init, dim, preserve, metric, trains, encoder)
            encoder, num_neighbors = init.encoder, init.num_neighbors
        edge_index = None
        if encoder is not None and takes_edges(encoder):
            is_whole = isinstance(data, Data) and node_mask is None and edge_mask is None
            edge_index = with_edge_index(data)[0].edge_index if is_whole else _both_ways(table)
        saved = Checkpoint(checkpoint, graph=table.fingerprint.lengths, k=table.k, seed=seed)
        saved.require(dim=dim, preserve=preserve, metric=metric, trains=trains)
        if trains and x is not None and checkpoint is not None:
            saved.require(features=checksum(x))
        hops = None if num_neighbors is None else list(num_neighbors)
        run = steps, device, saved, progress
        request = Request(table, dim, preserve, metric, x, encoder, edge_index, hops, *run)

        start = None if init is None or trains else starting_rows(init, table)
        if init is not None and encoder is not None:
            request = request._replace(x=init._in_own_order(x, columns))
            output, columns = request.inputs(encoder).encode_all(), init.columns
            result = of_output(request, encoder, output, init.method != "encoder", init.centre)
        elif is_by_angle and trains:
            result = of_output(request, *trained_encoder(request), method != "encoder")
        elif is_by_angle:
            steps, device = steps_taken(steps or FREE_STEPS, start), device or table.device
            saved.require(steps=steps)
            z = unit_vectors(table, dim, seed, steps, device, saved, progress, start)
            result = of_unit_vectors(request, z)
        elif trains:
            result = with_encoder(request, _layout(request, seed=seed))
        else:
            if device is not None:
                warnings.warn("device= has no effect, since no encoder is trained.", stacklevel=2)
            result = _layout(request, seed=seed, init=start, steps=steps, checkpoint=saved)
            if x is not None and not _are_constant(x):
                _keep_features(result, table, x, x_metric)
    result.columns = None if x is None else columns
    return result


def _layout(request: Request, **own: Any) -> Embedding:
    options = {name: getattr(request, name) for name in ("preserve", "metric", "progress")}
    z = layout.coordinates(request.table, request.dim, **options, **own)
    result = request.result(z, *judge(z, request.table, request.metric))
    result.quality |= {f"layout_{name}": result.quality[name] for name in ("recall", "spearman")}
    return result


def _keep_features(result: Embedding, table: Geodesics, x: Features, metric: str | None) -> None:
    """Gives a layout its nodes' features, and scores some nodes that are placed by those."""
    result.features = index = FeatureIndex.of(x, has_edges(table).nonzero().flatten().cpu(), metric)
    count = min(len(index.nodes) // 10, few_sources(table.num_nodes))
    if len(chosen := torch.randperm(len(index.nodes))[:count]):
        nodes = index.nodes[chosen]
        z = result.z.index_copy(0, nodes, index.place_as_if_new(chosen, result.z))
        result.quality |= held_out_scores(z, table.joined_graph, result.metric, nodes)


def _are_constant(x: Features) -> bool:
    return bool((x == x[:1]).all()) if isinstance(x, Tensor) else not (x.max(0) != x.min(0)).nnz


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
    can_train = encoder is not None or (x is not None and not _are_constant(x))
    if method == "encoder" and not can_train:
        raise ValueError(
            "method='encoder' needs features that tell the nodes apart, but there are none, or all "
            "rows of data.x are equal. Pass x= or an encoder=, or leave method= out."
        )
    is_asked = encoder is not None or method == "encoder" or (is_by_angle and method == "auto")
    return can_train and is_asked
