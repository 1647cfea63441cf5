"""The lengths of many pairs by compiled loops on the CPU, with no array of pairs × n."""

import numba
import numpy as np
import torch


class PairLengths(torch.autograd.Function):
    """‖z_i − z_j‖ for ``[m, 2]`` pairs."""

    @staticmethod
    def forward(ctx, z, pairs):
        ctx.arrays = z.detach().contiguous().numpy(), pairs.numpy().view(np.uint64)
        ctx.length = _lengths(*ctx.arrays)
        return torch.from_numpy(ctx.length)

    @staticmethod
    def backward(ctx, outer):
        return torch.from_numpy(_pulls(*ctx.arrays, ctx.length, outer.contiguous().numpy())), None


@numba.njit(cache=True, fastmath=True)
def _lengths(z, pairs):
    out = np.zeros(len(pairs), z.dtype)
    for e in range(len(pairs)):
        i, j, total = pairs[e, 0], pairs[e, 1], out[e]
        for c in range(z.shape[1]):
            total += (z[i, c] - z[j, c]) * (z[i, c] - z[j, c])
        out[e] = np.sqrt(total)
    return out


@numba.njit(cache=True, fastmath=True)
def _pulls(z, pairs, length, outer):
    grad = np.zeros_like(z)
    for e in range(len(pairs)):
        if length[e] > 0:
            i, j, rate = pairs[e, 0], pairs[e, 1], outer[e] / length[e]
            for c in range(z.shape[1]):
                grad[i, c] += rate * (z[i, c] - z[j, c])
            for c in range(z.shape[1]):
                grad[j, c] -= rate * (z[i, c] - z[j, c])
    return grad
