"""Free unit vectors that minimise the cosine form of the loss, for a graph without features.

The gradient is written out, because autograd would keep a dozen arrays of the size of ``z``. Where
the loss draws one positive a row, this takes them all, each by its probability.
"""

import numpy as np
import scipy
import torch
from torch import Tensor

from pyg_ggae._checkpoint import Checkpoint
from pyg_ggae._devices import send
from pyg_ggae._jit import progress_bar
from pyg_ggae._linalg import widest_axes
from pyg_ggae.graph.table.geodesics import Geodesics
from pyg_ggae.graph.table.propagation import ROUNDS, SparseMatrix, propagate, unit_rows_
from pyg_ggae.loss.block import table_block
from pyg_ggae.loss.kernel import kernel_weights
from pyg_ggae.loss.numerics import divide
from pyg_ggae.loss.terms.cosine import bucket_size, in_buckets, similarities

FREE_STEPS = 24
TEMPERATURE = 0.2  # sharper than an encoder's, since free vectors cannot overfit features
_MOMENTUM = 0.5
_SAVE_EVERY = 8  # steps
_BUCKETS_AT_ONCE = 16  # so that their similarities stay in the cache


def unit_vectors(
    table: Geodesics,
    edges: SparseMatrix,
    dim: int,
    seed: int = 0,
    steps: int = FREE_STEPS,
    checkpoint: Checkpoint | None = None,
    start: Tensor | None = None,
) -> Tensor:
    """``[N, dim]`` on the CPU, by gradient descent on the sphere and then propagation.

    ``edges`` is the graph's ``adjacency``, on the device to train on. The nodes without edges
    share the direction that is used least.
    """
    device, joined = edges.device, table.has_edges.cpu()
    checkpoint = checkpoint or Checkpoint(None)
    kernel = kernel_weights(table_block(table, torch.device("cpu")), bandwidth=None)
    pull = SparseMatrix(attraction(table.index.cpu(), kernel), device)
    del kernel
    nodes, takes_part = joined.nonzero().flatten(), joined.to(device)[:, None]

    def centre_(z: Tensor) -> Tensor:
        return unit_rows_(z.sub_(z.mul_(takes_part).sum(0) / len(nodes)).mul_(takes_part))

    if checkpoint.done:
        z, velocity = (checkpoint.state[name].to(device) for name in ("z", "velocity"))
    else:
        z = _start(edges, dim, seed, device) if start is None else start.to(device)
        z = centre_(z[: table.num_nodes])
        velocity = torch.zeros_like(z)

    for step in progress_bar("embed", range(checkpoint.done, steps)):
        order = nodes[np.random.default_rng([seed, step]).permutation(len(nodes))]
        add_descent(velocity.mul_(_MOMENTUM), z, pull, send(order, device))
        centre_(z.add_(velocity, alpha=1 - step / steps))
        if checkpoint.path and ((step + 1) % _SAVE_EVERY == 0 or step + 1 == steps):
            checkpoint.save(step + 1, {"z": z, "velocity": velocity})
    del velocity, pull
    z = propagate(edges, z, table.whole_graph.num_joined).cpu()
    z[~joined] = least_used_direction(z)
    return z


def least_used_direction(z: Tensor) -> Tensor:
    """The unit vector that is most nearly at right angles to all rows, and so resembles none."""
    direction = widest_axes(z)[:, -1]
    return direction * direction[direction.abs().argmax()].sign()


def _start(edges: SparseMatrix, dim: int, seed: int, device: torch.device | str) -> Tensor:
    """Random rows that are alike along the edges, but not equal, as a clique would make them."""
    generator = torch.Generator().manual_seed(seed)
    z = torch.randn(edges.num_rows, dim, generator=generator, dtype=torch.float32).to(device)
    for _ in range(ROUNDS):
        z = edges.times(z)
    return z.add_(torch.randn(z.shape, generator=generator, dtype=z.dtype).to(device), alpha=1e-4)


def attraction(index: Tensor, weight: Tensor) -> "scipy.sparse.csr_array":
    """P + Pᵀ, where P gives each row its positives ``index``, in proportion to ``weight``."""
    size, width = index.shape
    probability = divide(weight, weight.sum(1, keepdim=True)).numpy().ravel()
    indptr = np.arange(size + 1, dtype=np.int32 if size * width < 2**31 else np.int64) * width
    one_way = scipy.sparse.csr_array((probability, index.numpy().ravel(), indptr), (size, size))
    return one_way + one_way.T


def add_descent(velocity: Tensor, z: Tensor, pull: SparseMatrix, order: Tensor) -> None:
    """Adds −τ·b times the loss's gradient by the b unit rows, and keeps the part along the sphere.

    ``order`` lists the rows that take part, bucket after bucket.
    """
    height = bucket_size(z.size(1))
    at_once = _BUCKETS_AT_ONCE * height
    for rows in order.split(at_once):
        buckets = in_buckets(z.index_select(0, rows), height)
        weight = similarities(buckets, in_buckets(z.new_ones(len(rows), 1), height), TEMPERATURE)
        share = divide(1.0, weight.sum(2))
        push = torch.bmm(weight.mul_(share[:, :, None] + share[:, None]), buckets)
        velocity.index_add_(0, rows, push.flatten(0, 1)[: len(rows)], alpha=-1)
    for start in range(0, len(z), at_once):
        stop = start + at_once
        moves, own = velocity[start:stop].add_(pull.times(z, start, stop)), z[start:stop]
        moves.addcmul_(own, (moves * own).sum(1, keepdim=True), value=-1)
