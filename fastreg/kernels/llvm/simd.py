"""An explicit vector of `LANES` doubles: its type, loads, stores and arithmetic. `kernels.simd` names them."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastreg.kernels.simd import LANES

I32, I64, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)


class _VecType(types.Type):
    pass


vec = _VecType("fastreg_vec")


@register_model(_VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, I32(0))
    return shuffle(builder, one, one, [0] * LANES)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Ask for the line at an integer address in the second-level cache. Any address is safe."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, count: Any) -> Any:
    """Point at the `count` lanes at ``args[0][args[1]]``, and check them if bounds checks are on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    else:
        pairs = [(args[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    if config.BOUNDSCHECK:
        last = [*index[:-1], builder.add(index[-1], builder.sub(count, I64(1)))]
        with builder.if_then(builder.icmp_signed(">", count, I64(0))):
            for corner in index, last:
                cgutils.get_item_pointer(context, builder, array_type, array, corner, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    element = context.get_data_type(array_type.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, LANES).as_pointer())


def _lanes(kind: Any) -> int:
    return LANES if kind == vec else 1


def _to_doubles(builder: Any, value: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Integer):
        return (builder.sitofp if dtype.signed else builder.uitofp)(value, VECTOR)
    return value if dtype == types.float64 else builder.fpext(value, VECTOR)


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(I64, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, broadcast(builder, count))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`LANES` elements of any real dtype, as doubles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, I64(LANES))
        return _to_doubles(builder, builder.load(pointer, align=1), array.dtype)

    return vec(array, index), emit


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` elements, up to `LANES`, then zeros. Memory past them is not touched."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, args[2])
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        name = f"llvm.masked.load.v{LANES}{stored.element.intrinsic_name}.p0"
        mask, zeros = _first_lanes(builder, args[2]), ir.Constant(stored, None)
        return _to_doubles(builder, call_llvm(builder, name, stored, pointer, I32(1), mask, zeros), array.dtype)

    return vec(array, index, types.int64), emit


@intrinsic
def load_as(_: Any, example: Any, array: Any, index: Any) -> Any:
    """A vector of doubles or one double, as `example` is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, types.void(array, index), args[1:], I64(_lanes(example)))
        return builder.load(builder.bitcast(pointer, args[0].type.as_pointer()), align=1)

    return example(example, array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """A vector, or one double."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, I64(_lanes(value)))
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)

    return types.void(array, index, vec if value == vec else types.float64), emit


@intrinsic
def store_first(_: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """Store the first `count` lanes, up to `LANES`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, args[3])
        name = f"llvm.masked.store.v{LANES}f64.p0"
        call_llvm(builder, name, ir.VoidType(), args[2], pointer, I32(1), _first_lanes(builder, args[3]))

    return types.void(array, index, vec, types.int64), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return vec(types.float64), lambda context, builder, signature, args: broadcast(builder, args[0])


@intrinsic
def splat_as(_: Any, example: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[1]) if example == vec else args[1]

    return example(example, types.float64), emit


@intrinsic
def lane(_: Any, value: Any, place: Any) -> Any:
    """One of a vector's doubles."""
    return types.float64(vec, types.int64), lambda context, builder, signature, args: builder.extract_element(*args)


@intrinsic
def lanes_of(_: Any, example: Any) -> Any:
    return types.int64(example), lambda context, builder, signature, args: I64(_lanes(example))


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    name = f"llvm.fabs.v{LANES}f64" if value == vec else "llvm.fabs.f64"
    return value(value), lambda context, builder, signature, args: call_llvm(builder, name, args[0].type, args[0])


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of a vector or a double."""
    name = f"llvm.sqrt.v{LANES}f64" if value == vec else "llvm.sqrt.f64"
    return value(value), lambda context, builder, signature, args: call_llvm(builder, name, args[0].type, args[0])


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], LANES // 2
        while half:
            low, high = (shuffle(builder, value, value, range(k, k + half)) for k in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return builder.extract_element(value, I32(0))

    return types.float64(vec), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    return types.void(types.int64), lambda context, builder, signature, args: emit_prefetch(builder, args[0])


def _ternary(name: str) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any, c: Any) -> Any:
        kind, suffix = (vec, f"v{LANES}f64") if a == vec else (types.float64, "f64")

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.{suffix}", args[0].type, *args)

        return kind(kind, kind, kind), emit

    return operation


muladd = _ternary("fmuladd")  # a·b + c, fused where the processor can
fma = _ternary("fma")  # a·b + c, always rounded once


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Lowered directly: an overload would compile a function of its own in every new process."""
    type_callable(python_operator)(lambda context: lambda a, b: vec if a == vec and b == vec else None)
    lower_builtin(python_operator, vec, vec)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def clip(_: Any, value: Any, bound: Any) -> Any:
    """A scalar or a vector, brought within ±`bound`. NaN stays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below, low = builder.select(builder.fcmp_ordered(">", *args), args[1], args[0]), builder.fneg(args[1])
        return builder.select(builder.fcmp_ordered("<", below, low), low, below)

    return value(value, value), emit


@intrinsic
def farther(_: Any, reach: Any, value: Any) -> Any:
    """The larger of `reach` and the size of `value`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = call_llvm(builder, f"llvm.fabs.v{LANES}f64", VECTOR, args[1])
        return builder.select(builder.fcmp_ordered(">", size, args[0]), size, args[0])

    return vec(vec, vec), emit


@intrinsic
def in_order(_: Any, a: Any, b: Any) -> Any:
    """The smaller and the larger of two vectors, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        swapped = builder.fcmp_ordered(">", *args)
        pair = [builder.select(swapped, args[1], args[0]), builder.select(swapped, *args)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(vec, 2)(vec, vec), emit


@intrinsic
def transpose_square(_: Any, source: Any, index: Any, target: Any, at: Any, shift: Any) -> Any:
    """``target[at + (a, b)] = source[index + (a, b)] - shift[b]`` for a square of `LANES`.

    The columns of `source` are contiguous, and so are the rows of `target`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(array_type: Any, array: Any, corner: Any, down: int, across: int) -> Any:
            i, j = cgutils.unpack_tuple(builder, corner)
            where = [builder.add(i, I64(down)), builder.add(j, I64(across))]
            view = context.make_array(array_type)(context, builder, array)
            pointer = cgutils.get_item_pointer(
                context, builder, array_type, view, where, boundscheck=bool(config.BOUNDSCHECK)
            )
            return builder.bitcast(pointer, ir.VectorType(context.get_data_type(array_type.dtype), LANES).as_pointer())

        lines = [builder.load(line(source, args[0], args[1], 0, b), align=1) for b in range(LANES)]
        lines = [_to_doubles(builder, value, source.dtype) for value in lines]
        step = 1
        while step < LANES:  # swap the off-diagonal blocks of size 1, 2, 4
            low = [k - step + LANES if k & step else k for k in range(LANES)]
            high = [k + LANES if k & step else k + step for k in range(LANES)]
            for k in range(LANES):
                if not k & step:
                    a, b = lines[k], lines[k + step]
                    lines[k], lines[k + step] = shuffle(builder, a, b, low), shuffle(builder, a, b, high)
            step *= 2
        for a, value in enumerate(lines):
            builder.store(builder.fsub(value, args[4]), line(target, args[2], args[3], a, 0), align=1)

    pair = types.UniTuple(types.int64, 2)
    return types.void(source, pair, target, pair, vec), emit
