"""Rows of numbers as people hold them: tensors, arrays, DataFrames and sparse matrices."""

import sys
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, Union

import numpy as np
import scipy
import torch
from torch import Tensor, strided

from pyg_ggae._devices import send
from pyg_ggae.typing import MatrixLike

if TYPE_CHECKING:
    import pandas

Features: TypeAlias = Union[Tensor, "scipy.sparse.csr_array"]


def is_instance(value: object, package: str, name: str) -> bool:
    """``isinstance`` for a class of a package that need not be installed."""
    return package in sys.modules and isinstance(value, getattr(sys.modules[package], name))


def is_frame(value: object) -> TypeGuard["pandas.DataFrame"]:
    return is_instance(value, "pandas", "DataFrame")


def is_sparse(value: object) -> bool:
    """Whether ``value`` is a sparse matrix of scipy's, or a sparse tensor in any layout."""
    return scipy.sparse.issparse(value) or (torch.is_tensor(value) and value.layout != strided)


def as_features(values: MatrixLike, name: str) -> Features:
    """``values`` as finite rows. They keep their number type, and sparse ones stay sparse."""
    features = as_matrix(values, name)
    if isinstance(features, Tensor):
        bad = (~features.isfinite()).nonzero()[:, 0].numpy(force=True)
    else:
        bad = features.indptr.searchsorted(np.flatnonzero(~np.isfinite(features.data)), "right") - 1
    if len(bad):
        raise ValueError(f"Row {bad[0]} of {name} is NaN or infinite. Drop it or fill it in.")
    return features


def as_matrix(values: MatrixLike, name: str) -> Features:
    """As ``as_features``, but the values need not be finite."""
    if isinstance(values, Tensor) and values.layout != strided:
        entries = values.detach().cpu().to_sparse_coo().coalesce()
        if entries.dim() != 2 or entries.dense_dim():
            return entries.to_dense()
        data = entries.values().to(torch.promote_types(values.dtype, torch.float32))
        values = scipy.sparse.coo_array((data.numpy(), entries.indices().numpy()), values.shape)
    if scipy.sparse.issparse(values):
        return scipy.sparse.csr_array(values)
    if isinstance(values, Tensor):
        return values.detach()
    array = _frame_values(values, name) if is_frame(values) else np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise TypeError(
            f"{name} must be rows of numbers, not {type(values).__name__} of {array.dtype}."
        )
    wider = np.int64 if array.dtype.kind == "u" and array.itemsize > 1 else array.dtype.type
    return torch.from_numpy(np.require(array, wider, ["C", "W"]))


def _frame_values(frame: "pandas.DataFrame", name: str) -> np.ndarray:
    columns = []
    for label, column in frame.items():
        if column.dtype.kind in "Mm":  # times become seconds
            if column.dtype.kind == "M":
                column = (column.dt.tz_convert(None) if column.dt.tz else column) - np.datetime64(
                    0, "s"
                )
            column = column / np.timedelta64(1, "s")
        if column.dtype.kind not in "biuf":
            raise TypeError(
                f"Column {label!r} of {name} holds {column.dtype}, not numbers. Make it the index, "
                "drop it, or encode it with pandas.get_dummies."
            )
        columns.append(column.to_numpy(float, na_value=np.nan) if column.hasnans else column.array)
    return np.stack([np.asarray(column) for column in columns], axis=1)


def dense_rows(features: Features, rows: Tensor | slice) -> Tensor:
    if isinstance(features, Tensor):
        return features[send(rows, features.device) if isinstance(rows, Tensor) else rows]
    chosen = rows.numpy(force=True) if isinstance(rows, Tensor) else rows
    return torch.from_numpy(features[chosen].toarray())
