"""Resumable runs: each result is a file, and only the missing ones are computed."""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import RESULTS


@dataclass(frozen=True)
class Runner:
    """Keeps results in ``folder``, and computes new ones on ``device`` in ``workers`` processes."""

    folder: Path
    device: str = "cpu"
    workers: int = 1

    def once(self, key, compute):
        """The dict of numbers and arrays from ``compute()``, read from disk if it is there."""
        path = self.folder / "runs" / ("_".join(map(str, key)).replace(" ", "-") + ".npz")
        if not path.exists():
            start, result = time.perf_counter(), compute()
            result = {"seconds": time.perf_counter() - start, "hardware": self.hardware, **result}
            arrays = {k: result.pop(k) for k, v in list(result.items()) if np.ndim(v)}
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}.part")
            with draft.open("wb") as file:
                np.savez_compressed(file, values=json.dumps(result), **arrays)
            draft.replace(path)
            print(f"{path.stem}: {result['seconds']:.0f} s", flush=True)
        with np.load(path) as file:
            arrays = dict(file)
        return {**json.loads(str(arrays.pop("values"))), **arrays}

    @property
    def hardware(self):
        return "CPU" if self.device == "cpu" else torch.cuda.get_device_name(self.device)

    def map(self, function, jobs):
        """``{job: function(self, *job)}``, with one thread to each of several workers."""
        jobs = list(jobs)
        if self.workers == 1:
            return {job: function(self, *job) for job in jobs}
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(self.workers, context, torch.set_num_threads, (1,)) as pool:
            futures = {job: pool.submit(function, self, *job) for job in jobs}
        return {job: future.result() for job, future in futures.items()}

    def write(self, name, title, header, rows):
        """Prints a Markdown table, and saves it as ``name.md``."""
        lines = [header, ["---"] * len(header), *rows]
        text = f"{title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        path = self.folder / f"{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        print(text)


def add_options(parser, folder):
    parser.add_argument("--out", type=Path, default=RESULTS / folder, help="resumes from it")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")


def spread(runs, name, form=".3f", factor=1):
    """The mean of a figure over runs, with its standard deviation if there are several."""
    values = factor * np.array([run[name] for run in runs])
    return f"{values.mean():{form}}" + (f" ± {values.std(ddof=1):{form}}" if len(runs) > 1 else "")
