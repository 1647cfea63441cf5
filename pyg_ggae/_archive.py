"""The container of everything that pyg_ggae saves: arrays and a JSON header in one ``.npz``."""

import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

VERSION = 1
PathLike = str | os.PathLike[str]


def write(path: PathLike, kind: str, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Replaces ``path`` in one step, so that an interruption leaves the old file whole."""
    arrays: dict[str, Any] = {
        name: (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        for name, value in tensors.items()
    }
    arrays["header"] = np.array(json.dumps({"kind": kind, "version": VERSION, **header}))
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Returns the header and the tensors of a file of this ``kind``. Never unpickles."""
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays.pop("header").item())
            found, version = header["kind"], header["version"]
        except (zipfile.BadZipFile, EOFError, KeyError, AttributeError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not a pyg_ggae file ({error}). "
                "Copy it again from its source, or compute and save it anew."
            ) from error
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {VERSION} that this "
            "release reads. Upgrade pyg_ggae."
        )
    if found != kind:
        raise ValueError(f"{path} is a file of kind '{found}', not '{kind}'. Check the path.")
    return header, {name: torch.from_numpy(value) for name, value in arrays.items()}


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
