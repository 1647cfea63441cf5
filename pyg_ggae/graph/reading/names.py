"""Lines up a second input that has names, such as a DataFrame, with the nodes or the columns."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pyg_ggae.graph.reading.features import Features, as_features, is_frame, is_instance

Names = Sequence[Hashable]


def positions_of(wanted: Names, among: Names, what: str) -> np.ndarray:
    """Where each ``wanted`` name stands ``among`` those of ``what``, which may have more."""
    position = {name: at for at, name in enumerate(among)}
    if len(position) < len(among):
        twice = next(name for at, name in enumerate(among) if position[name] != at)
        raise ValueError(f"{what} has the name {twice!r} more than once. Keep one of each.")
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"{what} lacks {len(missing)} of the names, such as {missing[0]!r}; its own are like "
            f"{next(iter(among), None)!r}. Give it all of them, spelled alike and of the same type."
        )
    return np.array([position[name] for name in wanted], np.int64)


def index_names(values: Any) -> list[Hashable] | None:
    """The index of a DataFrame or a Series, unless that only counts its rows."""
    names = values.index.tolist() if _has_index(values) else []
    return None if names == list(range(len(names))) else names


def column_names(values: Any) -> list[str] | None:
    """Those of a DataFrame, or of the one that a graph was made from."""
    if is_frame(values):
        return [str(label) for label in values.columns]
    names = getattr(values, "column_names", None)
    return names if names is not None and np.shape(values.x)[1:] == (len(names),) else None


def by_node(values: Any, names: Names | None, what: str) -> Any:
    """``values`` in the order of the nodes, which have these ``names``, or else only numbers.

    Only a DataFrame or a Series can be in another order.
    """
    if not _has_index(values):
        return values
    own, counted = values.index.tolist(), range(len(values))
    if names is None:
        if index_names(values) is not None and set(own) == set(counted):
            raise ValueError(
                f"The index of {what} has the nodes' numbers in another order than its rows. Pass "
                f"{what}.sort_index() if the index numbers the nodes, or {what}.to_numpy() if the "
                "rows are in the graph's order."
            )
        return values
    if index_names(values) is None and not set(names) <= set(counted):
        return values
    return values.iloc[positions_of(names, own, f"The index of {what}")]


def node_features(x: Any, names: Names | None, num_nodes: int) -> Features:
    """``as_features`` with a row for each node."""
    features = as_features(by_node(x, names, "x"), "the features")
    if features.shape[0] != num_nodes:
        raise ValueError(f"x has {features.shape[0]} rows for {num_nodes} nodes.")
    return features


def _has_index(values: Any) -> bool:
    return is_frame(values) or is_instance(values, "pandas", "Series")
