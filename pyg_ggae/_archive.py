"""The container of everything that pyg_ggae saves: arrays and a JSON header in one ``.npz``."""

import errno
import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np
import torch
from numpy.lib.format import read_array
from torch import Tensor

from pyg_ggae import _migrations
from pyg_ggae._devices import as_numpy

VERSION = 3
PathLike = str | os.PathLike[str]


def located(path: PathLike) -> Path:
    """The file that ``path`` stands for, with ``~`` expanded and links followed."""
    return Path(path).expanduser().resolve()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Opens a draft that takes the place of ``path``, with its permissions, once it is whole."""
    path = located(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only; save elsewhere", str(path))
    draft = path.with_name(f".pyg_ggae-{uuid.uuid4().hex}")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_permissions(draft, old)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(draft: Path, old: os.stat_result) -> None:
    mode, new = old.st_mode, draft.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        except PermissionError:  # our own group must not inherit the rights of another
            mode &= ~0o070
    draft.chmod(mode)


def write(
    path: PathLike, kind: str, header: dict[str, Any], tensors: Mapping[str, Tensor | None]
) -> None:
    """Replaces ``path`` in one step, so that an interruption leaves the old file whole."""
    arrays: dict[str, Any] = {k: as_numpy(v) for k, v in tensors.items() if v is not None}
    text = json.dumps({"kind": kind, "version": VERSION, **header}, default=_as_json)
    with replacing(path) as file:
        np.savez(file, **arrays, header=np.array(text))


def _as_json(value: Any) -> Any:
    if isinstance(value, (np.number, np.str_)):
        return value.item()
    raise TypeError(
        f"The name {value!r} is a {type(value).__name__}, which cannot be saved without pickle. "
        "Set .names to strings, numbers or tuples of those, and save again."
    )


def as_names(values: list[Any] | None) -> list[Any] | None:
    """Names from a header, with their tuples back, which JSON stores as lists."""
    if values is None:
        return None
    return [tuple(as_names(name) or ()) if isinstance(name, list) else name for name in values]


def _damaged(path: PathLike, cause: object) -> NoReturn:
    raise ValueError(
        f"{path} is truncated, damaged or not a pyg_ggae file ({cause}). "
        "Copy it again from its source, or compute and save it anew."
    )


class _Fields(dict[str, Any]):
    """What a file holds. It is damaged if it lacks a field that is asked for."""

    def __init__(self, path: PathLike, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self._path = path

    def __missing__(self, name: str) -> NoReturn:
        _damaged(self._path, f"it lacks '{name}'")


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Returns the header and the tensors of a file of this ``kind``. Never unpickles."""
    with located(path).open("rb") as file:
        try:
            arrays = dict(_arrays(file))
            header = _Fields(path, json.loads(arrays.pop("header").item()))
            found, version = header["kind"], int(header["version"])
            tensors = {name: torch.from_numpy(value) for name, value in arrays.items()}
        except Exception as error:  # zipfile and numpy raise a dozen kinds for a changed byte
            _damaged(path, error)
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {VERSION} that this "
            "release reads. Upgrade pyg_ggae."
        )
    if found != kind:
        raise ValueError(f"{path} is a file of kind '{found}', not '{kind}'. Check the path.")
    fields = _Fields(path, tensors)
    _migrations.upgrade(header, fields)
    return header, fields


def _arrays(file: BinaryIO) -> Iterator[tuple[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                yield name.removesuffix(".npy"), read_array(member, allow_pickle=False)
                member.read()  # the checksum is compared at the end


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
