"""The progress of a long run, kept in a file so that the same call can resume it."""

import zlib
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from pyg_ggae import _archive


class Checkpoint:
    """A file that belongs to one ``run``, a dict of what identifies it. No ``path`` keeps nothing.

    Attributes:
        done: The number of finished steps.
        state: The tensors that were saved then.
        notes: Other values that were saved then.
    """

    def __init__(self, path: _archive.PathLike | None, **run: Any) -> None:
        self.path, self.done = path, 0
        self.state: dict[str, Tensor] = {}
        self.notes: dict[str, Any] = {}
        self._run: dict[str, Any] = {}
        if path is not None and _archive.located(path).exists():
            header, self.state = _archive.read(path, "checkpoint")
            self._run = header["run"]
            self.done = header["done"]
            self.notes = header["notes"]
        self.require(**run)

    def require(self, **run: Any) -> None:
        """Adds to what identifies the run, and raises if the file says otherwise."""
        if changed := [name for name in run if self._run.get(name, run[name]) != run[name]]:
            self.refuse(" and ".join(changed))
        self._run.update(run)

    def recorded(self, name: str) -> Any:
        """That part of what identifies the run, or ``None``."""
        return self._run.get(name)

    def refuse(self, what: str) -> None:
        raise ValueError(
            f"{self.path} belongs to a run with another {what}. Repeat that call to resume it, or "
            "choose another checkpoint file."
        )

    def save(self, done: int, state: dict[str, Tensor], **notes: Any) -> None:
        if self.path is not None:
            header = {"run": self._run, "done": done, "notes": notes}
            _archive.write(self.path, "checkpoint", header, {**self.state, **state})


def checksum(values: "Tensor | scipy.sparse.csr_array | None") -> int:
    """Of a tensor's or a sparse matrix's numbers, whatever their type. ``None`` gives 0."""
    if values is None:
        return 0
    if not isinstance(values, Tensor):
        parts = values.data, values.indices, values.indptr
        return checksum(torch.from_numpy(np.hstack(parts)))
    total = 0
    for part in values.detach().flatten().split(2**22):
        total = zlib.crc32(part.cpu().double().numpy().tobytes(), total)
    return total


def structure(model: nn.Module) -> int:
    """A checksum of the classes and the plain settings of all of a model's parts."""
    parts = [
        (name, type(part).__name__, sorted(_settings(part).items()))
        for name, part in model.named_modules()
    ]
    return zlib.crc32(repr(parts).encode())


def _settings(module: nn.Module) -> dict[str, Any]:
    # A lazy layer learns its input's width on the first call, and the weights show that anyway.
    changing = ("training", "in_channels", "in_features")
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, (int, float, str)) and name[0] != "_" and name not in changing
    }
