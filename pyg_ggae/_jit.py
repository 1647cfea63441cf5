"""Compiled loops, and threads to run them on."""

import hashlib
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event
from tqdm.auto import tqdm

# numba keeps cached code for as long as the function's own file is unchanged, although constants
# and helpers from other files are frozen into it. So its names get a hash of all our files.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_HASH = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


class _Notice(event.Listener):
    """Says why the first call waits, once, and only if there is no cached code to load."""

    is_given = False

    def on_start(self, compilation: event.Event) -> None:
        # Every function of the process comes here, and one made by exec has None for its module.
        module = compilation.data["dispatcher"].__module__ or ""
        if not module.startswith("pyg_ggae."):
            return
        _remove_stale_code(compilation.data["dispatcher"])
        if not self.is_given:
            self.is_given = True
            print("pyg_ggae: compiling for some seconds. Later runs reuse this.", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


def _remove_stale_code(dispatcher: Any) -> None:
    """Deletes what other versions of our files have cached for this function."""
    if (folder := dispatcher.stats.cache_path) is not None:
        name = f"{dispatcher.__module__.rpartition('.')[2]}.{dispatcher.__name__}"
        for path in Path(folder).glob(f"{name}_{'?' * len(_SOURCE_HASH)}-*.nb?"):
            if _SOURCE_HASH not in path.name:
                with suppress(OSError):  # another process may have removed it, or own it
                    path.unlink()


event.register("numba:compile", _Notice())


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiles ``function`` on first use, to run without the GIL."""
    function.__qualname__ += f"_{_SOURCE_HASH}"
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # a read-only install with no writable home has nowhere to cache
        return numba.njit(function, **options)


def compiled_simd(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, but sums may be reordered, so that loops use vector instructions."""
    return compiled(function, fastmath={"reassoc", "contract"})


def compiled_bare(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same for one that allocates nothing, and so need not count references to its arrays.

    That counting costs more than a short loop does, and takes time to compile.
    """
    return compiled(function, fastmath={"reassoc", "contract"}, _nrt=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a helper of compiled loops, where a call would cost more than its body."""
    return numba.njit(function, inline="always")


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that begins at a cache line. Vector loops are twice as fast there as on NumPy's."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


_SHOWS_BARS = ContextVar("shows_bars", default=True)


@contextmanager
def progress_bars(shown: bool) -> Iterator[None]:
    """Says whether the work within it may show any."""
    token = _SHOWS_BARS.set(shown)
    try:
        yield
    finally:
        _SHOWS_BARS.reset(token)


def progress_bar(label: str, steps: range) -> tqdm:
    """One over these ``steps``, if bars are on and a terminal or a notebook would show it."""
    is_off = None if _SHOWS_BARS.get() else True
    return tqdm(steps, label, steps.stop, leave=False, initial=steps.start, disable=is_off)


def in_threads(
    work: Callable[[int, int], object], total: int, step: int, label: str | None = None
) -> None:
    """Calls ``work(start, stop)`` over ``range(total)`` on ``torch.get_num_threads()`` threads.

    The calling thread is one of them, so a short job is not held up while the others wake. With a
    ``label``, a progress bar appears after three seconds.
    """
    if total <= step:
        work(0, total)
        return
    starts = iter(range(0, total, step))

    def take_turns(report: Callable[[int], object] = int) -> None:
        try:
            for start in starts:
                work(start, min(start + step, total))
                report(min(start + step, total))
        finally:
            deque(starts, maxlen=0)  # an error or an interruption stops the other threads too

    pool = _helpers(os.getpid())
    helpers = [
        pool.submit(take_turns) for _ in range(min(torch.get_num_threads(), -(-total // step)) - 1)
    ]
    try:
        if label is None or not _SHOWS_BARS.get():
            take_turns()
        else:
            with tqdm(total=total, desc=label, delay=3, leave=False, disable=None) as bar:
                take_turns(lambda done: bar.update(done - bar.n))
    finally:  # no helper may go on writing to the caller's arrays, even after an error
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked loader worker has none of its parent's threads.

    numba's own pool would kill such a worker.
    """
    return ThreadPoolExecutor(os.cpu_count(), "pyg_ggae")


@compiled_bare
def scramble(a: int, b: int) -> np.int64:
    """A non-negative hash of two integers, for choices that look random and repeat exactly."""
    x = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))


def unrolled(z: np.ndarray) -> tuple[int, ...]:
    """Makes the width of a narrow ``z`` part of a type, so that a loop is compiled for it.

    Loops over two or three axes are several times faster unrolled. The loop takes the width as
    ``(len(axes) - 1) or z.shape[1]``.
    """
    return (0,) * (1 + z.shape[1] if z.shape[1] in (2, 3) else 1)
