"""Reads a DataFrame whose rows are edges."""

import re
from collections.abc import Hashable
from datetime import timedelta
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_ggae.graph.reading.features import is_frame
from pyg_ggae.graph.reading.lengths import KEYWORDS, plain

if TYPE_CHECKING:
    import pandas

_RESERVED = ("x", "y", "face", "adj", "adj_t", "batch", "ptr")  # which PyG takes for other things
_CLOCK = re.compile(r"\s*(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d*)?)\s*")
_NUMERAL = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_QUANTITY = re.compile(r"\W*\d")  # text that begins as a number does, such as "4,5" or "30 km"


def from_edge_list(
    frame: "pandas.DataFrame",
    *,
    source: Hashable = "source",
    target: Hashable = "target",
    length: Hashable | None = None,
    bipartite: bool = False,
) -> Data:
    """The graph of a table that has a row for each edge.

    The nodes are sorted by name, so ids from 0 to N − 1 are their own rows. Padding is no part of a
    name, and blank rows are skipped.

    Args:
        frame: The table. Columns are found in any case and padding, and may be levels of its index.
        source: The column of the edges' first ends.
        target: The column of their second ends.
        length: The column of their lengths. Durations become seconds. Without it, all columns of
            numbers are kept, for ``edge_length=`` or ``AffinityToLength`` to choose from.
        bipartite: Whether the two ends are two kinds of nodes, such as users and items, which may
            share ids. A node's name is then a pair, as in ``("user_id", 7)``. To ``embed``
            and ``predict_links``, the two columns are node types.
    """
    columns = _columns(frame.dropna(how="all") if frame.shape[1] > 1 else frame)
    source, target = (_label(columns, end) for end in (source, target))
    if source == target:
        raise ValueError(f"source= and target= both name {source!r}. Name two columns.")
    ends = [_names(columns.pop(end), end) for end in (source, target)]
    if bipartite:
        kinds = zip((source, target), ends, strict=True)
        ends = [[(kind, name) for name in _of_one_type([names])[0]] for kind, names in kinds]
    else:
        ends = _of_one_type(ends)
    distinct: list[Any] = list(dict.fromkeys(ends[0] + ends[1]))
    sortable = any(all(isinstance(name, kind) for name in distinct) for kind in (str, Real))
    row = {name: i for i, name in enumerate(sorted(distinct) if sortable else distinct)}
    index = torch.from_numpy(np.array([[row[name] for name in names] for names in ends], np.int64))
    data = Data(edge_index=index, num_nodes=len(row), node_names=list(row))
    if bipartite:
        data._end_types = str(source), str(target)
    if length is not None:
        data.edge_length = _numbers(_values(columns[_label(columns, length)]))
        return data
    for label, column in columns.items():
        if not str(label).startswith("Unnamed: "):  # an index that to_csv wrote
            add_edge_values(data, label, _values(column))
    return data


def is_edge_list(value: object) -> bool:
    labels = (*value, *value.index.names) if is_frame(value) else ()
    return {"source", "target"} <= set(map(plain, labels))


def unclear_table(frame: "pandas.DataFrame") -> ValueError:
    """The error for a table that could be edges or points, with the call for each."""
    columns = _columns(frame.iloc[:1000])
    ids = {k: set(v) for k, v in list(columns.items())[:20] if v.dtype.kind != "f"}
    pairs = list(combinations(ids if len(ids) > 1 else list(columns)[:2], 2)) or [("a", "b")]
    # The two columns that share the most values are the likeliest ends.
    source, target = max(pairs, key=lambda ab: len(ids.get(ab[0], set()) & ids.get(ab[1], set())))
    numeric = [k for k in frame if frame[k].dtype.kind in "biuf"]
    points = [k for k in numeric if not str(k).startswith("Unnamed")]
    selection = f"[{points!r}]" if len(points) <= 20 else ".select_dtypes('number')"
    chosen = "" if points == list(frame) else selection
    return ValueError(
        f"The rows of this table, whose columns begin {list(frame)[:6]}, may be edges or points.\n"
        f"For edges: pyg_ggae.from_edge_list(frame, source={source!r}, target={target!r})\n"
        f"For points: pyg_ggae.transforms.KNNGraph()(frame{chosen})\n"
        "Add bipartite=True if the two ends are two kinds of nodes, such as users and items. If "
        "the columns look wrong, check read_csv's sep=, names= and skiprows=."
    )


def add_edge_values(data: Data, label: Hashable, values: list[object]) -> None:
    """Keeps values by edge if they are numbers or durations, or text that could stand for those."""
    given = [value for value in values[:1000] if value is not None] or values
    is_quantity = [isinstance(v, timedelta) or bool(_QUANTITY.match(str(v))) for v in given]
    is_number = [isinstance(v, Real) and not isinstance(v, (bool, np.bool_)) for v in given]
    name = str(label).strip()
    name = plain(name) if plain(name) in ("length", "distance", "edge_length") else name
    if any(is_number) or 2 * sum(is_quantity) > len(given):
        is_taken = name in (*KEYWORDS, *_RESERVED) or name.startswith("_")
        data[f"edge_{name}" if is_taken or name in data else name] = _numbers(values)


def _numbers(values: list[Any]) -> np.ndarray:
    """Floats, with NaN for gaps. Text is kept, and refused later if it is used as the lengths."""
    for read in (values, map(_seconds, values)):
        try:
            return np.array(list(read), np.float64)
        except (TypeError, ValueError):
            continue
    return np.fromiter(values, object)


def _seconds(value: Any) -> float | None:
    if isinstance(value, str) and (parts := _CLOCK.fullmatch(value)):
        return float(np.dot([float(part or 0) for part in parts.groups()], [86400, 3600, 60, 1]))
    return None if value is None else value / timedelta(seconds=1)


def _values(column: "pandas.Series") -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()


def _columns(frame: "pandas.DataFrame") -> dict[Hashable, "pandas.Series"]:
    """The named levels of the index, and the columns."""
    if not frame.columns.is_unique:
        raise ValueError(f"The table repeats a column among {list(frame)[:9]}. Rename or drop it.")
    levels = [name for name in frame.index.names if name is not None]
    return {k: frame.index.get_level_values(k).to_series() for k in levels} | dict(frame.items())


def _label(columns: dict[Hashable, Any], wanted: Hashable) -> Hashable:
    found = [label for label in columns if plain(label) == plain(wanted)]
    if wanted in columns or len(found) == 1:
        return wanted if wanted in columns else found[0]
    raise ValueError(
        f"{wanted!r} must name one of the table's columns, which are {list(columns)[:20]}."
    )


def _names(column: "pandas.Series", label: Hashable) -> list[Hashable]:
    """A column's node names. Whole floats, which read_csv makes of ids by a gap, become ints."""
    names = [name.strip() if isinstance(name, str) else name for name in _values(column)]
    if None in names or "" in names:
        row = column.index[[name in (None, "") for name in names].index(True)]
        raise ValueError(
            f"Row {row} of the edge list lacks its {label}. Fill it in or drop it. If a node is "
            "called 'NA' or the like, give read_csv keep_default_na=False."
        )
    exact = 2**24 if str(column.dtype).lower() == "float32" else 2**53
    if any(isinstance(name, float) and abs(name) >= exact for name in names):
        raise ValueError(
            f"The ids in {label!r} are floats too large to be exact, so nodes may have merged. "
            "Read them as text: give read_csv dtype=str."
        )
    return [int(name) if isinstance(name, float) and name.is_integer() else name for name in names]


def _of_one_type(ends: list[list[Hashable]]) -> list[list[Hashable]]:
    """Where read_csv took only some of the names for numbers, they all become text again."""
    distinct = set().union(*ends)
    texts = [name for name in distinct if isinstance(name, str)]
    if not texts or not any(isinstance(name, Real) for name in distinct):
        return ends
    for text in texts:
        if _NUMERAL.fullmatch(text) and not re.fullmatch(r"0|-?[1-9]\d*", text):
            raise ValueError(
                f"Some names were read as numbers, and others, such as {text!r}, as text, so nodes "
                "may have split. Read them all as text: give read_csv dtype=str."
            )
    return [[str(name) if isinstance(name, Real) else name for name in names] for names in ends]
