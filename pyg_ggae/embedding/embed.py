"""``embed``: from a graph to an embedding in one call."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_ggae import _archive, _checks, layout
from pyg_ggae._checkpoint import Checkpoint, checksum
from pyg_ggae._devices import with_cpu_as_default, without_autocast
from pyg_ggae.embedding.columns import Columns, feature_parts, with_rows_of
from pyg_ggae.embedding.cosine.route import from_edges, with_features
from pyg_ggae.embedding.encoder import with_encoder
from pyg_ggae.embedding.feature_index import FeatureIndex
from pyg_ggae.embedding.matching import matched
from pyg_ggae.embedding.placers import NearestFeatures
from pyg_ggae.embedding.quality import held_out_scores, judge
from pyg_ggae.embedding.request import Request
from pyg_ggae.embedding.result import Embedding
from pyg_ggae.forms import Form, resolve
from pyg_ggae.graph.reading.convert import as_data, with_types
from pyg_ggae.graph.reading.lengths import EdgeLength
from pyg_ggae.graph.reading.read import EdgeType, remembered
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.loader.formats import with_edge_index
from pyg_ggae.metrics.sources import few_sources
from pyg_ggae.training.encoding import looks_up, takes_edges
from pyg_ggae.training.fit import own_state
from pyg_ggae.typing import GraphLike, MatrixLike

_METHODS = ("auto", "coordinates", "encoder")


@with_cpu_as_default
def embed(
    data: GraphLike | Geodesics,
    dim: int | None = None,
    *,
    x: MatrixLike | Mapping[str, MatrixLike] | None = None,
    method: str = "auto",
    preserve: str | None = None,
    metric: str | None = None,
    encoder: nn.Module | None = None,
    num_neighbors: Sequence[int] | None = None,
    overlay: bool | None = None,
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

    For accuracy and clusters take ``metric="cosine"``, which gives unit vectors. With features,
    they hold the edges, each node's own features, its neighbours' and its degree. The arguments
    from ``edge_length`` to ``edge_types`` are those of ``Geodesics``.

    Args:
        data: A ``Geodesics``, or any graph that it takes. It is not changed.
        dim: The width of ``z``: by default 2, or in the cosine form 128.
        x: The nodes' features, if not ``data.x``; with node types also a dict, for some or all of
            them. A DataFrame's index may hold the nodes' names, also of nodes without an edge.
        method: What gives ``z``. ``"coordinates"`` is the layout, and trains nothing.
            ``"encoder"`` is the output of an encoder that is trained towards the layout. ``"auto"``
            is the first, unless you pass an ``encoder``. In the cosine form ``"coordinates"``
            ignores the features, and ``"auto"`` blends them with the edges if there are any.
        preserve: ``"distances"``, the default, or ``"neighbors"`` to keep who is near at their
            expense.
        metric: How ``z`` is measured: ``"l2"`` by default, or ``"linf"`` for the largest difference
            along any axis, which from about four dimensions on gives far truer distances.
            ``"cosine"`` measures angles. It preserves neighbours, and takes walk lengths where the
            other metrics default to hops.
        encoder: A module with ``dim`` outputs, trained in place. It is called as ``encoder(x)``, or
            as ``encoder(x, edge_index)`` if it is a GNN. Without features, one that has an
            ``nn.Embedding`` gets the node ids, and any other needs ``x``, such as the positions of
            ``AddLandmarkPE``.
        num_neighbors: For a GNN, the hops to sample. By default it encodes the full graph at once.
        overlay: Whether an encoder may put the graphs of a ``Batch`` in one place. If not, it
            learns the layout's places for them.
        k: By default 32, or in the cosine form ``"degree"``.
        node_mask: Holds nodes out. ``result.extend`` can place them afterwards.
        init: An earlier result, to update for a graph whose edges or nodes have changed. The new
            one stays in its frame, and takes its settings unless you give them. The cosine form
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
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}.")
    is_searched = isinstance(data, Geodesics)
    if init is not None:
        dim, metric = dim or init.z.size(1), metric or init.metric
        preserve = preserve or (init.space.form.preserve if metric == init.metric else None)
        method = init.method if method == "auto" and init.method in _METHODS else method
        if not is_searched:
            edge_length, k = remembered(init.length_source, edge_length), k or init.graph.k
            node_type, edge_types = (
                node_type or init.graph.node_type,
                edge_types or init.graph.edge_types,
            )
    form, seed = resolve(metric or "l2", preserve), _checks.count("seed", seed, 0)
    dim = form.dims[1] if dim is None else _checks.count("dim", dim, form.dims[0])
    steps = None if steps is None else _checks.count("steps", steps)
    graph = None if is_searched else with_rows_of(x, with_types(as_data(data)), node_type)
    masks = {"node_mask": node_mask, "edge_mask": edge_mask}
    types = {"node_type": node_type, "edge_types": edge_types}
    source, k_or_auto = data if graph is None else graph, "auto" if k is None else k
    options = form.table_options(source, k_or_auto, edge_length=edge_length, **masks, **types)
    x_metric = getattr(graph, "_x_metric", None) if x is None else None
    reads_x = not (form.is_by_angle and method == "coordinates")
    if x is not None and not reads_x:
        raise ValueError("Here method='coordinates' reads only the edges. Leave it or x= out.")

    with own_state(seed, device, progress), without_autocast():
        table = source if isinstance(source, Geodesics) else Geodesics(source, **options)
        counts = table.type_counts
        parts = feature_parts(x, graph, table.names, counts, table.num_nodes) if reads_x else {}
        trains = _trains(method, form, bool(parts), encoder, num_neighbors)
        if overlay is not None and (form.is_by_angle or not trains):
            raise ValueError("overlay= applies to an encoder that follows a layout. Leave it out.")
        if init is not None:
            _require_same_goal(init, dim, form, trains, encoder)
            encoder, num_neighbors = init.encoder, init.placer.num_neighbors
        columns = init.columns if init is not None and trains else Columns.of(parts)
        features, edge_index = columns.of_nodes(parts, counts), None
        if encoder is not None and takes_edges(encoder):
            is_whole = isinstance(graph, Data) and node_mask is None and edge_mask is None
            edge_index = with_edge_index(graph)[0].edge_index if is_whole else _both_ways(table)
        saved = Checkpoint(checkpoint, graph=table.fingerprint.lengths, k=table.k, seed=seed)
        if saved.recorded("trains") and not trains:
            saved.refuse("method: it trained an encoder, so the call needs method='encoder'")
        saved.require(dim=dim, preserve=form.preserve, metric=form.metric, trains=trains)
        if checkpoint is not None:
            saved.require(features=checksum(features) * trains, start=checksum(init and init.z))
        hops = None if num_neighbors is None else list(num_neighbors)
        match = None if init is None else matched(init.graph, table)
        run = k, seed, steps, device, saved, progress, init, match
        request = Request(table, dim, form, features, encoder, edge_index, hops, *run)

        if form.is_by_angle:
            result = with_features(request, method) if trains else from_edges(request)
        elif trains:
            result = _by_encoder(request, overlay)
        else:
            result = _by_layout(request, x_metric)
    result.quality["is_of_points"] = getattr(graph, "_is_of_points", False)
    if init is not None and match is not None:
        stayed = int((match.row >= 0).sum())
        result.quality |= {"came": table.num_nodes - stayed, "went": len(init.z) - stayed}
    return replace(result, columns=columns)


def _by_encoder(request: Request, overlay: bool | None) -> Embedding:
    if request.x is None:
        if request.encoder is None or not looks_up(request.encoder):
            raise ValueError(
                "The graph has no features for this encoder to read. Pass x=AddLandmarkPE(k)(data)"
                ".landmark_pe for k positions, or x=torch.arange(num_nodes) if it takes node ids."
            )
        request = request._replace(x=torch.arange(request.table.num_nodes))
    if overlay is None and request.table.batch is not None:
        raise ValueError(
            "These are separate graphs. Pass overlay=True if the encoder may put them in one "
            "place, as suits molecules or sequences, or overlay=False if it is to keep them apart."
        )
    return with_encoder(request, _layout(request), bool(overlay))


def _by_layout(request: Request, x_metric: str | None) -> Embedding:
    """The layout. It keeps the features, and scores some nodes that are placed by those."""
    table, x = request.table, request.x
    if request.device is not None:
        warnings.warn("device= has no effect, since no encoder is trained.", stacklevel=4)
    start = request.start()
    result = _layout(request, init=start, steps=request.steps, checkpoint=request.checkpoint)
    if x is None:
        return result
    index = FeatureIndex.of(x, table.has_edges.nonzero().flatten().cpu(), x_metric)
    count = min(len(index.nodes) // 10, few_sources(table.num_nodes))
    if len(chosen := torch.randperm(len(index.nodes))[:count]):
        nodes = index.nodes[chosen]
        z = result.z.index_copy(0, nodes, index.place_as_if_new(chosen, result.z))
        result.quality |= held_out_scores(z, table.joined_graph, result.metric, nodes)
    return replace(result, placer=NearestFeatures(index))


def _layout(request: Request, **own: Any) -> Embedding:
    table, form = request.table, request.form
    own |= {"seed": request.seed, "progress": request.progress}
    z = layout.coordinates(table, request.dim, preserve=form.preserve, metric=form.metric, **own)
    result = request.result(z, *judge(z, table, form.metric))
    result.quality |= {f"layout_{name}": result.quality[name] for name in ("recall", "spearman")}
    return result


def _require_same_goal(
    init: Embedding, dim: int, form: Form, trains: bool, encoder: nn.Module | None
) -> None:
    if (init.z.size(1), init.space.form) != (dim, form):
        raise ValueError(
            f"init was made with dim={init.z.size(1)}, preserve={init.space.form.preserve!r} and "
            f"metric={init.metric!r}. Pass the same."
        )
    if trains != (init.encoder is not None) or (trains and not form.is_by_angle):
        raise ValueError(
            "init= updates a layout, or the cosine form with the method and the kind of features "
            "that it had. Pass those again. An encoder of a layout places any node by transform."
        )
    if encoder is not None:
        raise ValueError("init= brings its own encoder. Leave encoder= out.")


def _both_ways(table: Geodesics) -> Tensor:
    """The edges that count, among the embedded nodes."""
    ends = torch.from_numpy(table.whole_graph.edges()[0])
    ends = ends[:, ends[1] < table.num_nodes]
    return torch.cat([ends, ends.flip(0)], dim=1)


def _trains(
    method: str,
    form: Form,
    has_features: bool,
    encoder: nn.Module | None,
    hops: Sequence[int] | None,
) -> bool:
    """Whether an encoder is to be trained, if the arguments agree on that."""
    if hops is not None and (encoder is None or not takes_edges(encoder)):
        raise ValueError("num_neighbors applies to a GNN only. Pass one as encoder=.")
    if encoder is not None and method == "coordinates":
        raise ValueError("method='coordinates' trains no encoder. Leave one of the two out.")
    can_train = encoder is not None or has_features
    if method == "encoder" and not can_train:
        raise ValueError(
            "method='encoder' needs features. Pass x= or an encoder=, or leave it out."
        )
    is_asked = encoder is not None or method == "encoder" or (form.is_by_angle and method == "auto")
    return can_train and is_asked
