"""The loss step and the table on a CUDA GPU, beside the same host's CPU."""

import torch

from benchmarks.common import knn_graph, race, row
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss


def finished(function, *args):
    return lambda: (function(*args), torch.cuda.synchronize())


def step(loss, z, n_id):
    torch.autograd.grad(loss(z, n_id), z)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with", torch.get_num_threads(), "CPU threads")
    data = knn_graph(1_000_000)
    builds = {"CPU": data, "GPU": data.clone().cuda()}
    for name, value in race({k: finished(Geodesics, v) for k, v in builds.items()}, 3).items():
        row(f"a million-node table, {name}", f"{value:.2f} s")

    table = Geodesics(data)
    n_id = next(iter(GeodesicLoader(data, table, batch_size=512))).n_id[:8192]
    z = torch.randn(8192, 128, requires_grad=True)
    on_gpu = z.detach().cuda().requires_grad_()
    steps = {
        "CPU": (GeometryPreservingLoss(table), z, n_id),
        "GPU": (GeometryPreservingLoss(table), on_gpu, n_id.cuda()),
        "GPU, compiled": (torch.compile(GeometryPreservingLoss(table)), on_gpu, n_id.cuda()),
        "GPU, host table": (GeometryPreservingLoss(table, table_on_host=True), on_gpu, n_id),
    }
    for name, value in race({k: finished(step, *v) for k, v in steps.items()}, calls=20).items():
        row(f"a step on 8,192 × 128, {name}", f"{1000 * value:.2f} ms")
    row("peak GPU memory", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
