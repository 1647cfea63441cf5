"""The loss step and an epoch on a CUDA GPU, beside the same host's CPU."""

from functools import partial

import torch
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import ToUndirected

from benchmarks.common import header, knn_graph, power_law_graph, race, row, run_parts
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss


def finished(function, *args):
    return lambda: (function(*args), torch.cuda.synchronize())


def step(loss, z, n_id):
    torch.autograd.grad(loss(z, n_id), z)


def captured(loss, z, n_id):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step(loss, z, n_id)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(loss, z, n_id)
    return graph


def steps():
    header(f"{torch.cuda.get_device_name()}, with {torch.get_num_threads()} CPU threads", "")
    data = knn_graph(1_000_000)
    table = Geodesics(data)
    batch = next(iter(GeodesicLoader(data, table, batch_size=4096, fixed_shape=True)))
    z = torch.randn(8192, 128, requires_grad=True)
    on_gpu = z.detach().cuda().requires_grad_(), batch.clone().cuda()
    for metric in ("l2", "cosine"):
        loss = partial(GeometryPreservingLoss, table, metric=metric)
        ways = {
            "CPU": (loss(), z, batch),
            "GPU": (loss(), *on_gpu),
            "GPU, compiled": (torch.compile(loss()), *on_gpu),
            "GPU, reduce-overhead": (torch.compile(loss(), mode="reduce-overhead"), *on_gpu),
            "GPU, host table": (loss(table_on_host=True), on_gpu[0], batch),
        }
        calls = {name: finished(step, *arguments) for name, arguments in ways.items()}
        calls["GPU, in a CUDA graph"] = finished(captured(*ways["GPU"]).replay)
        for name, value in race(calls, calls=20).items():
            row(f"a step on 8,192 × 128, {metric}, {name}", f"{1000 * value:.2f} ms")
    row("peak GPU memory", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def epochs():
    """GraphSAGE on a power-law graph of ogbn-arxiv's size, with each form of the loss."""
    data = ToUndirected()(power_law_graph(169_343, 1_166_243))
    data.x, table = torch.randn(data.num_nodes, 128), Geodesics(data)
    gnn = GraphSAGE(128, 256, 2, 128).cuda()
    optimizer = torch.optim.Adam(gnn.parameters(), fused=True)

    def epoch(loss):
        options = {"batch_size": 4096, "num_neighbors": [10, 5], "num_workers": 4}
        for batch in GeodesicLoader(data, loss and table, **options):
            z = gnn((batch := batch.cuda()).x, batch.edge_index)
            optimizer.zero_grad()
            (z.square().mean() + (loss(z, batch) if loss else 0)).backward()
            optimizer.step()

    losses = {m: GeometryPreservingLoss(table, metric=m) for m in ("l2", "cosine")}
    header(f"an epoch on {torch.cuda.get_device_name()}", "s")
    runs = {name: finished(epoch, loss) for name, loss in {"no loss": None, **losses}.items()}
    for name, value in race(runs, 2).items():
        row(name, value)


if __name__ == "__main__":
    run_parts("gpu", {"steps": steps, "epochs": epochs})
