"""Who does the searches: one process alone, or all ranks of ``torch.distributed`` together."""

import os
import socket
import tempfile
from contextlib import suppress
from typing import TypeVar

import numpy as np
import torch
from torch import distributed

T = TypeVar("T")


class ProcessGroup:
    """The processes that fill an array together: each its ``share``, and then all ``merge`` it.

    If there are several, the array is a temporary file that all the ranks of a host map.
    """

    def __init__(self, is_distributed: bool) -> None:
        self._rank, self._size, self._num_hosts = 0, 1, 1
        if not is_distributed:
            return
        if not distributed.is_initialized():
            raise RuntimeError(
                "distributed=True needs a process group. Start the script with torchrun, and call "
                "torch.distributed.init_process_group first."
            )
        self._rank, self._size = distributed.get_rank(), distributed.get_world_size()
        # The arrays are in host memory. The group must hold every rank: under NCCL with a
        # device_id, those left out of a new group wait for the others in a call they never make.
        self._all = distributed.new_group(backend="gloo")
        hosts = self.gather((socket.gethostname(), os.environ.get("GROUP_RANK")))
        self._leader = hosts.index(hosts[self._rank])
        self._num_hosts = len(set(hosts))

    def share(self, total: int) -> slice:
        return slice(total * self._rank // self._size, total * (self._rank + 1) // self._size)

    def zeros(self, shape: tuple[int, int], dtype: type) -> np.ndarray:
        if self._size == 1 or 0 in shape:
            return np.zeros(shape, dtype)
        path, size = "", shape[0] * shape[1] * np.dtype(dtype).itemsize
        if self._rank == self._leader:
            with tempfile.NamedTemporaryFile(prefix="pyg_ggae-", delete=False) as file:
                path = file.name
                # Written out, since a sparse file on a full disk would end in SIGBUS, not an error.
                file.writelines(bytes(min(size - at, 2**24)) for at in range(0, size, 2**24))
        array: np.ndarray = np.memmap(self.gather(path)[self._leader], dtype, "r+", 0, shape)
        self.barrier()
        if path:  # it loses its name once all have mapped it, which Windows alone does not allow
            with suppress(PermissionError):
                os.remove(path)
        return np.asarray(array)

    def merge(self, array: np.ndarray) -> None:
        """Makes every rank's part of an ``array`` from ``zeros`` visible to all."""
        self.barrier()
        if self._num_hosts > 1:
            # Each word was written on one host and is zero on the others.
            for words in torch.from_numpy(array.ravel().view(np.int32)).split(2**24):
                own = words if self._rank == self._leader else torch.zeros_like(words)
                distributed.all_reduce(own, group=self._all)
        self.barrier()

    def gather(self, value: T) -> list[T]:
        values = [value] * self._size
        if self._size > 1:
            distributed.all_gather_object(values, value, self._all)
        return values

    def barrier(self) -> None:
        if self._size > 1:
            distributed.barrier(self._all)


SINGLE_PROCESS = ProcessGroup(is_distributed=False)
