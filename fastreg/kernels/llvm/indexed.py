"""Loads and stores of a vector at places that an array of indices gives, as for a row of a sparse matrix.

Each takes `count` indices, from 1 to `LANES`, and repeats the last of them in the other lanes. So the end of a row
needs no loop of its own, whose length the processor could not foresee. The elements go one by one, as the instructions
that gather and scatter are slower than that on many processors.
"""

from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastreg.kernels.llvm.simd import I32, I64, VECTOR, vec
from fastreg.kernels.simd import LANES


def _pointers(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """At ``array[indices[start + lane]]``, for the arguments (array, indices, start, count)."""

    def element(which: int, place: Any) -> Any:
        kind = signature.args[which]
        array = context.make_array(kind)(context, builder, args[which])
        return cgutils.get_item_pointer(context, builder, kind, array, [place], boundscheck=bool(config.BOUNDSCHECK))

    start, last = args[2], builder.sub(args[3], I64(1))
    pointers = []
    for lane in range(LANES):
        offset = builder.select(builder.icmp_unsigned("<", last, I64(lane)), last, I64(lane))
        index = builder.load(element(1, builder.add(start, offset)))
        pointers.append(element(0, context.cast(builder, index, signature.args[1].dtype, types.intp)))
    return pointers


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any, count: Any) -> Any:
    """``array[indices[start:start + count]]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = VECTOR(None)
        for lane, pointer in enumerate(_pointers(context, builder, signature, args)):
            value = builder.insert_element(value, builder.load(pointer), I32(lane))
        return value

    return vec(array, indices, types.int64, types.int64), emit


@intrinsic
def scatter(_: Any, array: Any, indices: Any, start: Any, count: Any, value: Any) -> Any:
    """``array[indices[start:start + count]] = value[:count]``. The spare lanes go first, and are overwritten."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _pointers(context, builder, signature, args)
        for lane in reversed(range(LANES)):
            builder.store(builder.extract_element(args[4], I32(lane)), pointers[lane])

    return types.void(array, indices, types.int64, types.int64, vec), emit
