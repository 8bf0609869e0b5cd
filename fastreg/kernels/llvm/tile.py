"""The register tile behind every dense matrix product, written in LLVM IR."""

from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastreg.kernels.llvm.simd import I64, VECTOR, broadcast, call_llvm, emit_prefetch
from fastreg.kernels.simd import LANES
from fastreg.kernels.tile import HALF, TILE_VECTORS


@intrinsic
def add_tile(
    _: Any, out: Any, left: Any, right: Any, depth: Any, corner: Any, columns: Any, shape: Any, ahead: Any
) -> Any:
    """Add one tile of ``left[:depth].T @ right[:depth]`` to `out`.

    The tile starts at `corner` in `out`, and at `columns` in `left` and `right`. Its `shape` is (`HALF` or
    `LANES` rows, 1 to 3 vectors).
    Step k prefetches the address ``ahead[0] + k * ahead[1]``, so that memory works while the tile does.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args[:3], args, strict=False)
        ]
        (i, j), columns, (rows, vectors), (address, stride) = (cgutils.unpack_tuple(builder, p) for p in args[4:])

        def element(which: int, row: Any, across: int) -> Any:
            where = [row, builder.add((j, *columns)[which], I64(across))]
            return cgutils.get_item_pointer(
                context, builder, *arrays[which], where, boundscheck=bool(config.BOUNDSCHECK)
            )

        def vector(which: int, row: Any, v: int) -> Any:
            return builder.bitcast(element(which, row, v * LANES), VECTOR.as_pointer())

        def tile(height: int, width: int) -> None:
            cells = [(a, v) for a in range(height) for v in range(width)]
            sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
            targets = {(a, v): vector(0, builder.add(i, I64(a)), v) for a, v in cells}
            for target in targets.values():
                emit_prefetch(builder, builder.ptrtoint(target, I64))
            with cgutils.for_range(builder, args[3]) as loop:
                emit_prefetch(builder, builder.add(address, builder.mul(loop.index, stride)))
                operands = [builder.load(vector(2, loop.index, v), align=8) for v in range(width)]
                for a in range(height):
                    factor = broadcast(builder, builder.load(element(1, loop.index, a)))
                    for v, operand in enumerate(operands):
                        terms = factor, operand, builder.load(sums[a, v])
                        builder.store(call_llvm(builder, f"llvm.fmuladd.v{LANES}f64", VECTOR, *terms), sums[a, v])
            for cell, target in targets.items():
                builder.store(builder.fadd(builder.load(target, align=8), builder.load(sums[cell])), target, align=8)

        for height in HALF, LANES:
            for width in range(1, TILE_VECTORS + 1):
                tall = builder.icmp_signed("==", rows, I64(height))
                wide = builder.icmp_signed("==", vectors, I64(width))
                with builder.if_then(builder.and_(tall, wide)):
                    tile(height, width)

    pair = types.UniTuple(types.int64, 2)
    return types.void(out, left, right, types.int64, pair, pair, pair, pair), emit
