"""The time and memory of the loss, forward and backward, beside the obvious ways to compute it."""

import sys
from itertools import islice

import torch
from torch_geometric.nn import GraphSAGE

from benchmarks.common import isolated, knn_graph, power_law_graph, race, row, seconds
from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss
from pyg_ggae.datasets import SwissRoll


def step(loss, z, *args):
    return lambda: torch.autograd.grad(loss(z, *args), z)


def dense_distortion(z, kernel, bandwidth, diagonal_matrices):
    """Eqs. 7 to 10 on a dense block of the kernel."""
    inverse = 1 / kernel.sum(1)
    if diagonal_matrices:
        corrected = torch.diag(inverse) @ kernel @ torch.diag(inverse)
        transition = torch.diag(1 / corrected.sum(1)) @ corrected
    else:
        corrected = kernel * inverse
        transition = corrected / corrected.sum(1, keepdim=True)
    laplacian = (transition - torch.eye(len(z))) * (4 / bandwidth)
    second = (laplacian @ (z[:, :, None] * z[:, None]).flatten(1)).view(len(z), z.size(1), -1)
    cross = (laplacian @ z)[:, :, None] * z[:, None]
    metric = (second - cross - cross.mT) / 2
    return (metric.square().sum() - 2 * metric.diagonal(dim1=1, dim2=2).sum()) / len(z)


def batch_kernel():
    """The paper's Swiss roll settings. The dense forms get the whole kernel ready-made."""
    data, n_id = SwissRoll(14_285)[0], torch.randperm(14_285)[:1000]
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel", bandwidth=0.2)
    pairs, distance = geometry.geodesics.induced(torch.arange(14_285))
    kernel = torch.eye(14_285).index_put_(tuple(pairs), torch.exp(-distance.square() / 0.2))
    z = torch.randn(1000, 2, requires_grad=True)

    def dense(z, diagonal_matrices):
        return dense_distortion(z, kernel[n_id[:, None], n_id], 0.2, diagonal_matrices)

    torch.testing.assert_close(geometry(z, n_id), dense(z, True), rtol=1e-3, atol=0)
    steps = {"ours": step(geometry, z, n_id), "recipe": step(dense, z, True)}
    times = race({**steps, "tidy dense": step(dense, z, False)}, rounds=9, calls=30)
    for name, value in times.items():
        row(name, f"{1000 * value:.2f} ms", f"{value / times['ours']:.1f}×")


def gather_and_autograd(z, table, estimator):
    """The plain form of the local and global terms, without their guards and corrections."""
    weight = torch.exp(-(table.distance / table.spacing[:, None]).square())
    weight = weight / (weight * table.distance.square()).sum(1, keepdim=True)
    steps = z.index_select(0, table.index.flatten().long()).view(*weight.shape, -1) - z[:, None]
    if estimator == "stress":
        d = steps.norm(dim=2)
        local = (weight * d * table.distance).sum() ** 2 / (len(z) * (weight * d**2).sum())
    else:
        steps = steps * weight.sqrt()[:, :, None]
        gram = steps @ steps.mT
        local = gram.diagonal(dim1=1, dim2=2).sum() ** 2 / (32 * len(z) * gram.square().sum())
    y, centred = table.coordinates - table.coordinates.mean(0), z - z.mean(0)
    fit = torch.linalg.svdvals(y.T @ centred).sum() ** 2 / (
        y.square().sum() * centred.square().sum()
    )
    return 1 - (local + 4 * fit) / 5


def full_graph():
    table, z = Geodesics(knn_graph(100_000)), torch.randn(100_000, 64, requires_grad=True)
    for name in ("normalized", "stress"):
        ours = step(
            GeometryPreservingLoss(table, estimator=name, rank_weight=0, global_weight=4), z
        )
        times = race({"ours": ours, "plain": step(gather_and_autograd, z, table, name)}, rounds=3)
        row(name, *times.values(), f"{times['plain'] / times['ours']:.1f}×")


def million_nodes():
    GeometryPreservingLoss(knn_graph(1000))(torch.randn(1000, 64, requires_grad=True)).backward()
    data, built = knn_graph(1_000_000), []  # now that all is compiled
    building = seconds(lambda: built.append(GeometryPreservingLoss(data)))
    stepping = seconds(step(built[0], torch.randn(1_000_000, 64, requires_grad=True)))
    return f"{building:.1f} s to build, {stepping:.1f} s a step"


def train_capped():
    data = power_law_graph(1_000_000, 10_000_000)
    data.x = torch.randn(data.num_nodes, 128)
    geometry = GeometryPreservingLoss(data, estimator="batch_kernel", bandwidth=1, k=32)
    loader = GeodesicLoader(data, geometry.geodesics, batch_size=256, num_neighbors=[5, 5])
    gnn, losses = GraphSAGE(128, 128, 2), []
    optimizer = torch.optim.Adam(gnn.parameters())
    for batch in islice(loader, 30):
        optimizer.zero_grad()
        loss = geometry(gnn(batch.x, batch.edge_index), batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return f"{losses[0]:.1f} to {losses[-1]:.1f}"


PARTS = {
    "batch-kernel": batch_kernel,
    "full-graph": full_graph,
    "million": lambda: row("a million nodes, peak GB", *isolated(million_nodes)),
    "capped": lambda: row("capped: loss, peak GB", *isolated(train_capped)),
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
