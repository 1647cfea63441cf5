"""The innermost step of the distances' backward pass, in explicit vector instructions.

The compiler cannot know that the rows of a pair do not overlap, and its loop is half as fast.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

LANES = 8


@intrinsic
def add_pull(_: Any, z: Any, grad: Any, i: Any, j: Any, factor: Any) -> Any:
    """Adds ``factor * (z[j] - z[i])`` to ``grad[j]``, and takes it from ``grad[i]``.

    ``i`` and ``j`` are offsets into the flat arrays, and each stands for ``LANES`` numbers.
    """

    def emit(context: Any, build: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(z.dtype), LANES)

        def address(array: int, offset: int) -> Any:
            data = context.make_array(signature.args[array])(context, build, values[array]).data
            return build.bitcast(build.gep(data, [values[offset]]), vector.as_pointer())

        scale = vector(None)
        for lane in range(LANES):
            scale = build.insert_element(scale, values[4], ir.IntType(32)(lane))
        own, other = (build.load(address(0, offset), align=1) for offset in (2, 3))
        pull = build.fmul(scale, build.fsub(other, own))
        for change, to in ((build.fsub, address(1, 2)), (build.fadd, address(1, 3))):
            build.store(change(build.load(to, align=1), pull), to, align=1)

    return numba.void(z, grad, numba.int64, numba.int64, z.dtype), emit
